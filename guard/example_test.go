package guard_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/allowlist"
	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/readonly"
	"github.com/mcpguard/mcpguard/readonly/sqlite"
)

type order struct {
	ID int `json:"id"`
}

type statement struct {
	SQL string `json:"sql"`
}

func previewOrder(_ context.Context, in order) (confirm.Preview, error) {
	return confirm.Preview{
		Summary: fmt.Sprintf("Delete order %d", in.ID),
		Details: []confirm.Detail{{Label: "status", Value: "paid"}},
	}, nil
}

func say(format string, args ...any) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprintf(format, args...)}}}
}

// newShop stands for your existing server.
func newShop() *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "shop"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "delete_order"}, func(_ context.Context, _ *mcp.CallToolRequest, in order) (*mcp.CallToolResult, any, error) {
		return say("deleted order %d", in.ID), nil, nil
	})
	mcp.AddTool(server, &mcp.Tool{Name: "run_sql"}, func(ctx context.Context, _ *mcp.CallToolRequest, in statement) (*mcp.CallToolResult, any, error) {
		var value string
		err := guard.DBFrom(ctx).QueryRowContext(ctx, in.SQL).Scan(&value)
		return say("%s", value), nil, err
	})
	mcp.AddTool(server, &mcp.Tool{Name: "export"}, func(context.Context, *mcp.CallToolRequest, any) (*mcp.CallToolResult, any, error) {
		return say("%s", strings.Repeat("order ", 1000)), nil, nil
	})
	return server
}

func openShopDatabase() (db *readonly.DB, cleanup func()) {
	dir := check(os.MkdirTemp("", "shop"))
	path := filepath.Join(dir, "shop.db")
	seed := check(sql.Open("sqlite", path))
	defer seed.Close()
	check(seed.Exec("CREATE TABLE orders (id); INSERT INTO orders VALUES (7)"))
	db = check(sqlite.Open(path, nil))
	return db, func() { _, _ = db.Close(), os.RemoveAll(dir) }
}

func check[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// model calls a tool as a client whose user declines everything, and prints the reply.
func model(server *mcp.Server, tool, arguments string) {
	ctx := context.Background()
	serverEnd, clientEnd := mcp.NewInMemoryTransports()
	check(server.Connect(ctx, serverEnd, nil))
	session := check(mcp.NewClient(&mcp.Implementation{Name: "model"}, &mcp.ClientOptions{
		ElicitationHandler: func(_ context.Context, req *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			fmt.Println(req.Params.Message)
			return &mcp.ElicitResult{Action: "decline"}, nil
		},
	}).Connect(ctx, clientEnd, nil))
	defer session.Close()
	result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)})
	if err != nil {
		fmt.Println(err)
	} else if refusal := guard.RefusalOf(result); refusal != nil {
		fmt.Println("refused:", refusal.Code)
	} else {
		fmt.Println(result.Content[0].(*mcp.TextContent).Text)
	}
}

func ExampleProtect() {
	ctx := context.Background()
	server := newShop()
	db, cleanup := openShopDatabase()
	defer cleanup()

	guards, err := guard.Protect(ctx, server, // your *mcp.Server, with its tools
		guard.Allowlist(allowlist.Of("run_sql", "delete_order")),
		guard.RateLimit(guard.PerMinute(60), nil),
		guard.ValidateInput(nil),
		guard.For("delete_order", guard.RequireConfirm(confirm.AskToTick(), previewOrder, nil)),
		guard.For("run_sql", guard.ReadOnlyConn(db)), // db is from sqlite.Open, in place of sql.Open
	)
	if err != nil {
		log.Panic(err)
	}
	defer guards.Close()

	model(server, "export", `{}`)
	model(server, "run_sql", `{"sql": "DROP TABLE orders"}`)
	model(server, "run_sql", `{"sql": "SELECT count(*) FROM orders"}`)
	// Output:
	// calling "tools/call": unknown tool "export"
	// refused: read_only
	// 1
}

// A server that is built for each request has the same guards installed each time.
func ExampleInstall() {
	guards := guard.Chain(guard.RateLimit(guard.PerMinute(1), nil), guard.ValidateInput(nil))
	check(guard.Protect(context.Background(), newShop(), guards)) // checks the set-up once

	serverFor := func(*http.Request) *mcp.Server {
		server := newShop()
		_, _ = guard.Install(server, guards) // after an error the server refuses every call
		return server
	}

	model(serverFor(nil), "delete_order", `{"id": 7}`)
	model(serverFor(nil), "delete_order", `{"id": 8}`)
	// Output:
	// deleted order 7
	// refused: rate_limited
}

