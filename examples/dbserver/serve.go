package main

import (
	"context"
	"os"
	"runtime/debug"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/examples/internal/serve"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/audit"
	"github.com/mcpguard/mcpguard/readonly"
	"github.com/mcpguard/mcpguard/readonly/config"
	"github.com/mcpguard/mcpguard/readonly/sqltools"
)

func serveStdio(ctx context.Context, configFile string, rate int) error {
	cfg, err := config.Load(configFile)
	if err != nil {
		return err
	}
	// A desktop client starts its servers once, perhaps before the VPN is up.
	cfg.Options.StartUnreachable = true
	db, reader, err := cfg.Open(ctx)
	if err != nil {
		return err
	}
	defer db.Close()

	log, err := openAudit(cfg, configFile)
	if err != nil {
		return err
	}
	defer log.Close()

	server, guards, err := newServer(reader, log, rate)
	if err != nil {
		return err
	}
	defer guards.Close()
	if err := guards.Check(ctx); err != nil {
		return err
	}
	tuneCollector(cfg.Policy)
	return serve.Run(ctx, server, "")
}

// The tools validate their arguments, and the policy bounds time, size and
// concurrency, so no guard has to.
func newServer(reader *readonly.Reader, log audit.Sink, rate int) (*mcp.Server, *guard.Installation, error) {
	server := mcp.NewServer(&mcp.Implementation{Name: "dbserver", Version: "1.0.0"}, nil)
	sqltools.Add(server, reader, nil)
	guards := []guard.Guard{
		guard.Audit(log, &guard.AuditOptions{LogValues: map[string][]string{"list_tables": {"schema"}, "describe_table": {"schema", "table"}}}),
	}
	if rate != 0 {
		guards = append(guards, guard.RateLimit(guard.PerMinute(rate), nil))
	}
	installed, err := guard.Install(server, guards...)
	return server, installed, err
}

// tuneCollector yields to the environment's settings.
func tuneCollector(policy readonly.Policy) {
	// The heap is small and the SDK's decoder makes much garbage, so by default
	// the collector would run every few dozen calls.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(150)
	}
	// Rows that were too large to keep would otherwise let the heap grow to a
	// multiple of their size. Raised limits need more, so they get no ceiling.
	if os.Getenv("GOMEMLIMIT") == "" && policy.MaxBytes == 0 && policy.MaxConcurrent == 0 {
		debug.SetMemoryLimit(150 << 20)
	}
}
