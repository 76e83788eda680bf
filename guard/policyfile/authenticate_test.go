package policyfile_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	mcpgotypes "github.com/mark3labs/mcp-go/mcp"
	mcpgoserver "github.com/mark3labs/mcp-go/server"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard/mcpgo"
	"github.com/mcpguard/mcpguard/guard/policyfile"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

// serve serves the shop on loopback, behind the file's callers.
func (s *shop) serve() string {
	web := httptest.NewUnstartedServer(nil)
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s.server }, &mcp.StreamableHTTPOptions{Stateless: true})
	web.Config.Handler = must(s.file.Authenticate(web.Listener.Addr(), handler))
	web.Start()
	s.t.Cleanup(web.Close)
	return web.URL
}

// signIn makes the shop's further calls over HTTP.
func (s *shop) signIn(url, token string) {
	s.Client = mcptest.Dial(s.t, mcptest.HTTP, mcptest.HTTPTransport(url, &mcptest.Options{Token: token}), nil)
}

type answer struct {
	status                      int
	challenge, retryAfter, body string
}

func get(t *testing.T, url, token string) answer {
	request := must(http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil))
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return answer{response.StatusCode, response.Header.Get("WWW-Authenticate"), response.Header.Get("Retry-After"), string(must(io.ReadAll(response.Body)))}
}

func TestStaticTokens(t *testing.T) {
	s := open(t, `audit: audit.jsonl
callers:
  tokens:
    ann: {token: long-token-of-ann, scopes: [support], claims: {tenant: 7}}
    bob: long-token-of-bob
tools:
  read: {rate: 1/day}
  mail: {rate: {limit: 1/day, per: everyone}}
  refund: {scopes: [support]}
  post: {visible: caller.claims.tenant == 7 && caller.id == "ann"}
`)
	url := s.serve()
	for _, token := range []string{"", "long-token-of-an", "long-token-of-annn", "LONG-TOKEN-OF-ANN", "ann", "a.b.c"} {
		if got := get(t, url, token); got.status != http.StatusUnauthorized || !strings.HasPrefix(got.challenge, "Bearer") {
			t.Errorf("%q: %+v", token, got)
		}
	}
	s.signIn(url, "long-token-of-ann")
	for _, tool := range []string{"mail", "refund", "post", "read"} {
		s.want("ran", tool, `{}`)
	}
	s.want("rate_limited", "read", `{}`)
	s.signIn(url, "long-token-of-bob")
	s.want("unknown", "refund", `{}`)
	s.want("unknown", "post", `{}`)
	s.want("rate_limited", "mail", `{}`)
	s.want("ran", "read", `{}`)
	if caller := s.wantDecidedBy("tools.read", 8).Caller; caller != "bob" || s.Names() != "mail read" {
		t.Errorf("%s lists %s", caller, s.Names())
	}
}

func TestAServerThatForgetsToAuthenticateIsClosed(t *testing.T) {
	path := saved(t, "callers: {tokens: {ann: long-token-of-ann}}\ntools: {read: {}}")
	openAt(t, path, mcptest.New).want("ran", "read", `{}`)
	s := openAt(t, path, mcptest.HTTP)
	s.want("unknown", "read", `{}`)
	wantText(t, s.log.String(), "File.Authenticate")
}

func TestSSEIsClosedWithoutAuthenticateAndOpenWithIt(t *testing.T) {
	s := open(t, "callers: {tokens: {ann: long-token-of-ann}}\ntools: {read: {}}")
	connect := func(handler http.Handler) {
		web := httptest.NewServer(handler)
		t.Cleanup(web.Close)
		client := mcptest.HTTPTransport(web.URL, &mcptest.Options{Token: "long-token-of-ann"}).(*mcp.StreamableClientTransport).HTTPClient
		s.Client = mcptest.Dial(t, mcptest.Old, &mcp.SSEClientTransport{Endpoint: web.URL, HTTPClient: client}, nil)
	}
	sse := mcp.NewSSEHandler(func(*http.Request) *mcp.Server { return s.server }, nil)
	connect(sse)
	s.want("unknown", "read", `{}`)
	wantText(t, s.log.String(), "File.Authenticate")
	connect(must(s.file.Authenticate(nil, sse)))
	s.want("ran", "read", `{}`)
}

func TestCallersOfAnMCPGoServer(t *testing.T) {
	file := must(policyfile.Load(saved(t, "callers: {tokens: {ann: long-token-of-ann, bob: long-token-of-bob}}\ntools: {read: {visible: caller.id == 'ann'}}"), nil))
	server := mcpgoserver.NewMCPServer("shop", "1")
	server.AddTool(mcpgotypes.NewTool("read"), func(context.Context, mcpgotypes.CallToolRequest) (*mcpgotypes.CallToolResult, error) {
		return mcpgotypes.NewToolResultText("done"), nil
	})
	defer must(mcpgo.Protect(t.Context(), server, file.Guard())).Close()
	web := httptest.NewUnstartedServer(nil)
	web.Config.Handler = must(file.Authenticate(web.Listener.Addr(), mcpgoserver.NewStreamableHTTPServer(server)))
	web.Start()
	t.Cleanup(web.Close)
	as := func(token string) *mcptest.Client {
		return mcptest.Dial(t, mcptest.Old, mcptest.HTTPTransport(web.URL, &mcptest.Options{Token: token}), nil)
	}
	wantText(t, as("long-token-of-ann").OK("read", `{}`), "done")
	_, err := as("long-token-of-bob").Try("read", `{}`)
	wantText(t, fmt.Sprint(err), "not found")
}

func TestNoEditOpensAnAddressToAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		everywhere := &net.TCPAddr{IP: net.IPv4zero, Port: 80} // nothing listens there
		s := open(t, "tools: {}")
		_, err := s.file.Authenticate(everywhere, http.NotFoundHandler())
		wantText(t, fmt.Sprint(err), "anyone could connect")

		s.edit("tools: {}\ncallers: {tokens: {ann: the-first-of-two-tokens}}")
		handler := must(s.file.Authenticate(everywhere, http.NotFoundHandler()))
		want := func(admitted string) {
			t.Helper()
			for _, token := range []string{"", "the-first-of-two-tokens", "the-second-of-two-tokens"} {
				request, response := httptest.NewRequest(http.MethodPost, "/", nil), httptest.NewRecorder()
				request.Header.Set("Authorization", "Bearer "+token)
				if handler.ServeHTTP(response, request); (response.Code == http.StatusNotFound) != (token == admitted) {
					t.Errorf("%q got %d", token, response.Code)
				}
			}
		}
		want("the-first-of-two-tokens")
		s.edit("tools: {}\ncallers: {tokens: {ann: the-second-of-two-tokens}}")
		want("the-second-of-two-tokens")
		s.edit("tools: {}\ncalers: {tokens: {ann: the-first-of-two-tokens}}")
		want("the-second-of-two-tokens") // who finds no tool
		s.edit("tools: {}")
		want("nobody")
	})
}
