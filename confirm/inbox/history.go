package inbox

// This file records what happens to a call, and tells from that where it stands.

import (
	"context"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/internal/mcp/approver"
	"github.com/mcpguard/mcpguard/internal/mcp/inboxops"
)

// A happening is what an event says, and where a call stands. They are stored.
type happening string

const (
	approved = happening(confirm.Approved)
	denied   = happening(confirm.Denied)
	lifted   = happening("lifted")
	// A late answer came after another, and changed nothing.
	lateApproval = happening("late-approval")
	lateDenial   = happening("late-denial")
	revoked      = happening("revoked") // its remembered approval

	started    = happening("started")
	ran        = happening(inboxops.Ran)
	failed     = happening(inboxops.Failed)
	refused    = happening(inboxops.Refused)
	superseded = happening("superseded")
	excused    = happening("excused") // by a remembered approval
	voided     = happening("voided")

	// No event has these.
	pending     = happening(confirm.Pending)
	expired     = happening("expired")
	denialEnded = happening("denial-ended")
	unrecorded  = happening("unrecorded")
)

type event struct {
	What happening `json:"what"`
	At   time.Time `json:"at"`
	By   string    `json:"by,omitempty"`
	// Text is a denial's reason, or the code of a failure or a refusal.
	Text string `json:"text,omitempty"`
	// Other is the id of the remembered approval that covers the call.
	Other      string `json:"other,omitempty"`
	Remembered bool   `json:"remembered,omitempty"`
}

const maxEvents = 40

// decisionEvent returns none for a pending call.
func (e *entry) decisionEvent() []event {
	if e.Verdict == confirm.Pending {
		return nil
	}
	return []event{{What: happening(e.Verdict), At: e.Decided, By: e.By, Text: e.Reason}}
}

// note adds to a call's history, which starts as a copy of e. That is only for showing,
// so a failure stops nothing.
func (b *Inbox) note(ctx context.Context, e *entry, happened event) {
	if happened.At.IsZero() {
		happened.At = time.Now().UTC()
	}
	ctx = context.WithoutCancel(ctx)
	err := b.update(ctx, e.record(historyKind), historyLifetime, func(old []byte) ([]byte, error) {
		past := new(*e)
		past.Events = nil
		if old != nil {
			var err error
			past, err = decodeEntry(e.Caller, old)
			if err != nil {
				return nil, err
			}
		}
		if past.Tool == "" {
			return nil, nil // only its id is known
		}
		isRepeat := func(earlier event) bool {
			return (happened.What == lateApproval || happened.What == lateDenial) && earlier.What == happened.What && earlier.By == happened.By
		}
		past.Events = append(slices.DeleteFunc(past.Events, isRepeat), happened)
		slices.SortStableFunc(past.Events, func(a, b event) int { return a.At.Compare(b.At) })
		past.Events = past.Events[max(0, len(past.Events)-maxEvents):]
		return past.encode(), nil
	})
	if err != nil {
		b.opts.Logger.WarnContext(ctx, "the inbox's history misses an event", "id", e.ID, "event", happened.What, "error", err)
	}
}

// A story is a call with all that is known of it.
type story struct {
	*entry
	// Status is where it stands, and Decision the last approval, denial or lifting.
	Status, Decision event
	Events           []event
}

// storyOf takes a call's entry among the open ones and that in the history, of which one may be nil.
func storyOf(open, past *entry) *story {
	s := &story{entry: open}
	if past != nil {
		s.Events = past.Events
	}
	s.Decision, _ = last(s.Events, approved, denied, lifted)
	if open == nil {
		s.entry, s.Status = past, s.ending()
		return s
	}
	// The open entry is what counts, also if the history has missed it.
	s.Status = event{What: pending, At: open.Asked}
	for _, decision := range open.decisionEvent() {
		if decision.What != s.Decision.What || !decision.At.Equal(s.Decision.At) {
			s.Decision, s.Events = decision, append(s.Events, decision)
		}
		s.Status = s.Decision
	}
	return s
}

// ending goes by what can follow what, since replicas' clocks differ.
func (s *story) ending() event {
	for _, kinds := range [][]happening{{ran, failed, refused}, {started}, {superseded, excused, voided}} {
		if e, ok := last(s.Events, kinds...); ok {
			return e
		}
	}
	end := s.Decision.At.Add(decisionLifetime)
	switch {
	case s.Decision.What == denied:
		return event{What: denialEnded, At: end}
	case s.Decision.What != approved:
		return event{What: lifted, At: s.Decision.At}
	case time.Until(end) < time.Minute:
		return event{What: expired, At: end}
	}
	return event{What: unrecorded, At: s.Decision.At}
}

func last(events []event, kinds ...happening) (event, bool) {
	for _, e := range slices.Backward(events) {
		if slices.Contains(kinds, e.What) {
			return e, true
		}
	}
	return event{}, false
}

// Latest returns when anything last happened to the call.
func (s *story) Latest() time.Time {
	if len(s.Events) == 0 {
		return s.Asked
	}
	return s.Events[len(s.Events)-1].At
}

// stories are this inbox's calls by id.
type stories map[string]*story

func (b *Inbox) stories(ctx context.Context, open []*entry) (stories, error) {
	history, err := b.entries(ctx, historyKind)
	past := map[string]*entry{}
	for _, e := range b.own(history) {
		past[e.ID] = e
	}
	all := stories{}
	for _, e := range open {
		all[e.ID] = storyOf(e, past[e.ID])
	}
	for id, e := range past {
		if all[id] == nil {
			all[id] = storyOf(nil, e)
		}
	}
	return all, err
}

// find returns nil if no call has the id.
func (all stories) find(id string) *story {
	for _, s := range all {
		if approver.IsID(id, s.ID) {
			return s
		}
	}
	return nil
}
