// Filesearch serves the documents in one directory. Its policy lets callers
// search and read them, and never lets them reach the two dangerous tools that
// it also defines.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/audit"
	"github.com/mcpguard/mcpguard/guard/policy"
	"github.com/mcpguard/mcpguard/internal/cli/serve"
)

func main() { serve.Main(run) }

func run(ctx context.Context) error {
	root := flag.String("root", "", "the `directory` to serve (required)")
	auditFile := flag.String("audit", "", "audit log `file`, outside the root and keyed with $MCP_AUDIT_KEY (default: log to stderr)")
	addr := flag.String("http", "", "serve Streamable HTTP on `addr` instead of stdio; loopback unless it has a host")
	serve.ParseFlags()
	if *root == "" {
		return errors.New("-root is required")
	}

	log := audit.Slog(slog.Default())
	if *auditFile != "" {
		if err := checkOutside(*root, *auditFile); err != nil {
			return err
		}
		file, err := audit.Open(*auditFile, &audit.FileOptions{Key: []byte(os.Getenv("MCP_AUDIT_KEY"))})
		if err != nil {
			return err
		}
		defer file.Close()
		log = file
	}

	server := newServer(*root)
	guards, err := protect(ctx, server, *root, log)
	if err != nil {
		return err
	}
	defer guards.Close()
	return serve.Run(ctx, server, *addr)
}

func newPolicy(root string) policy.Policy {
	return policy.Policy{
		Root: root,
		Tools: map[string]policy.Tool{
			"search_docs": {
				Capability: "file:read", Operation: policy.Search, Resources: []string{"file:**"}, Filtered: true,
				Refuse: []policy.Rule{{Argument: "keyword", Pattern: `(?i)password|secret`}},
			},
			"read_file":       {Capability: "file:read", Operation: policy.Read, Resources: []string{"file:{path}"}},
			"get_file_info":   {Capability: "file:read", Operation: policy.Read, Resources: []string{"file:{path}"}},
			"delete_file":     {Capability: "file:write", Operation: policy.Delete, Resources: []string{"file:{path}"}},
			"execute_command": {Capability: "process:run", Operation: policy.Execute},
		},
		Grants: []policy.Grant{{
			Capabilities:   []string{"file:read"},
			Operations:     []policy.Operation{policy.Search, policy.Read},
			Resources:      []string{"file:**"},
			DenyOperations: []policy.Operation{policy.Write, policy.Delete, policy.Execute},
			DenyResources:  []string{"file:**/.env*", "file:**/.git", "file:**/*.pem"},
		}},
	}
}

func protect(ctx context.Context, server *mcp.Server, root string, log audit.Sink) (*guard.Installation, error) {
	return guard.Protect(ctx, server,
		guard.Audit(log, &guard.AuditOptions{LogValues: map[string][]string{"read_file": {"path"}, "get_file_info": {"path"}}}),
		guard.RateLimit(guard.PerMinute(600), nil),
		guard.ValidateInput(nil),
		guard.Authorize(newPolicy(root)),
		guard.For("search_docs", guard.MaxConcurrent(maxSearches, nil)),
		guard.Timeout(30*time.Second),
	)
}

// checkOutside refuses an audit file in root, where callers could read it. It
// compares directories by identity, so neither links nor letter case mislead it.
func checkOutside(root, file string) error {
	rootInfo, err := os.Stat(root)
	if err != nil {
		return err
	}
	place := file
	if _, err := os.Lstat(file); err != nil {
		dir, _ := filepath.Split(file) // the file is yet to be made
		place = dir + "."
	}
	place, err = filepath.EvalSymlinks(place)
	if err != nil {
		return fmt.Errorf("cannot tell where the audit file is: %w", err)
	}
	for below := os.FileInfo(nil); ; place = filepath.Join(place, "..") {
		info, err := os.Stat(place)
		switch {
		case err != nil:
			return fmt.Errorf("cannot tell where the audit file is: %w", err)
		case os.SameFile(info, rootInfo):
			return fmt.Errorf("the audit file %s is inside the root, where callers could read it; put it elsewhere", file)
		case os.SameFile(info, below):
			return nil // the top is its own parent
		}
		below = info
	}
}
