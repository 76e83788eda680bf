package inbox

// This file gathers what the page shows.

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard/state"
	"github.com/mcpguard/mcpguard/internal/mcp/approver"
)

const (
	maxRows   = 200
	maxRecent = 50
)

type view string

const (
	waitingView    view = "waiting"
	decidedView    view = "decided"
	rememberedView view = "remembered"
	callView       view = "call"
	signInView     view = "sign-in"
)

// A page is what page.html shows.
type page struct {
	View         view
	Approver     string
	HasSession   bool
	SignInFailed bool
	// Settles has the page take no taps for a moment, since one may be the second of two.
	Settles bool

	// Total counts all calls that wait, and Waiting holds those that pass the filter.
	Total          int
	Waiting        []*entry
	Filter         filter
	Callers, Tools []string
	AllSelected    bool

	Call       *call
	Decided    []*story
	Remembered []Approval

	// What the approver has just done: decided one call, denied several, or answered too late.
	After            *story
	Denied, Selected int
	Late             *event
}

// Rows returns the oldest of the calls that wait.
func (p *page) Rows() []*entry { return p.Waiting[:min(len(p.Waiting), maxRows)] }

// A call is one that is shown whole.
type call struct {
	*story
	Preview confirm.Preview
	// Others are the arguments that the preview does not show.
	Others []confirm.Detail
	IsGone bool
	// Earlier is the latest decided call that was the very same, and Successor the one that superseded it.
	Earlier, Successor *story
	// Remembered is the approval for later calls that this one was given, while that lasts.
	Remembered *Approval
}

// A filter narrows the calls that wait. It goes along from page to page.
type filter struct{ Caller, Tool string }

func (v visit) filter() filter {
	query := v.r.URL.Query()
	return filter{query.Get("caller"), query.Get("tool")}
}

func (f filter) passes(e *entry) bool {
	return (f.Caller == "" || f.Caller == e.Caller) && (f.Tool == "" || f.Tool == e.Tool)
}

// with returns a query that has the filter, and these names and values.
func (f filter) with(pairs ...string) url.Values {
	query := url.Values{}
	if f.Caller != "" {
		query.Set("caller", f.Caller)
	}
	if f.Tool != "" {
		query.Set("tool", f.Tool)
	}
	for pair := range slices.Chunk(pairs, 2) {
		query.Set(pair[0], pair[1])
	}
	return query
}

// Link is with, for the template.
func (f filter) Link(pairs ...string) string { return "?" + f.with(pairs...).Encode() }

func (v visit) show() error {
	query := v.r.URL.Query()
	wanted := view(query.Get("view"))
	if query.Get("id") != "" {
		wanted = callView
	} else if wanted != decidedView && wanted != rememberedView {
		wanted = waitingView
	}
	p, all, err := v.load(wanted)
	if err != nil {
		return err
	}
	p.Settles, p.AllSelected, p.After = p.Settles || query.Has("settle"), query.Has("all"), all.find(query.Get("after"))
	p.Denied, _ = strconv.Atoi(query.Get("denied"))
	p.Selected, _ = strconv.Atoi(query.Get("of"))
	switch {
	case wanted == callView:
		err = v.addCall(p, all, query.Get("id"))
	case v.isPoll():
	case wanted == decidedView:
		p.Decided = all.decided()
	case wanted == rememberedView:
		p.Remembered, err = v.Remembered(v.r.Context())
	}
	if err != nil {
		return err
	}
	if wanted == callView && p.Call == nil {
		return render(v.w, http.StatusNotFound, p)
	}
	return render(v.w, http.StatusOK, p)
}

// isPoll tells the script's requests, which need only what can change.
func (v visit) isPoll() bool { return v.r.URL.Query().Has("poll") }

