// Package remembered keeps the approvals that a person gave for later calls too.
// Package guard asks it, and the inbox lists and ends them.
package remembered

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/guard/state"
	"github.com/mcpguard/mcpguard/internal/json/argpath"
	"github.com/mcpguard/mcpguard/internal/mcp/approver"
	"github.com/mcpguard/mcpguard/internal/text"
)

const (
	kind          = "remembered"
	formatVersion = 1

	// MaxPeriod is the longest that an approval is remembered.
	MaxPeriod = 30 * 24 * time.Hour
)

// ParseBy reads the name of an argument that later calls must share.
func ParseBy(name string) (argpath.Path, error) {
	path, err := argpath.Parse(name)
	if slices.Contains(path, argpath.Each) {
		return nil, fmt.Errorf("%q leads into a list; name the whole list", name)
	}
	return path, err
}

// An Offer is what ticking a question's second box would cover.
type Offer struct {
	// Key is a digest of the guard and its approver, the caller, the tool, the period and the values.
	Key    string        `json:"key"`
	Period time.Duration `json:"period"`
	// Values are only for showing, and may be shortened.
	Values []Value `json:"values,omitempty"`
}

// A Value is that of one argument which later calls must share.
type Value struct {
	Name string `json:"name"`
	// JSON is empty if the argument is absent.
	JSON string `json:"json,omitempty"`
}

func (v Value) String() string { return v.Name + " = " + cmp.Or(v.JSON, "(absent)") }

// Title labels the box.
func (o Offer) Title() string {
	title := "Do not ask again for " + text.Period(o.Period)
	if len(o.Values) == 0 {
		return title + ", whatever the arguments"
	}
	names := make([]string, len(o.Values))
	for i, v := range o.Values {
		names[i] = v.Name
	}
	return title + " about calls with this " + text.Listed(names) + ", whatever their other arguments"
}

// Scope says on one line which calls it covers.
func (o Offer) Scope() string {
	values := make([]string, len(o.Values))
	for i, v := range o.Values {
		values[i] = text.OneLine(v.String())
	}
	return cmp.Or(strings.Join(values, ", "), "any arguments")
}

// An Approval is an Offer that a person has taken.
type Approval struct {
	Version int `json:"version"`
	// ID is that of the approval of the first call.
	ID     string         `json:"id"`
	Owner  approver.Owner `json:"owner"`
	Caller string         `json:"-"`
	Tool   string         `json:"tool"`
	Offer  Offer          `json:"offer"`
	// By is empty for the client's user.
	By    string    `json:"by,omitempty"`
	Given time.Time `json:"given"`

	stored []byte
}

// Until returns when it ends.
func (a *Approval) Until() time.Time { return a.Given.Add(a.Offer.Period) }

// isLive does not rely on the store's expiry, which a clock that went back would put off.
func (a *Approval) isLive() bool {
	const skew = time.Minute // between replicas
	now := time.Now()
	return now.Before(a.Until()) && now.After(a.Given.Add(-skew))
}

func keyOf(owner approver.Owner, caller string, offer Offer) state.Key {
	return state.Key{Kind: kind, Caller: caller, Name: owner.Key(offer.Key)}
}

// A Book holds the remembered approvals of one policy, or for the zero Policy all in the store.
type Book struct {
	Records state.Records
	Policy  approver.Policy
}

// Add starts an approval now, in place of any for the same calls.
func (b Book) Add(ctx context.Context, a *Approval) error {
	a.Version, a.Given = formatVersion, time.Now().UTC()
	stored, err := json.Marshal(a)
	if err != nil {
		return err
	}
	return state.Set(ctx, b.Records, keyOf(a.Owner, a.Caller, a.Offer), stored, a.Offer.Period)
}

// Covering returns the live approval that covers the running call, or nil.
func (b Book) Covering(ctx context.Context, caller string, offer Offer) (*Approval, error) {
	stored, err := b.Records.Get(ctx, keyOf(b.Policy.OwnerOf(ctx), caller, offer))
	if err != nil || stored == nil {
		return nil, err
	}
	a, err := decode(caller, stored)
	if err != nil || !a.isLive() {
		return nil, err
	}
	return a, nil
}

// List returns the live approvals, oldest first.
func (b Book) List(ctx context.Context) ([]*Approval, error) {
	all, err := b.all(ctx)
	return slices.DeleteFunc(all, func(a *Approval) bool { return !a.isLive() }), err
}

func (b Book) all(ctx context.Context) (list []*Approval, _ error) {
	records, err := b.Records.ListAll(ctx, kind)
	if err != nil {
		return nil, err
	}
	for _, record := range records {
		a, err := decode(record.Caller, record.Value)
		if err != nil {
			return nil, err
		}
		if b.Policy.Name == "" || b.Policy.Has(a.Owner) {
			list = append(list, a)
		}
	}
	slices.SortFunc(list, func(a, b *Approval) int { return a.Given.Compare(b.Given) })
	return list, nil
}

// End takes back the approval with that id, and returns it, or nil if there is none.
func (b Book) End(ctx context.Context, id string) (*Approval, error) {
	all, err := b.all(ctx)
	i := slices.IndexFunc(all, func(a *Approval) bool { return approver.IsID(id, a.ID) })
	if i < 0 {
		return nil, err
	}
	a := all[i]
	ended, err := b.Records.Swap(ctx, keyOf(a.Owner, a.Caller, a.Offer), a.stored, nil, 0)
	if !ended {
		return nil, err
	}
	return a, nil
}

func decode(caller string, stored []byte) (*Approval, error) {
	a := &Approval{Caller: caller, stored: stored}
	if err := json.Unmarshal(stored, a); err != nil {
		return nil, fmt.Errorf("reading a remembered approval: %w", err)
	}
	if a.Version != formatVersion {
		return nil, fmt.Errorf("a remembered approval has format version %d, and this program knows only version %d", a.Version, formatVersion)
	}
	return a, nil
}
