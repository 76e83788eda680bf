package dbserver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"strings"

	"github.com/mcpguard/mcpguard/confirm/sqlwrite"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/readonly/config"
)

// An undo is one run of the undo command.
type undo struct {
	cfg          *config.Config
	id, operator string
}

func undoWrite(ctx context.Context, f *flags, id string) (err error) {
	if f.print && f.skipConflicts {
		return errors.New("--print and --skip-conflicts do not go together: the one writes nothing, and the other writes")
	}
	cfg, err := loadConfig(f.config)
	if err != nil {
		return err
	}
	log, err := openOperatorLog(cfg, f)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, log.close()) }()
	u := undo{cfg: cfg, id: id, operator: operatorName()}
	switch {
	case f.print:
		return u.printSQL(ctx, log)
	case f.skipConflicts:
		return u.skippingConflicts(ctx, log)
	}
	return u.whole(ctx, log)
}

func operatorName() string {
	if u, err := user.Current(); err == nil {
		return "operator " + u.Username
	}
	return "operator"
}

func (u undo) whole(ctx context.Context, log *operatorLog) error {
	return u.audited(ctx, log, "dbserver undo", func(ctx context.Context, writer *sqlwrite.Writer) error {
		count, err := writer.Undo(ctx, u.id, u.operator)
		if err == nil {
			fmt.Printf("Undid the write %s. Rows: %d.\n", u.id, count)
		}
		return err
	})
}

func (u undo) skippingConflicts(ctx context.Context, log *operatorLog) error {
	return u.audited(ctx, log, "dbserver undo --skip-conflicts", func(ctx context.Context, writer *sqlwrite.Writer) error {
		count, skipped, err := writer.UndoSkippingConflicts(ctx, u.id, u.operator)
		if err != nil {
			return err
		}
		guard.Note(ctx, "skipped_rows", strconv.Itoa(len(skipped))) // the lines hold keys
		fmt.Printf("Undid the write %s. Rows: %d. Skipped: %d.\n", u.id, count, len(skipped))
		for _, line := range skipped {
			fmt.Println("  " + line)
		}
		if len(skipped) > 0 {
			fmt.Println("Once their conflicts are put right, undo the same write again.")
		}
		return nil
	})
}

// printSQL shows unmasked rows, and so prints nothing until the log has both records.
func (u undo) printSQL(ctx context.Context, log *operatorLog) error {
	// Otherwise an open Writer deletes the journal's expired entries.
	if err := os.Setenv("MCP_READ_ONLY", "1"); err != nil {
		return err
	}
	var script string
	err := u.audited(ctx, log, "dbserver undo --print", func(ctx context.Context, writer *sqlwrite.Writer) (err error) {
		script, err = writer.UndoSQL(ctx, u.id)
		return err
	})
	if err != nil {
		return err
	}
	_, err = fmt.Println(strings.TrimSuffix(script, "\n"))
	return err
}

// audited opens the Writer only once the log has the start record.
func (u undo) audited(ctx context.Context, log *operatorLog, command string, do func(context.Context, *sqlwrite.Writer) error) error {
	return log.record(ctx, u.operator, command, u.id, func(ctx context.Context) error {
		return withWriter(ctx, u.cfg, func(writer *sqlwrite.Writer) error { return do(ctx, writer) })
	})
}
