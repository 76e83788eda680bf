package guard

// This file lets one approval cover later calls.

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard/state"
	"github.com/mcpguard/mcpguard/internal/json/argpath"
	"github.com/mcpguard/mcpguard/internal/json/rawjson"
	"github.com/mcpguard/mcpguard/internal/json/schema"
	"github.com/mcpguard/mcpguard/internal/mcp/approver"
	"github.com/mcpguard/mcpguard/internal/mcp/inboxops"
	"github.com/mcpguard/mcpguard/internal/mcp/remembered"
	"github.com/mcpguard/mcpguard/internal/text"
)

// Remember gives a question a second, optional box. If the person ticks it, that
// caller's later calls of the tool run unasked while they have the same values for
// the arguments in By, whatever their others are. A call with a [Concern] is still asked.
//
// The approver must be confirm.AskToTick or an inbox. The approvals are kept in the
// inbox's store, or else in the options' Store, which must then be a [state.Store].
type Remember struct {
	// For is how long, at most 30 days.
	For time.Duration
	// By names arguments that the tool declares, such as "repo" or "options.branch".
	// To cover every call of the tool, make it empty but not nil.
	By []string
}

// A recall is a Remember that has been checked.
type recall struct {
	period time.Duration
	by     []argpath.Path
	book   remembered.Book
}

func (c *confirmation) newRecall() (*recall, error) {
	box, hasInbox := c.who.Queue().(inboxops.Queue)
	records, hasRecords := c.Store.(state.Records)
	r := &recall{period: c.Remember.For, book: remembered.Book{Records: records}}
	if owned, ok := c.Store.(approver.Owned); ok {
		r.book.Policy = owned.Policy()
	}
	switch {
	case c.onlyConcerns:
		return nil, errors.New("no approval of a concern is remembered, so leave out Remember")
	case r.period <= 0 || r.period > remembered.MaxPeriod:
		return nil, errors.New("Remember.For must be above zero, and at most 30 days")
	case c.Remember.By == nil:
		return nil, errors.New("Remember.By must name the arguments that later calls share")
	case hasInbox:
		r.book = box.Book()
	case c.who.Method(true) != approver.AskToTick:
		return nil, errors.New("only confirm.AskToTick and an inbox have a box for Remember")
	case !hasRecords:
		return nil, errors.New("with Remember, the Store must be a state.Store")
	}
	for _, name := range c.Remember.By {
		path, err := remembered.ParseBy(name)
		if err != nil {
			return nil, fmt.Errorf("Remember.By: %w", err)
		}
		r.by = append(r.by, path)
	}
	return r, nil
}

// check fails for a misspelt name, which is absent from all calls and so would tell none apart.
func (r *recall) check(s *schema.Schema) error {
	if r == nil {
		return nil
	}
	if i := slices.IndexFunc(r.by, func(path argpath.Path) bool { return !s.Describes(path) }); i >= 0 {
		lacking, listed := s.Lacks(r.by[i])
		hint := ""
		if lacking != nil {
			hint = text.DidYouMean(lacking[len(lacking)-1], listed)
		}
		return fmt.Errorf("approvals are to be remembered by the argument %s, which it does not declare%s", text.Name(r.by[i].String()), hint)
	}
	return nil
}

func (a *attempt) makeOffer() *remembered.Offer {
	const maxShown = 200
	offer := &remembered.Offer{Period: a.recall.period}
	var values []string
	for _, path := range a.recall.by {
		// A tool may ignore a default, so one that was not sent is another value.
		value, sent := valueAt(a.arguments, path), valueAt(a.round.arguments.given, path)
		values = append(values, path.String(), value, sent)
		offer.Values = append(offer.Values, remembered.Value{Name: path.String(), JSON: text.Clip(value, maxShown)})
	}
	// With the approver in it, a client's tick ends when the tool is moved to an inbox.
	offer.Key = digest("%d %q %q %q %d %q", a.depth, a.who.Method(true), a.round.call.Caller, a.round.call.Name(), offer.Period, values)
	return offer
}

// valueAt returns JSON, or "" for an absent value. If the path ends early at something
// that is no object, a lenient tool may read the value from that, so that counts whole.
func valueAt(arguments map[string]any, path argpath.Path) string {
	var value any = arguments
	within := ""
	for i, key := range path {
		object, isObject := value.(map[string]any)
		if !isObject {
			within = path[:i].String() + ": "
			break
		}
		member, present := object[key]
		if !present {
			return ""
		}
		value = member
	}
	data, _ := rawjson.Marshal(value) // it was decoded from JSON
	return within + string(data)
}

func (a *attempt) offerKey() string {
	if a.offer == nil {
		return ""
	}
	return a.offer.Key
}

// rememberIfTicked follows a yes. The call runs even if that cannot be remembered.
func (a *attempt) rememberIfTicked(ctx context.Context) {
	reply, _ := a.req.Params.InputResponses[questionID].(*mcp.ElicitResult)
	isTicked := a.method == approver.AskToTick && reply != nil && reply.Content[rememberBox] == true
	// The policy may have changed since the box was shown.
	if !isTicked || a.offer == nil || a.offer.Key != a.redeemed.Offer {
		return
	}
	book := a.recall.book
	approval := &remembered.Approval{
		ID: approver.NewID(), Owner: book.Policy.OwnerOf(ctx), Caller: a.round.call.Caller, Tool: a.round.call.Name(), Offer: *a.offer,
	}
	if err := book.Add(ctx, approval); err != nil {
		a.round.log(ctx, slog.LevelWarn, "an approval was not remembered", confirmName, err)
		return
	}
	noteRemembered(ctx, approval)
}

// passIfRemembered reports whether a remembered approval lets the call run.
func (a *attempt) passIfRemembered(ctx context.Context) (bool, error) {
	if a.offer == nil || len(a.concerns) > 0 {
		return false, nil
	}
	approval, err := a.recall.book.Covering(ctx, a.round.call.Caller, *a.offer)
	if approval == nil {
		return false, err
	}
	if box, ok := a.who.Queue().(inboxops.Queue); ok && a.round.dryRun == nil {
		ctx, key, err := a.forQueue(ctx)
		if err != nil {
			return false, err
		}
		if a.method != approver.Queue {
			key = "" // this client cannot use the inbox's approval
		}
		if excused, err := box.Excuse(ctx, key, a.request(), approval.ID); !excused {
			return false, err
		}
	}
	a.covered = true
	a.note(ctx, answerRemembered)
	noteRemembered(ctx, approval)
	return true, nil
}

func noteRemembered(ctx context.Context, approval *remembered.Approval) {
	Note(ctx, "approval_id", approval.ID)
	Note(ctx, "remembered_until", approval.Until().Format(time.RFC3339))
	if approval.By != "" {
		Note(ctx, "approved_by", approval.By)
	}
}
