package flow_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/flow"
	"github.com/mcpguard/mcpguard/guard/state"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

const secret = "the salaries"

// An office is a server whose tools only count their runs, and one client of it.
type office struct {
	t      *testing.T
	server *mcp.Server
	client *mcptest.Client
	// caller and task go with each request.
	caller string
	task   guard.Task

	mu        sync.Mutex
	runs      map[string]int
	directory *mcp.CallToolResult // what "contacts" returns
	accepts   bool                // what the person answers
	remembers bool                // and whether they tick the second box
	questions []string
}

func say(text string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newOffice(t *testing.T) *office {
	o := &office{t: t, server: mcptest.NewServer(nil), caller: "ann", runs: map[string]int{}}
	add := func(name, properties string, handler mcp.ToolHandler) {
		o.server.AddTool(&mcp.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object","properties":{` + properties + `}}`)},
			func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				o.mu.Lock()
				o.runs[name]++
				o.mu.Unlock()
				return handler(ctx, req)
			})
	}
	done := func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) { return say("done"), nil }
	read := func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		switch guard.CallFrom(ctx).Arguments["as"] {
		case "error":
			return nil, errors.New("cannot parse " + secret)
		case "refusal":
			return nil, &guard.Refusal{Message: "will not show " + secret}
		case "progress":
			return say("nothing"), req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: "p", Message: secret})
		case "public":
			return say("the menu"), nil
		}
		return say(secret), nil
	}
	add("mail", `"to":{"type":"array"},"cc":{"type":"array"}`, done)
	add("comment", `"owner":{},"repo":{}`, done)
	add("push", `"repo":{},"branch":{},"text":{}`, done)
	add("post", ``, done)
	add("read", ``, read)
	add("search", ``, read)
	add("contacts", ``, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		o.mu.Lock()
		defer o.mu.Unlock()
		return o.directory, nil
	})
	o.server.AddResource(&mcp.Resource{Name: "pay", URI: "hr:pay"}, func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: "hr:pay", Text: secret}}}, nil
	})
	return o
}

// rules says what each of the office's tools does.
func rules(f *flow.Flow) guard.Guard {
	return guard.Chain(
		guard.For("mail", f.SendsTo("{to[]}", "{cc[]?}")),
		guard.For("comment", f.SendsTo("{owner}/{repo}")),
		guard.For("contacts", f.Vouches()),
		guard.For("post", f.Public(nil)),
		guard.For("read", f.Private(func(_ context.Context, call *guard.Call) (bool, error) { return call.Arguments["as"] != "public", nil })),
		guard.For("search", f.PrivateResult(func(_ context.Context, _ *guard.Call, result mcp.Result) (bool, error) {
			return mcptest.Text(result.(*mcp.CallToolResult)) == secret, nil
		})),
		guard.Resources(f.Private(nil)),
	)
}

func askLast() guard.Guard { return guard.ConfirmConcerns(confirm.AskToTick(), nil) }

// open returns an office under the usual rules.
func open(t *testing.T, store flow.Store, opts flow.Options) *office {
	opts.Known = []string{"*@example.com", "acme/internal"}
	return newOffice(t).install(rules(must(flow.New(store, &opts))), askLast())
}

func (o *office) install(guards ...guard.Guard) *office {
	options := guard.Configure(guard.Options{Logger: slog.New(slog.DiscardHandler), Caller: func(_ context.Context, req mcp.Request) (string, error) {
		return fmt.Sprint(req.GetParams().GetMeta()["caller"]), nil
	}})
	installed := must(guard.Install(o.server, options, guard.Chain(guards...)))
	o.t.Cleanup(func() { _ = installed.Close() })
	return o.connect(mcptest.New)
}

