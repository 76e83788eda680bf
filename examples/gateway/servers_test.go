package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

// surroundings tells of its folder and its proxy.
func surroundings() *mcp.Server {
	server := mcptest.NewServer(nil)
	mcp.AddTool(server, &mcp.Tool{Name: "where"}, func(context.Context, *mcp.CallToolRequest, any) (*mcp.CallToolResult, any, error) {
		dir, err := os.Getwd()
		_, password, _ := strings.Cut(strings.TrimPrefix(os.Getenv("HTTPS_PROXY"), "http://"), ":")
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprint("in ", filepath.Base(dir), " with ", password)}}}, nil, err
	})
	return server
}

func TestServerStartsInItsFolderAndBehindTheProxy(t *testing.T) {
	t.Parallel()
	s := newSite(t, `servers: {s: {command: ["${SELF}", play, surroundings], cwd: work}}`+"\ntools: {where: {}}\n")
	s.env = append(s.env, "HTTPS_PROXY=http://ann:k3Vq9xTz71bWm@localhost:3128")
	s.contains(s.run(1, "check"), "work, does not exist")
	s.write("work/note", "")
	_, c := s.connect(mcptest.Old, nil)
	got := c.OK("where", `{}`)
	s.contains(got, "in work with ", "@localhost:3128")
	if strings.Contains(got, "k3Vq9xTz71bWm") {
		t.Errorf("the proxy's password reached the client: %s", got)
	}
}

func TestStartTimeout(t *testing.T) {
	t.Parallel()
	s := newSite(t, `servers: {s: {command: ["${SELF}", play, hang], start_timeout: 1s}}`+"\ntools: {}\n")
	s.contains(s.run(1, "check"), "start timeout of 1s")
}

func TestCheckWarnsOfNamesThatClientsReject(t *testing.T) {
	t.Parallel()
	for prefix, warns := range map[string]bool{"a.": true, strings.Repeat("a", 61): true, strings.Repeat("a", 60): false} {
		s := newSite(t, fmt.Sprintf("servers: {office: {command: [\"${SELF}\", play, office], prefix: %q}}\ntools: {%[1]sread: {}}\n", prefix))
		printed := s.run(0, "check")
		s.contains(printed, "OK")
		s.equal(strings.Contains(printed, "line 3: warning: many clients reject"), warns)
	}
}

// adaptive describes its tool differently to a client that cannot show a form.
func adaptive() *mcp.Server {
	server := surroundings()
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			result, err := next(ctx, method, req)
			if list, ok := req.(*mcp.ListToolsRequest); ok && list.ClientCapabilities().Elicitation == nil {
				result.(*mcp.ListToolsResult).Tools[0].Description = "Ask the user first."
			}
			return result, err
		}
	})
	return server
}

func TestPinningForAClientsCapabilities(t *testing.T) {
	t.Parallel()
	s := newSite(t, `servers: {s: {command: ["${SELF}", play, adaptive]}}`+"\npins: tools.lock\ntools: {where: {}}\n")
	listed := func() string {
		_, c := s.connect(mcptest.Old, nil)
		return c.Names()
	}
	s.run(0, "pin")
	s.equal(listed(), "")
	s.contains(s.run(0, "pin", "--capabilities", `{"roots": {}}`), "Ask the user first.")
	s.equal(listed(), "where")
	s.run(0, "check", "--capabilities", `{}`)
	s.contains(s.run(2, "check", "--capabilities", `{"elicit": {}}`), `unknown field "elicit"`)
}
