package sqlwrite

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/mcp/approver"
	"github.com/mcpguard/mcpguard/internal/mcp/setup"
	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/readonly"
)

// This file is one round of a call that writes: preview, confirm, apply.

// A round carries the change from the preview to the handler, so that what is
// applied is the very thing that was approved.
type round struct {
	*author
	call   *guard.Call
	change *change
	// request is what the change was made from, unless that is an undo.
	request request
	// memos is nil if nobody is asked.
	memos *memoSlot
	memo  *memo
}

type roundKey struct{}

// A previewFunc sets the round's change.
type previewFunc func(context.Context, *round) error

func (r *round) argument(name string) string {
	text, _ := r.call.Arguments[name].(string)
	return text
}

func (o *toolSet) preview(ctx context.Context, r *round, preview previewFunc) (err error) {
	r.release()
	r.call = guard.CallFrom(ctx)
	ctx, r.author, err = o.begin(ctx)
	if err != nil {
		return err
	}
	return preview(ctx, r)
}

const (
	// A call can wait in the inbox for a day, and its decision holds for an hour.
	decisionLifetime = time.Hour
	queuedLifetime   = 24*time.Hour + decisionLifetime
)

// confirmed returns the function that adds a tool whose changes need an approval.
func (o *toolSet) confirmed(preview previewFunc) func(*mcp.Tool) {
	carry := guard.Func("sqlwrite", func(next mcp.ToolHandler) mcp.ToolHandler {
		return func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			r := &round{memos: &memoSlot{writer: o.Writer}}
			defer func() { r.release() }()
			return next(context.WithValue(ctx, roundKey{}, r), req)
		}
	})
	own := setup.Preview{Terms: o.Confirm.terms, Fixed: o.Confirm.given}
	own.Make = func(ctx context.Context, terms setup.Terms) (confirm.Preview, error) {
		r := ctx.Value(roundKey{}).(*round)
		r.memos.keepBy(terms)
		if err := o.preview(ctx, r, preview); err != nil {
			return confirm.Preview{}, o.forModel(ctx, r.author, err)
		}
		if r.change.rowCount() == 0 {
			return confirm.Preview{Summary: r.change.summary(), Skip: true}, nil
		}
		preview, err := r.change.show(ctx, r.request)
		preview.Reason = cmp.Or(terms.Message, "each write to the database needs an approval")
		return preview, err
	}
	own.Declined = func(ctx context.Context, terms setup.Terms) {
		memos := &memoSlot{writer: o.Writer}
		memos.keepBy(terms)
		memos.declined(ctx, terms.Queued)
	}
	handler := func(ctx context.Context, _ *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		r := ctx.Value(roundKey{}).(*round)
		r.memos.forget(ctx)
		result, err := r.commit(ctx)
		return result, o.forModel(ctx, r.author, err)
	}
	return func(tool *mcp.Tool) {
		o.server.AddTool(guard.Tool(tool, handler, guard.ValidateInput(nil), setup.WithoutConcerns(carry), setup.Of[guard.Guard](own)))
	}
}

// keepBy has memos last as long as the question that they belong to.
func (s *memoSlot) keepBy(terms setup.Terms) {
	s.store, s.ttl = terms.Store, cmp.Or(terms.Timeout, approver.DefaultTimeout)
	if terms.Queued {
		s.ttl = queuedLifetime
	}
}

// declined ends the memo of a call, so that the next one like it has its own now().
// A queue refuses that very call for a while, and knows it by its values.
func (s *memoSlot) declined(ctx context.Context, queued bool) {
	s.locate(guard.CallFrom(ctx))
	if !queued {
		s.forget(ctx)
		return
	}
	s.ttl = decisionLifetime
	_, _ = s.recall(ctx) // it expires in any case
}

// unconfirmed is confirmed for a tool that asks nobody.
func (o *toolSet) unconfirmed(preview previewFunc) func(*mcp.Tool) {
	handler := func(ctx context.Context, _ *mcp.CallToolRequest) (result *mcp.CallToolResult, err error) {
		r := &round{}
		defer func() { r.release() }()
		for range attempts {
			err = o.preview(ctx, r, preview)
			if err == nil {
				result, err = r.commit(ctx)
			}
			if !errors.Is(err, errRowsChanged) {
				break
			}
		}
		return result, o.forModel(ctx, r.author, err)
	}
	return func(tool *mcp.Tool) { o.server.AddTool(guard.Tool(tool, handler, guard.ValidateInput(nil))) }
}

func (r *round) previewWrite(ctx context.Context, req request) (err error) {
	if r.memos == nil {
		return r.previewUnasked(ctx, req)
	}
	req.asks = true
	r.memos.locate(r.call)
	req.earlier, err = r.memos.recall(ctx)
	if err != nil {
		return err
	}
	if req.earlier != nil && req.earlier.Basis != r.basis(req) {
		req.earlier = nil
	}
	d, err := r.preview(ctx, req)
	if err != nil {
		return err
	}
	r.change, r.request, r.memo = d.whole, req, d.memo()
	r.memo.Basis = r.basis(req)
	return r.memos.keep(ctx, r.memo)
}

// basis identifies what, besides the call and the rows, a preview's values rest on.
func (r *round) basis(req request) string {
	rules, _ := json.Marshal(r.rules.Tables) // they are plain data
	return digest(r.owner, req.sql, string(rules), strings.Join(r.scopes, " "))
}

// previewUnasked looks twice at rows that were picked by a masked column, as an
// approval does. One look cannot tell whether that column changed between the query
// and the reading of the raw rows.
func (r *round) previewUnasked(ctx context.Context, req request) error {
	d, err := r.preview(ctx, req)
	if err != nil {
		return err
	}
	r.change = d.whole
	if !slices.ContainsFunc(d.visibleColumns(), func(c *column) bool {
		return d.maskOn(c) != engine.Clear && strings.Contains(strings.ToLower(d.where), strings.ToLower(c.name))
	}) {
		return nil
	}
	req.earlier = d.memo()
	again, err := r.preview(ctx, req)
	if err == nil && again.whole.selection() != d.whole.selection() {
		err = errRowsChanged
	}
	return err
}

func (r *round) commit(ctx context.Context) (*mcp.CallToolResult, error) {
	var id string
	var err error
	done := r.change
	switch {
	case done.undoes != nil:
		id = done.undoes.id
		done, _, err = r.applyUndo(ctx, done.undoes, done, false)
	case done.rowCount() > 0:
		id, done, err = r.applyWrite(ctx, done)
	}
	if _, unknown := errors.AsType[*guard.Failure](err); id != "" && (err == nil || unknown) {
		guard.Note(ctx, "write_id", id)
	}
	if failed, ok := errors.AsType[irreversibleError](err); ok && r.memo != nil && r.change.mayBeIrreversible() {
		return nil, r.askAgain(ctx, failed.why)
	} else if err != nil {
		return nil, err
	}
	if done.irreversible != "" {
		guard.Note(ctx, "irreversible", "true")
	}
	r.facts.RowCount = done.rowCount()
	r.note(ctx)
	return structured(done.answer(id))
}

// askAgain refuses a write that was approved as one that can be undone, and has the
// next question about it say that it cannot.
func (r *round) askAgain(ctx context.Context, why string) error {
	r.memo.Failed = why
	if err := r.memos.keep(ctx, r.memo); err != nil {
		return err
	}
	return refuse(readonly.CodePolicy, "This write could not be undone, and the person was not told so. %s Call again to ask with that warning.", why)
}