func (o *office) connect(link mcptest.Link) *office {
	o.client = mcptest.Connect(o.t, link, o.server, &mcptest.Options{ClientOptions: mcp.ClientOptions{
		ElicitationHandler: func(_ context.Context, req *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			o.mu.Lock()
			defer o.mu.Unlock()
			if o.questions = append(o.questions, req.Params.Message); o.accepts {
				return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"approve": true, "remember": o.remembers}}, nil
			}
			return &mcp.ElicitResult{Action: "decline"}, nil
		},
	}})
	return o
}

func (o *office) meta() mcp.Meta { return mcp.Meta{"caller": o.caller, "mcpguard/task": o.task} }

// An effect is all that came of a call.
type effect struct {
	ran       bool
	code      guard.Code
	text      string
	questions []string
}

func (o *office) call(tool, arguments string) effect {
	o.t.Helper()
	o.mu.Lock()
	before := o.runs[tool]
	o.questions = nil
	o.mu.Unlock()
	result, err := o.client.CallTool(o.t.Context(), &mcp.CallToolParams{Meta: o.meta(), Name: tool, Arguments: json.RawMessage(arguments)})
	if err != nil {
		o.t.Fatal(err)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	e := effect{ran: o.runs[tool] > before, text: mcptest.Text(result), questions: o.questions}
	if refusal := guard.RefusalOf(result); refusal != nil {
		e.code = refusal.Code
	}
	return e
}

func (o *office) wantUnasked(tool, arguments string) {
	o.t.Helper()
	if e := o.call(tool, arguments); !e.ran || len(e.questions) > 0 {
		o.t.Errorf("%s %s: %+v; want it to run unasked", tool, arguments, e)
	}
}

// wantAsked checks that there is one question, which decides, and returns it.
func (o *office) wantAsked(tool, arguments string) string {
	o.t.Helper()
	e := o.call(tool, arguments)
	if e.ran != o.accepts || len(e.questions) != 1 {
		o.t.Fatalf("%s %s: %+v; want one question", tool, arguments, e)
	}
	return e.questions[0]
}

func (o *office) wantRefused(tool, arguments string, code guard.Code) string {
	o.t.Helper()
	e := o.call(tool, arguments)
	if e.ran || e.code != code || len(e.questions) > 0 {
		o.t.Errorf("%s %.200s: %+v; want the refusal %s", tool, arguments, e, code)
	}
	return e.text
}

func mailTo(address string) string { return fmt.Sprintf(`{"to":[%q]}`, address) }

// A flakyStore fails while it is down. A write may then still have happened.
type flakyStore struct {
	flow.Store
	down, writesAnyway atomic.Bool
}

var errDown = errors.New("the store is down")

func (s *flakyStore) read(err error) error {
	if s.down.Load() {
		return errDown
	}
	return err
}

func (s *flakyStore) writes() bool { return !s.down.Load() || s.writesAnyway.Load() }

func (s *flakyStore) Swap(ctx context.Context, key state.Key, old, next []byte, ttl time.Duration) (swapped bool, err error) {
	if s.writes() {
		swapped, err = s.Store.Swap(ctx, key, old, next, ttl)
	}
	return swapped, s.read(err)
}

func (s *flakyStore) Remember(ctx context.Context, kind, caller string, members []string, ttl time.Duration) (err error) {
	if s.writes() {
		err = s.Store.Remember(ctx, kind, caller, members, ttl)
	}
	return s.read(err)
}

func (s *flakyStore) Get(ctx context.Context, key state.Key) ([]byte, error) {
	if s.down.Load() {
		return nil, errDown
	}
	return s.Store.Get(ctx, key)
}

func (s *flakyStore) List(ctx context.Context, kind, caller string) ([]state.Record, error) {
	if s.down.Load() {
		return nil, errDown
	}
	return s.Store.List(ctx, kind, caller)
}

func (s *flakyStore) Recall(ctx context.Context, kind, caller string, members []string) ([]bool, error) {
	known, err := s.Store.Recall(ctx, kind, caller, members)
	return known, s.read(err)
}
