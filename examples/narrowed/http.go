package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard/httplimit"
	"github.com/mcpguard/mcpguard/internal/cli/serve"
)

// newHandler serves HTTP, to the callers in MCP_TOKENS if that is set.
func newHandler(server *mcp.Server, replica bool) (http.Handler, error) {
	handler := serve.Handler(server)
	if replica {
		// A session would live on one replica. Without one, a client on the
		// old protocol cannot be asked to confirm.
		handler = httplimit.Handler(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true}))
	}
	tokens, set := os.LookupEnv("MCP_TOKENS")
	if !set {
		return handler, nil
	}
	verify, err := staticTokens(tokens)
	if err != nil {
		return nil, err
	}
	return auth.RequireBearerToken(verify, &auth.RequireBearerTokenOptions{AllowMissingExpiration: true})(handler), nil
}

// staticTokens reads "caller=token,caller=token". It stands in for a verifier of
// your identity provider's tokens: all that the guards need from one is UserID.
func staticTokens(list string) (auth.TokenVerifier, error) {
	callers := map[[sha256.Size]byte]string{} // by hash, so that timing gives no token away
	for i, entry := range strings.Split(list, ",") {
		caller, token, _ := strings.Cut(entry, "=")
		caller, token = strings.TrimSpace(caller), strings.TrimSpace(token)
		hash := sha256.Sum256([]byte(token))
		if caller == "" || token == "" || callers[hash] != "" {
			return nil, fmt.Errorf("MCP_TOKENS: entry %d must be caller=token, with a token of its own", i+1)
		}
		callers[hash] = caller
	}
	return func(_ context.Context, token string, _ *http.Request) (*auth.TokenInfo, error) {
		caller, known := callers[sha256.Sum256([]byte(token))]
		if !known {
			return nil, auth.ErrInvalidToken
		}
		return &auth.TokenInfo{UserID: caller}, nil
	}, nil
}
