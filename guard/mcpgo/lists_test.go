package mcpgo

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/mcp/host"
	"github.com/mcpguard/mcpguard/internal/mcp/textedit"
)

func TestEveryListIsOnePageAndKeepsTheGuardsEdits(t *testing.T) {
	s := server.NewMCPServer("shop", "1", server.WithPaginationLimit(1))
	for _, word := range []string{"plain", "secret", "usual"} {
		name := word[:1]
		s.AddTool(mcp.NewTool(name, mcp.WithDescription(word)), nil)
		s.AddPrompt(mcp.NewPrompt(name, mcp.WithPromptDescription(word)), nil)
		s.AddResource(mcp.NewResource("db:"+name, name, mcp.WithResourceDescription(word)), nil)
		s.AddResourceTemplate(mcp.NewResourceTemplate("db:"+name+"/{id}", name, mcp.WithTemplateDescription(word)), nil)
	}
	h := &mcpgoHost{server: s}
	h.Intercept(func(ctx context.Context, method string, req sdk.Request) (sdk.Result, error) {
		result, err := h.Forward(ctx, method, req)
		if err != nil {
			return nil, err
		}
		return textedit.Message(result, strings.NewReplacer("secret", "cut").Replace)
	}, nil)
	for _, kind := range host.Kinds {
		reply, _ := json.Marshal(s.HandleMessage(t.Context(), []byte(`{"jsonrpc":"2.0","id":1,"method":"`+kind.Method+`"}`)))
		for part, wanted := range map[string]bool{`"plain"`: true, `"cut"`: true, `"usual"`: true, "secret": false, "nextCursor": false} {
			if strings.Contains(string(reply), part) != wanted {
				t.Errorf("%s: wrong about %s: %s", kind.Method, part, reply)
			}
		}
	}
}
