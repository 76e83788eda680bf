package config

import (
	"context"
	"errors"
	"fmt"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/readonly"
)

// This file puts an edit in force. follow.go decides when, and what calls get meanwhile.

// reload returns what calls are refused with, or nil.
func (f *follower) reload(ctx context.Context, e *edit) error {
	err := e.err
	if err == nil {
		err = f.apply(ctx, e.config)
	}
	if err == nil {
		f.failure = ""
		f.logger.Info("the database's rules are reloaded")
		if !f.started.startsLike(e.config) {
			f.logger.Warn("changes to database, audit, state and writes.url take effect only at a restart")
		}
		return nil
	}
	wasReplaced := errors.Is(ctx.Err(), context.Canceled)
	if f.started.ReloadFailed != nil && !wasReplaced {
		f.started.ReloadFailed(err)
	}
	if ctx.Err() != nil {
		f.logger.Warn("an edit was replaced, or timed out, before the database had answered", "error", err)
		return errReloading
	}
	if err.Error() != f.failure {
		f.failure = err.Error()
		f.logger.Error("the database's rules are broken, so every call is refused", "error", err)
	}
	return refusalFor(err)
}

// apply puts all of an edit in force, or none of it. The tools and the writes can be
// checked only against the Reader, so it goes first and is put back if they fail.
func (f *follower) apply(ctx context.Context, next *Config) (err error) {
	defer func() {
		if p := recover(); p != nil { // nothing above this goroutine would catch it
			err = fmt.Errorf("panic of type %T", p)
		}
	}()
	f.store, err = f.started.stateFor(next, f.store)
	if err != nil {
		return err
	}
	old, policy := f.reader.Policy(), next.Policy
	policy.State = f.store
	if err := f.reader.Replace(ctx, policy); err != nil {
		return next.inFileTerms(err)
	}
	commitTools, err := f.tools.Prepare(ctx, next.Setup)
	if err == nil && f.started.writer != nil {
		err = f.started.writer.Replace(ctx, next.Writes)
	}
	if err != nil {
		f.restore(ctx, old)
		return next.inFileTerms(err)
	}
	commitTools()
	if f.started.Reloaded != nil {
		f.started.Reloaded()
	}
	return nil
}

// restore is for those who use the Reader past the guard, which refuses all calls.
func (f *follower) restore(ctx context.Context, old readonly.Policy) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), applyTimeout)
	defer cancel()
	old.State = nil // one that was just opened stays
	if err := f.reader.Replace(ctx, old); err != nil {
		f.logger.Error("the rules from before a failed edit could not be put back", "error", err)
	}
}

func (c *Config) startsLike(other *Config) bool {
	options := other.Options
	options.Logger, options.StartUnreachable = c.Options.Logger, c.Options.StartUnreachable
	sameWriter := other.writerAddress == nil || c.writerAddress != nil && *c.writerAddress == *other.writerAddress
	return sameWriter && *c.address == *other.address && c.AuditPath == other.AuditPath && c.State == other.State && c.Options == options
}

// refusalFor tells the caller only the line: the cause may name a hidden column.
func refusalFor(cause error) error {
	where := ""
	if line := lineOf(cause); line != "" {
		where = " at " + line
	}
	return &guard.Refusal{
		Code:    guard.Code(readonly.CodePolicy),
		Message: fmt.Sprintf("The database's configuration is broken%s, so nothing was run. Ask the server's operator, whose log has the cause.", where),
	}
}
