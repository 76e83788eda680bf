package proxy

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/upstream"
)

var logLevels = []string{"debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}

// notify passes on progress or a log line. The session hands it to the result
// guards. One that is malformed or cannot be delivered is not worth the call.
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
	sendLog(ctx, r.session, f)
}

//nolint:staticcheck // logging is deprecated, but servers still use it
func sendLog(ctx context.Context, session *mcp.ServerSession, f *fields) {
	level := f.text("level")
	line := &mcp.LoggingMessageParams{Level: mcp.LoggingLevel(level), Logger: f.text("logger"), Data: f.take("data"), Meta: f.knownMeta()}
	if f.err == nil && slices.Contains(logLevels, level) {
		_ = session.Log(ctx, line)
	}
}

// knownMeta is meta for a message that goes out in the SDK's type, without its unknown fields.
func (f *fields) knownMeta() mcp.Meta {
	meta := f.meta()
	delete(meta, unknownFieldsKey)
	return meta
}

// letAllLogsPass leaves it to the servers what to log until a client sets a
// level. The SDK would send nothing.
//
//nolint:staticcheck // logging is deprecated, but servers still use it
func (f *front) letAllLogsPass(ctx context.Context, initialize mcp.Request) {
	if session, ok := initialize.GetSession().(*mcp.ServerSession); ok {
		req := &mcp.ServerRequest[*mcp.SetLoggingLevelParams]{Session: session, Params: &mcp.SetLoggingLevelParams{Level: "debug"}}
		_, _ = f.Host.Forward(ctx, methodSetLevel, req) // it only stores the level
	}
}
