package guard

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/internal/json/rawjson"
	"github.com/mcpguard/mcpguard/internal/mcp/approver"
)

// A ticket is what the store holds between two rounds. The client holds only a
// random id, so there is no secret to manage and a lost store approves nothing.
type ticket struct {
	// Preview is the digest of the preview that the ticket is good for.
	Preview string `json:"preview"`
	// Changes counts the earlier questions of this call, whose previews did not last.
	Changes int `json:"changes,omitempty"`
	// Offer is the key of what the question offered to remember.
	Offer string `json:"offer,omitempty"`
	// Approved marks a call that has passed, and waits for another party's answer.
	Approved   bool   `json:"approved,omitempty"`
	InnerState string `json:"inner_state,omitempty"`
	// Remembered says that it passed by a remembered approval, which must still hold.
	Remembered bool `json:"remembered,omitempty"`
	// Spent is the queue's approval, if the call has used it up.
	Spent *confirm.Decision `json:"spent,omitempty"`
}

// previewShown is the id of the ticket which records that a preview was shown. No
// client can send it back.
const previewShown = ""

// redeem spends the ticket that the call came back with, if it has one.
func (a *attempt) redeem(ctx context.Context) (err error) {
	if id := a.req.Params.RequestState; id != "" {
		a.redeemed, err = a.take(ctx, id)
	}
	return err
}

func (a *attempt) issue(ctx context.Context, t ticket) (id string, err error) {
	id = rand.Text()
	return id, a.put(ctx, id, t)
}

func (a *attempt) put(ctx context.Context, id string, t ticket) error {
	key, err := a.key(id, a.method)
	if err != nil {
		return err
	}
	t.Preview = a.previewDigest()
	value, err := json.Marshal(t)
	if err != nil {
		return err
	}
	return a.Store.Put(ctx, a.round.call.Caller, key, value, a.Timeout)
}

// take returns nil if there is no such ticket for this call.
func (a *attempt) take(ctx context.Context, id string) (*ticket, error) {
	key, err := a.key(id, a.method)
	if err != nil {
		return nil, err
	}
	value, ok, err := a.Store.Take(ctx, a.round.call.Caller, key)
	if err != nil || !ok {
		return nil, err
	}
	var t ticket
	if err := json.Unmarshal(value, &t); err != nil {
		return nil, fmt.Errorf("reading a ticket: %w", err)
	}
	return &t, nil
}

// key binds an id to guard, approver, caller, tool and arguments.
func (a *attempt) key(id string, method approver.Method) (string, error) {
	arguments := a.arguments
	if id == previewShown {
		// The preview is shown to one call and confirmed by another.
		arguments = maps.Clone(arguments)
		delete(arguments, confirmArgument)
	}
	depth := a.depth
	if a.onlyConcerns {
		depth = -depth // when it lets a call pass, the next guard has the same depth
	}
	canonical, err := rawjson.Marshal(arguments)
	return digest("%q %d %q %q %q %s", id, depth, method, a.round.call.Caller, a.round.call.Name(), canonical), err
}

// previewDigest is part of the keys in a queue, so a change to it has waiting calls asked again.
func (a *attempt) previewDigest() string {
	p := a.shown
	details := make([]struct{ label, value string }, len(p.Details))
	for i, d := range p.Details {
		details[i].label, details[i].value = d.Label, d.Value
	}
	return digest("%q %q %q %t", p.Summary, details, p.Version, p.Skip)
}

func digest(format string, fields ...any) string {
	h := sha256.New()
	fmt.Fprintf(h, format, fields...)
	return hex.EncodeToString(h.Sum(nil))
}
