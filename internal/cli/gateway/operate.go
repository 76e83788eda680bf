package gateway

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/user"

	"github.com/mcpguard/mcpguard/confirm/inbox"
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

func sharedInbox(file *policyfile.File) (*inbox.Inbox, error) {
	if _, err := sharedState(file); err != nil {
		return nil, err
	}
	return file.Inbox()
}

func listPending(ctx context.Context, file *policyfile.File) error {
	box, err := sharedInbox(file)
	if err != nil {
		return err
	}
	calls, err := box.Pending(ctx)
	printLines(calls)
	return err
}

func decide(ctx context.Context, file *policyfile.File, id string, approved bool) error {
	box, err := sharedInbox(file)
	if err != nil {
		return err
	}
	// A container's user may have no name.
	by := fmt.Sprintf("user %d", os.Getuid())
	if operator, err := user.Current(); err == nil {
		by = operator.Username
	}
	record, done := box.Deny, "Denied"
	if approved {
		record, done = box.Approve, "Approved"
	}
	if err := record(ctx, id, by+" (command line)"); err != nil {
		return err
	}
	fmt.Println(done, id)
	return nil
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
