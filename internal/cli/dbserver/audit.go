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
	"github.com/mcpguard/mcpguard/readonly/config"
)

// openAudit opens the log where the configuration says. Desktop clients start a
// server in a directory that cannot be written, so the default has stand-ins.
// A log that fails its check has none: a new one would hide that.
func openAudit(cfg *config.Config, configFile string) (*audit.File, error) {
	keys, err := auditcmd.FileOptions()
	if err != nil {
		return nil, err
	}
	log, err := openAuditAt(cfg.AuditPath, keys)
	if _, unwritable := errors.AsType[*fs.PathError](err); !unwritable || !cfg.AuditPathIsDefault {
		return log, err
	}
	name, err := auditName(configFile)
	if err != nil {
		return nil, err
	}
	for _, place := range []func() (string, error){userDirectory, temporaryDirectory} {
		var dir string
		dir, err = place()
		if err != nil {
			continue
		}
		path := filepath.Join(dir, name)
		log, err = openAuditAt(path, keys)
		if err == nil {
			slog.Warn("the working directory cannot be written, so the audit log is elsewhere; set audit.path to choose", "path", path)
		}
		if _, unwritable := errors.AsType[*fs.PathError](err); !unwritable {
			return log, err
		}
	}
	return nil, fmt.Errorf("found no directory for the audit log, so set audit.path: %w", err)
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

// auditName gives each configuration a log of its own, since their keys may differ.
func auditName(configFile string) (string, error) {
	path, err := filepath.Abs(configFile)
	digest := sha256.Sum256([]byte(path))
	return fmt.Sprintf("safedb-audit-%x.jsonl", digest[:4]), err
}

func userDirectory() (string, error) {
	dir, err := os.UserConfigDir()
	return filepath.Join(dir, "dbserver"), err
}

// temporaryDirectory makes a new one, since another user could own a fixed name.
func temporaryDirectory() (string, error) { return os.MkdirTemp("", "dbserver-") }
