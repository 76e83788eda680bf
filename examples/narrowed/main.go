// Narrowed is the server after: four narrow tools in place of run_sql, behind
// an allowlist, a rate limit, validation and confirmation. With MCP_READ_ONLY=1
// it has no write tools and opens no writable connection. With -audit it records
// every call.
//
// Over HTTP, MCP_TOKENS="caller=token,..." admits those callers only, each with
// a rate limit of its own. With -redis, replicas share limits and confirmations.
package main

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"os"
	"time"
	_ "time/tzdata" // for the allowlist's time zones, on hosts without a zone database

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/redis/go-redis/v9"

	"github.com/mcpguard/mcpguard/allowlist"
	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/examples/internal/shop"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/audit"
	"github.com/mcpguard/mcpguard/guard/redisstore"
	"github.com/mcpguard/mcpguard/internal/cli/serve"
	"github.com/mcpguard/mcpguard/readonly"
	"github.com/mcpguard/mcpguard/readonly/sqlite"
)

func main() { serve.Main(run) }

func run(ctx context.Context) error {
	dbFile := flag.String("db", "", "SQLite `file`, created if absent (default: a temporary one)")
	addr := flag.String("http", "", "serve Streamable HTTP on `addr` instead of stdio; loopback unless it has a host")
	listFile := flag.String("allowlist", "", "allowlist `file`, followed while running (default: the two read tools)")
	rate := flag.Int("rate", 600, "`calls` a minute for each caller")
	confirmBy := flag.String("confirm", "auto", "`how` deletions are confirmed: ask or tick (a person ticks a box), argument, or auto to ask where the client can")
	redisURL := flag.String("redis", "", "share limits and confirmations with other replicas through the Redis at `url`; HTTP then has no sessions")
	auditFile := flag.String("audit", "", "audit log `file`, keyed with $MCP_AUDIT_KEY (default: no log)")
	serve.ParseFlags()

	s := settings{tools: allowlist.Of("count_orders", "list_customers"), limiter: guard.PerMinute(*rate)}
	if *auditFile != "" {
		file, err := audit.Open(*auditFile, &audit.FileOptions{Key: []byte(os.Getenv("MCP_AUDIT_KEY"))})
		if err != nil {
			return err
		}
		defer file.Close()
		s.log = file
	}
	if *listFile != "" {
		s.tools = allowlist.File(*listFile, nil)
	}
	if *redisURL != "" {
		options, err := redis.ParseURL(*redisURL)
		if err != nil {
			return fmt.Errorf("-redis: %w", err)
		}
		client := redis.NewClient(options)
		defer client.Close()
		store, err := redisstore.New(client, "narrowed", nil)
		if err != nil {
			return err
		}
		s.limiter, s.tickets = store.Per("calls", *rate, time.Minute), store
	}
	approver, known := approvers[*confirmBy]
	if !known {
		return fmt.Errorf("-confirm is %q; set it to tick, ask, argument or auto", *confirmBy)
	}
	s.approver = approver
	readOnly, err := shop.ReadOnlyMode()
	if err != nil {
		return err
	}

	path, cleanup, err := shop.Prepare(*dbFile)
	if err != nil {
		return err
	}
	defer cleanup()
	s.reads, err = sqlite.Open(path, nil)
	if err != nil {
		return err
	}
	defer s.reads.Close()
	if !readOnly {
		s.writes, err = shop.OpenWritable(path)
		if err != nil {
			return err
		}
		defer s.writes.Close()
	}

	server, guards, err := newServer(ctx, s)
	if err != nil {
		return err
	}
	defer guards.Close()
	if *addr == "" {
		return serve.Run(ctx, server, "")
	}
	handler, err := newHandler(server, *redisURL != "")
	if err != nil {
		return err
	}
	return serve.HTTP(ctx, handler, *addr, server)
}

var approvers = map[string]confirm.Approver{
	"auto":     confirm.AskToTickOr(confirm.Argument()),
	"ask":      confirm.AskToTick(),
	"tick":     confirm.AskToTick(),
	"argument": confirm.Argument(),
}

type settings struct {
	reads    *readonly.DB
	writes   *sql.DB // nil in read-only mode
	tools    *allowlist.List
	limiter  guard.Limiter
	approver confirm.Approver
	tickets  confirm.Store // nil keeps them in memory
	log      audit.Sink    // nil records nothing
}

func newServer(ctx context.Context, s settings) (*mcp.Server, *guard.Installation, error) {
	server := mcp.NewServer(&mcp.Implementation{Name: "narrowed", Version: "1.0.0"}, nil)
	mcp.AddTool(server, countOrdersTool, countOrders)
	mcp.AddTool(server, listCustomersTool, listCustomers)
	guards := []guard.Guard{
		guard.Allowlist(s.tools),
		guard.RateLimit(s.limiter, nil),
		guard.ValidateInput(nil),
		guard.Timeout(10 * time.Second),
		guard.ReadOnlyConn(s.reads),
	}
	logValues := map[string][]string{"count_orders": {"status"}, "list_customers": {"limit"}}
	if s.writes != nil {
		w := writer{s.writes}
		mcp.AddTool(server, deleteOrderTool, w.deleteOrder)
		mcp.AddTool(server, cancelTestOrderTool, w.cancelTestOrder)
		guards = append(guards, guard.For("delete_order", guard.RequireConfirm(s.approver, previewDelete, &guard.ConfirmOptions{Store: s.tickets})))
		logValues["delete_order"], logValues["cancel_test_order"] = []string{"id"}, []string{"id"}
	}
	if s.log != nil {
		guards = append(guards, guard.Audit(s.log, &guard.AuditOptions{LogValues: logValues}))
	}
	installed, err := guard.Protect(ctx, server, guards...)
	return server, installed, err
}
