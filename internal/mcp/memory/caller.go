package memory

import (
	"context"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// CallerOf returns the name that shares go by: the subject of the verified token,
// or "" without one. That is known before any guard runs. req is nil in front of
// the SDK, where ctx is that of the HTTP request.
func CallerOf(ctx context.Context, req mcp.Request) string {
	if req != nil && req.GetExtra() != nil && req.GetExtra().TokenInfo != nil {
		return req.GetExtra().TokenInfo.UserID
	}
	if token := auth.TokenInfoFromContext(ctx); token != nil {
		return token.UserID
	}
	return ""
}
