package inbox_test

import (
	"cmp"
	"context"
	"encoding/json"
	"html"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/confirm/inbox"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/audit"
	"github.com/mcpguard/mcpguard/guard/state"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
	"github.com/mcpguard/mcpguard/internal/test/statetest"
)

var must = statetest.Must

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	statetest.WantEqual(t, what, got, want)
}

// A shop is a server whose tools need an approval from its inbox.
type shop struct {
	*inbox.Inbox
	t       *testing.T
	store   inbox.Store
	server  *mcp.Server
	runs    atomic.Int64
	version atomic.Int64 // of the preview

	mu      sync.Mutex
	records []audit.Record
}

type setUp struct {
	store     inbox.Store
	opts      inbox.Options
	preview   func(context.Context, map[string]json.RawMessage) (confirm.Preview, error)
	remember  *guard.Remember
	asksFirst bool
	inner     func(*inbox.Inbox) guard.Guard // listed after RequireConfirm
	handler   mcp.ToolHandler                // after the run is counted
}

func newShop(t *testing.T, with setUp) *shop {
	t.Helper()
	with.opts.Wait = cmp.Or(with.opts.Wait, time.Millisecond)
	with.store = cmp.Or[inbox.Store](with.store, &state.Memory{})
	box, err := inbox.New(with.store, &with.opts)
	must(t, err)
	s := &shop{Inbox: box, t: t, store: with.store, server: mcptest.NewServer(nil)}
	for _, name := range []string{"refund", "write_file", "push_files"} {
		s.server.AddTool(&mcp.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object","properties":{"order":{},"repo":{},"branch":{}}}`)}, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			if s.runs.Add(1); with.handler != nil {
				return with.handler(ctx, req)
			}
			return &mcp.CallToolResult{}, nil
		})
	}
	if with.preview == nil {
		with.preview = func(context.Context, map[string]json.RawMessage) (confirm.Preview, error) {
			return confirm.Preview{Summary: "Refund an order", Version: string(rune('a' + s.version.Load()))}, nil
		}
	}
	who := box.Approver()
	if with.asksFirst {
		who = confirm.AskToTickOr(who)
	}
	guards := []guard.Guard{guard.Audit(s, nil), guard.RequireConfirm(who, with.preview, &guard.ConfirmOptions{Remember: with.remember})}
	if with.inner != nil {
		guards = append(guards, with.inner(box))
	}
	_, err = guard.Install(s.server, guards...)
	must(t, err)
	return s
}

func (s *shop) Write(_ context.Context, r audit.Record) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.records = append(s.records, r)
	return nil
}

func (s *shop) lastRecord(phase audit.Phase) audit.Record {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range slices.Backward(s.records) {
		if r.Phase == phase {
			return r
		}
	}
	return audit.Record{}
}

// acceptsAll is a client that says yes to every question.
var acceptsAll = mcp.ClientOptions{ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
	return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"approve": true, "remember": true}}, nil
}}

func (s *shop) connect(link mcptest.Link, token string) *mcptest.Client {
	return mcptest.Connect(s.t, link, s.server, &mcptest.Options{Token: token, ClientOptions: acceptsAll})
}

func (s *shop) pending() []inbox.Call {
	s.t.Helper()
	calls, err := s.Pending(s.t.Context())
	must(s.t, err)
	return calls
}

// onlyID returns the id of the one pending call.
func (s *shop) onlyID() string {
	s.t.Helper()
	calls := s.pending()
	if len(calls) != 1 {
		s.t.Fatalf("pending: %v, want one call", calls)
	}
	return calls[0].ID
}

func (s *shop) approve() {
	s.t.Helper()
	must(s.t, s.Approve(s.t.Context(), s.onlyID(), "ann"))
}

const (
	ran     guard.Code = ""
	pending            = guard.CodeConfirmPending
)

func codeOf(result *mcp.CallToolResult) guard.Code {
	if refusal := guard.RefusalOf(result); refusal != nil {
		return refusal.Code
	} else if result.IsError {
		return guard.Code(mcptest.Text(result))
	}
	return ran
}

// refund expects the code, and that the handler ran once if the code is ran and otherwise not.
func (s *shop) refund(client *mcptest.Client, arguments string, want guard.Code) {
	s.t.Helper()
	before := s.runs.Load()
	got := codeOf(client.Call("refund", arguments))
	if runs := s.runs.Load() - before; got != want || runs > 1 || (runs == 1) != (want == ran) {
		s.t.Fatalf("%.80s: got the code %q and %d runs, want %q", arguments, got, runs, want)
	}
}

// queue makes a call that must wait, and returns its id.
func (s *shop) queue(client *mcptest.Client, tool, arguments string) string {
	s.t.Helper()
	told := mcptest.Text(client.Call(tool, arguments))
	if idIn(told) == "" {
		s.t.Fatalf("the call does not wait: %s", told)
	}
	return idIn(told)
}

func idIn(refusal string) string {
	_, rest, _ := strings.Cut(refusal, "with the id ")
	id, _, _ := strings.Cut(rest, ".")
	return id
}

var tags = regexp.MustCompile(`(?s)<style>.*</style>|<script>.*</script>|<[^>]*>`)

// wantOnPage compares the words of the page, as a script gets it.
func (s *shop) wantOnPage(query string, parts ...string) (words string) {
	s.t.Helper()
	words = html.UnescapeString(tags.ReplaceAllString(send(s.Handler(approvers), "GET", "/?"+query, "").Body.String(), ""))
	for _, part := range parts {
		if !strings.Contains(words, part) {
			s.t.Errorf("%.100q is missing from: %.1500s", part, strings.Join(strings.Fields(words), " "))
		}
	}
	return words
}

// beforeTool is a guard that, unlike guard.Admit, may follow a confirmation.
func beforeTool(decide func() error) guard.Guard {
	return guard.Func("test", func(next mcp.ToolHandler) mcp.ToolHandler {
		return func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			if err := decide(); err != nil {
				return nil, err
			}
			return next(ctx, req)
		}
	})
}
