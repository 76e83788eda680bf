package guard_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/policy"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

func connectClient(t *testing.T, client *mcp.Client, server *mcp.Server, link mcptest.Link) *mcp.ClientSession {
	t.Helper()
	transport, serverEnd := mcp.Transport(nil), mcp.Transport(nil)
	if link.Transport == mcptest.Stdio {
		transport, serverEnd = mcp.NewInMemoryTransports()
		if _, err := server.Connect(t.Context(), serverEnd, nil); err != nil {
			t.Fatal(err)
		}
	} else {
		transport = mcptest.HTTPTransport(mcptest.Serve(t, link, func() *mcp.Server { return server }), nil)
	}
	session, err := client.Connect(t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: link.Protocol})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = session.Close() })
	return session
}

// authorizedClient connects to the fixture's server, which has no guards.
func (f *fixture) authorizedClient(link mcptest.Link, p policy.Policy) *mcp.ClientSession {
	f.t.Helper()
	client := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil)
	if err := guard.AuthorizeClient(client, p); err != nil {
		f.t.Fatal(err)
	}
	return connectClient(f.t, client, f.server, link)
}

func wantRefused(t *testing.T, err error, code guard.Code) {
	t.Helper()
	if r, ok := errors.AsType[*guard.Refusal](err); !ok || r.Code != code || r.Guard != "Authorize" {
		t.Errorf("got %#v, want a refusal by Authorize with the code %s", err, code)
	}
}

func TestClientFindsArguments(t *testing.T) {
	eachArgumentCase(t, func(f *fixture, p policy.Policy) func(string) *guard.Refusal {
		p.Root = "/on/another/machine"
		c := f.authorizedClient(mcptest.New, p)
		return func(arguments string) *guard.Refusal {
			_, err := c.CallTool(t.Context(), &mcp.CallToolParams{Name: "act", Arguments: json.RawMessage(arguments)})
			r, _ := errors.AsType[*guard.Refusal](err)
			return r
		}
	})
}

func TestClientHidesTools(t *testing.T) {
	var log mcptest.Log
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(log.Logger())
	p := docsPolicy("/data", reading("file:{path}"))
	p.Tools["delete"] = policy.Tool{Capability: "file:read", Operation: policy.Delete}
	// Nothing says that the server leaves out the denied directory.
	p.Tools["search"] = policy.Tool{Capability: "file:read", Operation: policy.Read, Resources: []string{"file:**"}, Filtered: true}
	mcptest.Each(t, func(t *testing.T, link mcptest.Link) {
		f := newFixture(t, "act", "delete", "search", "undeclared")
		c := f.authorizedClient(link, p)
		wantEqual(t, namesIn(t, c.Tools(t.Context(), nil), func(t *mcp.Tool) string { return t.Name }), "act")
		for _, tool := range []string{"delete", "search", "undeclared", "ACT"} {
			_, err := c.CallTool(t.Context(), &mcp.CallToolParams{Name: tool})
			wantRefused(t, err, guard.CodeUnknownTool)
		}
		f.wantRuns(0)
		if _, err := c.CallTool(t.Context(), &mcp.CallToolParams{Name: "act", Arguments: map[string]string{"path": "/data/a"}}); err != nil {
			t.Error(err)
		}
		f.wantRuns(1)
	})
	wantIn(t, log.String(), "does not fit the policy", "tool=act", "path")
}

func TestClientDoesNotCacheWhatGrantsDecide(t *testing.T) {
	f, _ := newLibrary(t) // its lists may be kept for a minute
	f.server.AddTool(rawTool("act", pathSchema), f.echo)
	grants := []policy.Grant{mayRead()}
	c := f.authorizedClient(mcptest.New, policy.Policy{
		Tools:  map[string]policy.Tool{"act": reading()},
		Lookup: func(context.Context, string, *auth.TokenInfo) ([]policy.Grant, error) { return grants, nil },
	})
	for _, want := range []string{"act", ""} {
		wantEqual(t, namesIn(t, c.Tools(t.Context(), nil), func(t *mcp.Tool) string { return t.Name }), want)
		grants = nil
	}
}

// shifting is a value that is different each time it is encoded.
type shifting []string

func (s *shifting) MarshalJSON() ([]byte, error) {
	next := (*s)[0]
	*s = (*s)[1:]
	return []byte(next), nil
}

func TestClientSendsWhatItJudged(t *testing.T) {
	c := newFixture(t, "act").authorizedClient(mcptest.New, docsPolicy("/data", reading("db:shop/{id}")))
	for first, want := range map[string]string{`{"id":12,"n":9007199254740993}`: `{"id":12,"n":9007199254740993}`, `{"id":1.2e1}`: `{"id":12}`} {
		result, err := c.CallTool(t.Context(), &mcp.CallToolParams{Name: "act", Arguments: &shifting{first, `{"id":13}`}})
		if err != nil || mcptest.Text(result) != want {
			t.Errorf("got %+v and %v, want %s", result, err, want)
		}
	}
	for code, arguments := range map[guard.Code]any{guard.CodeMalformedArguments: func() {}, guard.CodeInvalidArguments: map[string]int64{"id": 1<<53 + 1}} {
		_, err := c.CallTool(t.Context(), &mcp.CallToolParams{Name: "act", Arguments: arguments})
		wantRefused(t, err, code)
	}
}

func TestClientGuardsResources(t *testing.T) {
	for _, link := range []mcptest.Link{mcptest.Old, mcptest.New} {
		f, subscribed := newLibrary(t)
		c := f.authorizedClient(link, shopPolicy())
		for _, uri := range deniedURIs {
			_, err := readResource(t, c, uri)
			wantRefused(t, err, guard.CodeResourceDenied)
			err = c.Subscribe(t.Context(), &mcp.SubscribeParams{URI: uri})
			if link == mcptest.Old || !mcptest.SDKSince19() { // else the SDK drops the error
				wantRefused(t, err, guard.CodeResourceDenied)
			}
		}
		f.wantRuns(0)
		wantOnlyShop(t, c)
		wantEqual(t, c.Subscribe(t.Context(), &mcp.SubscribeParams{URI: "db:shop/12"}), nil)
		wantEqual(t, <-subscribed, "db:shop/12")
	}
}

func TestClientFailsClosed(t *testing.T) {
	f, p := newFixture(t, "act"), docsPolicy("/data", reading())
	p.Lookup = func(context.Context, string, *auth.TokenInfo) ([]policy.Grant, error) { return nil, errors.New("down") }
	_, err := f.authorizedClient(mcptest.New, p).CallTool(t.Context(), &mcp.CallToolParams{Name: "act"})
	wantRefused(t, err, guard.CodeGuardError)
	f.wantRuns(0)

	client := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil)
	wantIn(t, fmt.Sprint(guard.AuthorizeClient(client, policy.Policy{Root: "relative"})), "Root", "absolute")
	transport, _ := mcp.NewInMemoryTransports()
	_, err = client.Connect(t.Context(), transport, nil)
	wantIn(t, fmt.Sprint(err), "AuthorizeClient")
}
