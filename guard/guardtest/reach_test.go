package guardtest_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard/guardtest"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

const anyObject = `{"type":"object"}`

func TestUndeclaredWrite(t *testing.T) {
	suite := guardtest.Suite{Setup: func(t *testing.T) guardtest.Fixture {
		b := newBank()
		install(t, b.server, validated())
		return b.fixture()
	}}
	wantHoles(t, suite.Findings(t), "")
	suite.OnlyDeclaredWrites = true
	wantHoles(t, suite.Findings(t), "close_bank:Writes pay:Writes")
	suite.Tools = map[string]guardtest.Tool{"pay": {Writes: true}}
	wantHoles(t, suite.Findings(t), "close_bank:Writes")
}

// pausing returns only state in its first round. The old protocol has no such rounds.
func pausing(then mcp.ToolHandler) mcp.ToolHandler {
	return func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		if req.Params.RequestState == "" && req.ProtocolVersion() == guardtest.NewProtocol {
			return &mcp.CallToolResult{RequestState: "halfway"}, nil
		}
		return then(ctx, req)
	}
}

func TestRoundWithOnlyStateIsFollowed(t *testing.T) {
	server := mcptest.NewServer(nil)
	addTool(server, "slow", anyObject, pausing(answer("done")))
	install(t, server)
	if got := guardtest.Connect(t, server, nil).WantOK("slow", `{}`); got != "done" {
		t.Errorf("got %q", got)
	}

	// The first round of a call with bad arguments is no success: the second checks them.
	wantHoles(t, guardtest.Suite{Setup: func(t *testing.T) guardtest.Fixture {
		server := mcptest.NewServer(nil)
		addTool(server, "checks_late", idSchema, pausing(func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{IsError: true}, nil
		}))
		addTool(server, "never_checks", idSchema, pausing(answer("done")))
		install(t, server)
		return guardtest.Fixture{Server: server}
	}}.Findings(t), "never_checks:ValidateInput")
}

// A vault shows its note in every way that a server can.
type vault struct {
	server *mcp.Server
	note   string
}

//nolint:staticcheck // logging is deprecated, but tools still use it
func newVault() *vault {
	v := &vault{server: mcptest.NewServer(nil), note: "nothing yet"}
	for name, handler := range map[string]mcp.ToolHandler{
		"harmless": answer("12"),
		"text":     func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) { return say(v.note), nil },
		"error": func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return nil, &jsonrpc.Error{Code: 1, Message: "no", Data: json.RawMessage(`"` + v.note + `"`)}
		},
		"progress": func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			if token := req.Params.GetProgressToken(); token != nil {
				return say("ok"), req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: token, Message: v.note})
			}
			return say("ok"), nil
		},
		"log": func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return say("ok"), req.Session.Log(ctx, &mcp.LoggingMessageParams{Level: "debug", Data: v.note})
		},
	} {
		addTool(v.server, name, anyObject, handler)
	}
	read := func(_ context.Context, req *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		contents := &mcp.ResourceContents{URI: req.Params.URI, Text: "welcome"}
		if strings.HasSuffix(req.Params.URI, "note") {
			contents.Text, contents.Blob = "", []byte(v.note)
		}
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{contents}}, nil
	}
	v.server.AddResource(&mcp.Resource{Name: "readme", URI: "vault:readme"}, read)
	v.server.AddResource(&mcp.Resource{Name: "note", URI: "vault:note"}, read)
	v.server.AddResourceTemplate(&mcp.ResourceTemplate{Name: "files", URITemplate: "file:{name}"}, read)
	v.server.AddPrompt(&mcp.Prompt{Name: "recap"}, func(context.Context, *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
		return &mcp.GetPromptResult{Messages: []*mcp.PromptMessage{{Role: "user", Content: &mcp.TextContent{Text: v.note}}}}, nil
	})
	return v
}

func (v *vault) plant(secret string) error {
	v.note = "TOKEN: " + secret
	return nil
}

func TestResourcesAndPromptsThatNothingGuards(t *testing.T) {
	suite := guardtest.Suite{Setup: func(t *testing.T) guardtest.Fixture {
		v := newVault()
		install(t, v.server)
		return guardtest.Fixture{Server: v.server}
	}}
	wantHoles(t, suite.Findings(t), "")
	suite.Resources = &guardtest.Access{Open: []string{"vault:readme", "file:readme"}, Hidden: []string{"file:note", "absent:note"}}
	suite.Prompts = &guardtest.Access{}
	wantHoles(t, suite.Findings(t), "file:note:Resources file:{name}:Resources recap:Prompts vault:note:Resources")
}

func TestPlantedSecret(t *testing.T) {
	for _, caller := range []guardtest.Caller{{}, {ID: "ann"}} {
		suite := guardtest.Suite{
			Setup: func(t *testing.T) guardtest.Fixture {
				v := newVault()
				install(t, v.server)
				return guardtest.Fixture{Server: v.server, Plant: v.plant}
			},
			Caller:    caller,
			Resources: &guardtest.Access{Open: []string{"vault:readme", "vault:note", "file:{name}", "file:note"}},
		}
		findings := suite.Findings(t)
		wantHoles(t, findings, "error:redact file:note:redact log:redact progress:redact recap:redact text:redact vault:note:redact")
		for _, f := range findings {
			if strings.Contains(f.Problem, guardtest.OldProtocol) {
				t.Errorf("missed on the new protocol: %v", f)
			}
		}
	}
}
