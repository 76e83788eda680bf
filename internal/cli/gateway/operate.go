package gateway

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/flow"
	"github.com/mcpguard/mcpguard/guard/policyfile"
	"github.com/mcpguard/mcpguard/guard/state"
	"github.com/mcpguard/mcpguard/internal/file/policyops"
)

// sharedState returns the store that a running gateway uses too.
func sharedState(file *policyfile.File) (state.Store, error) {
	store, err := file.State()
	if _, inMemory := store.(*state.Memory); inMemory {
		return nil, errors.New("with state: memory, only the serving process has the inbox and the marks")
	}
	return store, err
}

func listMarks(ctx context.Context, file *policyfile.File) error {
	store, err := sharedState(file)
	if err != nil {
		return err
	}
	marks, err := flow.Marks(ctx, store)
	printLines(marks)
	return err
}

func clearMarks(ctx context.Context, file *policyfile.File, caller string) error {
	store, err := sharedState(file)
	if err != nil {
		return err
	}
	cleared, err := flow.ClearMarks(ctx, store, caller)
	if err != nil {
		return err
	}
	fmt.Printf("Marks of %q cleared: %d\n", caller, cleared)
	if cleared == 0 {
		fmt.Printf("The marks command lists the callers that have any. One without a token is %q.\n", guard.Anonymous)
	}
	return nil
}

// auditKey takes the log's key from the policy. An auditor has no policy, or
// not its variables, and gives MCP_AUDIT_KEY or the public key.
func (f *flags) auditKey() []byte {
	file, err := policyfile.Load(f.config, &policyfile.Options{NoAudit: true})
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			slog.Warn("verifying without the policy's key", "error", err)
		}
		return nil
	}
	defer file.Close()
	return policyops.Of(file).AuditKey()
}
