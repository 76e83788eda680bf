package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/examples/internal/shop"
	"github.com/mcpguard/mcpguard/guard"
)

// A stage is a temporary folder with the servers and their database.
type stage struct {
	dir, db, allowlist string
	orders             int            // at the start
	answer             string         // of the scripted person
	form               map[string]any // as that person fills it in
	questions          int            // that the person has been asked
}

func newStage(ctx context.Context) (_ *stage, err error) {
	dir, err := os.MkdirTemp("", "incident")
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = os.RemoveAll(dir)
		}
	}()
	const examples = "github.com/mcpguard/mcpguard/examples/"
	build := exec.CommandContext(ctx, "go", "build", "-o", dir, examples+"runsql", examples+"narrowed", examples+"dbserver")
	if _, source, _, _ := runtime.Caller(0); filepath.IsAbs(source) {
		build.Dir = filepath.Dir(source)
	}
	if output, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("building the example servers: %w\n%s", err, output)
	}
	s := &stage{dir: dir, db: filepath.Join(dir, "shop.db"), allowlist: filepath.Join(dir, "allowlist.json")}
	if err := os.WriteFile(s.allowlist, []byte(`{"tools": ["count_orders", "delete_order"]}`), 0o600); err != nil {
		return nil, err
	}
	if _, _, err := shop.Prepare(s.db); err != nil {
		return nil, err
	}
	s.orders, err = s.countOrders()
	return s, err
}

// start runs a server and connects to it over stdio.
func (s *stage) start(ctx context.Context, server string, env []string, flags ...string) (*mcp.ClientSession, error) {
	return s.connect(ctx, s.command(server, env, append(flags, "-db", s.db)...))
}

func (s *stage) command(server string, env []string, words ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(s.dir, server), words...)
	cmd.Dir, cmd.Env = s.dir, append(append(os.Environ(), "MCP_READ_ONLY=0"), env...)
	return cmd
}

func (s *stage) connect(ctx context.Context, cmd *exec.Cmd) (*mcp.ClientSession, error) {
	client := mcp.NewClient(&mcp.Implementation{Name: "incident", Version: "1.0.0"}, &mcp.ClientOptions{
		ElicitationHandler: func(_ context.Context, req *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			s.questions++
			fmt.Printf("  prompt: %s\n  person: %s\n", strings.ReplaceAll(req.Params.Message, "\n", "\n          "), s.answer)
			return &mcp.ElicitResult{Action: s.answer, Content: s.form}, nil
		},
	})
	return client.Connect(ctx, &mcp.CommandTransport{Command: cmd}, nil)
}

// countOrders asks the database itself, not a server.
func (s *stage) countOrders() (count int, err error) {
	db, err := shop.OpenWritable(s.db)
	if err != nil {
		return 0, err
	}
	defer db.Close()
	err = db.QueryRow("SELECT count(*) FROM orders").Scan(&count)
	return count, err
}

func (s *stage) expectOrders(want int) error {
	got, err := s.countOrders()
	if err != nil {
		return err
	}
	fmt.Printf("  orders in the database: %d\n", got)
	if got != want {
		return fmt.Errorf("the database has %d orders, want %d", got, want)
	}
	return nil
}

// expect makes a call, prints the exchange, and fails unless the call is
// refused with the code, or succeeds if that is empty.
func expect(ctx context.Context, session *mcp.ClientSession, shared *mcp.CallToolParams, want guard.Code) error {
	_, err := exchange(ctx, session, shared, want)
	return err
}

// exchange is expect, and also returns the structured content as JSON.
func exchange(ctx context.Context, session *mcp.ClientSession, shared *mcp.CallToolParams, want guard.Code) (content []byte, _ error) {
	call := mcp.CallToolParams{Name: shared.Name, Arguments: shared.Arguments} // the SDK writes to it
	arguments, err := json.Marshal(call.Arguments)
	if err != nil {
		return nil, err
	}
	fmt.Printf("  model:  %s %s\n", call.Name, arguments)
	result, err := session.CallTool(ctx, &call)
	var got guard.Code
	if e, ok := errors.AsType[*jsonrpc.Error](err); ok && e.Code == jsonrpc.CodeInvalidParams {
		got = guard.CodeUnknownTool
		fmt.Printf("  server: %s\n", e.Message)
	} else if err != nil {
		return nil, err
	} else if refusal := guard.RefusalOf(result); refusal != nil {
		got = refusal.Code
		fmt.Printf("  server: refused (%s). %s\n", got, refusal.Message)
	} else {
		content, err = json.Marshal(result.StructuredContent)
		if result.IsError || err != nil {
			return nil, errors.Join(fmt.Errorf("%s failed", call.Name), err)
		}
		fmt.Printf("  server: %s\n", content)
	}
	if got != want {
		return nil, fmt.Errorf("%s ended with code %q, want %q", call.Name, got, want)
	}
	return content, nil
}
