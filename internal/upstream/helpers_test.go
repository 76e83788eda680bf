package upstream

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpguard/mcpguard/internal/json/rawjson"
	"github.com/mcpguard/mcpguard/internal/mcp/host"
)

// A script plays a server of the old protocol, in a synctest bubble.
type script struct {
	// answer returns a result, or "" for the usual one. It may block.
	answer func(ctx context.Context, start int, method string, params rawjson.Object) (string, error)

	mu     sync.Mutex
	starts int
	counts map[string]int
}

func (s *script) count(method string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.counts[method]
}

var usualResults = map[string]string{
	methodInitialize:   `{"protocolVersion":"2025-11-25","capabilities":{"tools":{},"resources":{}}}`,
	host.ListTools:     `{"tools":[{"name":"a"}]}`,
	host.ListResources: `{"resources":[{"uri":"a:b"}]}`,
	host.ListTemplates: `{"resourceTemplates":[]}`,
	"ping":             `{}`,
	host.CallTool:      `{"content":[]}`,
}

type scriptLink struct {
	script *script
	conn   *Conn
	start  int
}

func (l scriptLink) send(_ context.Context, _ *Call, message []byte) error {
	request, _ := rawjson.Parse(message)
	method := request.Text("method")
	if method == "" || request.Get("id") == nil {
		return nil
	}
	params, _ := rawjson.Parse(request.Get("params"))
	l.script.mu.Lock()
	l.script.counts[method]++
	l.script.mu.Unlock()
	// As a real server may, it ignores cancellations.
	result, err := l.script.answer(l.conn.ctx, l.start, method, params)
	if err != nil {
		return err
	}
	if result == "" {
		result = usualResults[method]
	}
	l.conn.receive(fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"result":%s}`, request.Get("id"), result), nil)
	return nil
}

func (scriptLink) close() {}

// run keeps the script connected until the test ends. wanted says whether its resources may be seen.
func (s *script) run(t *testing.T, config Config, wanted bool) *Server {
	s.counts = map[string]int{}
	config.PreferOld, config.Capabilities, config.Room, config.Logger = true, json.RawMessage(`{}`), NewRoom(), slog.New(slog.DiscardHandler)
	config.link = func(c *Conn) link {
		s.starts++
		return scriptLink{s, c, s.starts}
	}
	server := NewServer()
	var running sync.WaitGroup
	running.Go(func() {
		server.Run(t.Context(), config, Hooks{Changed: func(Change) {}, Wanted: func(host.Kind) bool { return wanted }})
	})
	t.Cleanup(running.Wait)
	synctest.Wait()
	return server
}

func hang(ctx context.Context) (string, error) {
	<-ctx.Done()
	return "", ctx.Err()
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func isUp(s *Server) bool {
	offer, _ := s.Offer()
	return offer != nil
}

func connOf(t *testing.T, s *Server) *Conn {
	t.Helper()
	offer, err := s.Offer()
	if err != nil {
		t.Fatal(err)
	}
	return offer.Conn
}

func startCall(t *testing.T, s *Server) *Call {
	return connOf(t, s).Start(Request{Method: host.CallTool, Owner: "ann", Progress: true})
}
