package policyfile

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/state"
	"github.com/mcpguard/mcpguard/internal/file/policyops"
)

// Explain runs the file's own guards in front of a stand-in for the tool.
func (f operatorView) Explain(ctx context.Context, call policyops.TrialCall) (policyops.Decision, error) {
	trial := trialCall(call)
	v := f.current()
	if v.err != nil {
		return policyops.Decision{}, fmt.Errorf("%s: %w", f.path, v.err)
	}
	if len(trial.Arguments) > 0 && !json.Valid(trial.Arguments) {
		return policyops.Decision{}, errors.New(`the arguments are not valid JSON; write them as {"name": "value"}`)
	}
	d := policyops.Decision{Verdict: policyops.Allowed}
	b := &builder{rules: v.rules, logger: f.logger, startCredentials: f.startCredentials, openState: f.readOnlyState, keep: keptGuards{}}
	b.trialApprover = new(confirm.Func(func(_ context.Context, request confirm.Request) (bool, error) {
		d.Verdict, d.Message = policyops.NeedsConfirmation, request.Preview.String()
		return true, nil
	}))
	b.decided = func(rule string, shadowed []string, outcome guard.Outcome) {
		if d.Verdict == policyops.NeedsConfirmation && outcome.Refusal == nil {
			return // the round that asked has named the rule
		}
		d.Rule, d.Line, d.Notes = rule, v.rules.lines[rule], nil
		for _, name := range shadowed {
			d.Notes = append(d.Notes, "In shadow mode, "+name+" would have stopped it.")
		}
		if outcome.Refusal != nil {
			d.Verdict, d.Message = policyops.Refused, trial.reason(outcome.Refusal, rule)
		}
	}
	guards, err := b.build()
	if err != nil {
		return policyops.Decision{}, err
	}
	if err := trial.call(ctx, guards, v.callers); err != nil && d.Verdict != policyops.Refused {
		return policyops.Decision{}, err
	}
	if d.Verdict != policyops.Refused {
		d.Notes = append(d.Notes, v.rules.notesOn(trial.Tool)...)
	}
	return d, nil
}

type trialCall policyops.TrialCall

// reason tells the operator what a caller is not told.
func (c trialCall) reason(r *guard.Refusal, rule string) string {
	switch {
	case r.Err != nil:
		return r.Error() + " Cause: " + r.Err.Error()
	case r.Code != guard.CodeUnknownTool:
		return r.Error()
	case c.Definition == nil:
		return "No server has this tool."
	case rule == "pins":
		return "The tool has no pin, or differs from it."
	case rule == "tools":
		return "The tool is not listed, so it does not exist for any caller."
	}
	return "The tool is hidden from this caller."
}

// notesOn names the rules that a call of the tool meets without being stopped.
func (r *rules) notesOn(name string) (notes []string) {
	t := r.toolNamed[name]
	if t == nil {
		return nil
	}
	for _, limit := range t.rates {
		if !limit.shadow {
			notes = append(notes, fmt.Sprintf("It counts against %s (line %d): %d in %v.", limit.name, r.lines[limit.name], limit.calls, limit.period))
		}
	}
	for _, rule := range t.budgets {
		notes = append(notes, fmt.Sprintf("It spends from %s (line %d).", rule.name, r.lines[rule.name]))
	}
	if t.flow.private != nil {
		notes = append(notes, fmt.Sprintf("It marks the caller if %s.private (line %d) holds.", t.name, r.lines[t.name+".private"]))
	}
	return notes
}

func (c trialCall) token(known *callers) *auth.TokenInfo {
	token := &auth.TokenInfo{UserID: cmp.Or(c.Caller, "(example)")}
	if known != nil && known.named(c.Caller) != nil {
		token = known.named(c.Caller).info()
	}
	token.Scopes = append(token.Scopes, c.Scopes...)
	return token
}

// call makes the call on a server that has only a stand-in for the tool.
func (c trialCall) call(ctx context.Context, guards guard.Guard, known *callers) (err error) {
	defer func() {
		if p := recover(); p != nil { // how the SDK refuses a definition
			err = fmt.Errorf("the tool's definition is not valid: %v", p)
		}
	}()
	self := &mcp.Implementation{Name: "explain"}
	server := mcp.NewServer(self, &mcp.ServerOptions{Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}}})
	if c.Definition != nil {
		server.AddTool(c.Definition, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{}, nil
		})
	}
	installed, err := guard.Install(server, guards, guard.Configure(guard.Options{
		Logger: slog.New(slog.DiscardHandler),
		Caller: func(context.Context, mcp.Request) (string, error) { return cmp.Or(c.Caller, guard.Anonymous), nil },
	}))
	if err != nil {
		return err
	}
	defer installed.Close()
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			if call, ok := req.(*mcp.CallToolRequest); ok {
				call.Extra = &mcp.RequestExtra{TokenInfo: c.token(known)}
			}
			return next(ctx, method, req)
		}
	})
	serverEnd, clientEnd := mcp.NewInMemoryTransports()
	served, err := server.Connect(ctx, serverEnd, nil)
	if err != nil {
		return err
	}
	defer served.Close()
	session, err := mcp.NewClient(self, nil).Connect(ctx, clientEnd, nil)
	if err != nil {
		return err
	}
	defer session.Close()
	params := &mcp.CallToolParams{Name: c.Tool}
	if len(c.Arguments) > 0 {
		params.Arguments = c.Arguments
	}
	_, err = session.CallTool(ctx, params)
	return err
}

func (f *File) readOnlyState() (state.Store, error) {
	if path := f.started.state.path; path != "" {
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			return &readOnlyStore{Store: &state.Memory{}}, nil
		}
	}
	store, err := f.State()
	return &readOnlyStore{Store: store}, err
}

// A readOnlyStore reads a store, and only pretends to write to it.
type readOnlyStore struct {
	state.Store
	tickets confirm.MemoryStore
}

func (s *readOnlyStore) Put(ctx context.Context, caller, key string, value []byte, ttl time.Duration) error {
	return s.tickets.Put(ctx, caller, key, value, ttl)
}

func (s *readOnlyStore) Take(ctx context.Context, caller, key string) ([]byte, bool, error) {
	return s.tickets.Take(ctx, caller, key)
}

func (*readOnlyStore) Per(string, int, time.Duration) guard.Limiter { return unlimited{} }

func (*readOnlyStore) Swap(context.Context, state.Key, []byte, []byte, time.Duration) (bool, error) {
	return true, nil
}

func (*readOnlyStore) Remember(context.Context, string, string, []string, time.Duration) error {
	return nil
}

type unlimited struct{}

func (unlimited) Take(context.Context, string) (time.Duration, error) { return 0, nil }