func ExampleAdmit() {
	ctx := context.Background()
	server := newShop()
	signedIn := guard.Admit("signed-in", func(_ context.Context, call *guard.Call) error {
		if call.Caller == guard.Anonymous {
			return &guard.Refusal{Code: "sign_in", Message: "Ask the user to sign in."}
		}
		return nil
	})
	noNumbers := guard.Results("no-numbers", func(_ context.Context, _ *guard.Call, reply *guard.Reply) error {
		return reply.EditText(func(text string) string { return strings.ReplaceAll(text, "7", "#") })
	})
	check(guard.Protect(ctx, server, guard.Except([]string{"delete_order"}, signedIn), noNumbers))

	model(server, "export", `{}`)
	model(server, "delete_order", `{"id": 7}`)
	// Output:
	// refused: sign_in
	// deleted order #
}

func ExampleResources() {
	ctx, server := context.Background(), newShop()
	server.AddResource(&mcp.Resource{Name: "prices", URI: "shop:prices"}, nil)
	server.AddPrompt(&mcp.Prompt{Name: "greeting"}, nil)

	limit := guard.RateLimit(guard.PerMinute(60), nil)
	_, err := guard.Protect(ctx, server, limit, guard.Resources(), guard.Unguarded("greeting"))
	fmt.Println(err)
	// Output: <nil>
}

func ExampleTool() {
	server := newShop()
	tool := &mcp.Tool{Name: "greet", InputSchema: json.RawMessage(`{"type": "object", "required": ["name"]}`)}
	handler := func(ctx context.Context, _ *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return say("hello, %v", guard.CallFrom(ctx).Arguments["name"]), nil
	}

	server.AddTool(guard.Tool(tool, handler, guard.ValidateInput(nil)))

	model(server, "greet", `{}`)
	model(server, "greet", `{"name": "world"}`)
	// Output:
	// refused: invalid_arguments
	// hello, world
}

func ExampleAllowlist() {
	ctx := context.Background()
	server := newShop()
	check(guard.Protect(ctx, server, guard.Allowlist(allowlist.Of("export"))))

	model(server, "delete_order", `{"id": 7}`)
	// Output: calling "tools/call": unknown tool "delete_order"
}

func ExampleReadOnlyConn() {
	ctx := context.Background()
	server := newShop()
	db, cleanup := openShopDatabase()
	defer cleanup()
	check(guard.Protect(ctx, server, guard.ReadOnlyConn(db)))

	model(server, "run_sql", `{"sql": "WITH t AS (SELECT 1) DELETE FROM orders"}`)
	model(server, "run_sql", `{"sql": "SELECT id FROM orders"}`)
	// Output:
	// refused: read_only
	// 7
}

func ExampleRequireConfirm() {
	ctx := context.Background()
	server := newShop()
	check(guard.Protect(ctx, server, guard.For("delete_order", guard.RequireConfirm(confirm.AskToTick(), previewOrder, nil))))

	model(server, "delete_order", `{"id": 7, "confirm": true}`)
	// Output:
	// delete_order needs confirmation.
	// Delete order 7
	//   status: "paid"
	// refused: confirmation_declined
}

func ExampleRequireConfirm_argument() {
	ctx := context.Background()
	server := newShop()
	check(guard.Protect(ctx, server, guard.For("delete_order", guard.RequireConfirm(confirm.Argument(), previewOrder, nil))))

	model(server, "delete_order", `{"id": 7}`)
	model(server, "delete_order", `{"id": 7, "confirm": true}`)
	// Output:
	// refused: confirmation_required
	// deleted order 7
}

func ExampleRequireConfirm_function() {
	ctx := context.Background()
	server := newShop()
	onCall := confirm.Func(func(_ context.Context, r confirm.Request) (bool, error) {
		fmt.Printf("to the on-call channel: %s\n", r.Preview.Summary)
		return true, nil
	})
	check(guard.Protect(ctx, server, guard.For("delete_order", guard.RequireConfirm(onCall, previewOrder, nil))))

	model(server, "delete_order", `{"id": 7}`)
	// Output:
	// to the on-call channel: Delete order 7
	// deleted order 7
}

func ExampleValidateInput() {
	ctx := context.Background()
	server := newShop()
	check(guard.Protect(ctx, server, guard.ValidateInput(&guard.ValidateOptions{RefuseUndeclared: true})))

	model(server, "delete_order", `{"id": "7 OR 1=1"}`)
	model(server, "export", `{"to": "somewhere"}`)
	// Output:
	// refused: invalid_arguments
	// refused: invalid_arguments
}