// load returns what all views have, and the calls' stories if this one needs them.
func (v visit) load(wanted view) (*page, stories, error) {
	ctx := v.r.Context()
	entries, err := v.entries(ctx, openKind)
	if err != nil {
		return nil, nil, err
	}
	open := v.open(entries)
	p := &page{View: wanted, Approver: v.approver, HasSession: v.hasSession, Filter: v.filter(), Settles: wanted == callView}
	callers, tools := map[string]bool{p.Filter.Caller: true}, map[string]bool{p.Filter.Tool: true}
	for _, e := range waiting(open) {
		p.Total++
		callers[e.Caller], tools[e.Tool] = true, true
		if p.Filter.passes(e) {
			p.Waiting = append(p.Waiting, e)
		}
	}
	delete(callers, "")
	delete(tools, "")
	p.Callers, p.Tools = slices.Sorted(maps.Keys(callers)), slices.Sorted(maps.Keys(tools))
	showsHistory := wanted == decidedView || v.r.URL.Query().Has("after")
	if wanted != callView && (v.isPoll() || !showsHistory) {
		return p, nil, nil
	}
	all, err := v.stories(ctx, open)
	return p, all, err
}

// decided returns the latest of the calls that no longer wait.
func (all stories) decided() (list []*story) {
	for _, s := range all {
		if s.Status.What != pending {
			list = append(list, s)
		}
	}
	slices.SortFunc(list, func(a, b *story) int { return cmp.Or(b.Latest().Compare(a.Latest()), compareAge(b.entry, a.entry)) })
	return list[:min(len(list), maxRecent)]
}

// newest returns nil if no call matches.
func (all stories) newest(matches func(*story) bool) (found *story) {
	for _, s := range all {
		if matches(s) && (found == nil || compareAge(s.entry, found.entry) > 0) {
			found = s
		}
	}
	return found
}

// addCall leaves the page without one if no call has the id.
func (v visit) addCall(p *page, all stories, id string) error {
	s := all.find(id)
	if s == nil {
		return nil
	}
	p.Call = &call{story: s}
	if v.isPoll() {
		return nil
	}
	ctx, c := v.r.Context(), p.Call
	if s.Status.What == pending {
		c.Earlier = all.newest(func(other *story) bool { return other != s && other.Key == s.Key && other.Decision.What != "" })
	}
	if s.Status.What == superseded {
		c.Successor = all.newest(func(other *story) bool { return other != s && other.Call == s.Call })
	}
	request, err := s.request(func(key state.Key) ([]byte, error) { return v.store.Get(ctx, key) })
	c.IsGone = errors.Is(err, errContentGone)
	if err != nil && !c.IsGone {
		return err
	}
	c.Preview, c.Others = request.Preview, notShown(ctx, request)
	if s.Offer == nil {
		return nil
	}
	approvals, err := v.Remembered(ctx)
	if i := slices.IndexFunc(approvals, func(a Approval) bool { return a.ID == s.ID }); i >= 0 {
		c.Remembered = &approvals[i]
	}
	return err
}

// notShown returns the arguments that the preview lacks. Nothing of the preview is ever
// dropped, so an argument that is named like a warning cannot remove that warning.
func notShown(ctx context.Context, request confirm.Request) []confirm.Detail {
	if request.Arguments == nil {
		return nil
	}
	var arguments map[string]json.RawMessage
	err := json.Unmarshal(request.Arguments, &arguments)
	stock, stockErr := confirm.ShowArguments(ctx, arguments)
	if err != nil || stockErr != nil {
		return []confirm.Detail{confirm.Text("arguments", string(request.Arguments))}
	}
	shown := map[[2]string]bool{}
	for _, d := range request.Preview.Details {
		label := strings.TrimSuffix(strings.TrimPrefix(d.Label, approver.ArgumentMark), approver.UnsentMark)
		shown[[2]string{label, d.Value}] = true
	}
	return slices.DeleteFunc(stock.Details, func(d confirm.Detail) bool { return shown[[2]string{d.Label, d.Value}] })
}
