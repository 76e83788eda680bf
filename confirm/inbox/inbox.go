// Package inbox lets people approve tool calls outside the client: on a web page,
// or through a command of yours. It suits agents that run unattended, and clients
// that accept every question.
//
// Give [Inbox.Approver] to guard.RequireConfirm, and serve [Inbox.Handler] where
// the agent cannot sign in. A call waits a few seconds, and is then refused with
// "confirmation_pending". Once a person has approved, the same call runs once.
//
// An Inbox keeps everything in its store, so all that share a store are one inbox.
// Only that of a policy file keeps to the calls of its policy.
package inbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard/state"
	"github.com/mcpguard/mcpguard/internal/mcp/approver"
)

const (
	maxWait = 5 * time.Second
	// pendingLifetime is how long a call waits for a decision.
	pendingLifetime = 24 * time.Hour
	// decisionLifetime is how long an approval can be used, and a denial holds.
	decisionLifetime = time.Hour
	historyLifetime  = 24 * time.Hour
)

// A Store is the part of a [state.Store] that an inbox uses.
type Store interface {
	confirm.Store
	state.Records
}

// Options configures an [Inbox].
type Options struct {
	// Wait is how long a call waits for a decision before it is refused as pending.
	// The default is four seconds, and the most is five.
	Wait time.Duration
	// Webhook is a URL to which each new call is announced, as JSON in that Format.
	Webhook string
	Format  Format
	// PageURL is where approvers find [Inbox.Handler], for the link in that text.
	PageURL string
	// Logger is told of a webhook or a store that fails. The default is slog.Default.
	Logger *slog.Logger
}

// An Inbox holds the calls that wait for a person.
type Inbox struct {
	store  Store
	opts   Options
	policy approver.Policy
}

// New returns the inbox that is kept in store. opts may be nil.
func New(store Store, opts *Options) (*Inbox, error) {
	b := &Inbox{store: store, opts: *cmp.Or(opts, &Options{})}
	b.opts.Format = cmp.Or(b.opts.Format, FormatText)
	if owned, ok := store.(policyStore); ok {
		b.store, b.policy = owned.ForInbox(), owned.Policy()
	}
	switch {
	case store == nil:
		return nil, errors.New("inbox: the store is nil")
	case b.opts.Wait < 0 || b.opts.Wait > maxWait:
		return nil, fmt.Errorf("inbox: the wait must be between 0 and %v", maxWait)
	case !isWebURL(b.opts.Webhook):
		return nil, errors.New("inbox: the webhook is not an http or https URL")
	case payloads[b.opts.Format] == nil:
		return nil, errors.New("inbox: the webhook's format must be text, discord or teams")
	case !isWebURL(b.opts.PageURL) || strings.ContainsAny(b.opts.PageURL, "?#"):
		return nil, errors.New("inbox: the page's URL must be an http or https URL without a query")
	}
	b.opts.Wait, b.opts.Logger = cmp.Or(b.opts.Wait, 4*time.Second), cmp.Or(b.opts.Logger, slog.Default())
	return b, nil
}

// isWebURL also accepts no URL.
func isWebURL(address string) bool {
	u, err := url.Parse(address)
	return address == "" || err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https")
}

// Approver returns the approver for guard.RequireConfirm and guard.ConfirmConcerns.
func (b *Inbox) Approver() confirm.Approver { return confirm.Queued(queue{b}) }

// A Call waits for a decision. Its arguments and preview hold the model's text.
type Call struct {
	ID string
	// Server names the server that the call is for: one behind the gateway, or
	// dbserver's configuration. Otherwise it is empty.
	Server string
	confirm.Request
	Asked time.Time
}

// String returns one line that is safe to print: id, tool, caller, server and preview.
func (c Call) String() string {
	preview := strings.Replace(c.Preview.String(), "\n  ", " | ", 1)
	preview = strings.NewReplacer("\n    ", " ", "\n  ", ", ", "\n", " | ").Replace(preview)
	return fmt.Sprintf("%s %s %s", c.ID, origin(c.Tool, c.Caller, c.Server), preview)
}

// Pending returns the calls that wait for a decision, oldest first.
func (b *Inbox) Pending(ctx context.Context) (calls []Call, _ error) {
	entries, err := b.entries(ctx, openKind)
	if err != nil {
		return nil, err
	}
	// A program that only looks copies the state for each read, so this is not one read for each call.
	content := map[state.Key][]byte{}
	for _, kind := range contentKinds {
		records, err := b.store.ListAll(ctx, kind)
		if err != nil {
			return nil, err
		}
		for _, record := range records {
			content[record.Key] = record.Value
		}
	}
	for _, e := range waiting(b.open(entries)) {
		request, err := e.request(func(key state.Key) ([]byte, error) { return content[key], nil })
		if errors.Is(err, errContentGone) {
			continue // it cannot be approved
		} else if err != nil {
			return nil, err
		}
		calls = append(calls, Call{ID: e.ID, Server: e.Server(), Request: request, Asked: e.Asked})
	}
	return calls, nil
}
