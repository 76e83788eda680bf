package dbserver

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/audit"
	"github.com/mcpguard/mcpguard/guard/policyfile"
	"github.com/mcpguard/mcpguard/internal/mcp/trail"
	"github.com/mcpguard/mcpguard/internal/text"
	"github.com/mcpguard/mcpguard/readonly/config"
)

// An operatorLog records an operator's command wherever serve would record a call:
// in the configuration's audit log, in the policy file's, or in both.
type operatorLog struct {
	own    *audit.File      // nil if the policy file keeps the only log
	policy *policyfile.File // nil without --policy
}

func openOperatorLog(cfg *config.Config, f *flags) (_ *operatorLog, err error) {
	l := &operatorLog{}
	if f.policy != "" {
		l.policy, err = policyfile.Load(f.policy, nil)
		if err != nil {
			return nil, err
		}
	}
	if !policyKeepsTheLog(l.policy, cfg) {
		l.own, err = openAudit(cfg, f.config)
		if err != nil {
			return nil, errors.Join(err, l.close())
		}
	}
	return l, nil
}

// close writes the checkpoint that signs the command's records.
func (l *operatorLog) close() (err error) {
	if l.own != nil {
		err = l.own.Close()
	}
	if l.policy != nil {
		err = errors.Join(err, l.policy.Close())
	}
	return err
}

func (l *operatorLog) write(ctx context.Context, record audit.Record) (err error) {
	if l.own != nil {
		err = l.own.Write(ctx, record)
	}
	if l.policy != nil && l.policy.AuditLog() != nil {
		err = errors.Join(err, l.policy.AuditLog().Write(ctx, record))
	}
	return err
}

// maxLoggedID bounds what was typed for a write's id.
const maxLoggedID = 100

// record runs a command on a write between a start record and an end record, as
// guard.Audit does a handler. It does not run if the start record fails.
func (l *operatorLog) record(ctx context.Context, operator, command, writeID string, run func(context.Context) error) error {
	started := time.Now()
	start := audit.Record{
		ID: rand.Text(), Phase: audit.PhaseStart, Timestamp: started.UTC(), Caller: operator, Tool: command,
		Params: map[string]json.RawMessage{}, Notes: map[string]string{"write_id": text.Clip(writeID, maxLoggedID)},
	}
	if err := l.write(ctx, start); err != nil {
		return fmt.Errorf("the audit log cannot be written, so nothing was done: %w", err)
	}
	var notes trail.Trail
	runErr := run(trail.With(ctx, &notes))

	end, facts := start, notes.Facts()
	end.Phase, end.Timestamp, end.DurationMS = audit.PhaseEnd, time.Now().UTC(), float64(time.Since(started).Microseconds())/1000
	end.Code, end.Rejected = outcomeOf(runErr)
	end.Notes = map[string]string{}
	maps.Copy(end.Notes, facts.Notes)
	maps.Copy(end.Notes, start.Notes)
	if sql := facts.SQL; sql != nil {
		end.Statement, end.Tables, end.RowCount = sql.Statement, sql.Tables, new(sql.RowCount)
	}
	// A command that was interrupted still needs its end record.
	if err := l.write(context.WithoutCancel(ctx), end); err != nil {
		return errors.Join(runErr, fmt.Errorf("the audit log has no record of how this ended: %w", err))
	}
	return runErr
}

// outcomeOf leaves out the error's text, which may name rows. Only after a Failure
// may the command have acted.
func outcomeOf(err error) (code string, rejected bool) {
	if err == nil {
		return "", false
	}
	if failure, ok := errors.AsType[*guard.Failure](err); ok {
		return string(cmp.Or(failure.Code, guard.CodeInternalError)), false
	}
	if refusal, ok := errors.AsType[*guard.Refusal](err); ok {
		return string(cmp.Or(refusal.Code, guard.CodeRefused)), true
	}
	return string(guard.CodeRefused), true
}
