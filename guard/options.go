package guard

import (
	"cmp"
	"context"
	"errors"
	"log/slog"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Anonymous is the one caller that all unauthenticated requests share.
const Anonymous = "(anonymous)"

// Options adjusts what is always on. See [Configure].
type Options struct {
	// Logger hears what callers must not: panics, errors inside guards and
	// mistakes in the set-up. The default is slog.Default.
	Logger *slog.Logger
	// Caller names who sent a request; an error or an empty name refuses it.
	// The default is the bearer token's UserID, or [Anonymous] without a token.
	// Session ids and client names are the caller's to choose: do not use them.
	Caller func(ctx context.Context, req mcp.Request) (string, error)
	// MaxArgumentBytes bounds a call's arguments. The default is 4 MiB.
	MaxArgumentBytes int
	// MaxArgumentDepth bounds their nesting. The default is 64.
	MaxArgumentDepth int
	// MaxArgumentValues bounds their number, at any depth. At most half of them may be
	// objects with members, which take the most memory. The default is 250,000.
	MaxArgumentValues int
	// FixedTools promises that the server's tools are not added to or replaced
	// while it serves, and that no earlier middleware adds, edits or hides any. A
	// tool is then found in an index, at the same cost for any number of tools, and
	// earlier middleware sees no extra request. After a change, call
	// [Installation.Check] to rebuild the index; until then a new tool may not
	// exist, and a replaced one may be judged by its old schema.
	FixedTools bool
}

// Configure sets the [Options] of the [Protect] or [Tool] that it is listed in,
// at any position. A Tool under Protect must name the same caller and can only
// lower the limits, and its errors go to the server's Logger.
func Configure(opts Options) Guard {
	const name = "Configure"
	if opts.MaxArgumentBytes < 0 || opts.MaxArgumentDepth < 0 || opts.MaxArgumentValues < 0 {
		return misconfigured(name, "a limit is negative")
	}
	declare := func(p *plan) error {
		if p.options != nil && p.options != &opts {
			return errors.New("guard: Configure is given twice")
		}
		p.options = &opts
		return nil
	}
	return newGuard(name, step{scope: wholeServer, hooks: hooks{declare: declare}})
}

// UnsafeBigIntegers lets integers past 2^53 through to a raw handler. Never use
// it on a typed tool: the SDK rounds them there, to the id of another row.
func UnsafeBigIntegers() Guard {
	return newGuard("UnsafeBigIntegers", step{scope: toolsOnly, hooks: hooks{parse: &parsing{bigIntegers: true}}})
}

// orElse fills the unset options from fallback. o may be nil.
func (o *Options) orElse(fallback Options) Options {
	if o == nil {
		return fallback
	}
	filled := *o
	filled.Logger = cmp.Or(o.Logger, fallback.Logger)
	filled.MaxArgumentBytes = cmp.Or(o.MaxArgumentBytes, fallback.MaxArgumentBytes)
	filled.MaxArgumentDepth = cmp.Or(o.MaxArgumentDepth, fallback.MaxArgumentDepth)
	filled.MaxArgumentValues = cmp.Or(o.MaxArgumentValues, fallback.MaxArgumentValues)
	if o.Caller == nil {
		filled.Caller = fallback.Caller
	}
	return filled
}

// within lowers the limits to those of a Tool. own may be nil.
func (o Options) within(own *Options) Options {
	limits := own.orElse(o)
	o.MaxArgumentBytes = min(o.MaxArgumentBytes, limits.MaxArgumentBytes)
	o.MaxArgumentDepth = min(o.MaxArgumentDepth, limits.MaxArgumentDepth)
	o.MaxArgumentValues = min(o.MaxArgumentValues, limits.MaxArgumentValues)
	return o
}

func defaultOptions() Options {
	return Options{Logger: slog.Default(), Caller: tokenSubject, MaxArgumentBytes: 4 << 20, MaxArgumentDepth: 64, MaxArgumentValues: 250_000}
}

func tokenSubject(ctx context.Context, req mcp.Request) (string, error) {
	token := tokenOf(ctx, req)
	if token == nil {
		return Anonymous, nil
	}
	if token.UserID == Anonymous {
		return "", errors.New("the token's subject is the name reserved for anonymous callers")
	}
	return token.UserID, nil
}

// identify names the sender of req, or refuses.
func (o Options) identify(ctx context.Context, req mcp.Request) (string, error) {
	caller, err := o.Caller(ctx, req)
	if err == nil && caller != "" {
		return caller, nil
	}
	return "", &Refusal{
		Code:    CodeUnidentified,
		Message: "The server cannot tell who is calling; ask the user to sign in with a token that has a subject.",
		Err:     cmp.Or(err, errors.New("the caller has no name; a token verifier must set TokenInfo.UserID")),
	}
}
