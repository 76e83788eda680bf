package mcpgo

import (
	"context"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/mcp/host"
)

// watchOutgoing shows result guards what a handler sends ahead of its result.
// mcp-go has no middleware for that, so if there are such guards, the handler gets
// a session that stands in for the client's. Call done when the handler returns.
func (h *mcpgoHost) watchOutgoing(ctx context.Context) (_ context.Context, done func()) {
	client := server.ClientSessionFromContext(ctx)
	if client == nil || !host.JudgesOutgoing(ctx) {
		return ctx, func() {}
	}
	// The size is that of mcp-go's own queues. It reports a full one to the handler.
	s := &watchedSession{ClientSession: client, host: h, ctx: ctx, queue: make(chan mcp.JSONRPCNotification, 100)}
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			select {
			case notification := <-s.queue:
				s.notify(notification)
			case <-stop:
				for range len(s.queue) {
					s.notify(<-s.queue)
				}
				return
			}
		}
	}()
	return h.server.WithContext(ctx, s), func() { close(stop); <-stopped }
}

type watchedSession struct {
	server.ClientSession
	host  *mcpgoHost
	ctx   context.Context // the call's, with the client's own session
	queue chan mcp.JSONRPCNotification
}

func (s *watchedSession) NotificationChannel() chan<- mcp.JSONRPCNotification { return s.queue }

// notify sends what the guards leave of a notification. One that the protocol does
// not define is shown to them as the data of a log line.
func (s *watchedSession) notify(notification mcp.JSONRPCNotification) {
	var params *map[string]any
	var err error
	switch notification.Method {
	case string(mcp.MethodNotificationProgress):
		params, err = judged[sdk.ProgressNotificationParams, map[string]any](s, notification.Params)
	case "notifications/message":
		params, err = judged[sdk.LoggingMessageParams, map[string]any](s, notification.Params) //nolint:staticcheck // deprecated, but servers still log
	default:
		type line struct {
			Data any `json:"data"`
		}
		var left *struct{ Data map[string]any }
		left, err = judged[sdk.LoggingMessageParams, struct{ Data map[string]any }](s, line{notification.Params}) //nolint:staticcheck // as above
		if err == nil {
			params = &left.Data
		}
	}
	if err == nil {
		_ = s.host.server.SendNotificationToClient(s.ctx, notification.Method, *params) // mcp-go tells its error hooks
	}
}

// judged returns what the guards leave of a message, which they see as a P.
func judged[P, Native any, Params paramsOf[P]](s *watchedSession, message any) (*Native, error) {
	shown, err := convert[P](message)
	if err != nil {
		return nil, err
	}
	left, err := s.host.outgoing(s.ctx, Params(shown))
	if err != nil {
		return nil, err
	}
	return convert[Native](left)
}

func (s *watchedSession) RequestElicitation(ctx context.Context, req mcp.ElicitationRequest) (*mcp.ElicitationResult, error) {
	client, ok := s.ClientSession.(server.SessionWithElicitation)
	if !ok {
		return nil, server.ErrElicitationNotSupported
	}
	params, err := judged[sdk.ElicitParams, mcp.ElicitationParams](s, req.Params)
	if err != nil {
		return nil, err
	}
	req.Params = *params
	return client.RequestElicitation(s.host.server.WithContext(ctx, client), req)
}

func (s *watchedSession) RequestSampling(ctx context.Context, req mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
	params, err := judged[sdk.CreateMessageWithToolsParams, mcp.CreateMessageParams](s, req.CreateMessageParams) //nolint:staticcheck // deprecated, but tools still sample
	if err != nil {
		return nil, err
	}
	req.CreateMessageParams = *params
	return s.host.server.RequestSampling(s.host.server.WithContext(ctx, s.ClientSession), req) //nolint:staticcheck // as above
}

// The rest of what mcp-go asks of a session passes through.

func (s *watchedSession) ListRoots(ctx context.Context, req mcp.ListRootsRequest) (*mcp.ListRootsResult, error) {
	return s.host.server.RequestRoots(s.host.server.WithContext(ctx, s.ClientSession), req)
}

func (s *watchedSession) ProtocolVersion() string { return server.RequestProtocolVersion(s.ctx) }

// ifItIs calls use if the client's session has the optional interface T.
func ifItIs[T any](s *watchedSession, use func(T)) {
	if client, ok := s.ClientSession.(T); ok {
		use(client)
	}
}

func (s *watchedSession) GetLogLevel() (level mcp.LoggingLevel) {
	ifItIs(s, func(c server.SessionWithLogging) { level = c.GetLogLevel() })
	return level
}

func (s *watchedSession) SetLogLevel(level mcp.LoggingLevel) {
	ifItIs(s, func(c server.SessionWithLogging) { c.SetLogLevel(level) })
}

func (s *watchedSession) GetSessionTools() (tools map[string]server.ServerTool) {
	ifItIs(s, func(c server.SessionWithTools) { tools = c.GetSessionTools() })
	return tools
}

func (s *watchedSession) SetSessionTools(tools map[string]server.ServerTool) {
	ifItIs(s, func(c server.SessionWithTools) { c.SetSessionTools(tools) })
}

func (s *watchedSession) GetClientInfo() (info mcp.Implementation) {
	ifItIs(s, func(c server.SessionWithClientInfo) { info = c.GetClientInfo() })
	return info
}

func (s *watchedSession) SetClientInfo(info mcp.Implementation) {
	ifItIs(s, func(c server.SessionWithClientInfo) { c.SetClientInfo(info) })
}

func (s *watchedSession) GetClientCapabilities() (capabilities mcp.ClientCapabilities) {
	ifItIs(s, func(c server.SessionWithClientInfo) { capabilities = c.GetClientCapabilities() })
	return capabilities
}

func (s *watchedSession) SetClientCapabilities(capabilities mcp.ClientCapabilities) {
	ifItIs(s, func(c server.SessionWithClientInfo) { c.SetClientCapabilities(capabilities) })
}
