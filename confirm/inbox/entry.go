package inbox

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard/state"
	"github.com/mcpguard/mcpguard/internal/json/rawjson"
	"github.com/mcpguard/mcpguard/internal/mcp/approver"
	"github.com/mcpguard/mcpguard/internal/mcp/remembered"
	"github.com/mcpguard/mcpguard/internal/text"
)

const (
	// openKind holds the calls that are pending, or whose decision still counts.
	openKind = "inbox"
	// historyKind holds what has happened to recent calls. It is only for showing.
	historyKind = "inbox-history"

	formatVersion = 2
)

// An entry is the stored form of a call. It is small: the arguments and the preview
// are records of their own.
type entry struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
	// Key is the same for every repeat of the call that has the same preview, and Call for
	// every repeat. ID is new each time it is queued.
	Key    string `json:"key"`
	Call   string `json:"call,omitempty"`
	Caller string `json:"caller"`
	Tool   string `json:"tool"`
	// Summary and Gist stand for the preview in a list.
	Summary string `json:"summary"`
	Gist    string `json:"gist,omitempty"`
	// Size is that of the arguments and the preview, in bytes.
	Size    int             `json:"size,omitempty"`
	Asked   time.Time       `json:"asked"`
	Verdict confirm.Verdict `json:"verdict"`
	By      string          `json:"by,omitempty"`
	Decided time.Time       `json:"decided,omitzero"`
	Reason  string          `json:"reason,omitempty"`
	// Owner is nil if the program that queued the call recorded none.
	Owner *approver.Owner   `json:"owner,omitempty"`
	Offer *remembered.Offer `json:"offer,omitempty"`
	// Events are only in the history.
	Events []event `json:"events,omitempty"`

	// A call that was queued in version 1 has these in place of the two records.
	Arguments json.RawMessage `json:"arguments,omitempty"`
	Details   []detail        `json:"details,omitempty"`
	Used      bool            `json:"used,omitempty"`

	stored []byte // as it was read, for a swap
}

func (e *entry) key() state.Key { return state.Key{Kind: openKind, Caller: e.Caller, Name: e.Key} }

// record names what is kept by the call's id.
func (e *entry) record(kind string) state.Key {
	return state.Key{Kind: kind, Caller: e.Caller, Name: e.ID}
}

// ticketOwner keeps approvals apart from the caller's other tickets, which would evict them.
func (e *entry) ticketOwner() string { return "inbox\x00" + e.Caller }

func (e *entry) decision() confirm.Decision {
	return confirm.Decision{ID: e.ID, Verdict: e.Verdict, By: e.By, Reason: e.Reason}
}

// Server is exported for the page's template.
func (e *entry) Server() string {
	if e.Owner == nil {
		return ""
	}
	return e.Owner.Server
}

const maxGist = 200

// gistOf returns the first few values, which are the short ones.
func gistOf(details []confirm.Detail) string {
	const maxValues, maxLength = 4, 120
	var values []string
	for _, d := range details[:min(len(details), maxValues)] {
		if d.Kind() == confirm.KindTable {
			break
		}
		if items := d.Items(); items != nil {
			d.Value = strings.Join(items[:min(len(items), maxValues)], ", ")
		}
		value := fmt.Sprintf("%s: %.*s", d.Label, maxLength, d.Value)
		values = append(values, strings.Join(strings.Fields(value), " "))
	}
	return fmt.Sprintf("%.*s", maxGist, strings.Join(values, " · "))
}

func (e *entry) encode() []byte {
	e.Version = formatVersion
	data, _ := rawjson.Marshal(e) // only the arguments could fail, and those were read as JSON
	return data
}

func decodeEntry(caller string, stored []byte) (*entry, error) {
	e := &entry{stored: stored}
	if err := json.Unmarshal(stored, e); err != nil {
		return nil, fmt.Errorf("inbox: reading a stored call: %w", err)
	}
	e.Caller = caller // JSON would have mended bytes that are not UTF-8
	switch e.Version {
	case 1:
		e.Gist, e.Events = gistOf(detailsOf(e.Details)), e.decisionEvent()
		if e.Used {
			e.Events = append(e.Events, event{What: started, At: e.Decided})
		}
	case formatVersion:
	default:
		return nil, fmt.Errorf("inbox: a stored call has format version %d, and this program knows only those up to %d", e.Version, formatVersion)
	}
	return e, nil
}

// decodeEntries returns the entries oldest first.
func decodeEntries(records []state.Record, err error) ([]*entry, error) {
	if err != nil {
		return nil, err
	}
	entries := make([]*entry, len(records))
	for i, record := range records {
		entries[i], err = decodeEntry(record.Caller, record.Value)
		if err != nil {
			return nil, err
		}
	}
	slices.SortFunc(entries, compareAge)
	return entries, nil
}

func compareAge(a, b *entry) int { return cmp.Or(a.Asked.Compare(b.Asked), cmp.Compare(a.ID, b.ID)) }

func (b *Inbox) entries(ctx context.Context, kind string) ([]*entry, error) {
	return decodeEntries(b.store.ListAll(ctx, kind))
}

// find returns nil if no entry has the id.
func find(entries []*entry, id string) *entry {
	for _, e := range entries {
		if approver.IsID(id, e.ID) {
			return e
		}
	}
	return nil
}

func waiting(entries []*entry) []*entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e *entry) bool { return e.Verdict != confirm.Pending })
}

// origin is safe to print.
func origin(tool, caller, server string) string {
	line := text.OneLine(tool) + " caller=" + text.Name(caller)
	if server != "" {
		line += " server=" + text.Name(server)
	}
	return line
}
