package dbserver

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/mcpguard/mcpguard/guard/audit"
	"github.com/mcpguard/mcpguard/internal/cli/auditcmd"
	"github.com/mcpguard/mcpguard/internal/file/auditpath"
	"github.com/mcpguard/mcpguard/readonly/config"
)

// openAudit opens the log where the configuration says. Desktop clients start a
// server in a directory that cannot be written, so the default has a stand-in. It is
// never a temporary folder, where nobody would find the log before it is swept away.
// A log that fails its check has none: a new one would hide that.
func openAudit(cfg *config.Config, configFile string) (*audit.File, error) {
	keys, err := auditcmd.FileOptions()
	if err != nil {
		return nil, err
	}
	if cfg.AuditPath == auditpath.Stderr {
		return audit.Open(cfg.AuditPath, keys)
	}
	log, err := openAuditAt(cfg.AuditPath, keys)
	if _, unwritable := errors.AsType[*fs.PathError](err); !unwritable || !cfg.AuditPathIsDefault {
		return log, err
	}
	path, noHome := inUserDirectory(configFile, "safedb-audit-%x.jsonl")
	if noHome != nil {
		return nil, fmt.Errorf("found no directory for the audit log, so set audit.path: %w", errors.Join(err, noHome))
	}
	log, err = openAuditAt(path, keys)
	if _, unwritable := errors.AsType[*fs.PathError](err); unwritable {
		return nil, fmt.Errorf("found no directory for the audit log, so set audit.path: %w", err)
	}
	if err == nil {
		slog.Warn("the working directory cannot be written, so the audit log is elsewhere; set audit.path to choose", "path", path)
	}
	return log, err
}

func openAuditAt(path string, keys *audit.FileOptions) (*audit.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, fmt.Errorf("audit.path: %w", err)
	}
	log, err := audit.Open(path, keys)
	if err != nil {
		return nil, fmt.Errorf("audit.path: %w", err)
	}
	return log, nil
}

// inUserDirectory gives each configuration a file of its own there, since their keys
// may differ. The name takes a digest for its %x.
func inUserDirectory(configFile, name string) (string, error) {
	path, err := filepath.Abs(configFile)
	if err != nil {
		return "", err
	}
	dir, err := os.UserConfigDir()
	if err != nil {
		return "", err
	}
	digest := sha256.Sum256([]byte(path))
	return filepath.Join(dir, "dbserver", fmt.Sprintf(name, digest[:4])), nil
}
