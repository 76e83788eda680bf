package gateway

// This file holds the commands for those who approve calls.

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"slices"

	"github.com/spf13/cobra"

	"github.com/mcpguard/mcpguard/confirm/inbox"
	"github.com/mcpguard/mcpguard/guard/policyfile"
	"github.com/mcpguard/mcpguard/internal/cli/policyserve"
	"github.com/mcpguard/mcpguard/internal/file/policyops"
	"github.com/mcpguard/mcpguard/internal/mcp/approver"
)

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

func listApprovals(ctx context.Context, file *policyfile.File) error {
	box, err := sharedInbox(file)
	if err != nil {
		return err
	}
	approvals, err := box.Remembered(ctx)
	printLines(approvals)
	return err
}

// A decision acts on the id in the operator's name, and returns the words to print before the id.
type decision func(ctx context.Context, box *inbox.Inbox, id, by string) (done string, _ error)

func approve(ctx context.Context, box *inbox.Inbox, id, by string) (string, error) {
	return "Approved", box.Approve(ctx, id, by)
}

func lift(ctx context.Context, box *inbox.Inbox, id, by string) (string, error) {
	return "Lifted the denial of", box.Lift(ctx, id, by)
}

func revoke(ctx context.Context, box *inbox.Inbox, id, by string) (string, error) {
	return "Took back", box.Revoke(ctx, id, by)
}

func (f *flags) decideCommand(use, short string, decide decision) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, Args: cobra.ExactArgs(1),
		RunE: f.onFileWithArgs(func(ctx context.Context, file *policyfile.File, args []string) error {
			box, err := sharedInbox(file)
			if err != nil {
				return err
			}
			done, err := decide(ctx, box, args[0], operatorName()+" (command line)")
			if err != nil {
				return err
			}
			fmt.Println(done, args[0])
			return nil
		}),
	}
}

func operatorName() string {
	operator, err := user.Current()
	if err != nil {
		return fmt.Sprintf("user %d", os.Getuid()) // a container's user may have no name
	}
	return operator.Username
}

func (f *flags) denyCommand() *cobra.Command {
	var reason string
	cmd := f.decideCommand("deny ID", "Deny a call in the inbox", func(ctx context.Context, box *inbox.Inbox, id, by string) (string, error) {
		calls, err := box.Pending(ctx)
		if err != nil {
			return "", err
		}
		wasWaiting := slices.ContainsFunc(calls, func(c inbox.Call) bool { return approver.IsID(id, c.ID) })
		err = box.DenyWithReason(ctx, id, by, reason)
		if err == nil && !wasWaiting {
			fmt.Println("It had been approved, and that is taken back.")
		}
		return "Denied", err
	})
	cmd.Flags().StringVar(&reason, "reason", "", "the `TEXT` that the agent is told")
	return cmd
}

func (f *flags) approvalsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "approvals", Short: "List or take back the remembered approvals", Args: cobra.NoArgs, RunE: f.onFile(listApprovals)}
	cmd.AddCommand(f.decideCommand("revoke ID", "Take a remembered approval back", revoke))
	return cmd
}

func serveInbox(ctx context.Context, file *policyfile.File) error {
	if file.InboxAddress() == "" {
		return errors.New("the file has no inbox.listen, which says where to serve the page")
	}
	if _, err := sharedState(file); err != nil {
		return err
	}
	if err := policyops.Of(file).OpenState(); err != nil {
		return err
	}
	stop, err := policyserve.StartInbox(ctx, file)
	if err != nil {
		return err
	}
	defer stop()
	<-ctx.Done()
	return nil
}
