package dbserver

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/audit"
	"github.com/mcpguard/mcpguard/guard/policyfile"
	"github.com/mcpguard/mcpguard/internal/cli"
	"github.com/mcpguard/mcpguard/internal/cli/admin"
	"github.com/mcpguard/mcpguard/internal/cli/policyserve"
	"github.com/mcpguard/mcpguard/internal/file/policyops"
	"github.com/mcpguard/mcpguard/readonly"
	"github.com/mcpguard/mcpguard/readonly/config"
	"github.com/mcpguard/mcpguard/readonly/sqltools"
)

func serveDatabase(ctx context.Context, f *flags) error {
	service, err := policyserve.New(f.serving)
	if err != nil {
		return err
	}
	cfg, err := loadConfig(f.config)
	if err != nil {
		return err
	}
	var policy *policyfile.File
	if f.policy != "" {
		policy, err = policyfile.Load(f.policy, nil)
		if err != nil {
			return err
		}
		defer policy.Close()
		policyops.Of(policy).NameOwnServer(filepath.Base(f.config), cfg.Address())
	}
	// A desktop client starts its servers once, perhaps before the VPN is up.
	cfg.Options.StartUnreachable = true
	store := &budgetStore{cfg: cfg, configFile: f.config, policy: policy}
	defer store.close()
	cfg.OpenState = store.open
	db, reader, err := cfg.Open(ctx)
	if err != nil {
		return err
	}
	defer db.Close()
	server := newMCPServer()
	tools, err := cfg.AddTools(ctx, server, reader, nil)
	if err != nil {
		return err
	}

	var log audit.Sink
	if !policyKeepsTheLog(policy, cfg) {
		file, err := openAudit(cfg, f.config)
		if err != nil {
			return err
		}
		defer file.Close()
		log = file
	}
	guards := append(service.Observers(), ownGuards(tools, log, f.rate)...)
	writer, err := cfg.OpenWriter(ctx, reader)
	if err == nil {
		defer writer.Close()
		if err := writer.AddTools(server, tools, nil); err != nil {
			return err
		}
		guards = append(guards, writer.HideByRole())
	} else if !errors.Is(err, config.ErrNoWrites) {
		return err
	}
	var installation atomic.Pointer[guard.Installation]
	var edits editStatus
	cfg.ReloadFailed = edits.set
	cfg.Reloaded = func() {
		defer edits.set(nil)
		tuneCollector(reader.Policy())
		reindexTools(ctx, installation.Load())
	}
	guards = append(guards, guard.Configure(guard.Options{FixedTools: true}), cfg.Follow(reader, tools))
	if policy != nil {
		guards = append(guards, policy.Guard())
	}
	guards = append(guards, boundUnread(reader.Policy))
	installed, err := guard.Protect(ctx, server, guards...)
	if err != nil {
		return err
	}
	defer installed.Close()
	installation.Store(installed)
	tuneCollector(reader.Policy())
	return service.Run(ctx, server, policy,
		admin.Check{Cause: "the configuration is broken", Try: edits.get},
		admin.Check{Cause: "the state is unreachable", Try: store.probe},
	)
}

// An editStatus holds why the configuration's last edit is not in force.
type editStatus struct{ err atomic.Pointer[error] }

func (s *editStatus) set(err error) { s.err.Store(&err) }

func (s *editStatus) get(context.Context) error {
	if err := s.err.Load(); err != nil {
		return *err
	}
	return nil
}

// reindexTools is what guard.Options.FixedTools asks for after a change. Before the
// guards are installed there is no index yet.
func reindexTools(ctx context.Context, installed *guard.Installation) {
	if installed == nil {
		return
	}
	if err := installed.Check(context.WithoutCancel(ctx)); err != nil {
		slog.Warn("the guards do not fit the edited tools", "error", err)
	}
}

func newMCPServer() *mcp.Server {
	return mcp.NewServer(&mcp.Implementation{Name: "dbserver", Version: cli.Version()}, nil)
}

// ownGuards are few: the tools validate their arguments, and the Reader bounds
// time, size and concurrency. log may be nil.
func ownGuards(tools *sqltools.Set, log audit.Sink, rate int) []guard.Guard {
	guards := []guard.Guard{tools.HideByRole()}
	if log != nil {
		values := map[string][]string{"list_tables": {"schema"}, "describe_table": {"schema", "table"}}
		guards = append(guards, guard.Audit(log, &guard.AuditOptions{LogValues: values}))
	}
	if rate != 0 {
		guards = append(guards, guard.RateLimit(guard.PerMinute(rate), nil))
	}
	return guards
}

// policyKeepsTheLog reports whether the policy file's audit log is the only one
// that was asked for.
func policyKeepsTheLog(policy *policyfile.File, cfg *config.Config) bool {
	if policy == nil {
		return false
	}
	policyLog := policyops.Of(policy).AuditPath()
	own, _ := filepath.Abs(cfg.AuditPath) // opening it will report the error
	return policyLog != "" && (cfg.AuditPathIsDefault || cfg.AuditPath == policyLog || own == policyLog)
}

// tuneCollector yields to the environment's settings.
func tuneCollector(policy readonly.Policy) {
	// The heap is small and the SDK's decoder makes much garbage, so by default
	// the collector would run every few dozen calls.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(150)
	}
	// Rows that were too large to keep would otherwise let the heap grow to a
	// multiple of their size, and four queries on SQLite may take 192 MiB outside
	// of it. Raised limits need more, so they get no ceiling.
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	if policy.MaxBytes <= 1<<20 && policy.MaxConcurrent <= 4 {
		debug.SetMemoryLimit(80 << 20)
	} else {
		debug.SetMemoryLimit(math.MaxInt64)
	}
}
