package inbox

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/internal/mcp/remembered"
	"github.com/mcpguard/mcpguard/internal/text"
)

// An Approval is one that covers later calls too, as guard.Remember describes.
type Approval struct {
	// ID is what the audit log has as approval_id.
	ID                   string
	Server, Caller, Tool string
	// Scope says which calls it covers, as in: repo = "shop", branch = "dev".
	Scope string
	// By is empty if it was given in the client.
	By    string
	Until time.Time
}

// String returns one line that is safe to print.
func (a Approval) String() string {
	by := ""
	if a.By != "" {
		by = " by=" + text.Name(a.By)
	}
	return fmt.Sprintf("%s %s%s until=%s %s", a.ID, origin(a.Tool, a.Caller, a.Server), by, a.Until.Format(time.RFC3339), a.Scope)
}

func (b *Inbox) book() remembered.Book { return remembered.Book{Records: b.store, Policy: b.policy} }

// Remembered returns the approvals in the inbox's store that still cover later calls,
// oldest first. Those that were given in a client are among them.
func (b *Inbox) Remembered(ctx context.Context) ([]Approval, error) {
	all, err := b.book().List(ctx)
	return converted(all, func(a *remembered.Approval) Approval {
		return Approval{ID: a.ID, Server: a.Owner.Server, Caller: a.Caller, Tool: a.Tool, Scope: a.Offer.Scope(), By: a.By, Until: a.Until()}
	}), err
}

var errNotRemembered = errors.New("no such approval is remembered; it may have ended")

// Revoke takes a remembered approval back, so that the calls it covered are asked again.
func (b *Inbox) Revoke(ctx context.Context, id, by string) error {
	if strings.TrimSpace(by) == "" {
		return errNobody
	}
	a, err := b.book().End(ctx, id)
	if err != nil {
		return err
	}
	if a == nil {
		return fmt.Errorf("inbox: %s: %w", text.Name(id), errNotRemembered)
	}
	b.note(ctx, &entry{ID: a.ID, Caller: a.Caller}, event{What: revoked, By: by})
	return nil
}

// remember has the approval that e has just got cover later calls.
func (b *Inbox) remember(ctx context.Context, e *entry) error {
	err := b.book().Add(ctx, &remembered.Approval{ID: e.ID, Owner: *e.Owner, Caller: e.Caller, Tool: e.Tool, Offer: *e.Offer, By: e.By})
	if err != nil {
		return fmt.Errorf("inbox: the call is approved, but that was not remembered: %w", err)
	}
	// Whoever took the approval back meanwhile found nothing to end.
	now, err := b.get(ctx, e.Key, e.Caller)
	if now != nil && now.ID == e.ID && now.Verdict != confirm.Approved {
		_, err = b.book().End(ctx, e.ID)
	}
	return err
}
