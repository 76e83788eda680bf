package clients

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/mcp/delivery"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

// A job is the arguments of the tool "work".
type job struct {
	Seconds int // to take
	Bytes   int // to answer with, for which it holds a place
	Ask     bool
	Fail    bool
}

// A workshop is a server with the tool "work".
type workshop struct {
	*mcp.Server
	running, places atomic.Int64
}

func newWorkshop() *workshop {
	w := &workshop{Server: mcptest.NewServer(&mcp.ServerOptions{
		SubscribeHandler:   func(context.Context, *mcp.SubscribeRequest) error { return nil },
		UnsubscribeHandler: func(context.Context, *mcp.UnsubscribeRequest) error { return nil },
	})}
	w.AddTool(&mcp.Tool{Name: "work", InputSchema: json.RawMessage(`{"type":"object"}`)}, w.work)
	return w
}

func (w *workshop) work(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	var j job
	if err := json.Unmarshal(req.Params.Arguments, &j); err != nil {
		return nil, err
	}
	w.running.Add(1)
	defer w.running.Add(-1)
	if j.Ask {
		if _, err := req.Session.Elicit(ctx, &mcp.ElicitParams{Message: "Sure?"}); err != nil {
			return nil, err
		}
	}
	select {
	case <-time.After(time.Duration(j.Seconds) * time.Second):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if j.Fail {
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "no good"}
	}
	if j.Bytes > 0 {
		w.places.Add(1)
		delivery.Of(req).Hold("", func() { w.places.Add(-1) })
	}
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "done" + strings.Repeat("x", j.Bytes)}}}, nil
}

// A site serves a workshop over HTTP. A bearer token is its caller's name.
type site struct {
	*testing.T
	*workshop
	listener  *mcptest.Pipes
	transport *http.Transport
}

// onEachHTTP runs a test on a false clock, with HTTP/1.1 and with HTTP/2.
func onEachHTTP(t *testing.T, test func(*site)) {
	t.Run("HTTP1", func(t *testing.T) { onHTTP(t, test) })
	t.Run("HTTP2", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { test(newSite(t, true)) })
	})
}

func onHTTP(t *testing.T, test func(*site)) {
	synctest.Test(t, func(t *testing.T) { test(newSite(t, false)) })
}

func newSite(t *testing.T, http2 bool) *site {
	s := &site{T: t, workshop: newWorkshop(), listener: mcptest.NewPipes()}
	var protocols http.Protocols
	protocols.SetHTTP1(!http2)
	protocols.SetUnencryptedHTTP2(http2)
	s.transport = &http.Transport{DialContext: s.listener.Dial, Protocols: &protocols}

	open := Handler(s.Server)
	verified := auth.RequireBearerToken(func(_ context.Context, token string, _ *http.Request) (*auth.TokenInfo, error) {
		return &auth.TokenInfo{UserID: token}, nil
	}, &auth.RequireBearerTokenOptions{AllowMissingExpiration: true})(open)
	server := NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "" {
			open.ServeHTTP(w, r)
		} else {
			verified.ServeHTTP(w, r)
		}
	}))
	server.Protocols = &protocols
	go func() { _ = server.Serve(s.listener) }()
	t.Cleanup(func() {
		synctest.Wait()
		_ = server.Close()
		time.Sleep(2 * idleLimit)
		s.equal(s.sessionCount(), 0)
	})
	return s
}

func (s *site) sessionCount() (count int) {
	synctest.Wait()
	for range s.Sessions() {
		count++
	}
	return count
}

func (s *site) equal(got, want any) {
	s.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		s.Errorf("got %v, want %v", got, want)
	}
}

func (s *site) contains(got, want string) {
	s.Helper()
	if !strings.Contains(got, want) {
		s.Errorf("%q is missing from %.300q", want, got)
	}
}

// A peer is a client that sends exactly what a test says.
type peer struct {
	*site
	header http.Header
	meta   string
}

func (s *site) newPeer(caller string) *peer {
	p := &peer{site: s, header: http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}}
	if caller != "" {
		p.header.Set("Authorization", "Bearer "+caller)
	}
	return p
}

// modern returns a client of the new protocol, which can only call "work".
func (s *site) modern(caller string) *peer {
	p := s.newPeer(caller)
	p.header.Set(versionHeader, mcptest.New.Protocol)
	p.header.Set("Mcp-Method", "tools/call")
	p.header.Set("Mcp-Name", "work")
	p.meta = fmt.Sprintf(`,"_meta":{%q:%q,%q:{}}`, mcp.MetaKeyProtocolVersion, mcptest.New.Protocol, mcp.MetaKeyClientCapabilities)
	return p
}

// session returns a client that has started one.
func (s *site) session(caller string) *peer {
	s.Helper()
	p, reply := s.initialize(caller, "test")
	s.contains(reply, "serverInfo")
	return p
}

func (s *site) initialize(caller, name string) (_ *peer, reply string) {
	p := s.newPeer(caller)
	response := p.send(s.Context(), http.MethodPost, request(0, "initialize",
		`{"protocolVersion":"2025-11-25","capabilities":{"elicitation":{}},"clientInfo":{"version":"1","name":"`+name+`"}}`))
	p.header.Set("Mcp-Session-Id", response.header.Get("Mcp-Session-Id"))
	return p, response.text()
}

func request(id int, method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`, id, method, params)
}

func cancellation(id int) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":%d}}`, id)
}

func work(id int, j job, meta string) string {
	arguments, _ := json.Marshal(j)
	return request(id, "tools/call", `{"name":"work","arguments":`+string(arguments)+meta+`}`)
}

// An incoming is a response whose body has not been read.
type incoming struct {
	io.ReadCloser
	status int
	header http.Header
}

func (in incoming) text() string {
	defer in.Close()
	body, _ := io.ReadAll(in)
	return string(body)
}

func (p *peer) send(ctx context.Context, method, body string) incoming {
	r, _ := http.NewRequestWithContext(ctx, method, "http://localhost/", strings.NewReader(body))
	r.Header = p.header.Clone()
	response, err := p.transport.RoundTrip(r) //nolint:bodyclose // the test's context ends it
	if err != nil {
		return incoming{ReadCloser: io.NopCloser(strings.NewReader(err.Error()))}
	}
	return incoming{response.Body, response.StatusCode, response.Header}
}

func (p *peer) post(body string) string { return p.send(p.Context(), http.MethodPost, body).text() }

func (p *peer) work(id int, j job) string { return p.post(work(id, j, p.meta)) }

// listen keeps the session's stream open until hangUp is called.
func (p *peer) listen() (hangUp func()) {
	ctx, hangUp := context.WithCancel(p.Context())
	stream := p.send(ctx, http.MethodGet, "")
	p.equal(stream.status, http.StatusOK)
	go stream.text()
	return hangUp
}

// hang starts that many calls, which run until they are canceled.
func (p *peer) hang(ctx context.Context, count int) {
	for id := range count {
		go func() { p.send(ctx, http.MethodPost, work(1000+id, job{Seconds: 1e6}, p.meta)).text() }()
	}
	time.Sleep(time.Second) // a crowd of new connections is accepted in turns
}
