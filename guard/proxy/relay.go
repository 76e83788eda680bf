package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/mcp/host"
	"github.com/mcpguard/mcpguard/internal/text"
	"github.com/mcpguard/mcpguard/internal/upstream"
)

const mayHaveHappened = " The action may have happened; check before you repeat it."

// relay sends one round of a request to its server, and passes on what comes
// back until the server has a result or a question.
func (p *Proxy) relay(ctx context.Context, r *route) (mcp.Result, error) {
	x := exchangeOf(ctx)
	x.original.Store(nil)
	conn, call, err := p.open(ctx, r)
	if err != nil {
		return nil, err
	}
	for {
		event, err := call.Next(ctx)
		switch {
		case err != nil:
			call.Close()
			return nil, &guard.Failure{Code: guard.CodeTimeout, Message: "The call was canceled or out of time." + mayHaveHappened}
		case event.Method == "":
			call.Close()
			if event.Release != nil {
				r.holdUntilWritten(ctx, event.Release)
			}
			return r.finish(ctx, event)
		case event.ID == nil:
			r.notify(ctx, event)
		default:
			if result := p.holdForAnswer(x, r, conn, call, event); result != nil {
				return result, nil
			}
		}
	}
}

// open starts the request's call, or resumes the one that waits for its answer.
func (p *Proxy) open(ctx context.Context, r *route) (*upstream.Conn, *upstream.Call, error) {
	conn := r.backend.listing.Load().conn
	// A server of the old protocol gives out no state, so any state for it is the proxy's.
	isOld := conn != nil && !conn.Modern()
	resumes := strings.HasPrefix(r.state, waitingPrefix) || r.state != "" && isOld
	switch {
	case resumes:
		return p.waiting.resume(r)
	case conn == nil || ctx.Err() != nil:
		return nil, nil, r.backend.unavailable()
	case conn.Modern():
		r.forNewProtocol()
	}
	return conn, conn.Start(r.Request), nil
}

func (b *backend) unavailable() error {
	return &guard.Refusal{Code: CodeUnavailable, Message: fmt.Sprintf("The server %q cannot be reached and nothing was done; try again later.", b.Name)}
}

func (r *route) finish(ctx context.Context, end upstream.Event) (mcp.Result, error) {
	if refusal, ok := errors.AsType[*jsonrpc.Error](end.Err); ok {
		return nil, r.backend.markError(refusal)
	}
	if end.Err != nil {
		return nil, r.fail(ctx, end.Err)
	}
	fields, err := withoutEnvelope(end.Body)
	if err != nil {
		return nil, r.fail(ctx, fmt.Errorf("its result is unusable: %w", err))
	}
	result, exact, err := r.backend.decodeResult(r.Method, fields)
	if err != nil {
		return nil, r.fail(ctx, fmt.Errorf("its result is unusable: %w", err))
	}
	if exact {
		exchangeOf(ctx).original.Store(&original{fields, host.SnapshotOf(result)})
	}
	return result, nil
}

// fail logs the cause, which may hold the server's text or address, and tells
// the caller only what to do.
func (r *route) fail(ctx context.Context, cause error) error {
	r.backend.logger.ErrorContext(ctx, r.Method+" failed", "error", text.Clip(cause.Error(), 500))
	switch {
	case errors.Is(cause, upstream.ErrNotSent):
		return r.backend.unavailable()
	case errors.Is(cause, upstream.ErrNoRoom):
		return &guard.Failure{Code: guard.CodeOutputTooLarge, Message: "Too many large results are on their way, so this one was withheld." + mayHaveHappened}
	case errors.Is(cause, upstream.ErrTooLarge):
		return &guard.Failure{Code: guard.CodeOutputTooLarge, Message: fmt.Sprintf("The result has more than %d MiB and was withheld.%s", upstream.MaxMessageBytes>>20, mayHaveHappened)}
	}
	return &guard.Failure{Code: CodeFailed, Message: fmt.Sprintf("The server %q gave no usable reply.%s", r.backend.Name, mayHaveHappened)}
}

var logLevels = []string{"debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}

// notify passes on progress or a log line. The session hands it to the result
// guards. One that is malformed or cannot be delivered is not worth the call.
//
//nolint:staticcheck // logging is deprecated, but servers still use it
func (r *route) notify(ctx context.Context, event upstream.Event) {
	d := &decoder{}
	f := d.object(event.Body)
	if event.Method == upstream.MethodProgress {
		progress := &mcp.ProgressNotificationParams{ProgressToken: metaOf(r.client)["progressToken"], Message: f.text("message")}
		d.note(json.Unmarshal(f.take("progress"), &progress.Progress))
		value(f, "total", &progress.Total)
		progress.Meta = f.knownMeta()
		if d.err == nil && progress.ProgressToken != nil {
			_ = r.session.NotifyProgress(ctx, progress)
		}
		return
	}
	level := f.text("level")
	line := &mcp.LoggingMessageParams{Level: mcp.LoggingLevel(level), Logger: f.text("logger"), Data: f.take("data"), Meta: f.knownMeta()}
	if d.err == nil && slices.Contains(logLevels, level) {
		_ = r.session.Log(ctx, line)
	}
}

// knownMeta is meta for a message that goes out in the SDK's type, without its unknown fields.
func (f *fields) knownMeta() mcp.Meta {
	meta := f.meta()
	delete(meta, unknownFieldsKey)
	return meta
}
