package dbserver

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/mcpguard/mcpguard/guard/policyfile"
	"github.com/mcpguard/mcpguard/guard/sqlitestore"
	"github.com/mcpguard/mcpguard/guard/state"
	"github.com/mcpguard/mcpguard/internal/file/auditpath"
	"github.com/mcpguard/mcpguard/internal/file/policyops"
	"github.com/mcpguard/mcpguard/readonly/config"
)

// A budgetStore is where the lookup budget and table limits are kept.
type budgetStore struct {
	cfg        *config.Config
	configFile string
	policy     *policyfile.File // nil without --policy

	file atomic.Pointer[sqlitestore.Store]
}

// open is a config.Config's OpenState.
func (b *budgetStore) open() (state.Records, error) {
	if b.policy != nil && policyops.Of(b.policy).Line("state") > 0 {
		if b.cfg.State != "" {
			slog.Warn("both files name a state, and the policy file's is used")
		}
		return b.policy.State()
	}
	var file *sqlitestore.Store
	var err error
	switch b.cfg.State {
	case config.InMemory:
		return &state.Memory{}, nil
	case "":
		file, err = b.openDefault()
	default:
		file, err = openStateAt(b.cfg.State)
	}
	if err != nil {
		return nil, err
	}
	b.file.Store(file)
	return file, nil
}

// probe tries the file, if one is open. A policy file's state has a probe of its own.
func (b *budgetStore) probe(ctx context.Context) error {
	file := b.file.Load()
	if file == nil {
		return nil
	}
	_, err := file.Get(ctx, state.Key{Kind: "probe"})
	return err
}

func (b *budgetStore) close() {
	if file := b.file.Load(); file != nil {
		_ = file.Close() // all that was spent is on the disk
	}
}

// openDefault takes the first of the places that has the file or can have it. A
// file that cannot be opened has no stand-in, where the counts would start afresh.
func (b *budgetStore) openDefault() (*sqlitestore.Store, error) {
	places, err := b.defaultPlaces()
	if err != nil {
		return nil, err
	}
	for i, path := range places {
		_, absent := os.Lstat(path)
		var file *sqlitestore.Store
		file, err = openStateAt(path)
		if _, unwritable := errors.AsType[*fs.PathError](err); unwritable && absent != nil {
			continue
		}
		if err == nil && i > 0 {
			slog.Warn("the configuration's directory cannot be written, so limits are counted elsewhere; set state to choose", "path", path)
		}
		return file, err
	}
	return nil, fmt.Errorf("found no directory for the counts of lookups and table limits, so set state: %w", err)
}

// defaultPlaces are beside the audit log. But a client may launch the server from any
// folder, so a relative audit.path is first read from the configuration's own.
func (b *budgetStore) defaultPlaces() (places []string, err error) {
	configFile, err := filepath.Abs(b.configFile)
	if err != nil {
		return nil, err
	}
	name := strings.TrimSuffix(filepath.Base(configFile), filepath.Ext(configFile)) + ".state.db"
	log := b.cfg.AuditPath
	if policyKeepsTheLog(b.policy, b.cfg) {
		log = policyops.Of(b.policy).AuditPath()
	}
	besideLog := name
	if log != auditpath.Stderr {
		besideLog = filepath.Join(filepath.Dir(log), name)
	}
	if filepath.IsAbs(besideLog) {
		return []string{besideLog}, nil
	}
	places = []string{filepath.Join(filepath.Dir(configFile), besideLog)}
	if path, err := inUserDirectory(configFile, "safedb-%x.state.db"); err == nil {
		places = append(places, path)
	}
	// In a container the working directory may be all that can be written.
	besideLog, err = filepath.Abs(besideLog)
	return append(places, besideLog), err
}

func openStateAt(path string) (*sqlitestore.Store, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	return sqlitestore.Open(path)
}