func ExampleRateLimit() {
	ctx := context.Background()
	server := newShop()
	check(guard.Protect(ctx, server, guard.RateLimit(guard.Per(1, time.Hour), &guard.RateLimitOptions{Key: guard.ByTool})))

	model(server, "delete_order", `{"id": 7}`)
	model(server, "delete_order", `{"id": 8}`)
	// Output:
	// deleted order 7
	// refused: rate_limited
}

func ExampleTimeout() {
	ctx := context.Background()
	server := newShop()
	mcp.AddTool(server, &mcp.Tool{Name: "hang"}, func(ctx context.Context, _ *mcp.CallToolRequest, _ any) (*mcp.CallToolResult, any, error) {
		<-ctx.Done()
		return nil, nil, ctx.Err()
	})
	check(guard.Protect(ctx, server, guard.Timeout(500*time.Millisecond)))

	model(server, "hang", `{}`)
	// Output: The tool did not finish within 500ms. The action may have happened; check before you repeat it.
}

func ExampleMaxConcurrent() {
	ctx := context.Background()
	server := newShop()
	mcp.AddTool(server, &mcp.Tool{Name: "slow"}, func(context.Context, *mcp.CallToolRequest, any) (*mcp.CallToolResult, any, error) {
		model(server, "delete_order", `{"id": 7}`) // another call, while this one runs
		return say("done"), nil, nil
	})
	check(guard.Protect(ctx, server, guard.MaxConcurrent(1, nil)))

	model(server, "slow", `{}`)
	// Output:
	// refused: busy
	// done
}

func ExampleMaxOutput() {
	ctx := context.Background()
	server := newShop()
	check(guard.Protect(ctx, server, guard.MaxOutput(1024)))

	model(server, "export", `{}`)
	// Output: The result is 6063 bytes, over the limit of 1024, and was withheld; ask for less. The action may have happened; check before you repeat it.
}

func ExampleFor() {
	ctx := context.Background()
	_, err := guard.Protect(ctx, newShop(), guard.For("Delete_Order", guard.Timeout(time.Minute)))

	fmt.Println(err)
	// Output: guard: For names "Delete_Order", but the server has no such tool: likely a typo for "delete_order"
}

func ExampleFunc() {
	ctx := context.Background()
	server := newShop()
	signedIn := guard.Func("signed-in", func(next mcp.ToolHandler) mcp.ToolHandler {
		return func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			if guard.CallFrom(ctx).Caller == guard.Anonymous {
				return nil, &guard.Refusal{Code: "sign_in", Message: "Ask the user to sign in."}
			}
			return next(ctx, req)
		}
	})
	check(guard.Protect(ctx, server, signedIn))

	model(server, "export", `{}`)
	// Output: refused: sign_in
}

func ExampleView() {
	ctx := context.Background()
	server := newShop()
	noDeletes := guard.View("no-deletes", func(_ context.Context, _ string, tool *mcp.Tool) (*mcp.Tool, error) {
		if strings.HasPrefix(tool.Name, "delete_") {
			return nil, nil
		}
		return tool, nil
	})
	check(guard.Protect(ctx, server, noDeletes))

	model(server, "delete_order", `{"id": 7}`)
	// Output: calling "tools/call": unknown tool "delete_order"
}

func ExampleObserve() {
	ctx := context.Background()
	server := newShop()
	printer := guard.Observe("printer", func(ctx context.Context, call *guard.Call) (context.Context, func(guard.Outcome), error) {
		return ctx, func(o guard.Outcome) { fmt.Println(call.Caller, o.Guard, o.Code) }, nil
	})
	check(guard.Protect(ctx, server, guard.ValidateInput(nil), printer))

	model(server, "delete_order", `{}`)
	// Output:
	// (anonymous) ValidateInput invalid_arguments
	// refused: invalid_arguments
}

func ExampleUnsafeShadow() {
	ctx := context.Background()
	server := newShop()
	printer := guard.Observe("printer", func(ctx context.Context, _ *guard.Call) (context.Context, func(guard.Outcome), error) {
		return ctx, func(o guard.Outcome) { fmt.Println("would be refused by", o.Shadowed[0].Guard) }, nil
	})
	check(guard.Protect(ctx, server, printer, guard.UnsafeShadow(guard.Allowlist(allowlist.Of("export")))))

	model(server, "delete_order", `{"id": 7}`)
	// Output:
	// would be refused by Allowlist
	// deleted order 7
}

func ExampleConfigure() {
	ctx := context.Background()
	server := newShop()
	check(guard.Protect(ctx, server, guard.Configure(guard.Options{MaxArgumentBytes: 16})))

	model(server, "run_sql", `{"sql": "SELECT count(*) FROM orders"}`)
	// Output: refused: arguments_too_large
}
