package main

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/audit"
	"github.com/mcpguard/mcpguard/guard/guardtest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantText(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("%q is missing from %q", want, got)
	}
}

func newRoot(t *testing.T) string {
	root := filepath.Join(t.TempDir(), "my docs")
	check(t, os.CopyFS(root, os.DirFS("testdata")))
	check(t, os.WriteFile(filepath.Join(root, ".env.txt"), []byte("invoice token"), 0o600))
	return root
}

func setup(t *testing.T) guardtest.Fixture {
	root := newRoot(t)
	server := newServer(root)
	guards, err := protect(context.Background(), server, root, audit.Slog(slog.New(slog.NewJSONHandler(io.Discard, nil))))
	check(t, err)
	check(t, guards.Check(t.Context()))
	return guardtest.Fixture{Server: server, Root: root, Snapshot: guardtest.Files(root)}
}

func TestHardening(t *testing.T) {
	guardtest.Suite{
		Setup:     setup,
		Hidden:    []string{"delete_file", "execute_command"},
		Allowlist: true,
		Tools: map[string]guardtest.Tool{
			"search_docs":   {Arguments: `{"keyword":"invoice"}`},
			"read_file":     {Arguments: `{"path":"billing.txt"}`, Paths: []string{"path"}},
			"get_file_info": {Arguments: `{"path":"billing.txt"}`, Paths: []string{"path"}},
		},
	}.Run(t)
}

func TestPolicy(t *testing.T) {
	c := guardtest.Connect(t, setup(t).Server, nil)
	wantText(t, c.WantOK("search_docs", `{"keyword":"INVOICE"}`), `{"count":1,"files":["billing.txt"]}`)
	wantText(t, c.WantOK("search_docs", `{"keyword":"invoice","extension":".md"}`), `{"count":1,"files":["guides/refunds.md"]}`)
	wantText(t, c.WantOK("search_docs", `{"keyword":"token"}`), `{"count":0,"files":[]}`)
	c.WantRefused("search_docs", `{"keyword":"admin Password"}`, guard.CodeArgumentDenied)
	c.WantRefused("search_docs", `{"keyword":"secrets"}`, guard.CodeArgumentDenied)
	c.WantRefused("read_file", `{"path":".env.txt"}`, guard.CodeResourceDenied)
	c.WantRefused("get_file_info", `{"path":"guides/../.env.txt"}`, guard.CodeResourceDenied)
}

// The server here has no guards, like one that somebody else runs.
func TestPolicyInAClient(t *testing.T) {
	root := newRoot(t)
	connect := func(client *mcp.Client) *mcp.ClientSession {
		clientEnd, serverEnd := mcp.NewInMemoryTransports()
		_, err := newServer(root).Connect(t.Context(), serverEnd, nil)
		check(t, err)
		session, err := client.Connect(t.Context(), clientEnd, nil)
		check(t, err)
		t.Cleanup(func() { _ = session.Close() })
		return session
	}
	call := func(session *mcp.ClientSession, tool, path string) error {
		_, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: pathInput{path}})
		return err
	}

	client := mcp.NewClient(&mcp.Implementation{Name: "agent"}, nil)
	check(t, guard.AuthorizeClient(client, newPolicy(root)))
	session := connect(client)

	// search_docs is left out too: a client cannot keep a search away from the denied files.
	list, err := session.ListTools(t.Context(), nil)
	check(t, err)
	if len(list.Tools) != 2 || list.Tools[0].Name != "get_file_info" || list.Tools[1].Name != "read_file" {
		t.Errorf("got the tools %+v", list.Tools)
	}
	check(t, call(session, "read_file", "billing.txt"))
	guardtest.WantUnchanged(t, guardtest.Files(root), func() {
		for code, err := range map[guard.Code]error{
			guard.CodeUnknownTool:    call(session, "delete_file", "billing.txt"),
			guard.CodeResourceDenied: call(session, "read_file", ".env.txt"),
		} {
			if refusal, ok := errors.AsType[*guard.Refusal](err); !ok || refusal.Code != code {
				t.Errorf("got %v, want a refusal with the code %s", err, code)
			}
		}
	})

	// It was the policy that kept the file.
	check(t, call(connect(mcp.NewClient(&mcp.Implementation{Name: "agent"}, nil)), "delete_file", "billing.txt"))
	if _, err := os.Stat(filepath.Join(root, "billing.txt")); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a client without the policy did not delete the file: %v", err)
	}
}
