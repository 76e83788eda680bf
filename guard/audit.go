package guard

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/guard/audit"
	"github.com/mcpguard/mcpguard/internal/mcp/wire"
	"github.com/mcpguard/mcpguard/internal/text"
)

const auditName = "Audit"

// AuditOptions configures [Audit].
type AuditOptions struct {
	// LogValues names, for each tool, the arguments whose values are logged. All
	// others appear by name only.
	LogValues map[string][]string
}

// Audit records every call in sink, wherever it is listed. A start record comes
// just before the handler, which does not run if that fails, and an end record
// after it. A call that a guard refuses has an end record only. Results are
// never recorded. List it in [Resources] and [Prompts] too, to record those.
//
// A flood of refusals is counted rather than written call by call. The counts
// are written within ten seconds, and when the [audit.File] or the
// [Installation] is closed. opts may be nil.
func Audit(sink audit.Sink, opts *AuditOptions) Guard {
	if file, isFile := sink.(*audit.File); sink == nil || isFile && file == nil {
		return misconfigured(auditName, "the sink is nil")
	}
	a := &auditor{sink: sink, logValues: map[string][]string{}, flood: newFlood(sink)}
	for tool, arguments := range cmp.Or(opts, &AuditOptions{}).LogValues {
		a.logValues[tool] = slices.Clone(arguments)
	}
	names := &toolNames{list: func() []string { return slices.Collect(maps.Keys(a.logValues)) }}
	return Chain(newGuard(auditName, observeFunc(a.begin), closeFunc(a.flood.Flush)), namesTools(auditName, names))
}

type auditor struct {
	sink      audit.Sink
	logValues map[string][]string
	flood     *flood
}

// An auditedCall is one round of a call, on its way to the log.
type auditedCall struct {
	*auditor
	call    *Call
	record  audit.Record // what its records have in common, once it has one
	started bool
}

func (a *auditor) begin(ctx context.Context, call *Call) (context.Context, func(Outcome), error) {
	c := &auditedCall{auditor: a, call: call}
	call.progress.onStart = append(call.progress.onStart, named[hook]{actor{name: auditName}, c.start})
	// A call that was canceled still needs its end record.
	return ctx, func(outcome Outcome) { c.end(context.WithoutCancel(ctx), outcome) }, nil
}

func (c *auditedCall) start(ctx context.Context) error {
	if err := writeRecord(ctx, c.sink, c.newRecord(ctx, audit.PhaseStart)); err != nil {
		// Not classified: whatever the sink's error is, it is not for the caller.
		return &Refusal{Code: CodeGuardError, Guard: auditName, Err: err,
			Message: "The server could not record this call, so it did not run; try again later or tell the user."}
	}
	c.started = true
	return nil
}

func (c *auditedCall) end(ctx context.Context, outcome Outcome) {
	refusedEarly := outcome.Refusal != nil && !c.started
	if refusedEarly && !c.flood.admits(ctx, c.call, outcome.Code) {
		c.flood.count(c.call, outcome)
		return
	}
	record := c.newRecord(ctx, audit.PhaseEnd)
	record.Rejected, record.Code, record.Guard = outcome.Refusal != nil, clipName(string(outcome.Code)), clipName(outcome.Guard)
	record.ResultSize, record.DurationMS = contentSize(outcome.reply), milliseconds(outcome.Duration)
	if outcome.Code == "" && wire.Unfinished(outcome.reply) {
		record.Code = "input_required"
	}
	if err := writeRecord(ctx, c.sink, record); err != nil {
		c.call.log(ctx, slog.LevelError, "audit record not written", auditName, fmt.Errorf("end of call %s: %w", record.ID, err))
		if refusedEarly {
			c.flood.count(c.call, outcome) // so that the log shows the outage once it is over
		}
	}
}

// newRecord returns a record of what is known about the call by now.
func (c *auditedCall) newRecord(ctx context.Context, phase audit.Phase) audit.Record {
	if c.record.ID == "" {
		c.record = audit.Record{ID: rand.Text(), Caller: text.Clip(c.call.Caller, maxLoggedCaller), Tool: clipName(c.call.Name())}
		var withValues []string
		edit := stateOf[auditEdits](c.call).apply
		if c.record.Method = loggedMethod(c.call); c.record.Method != "" {
			c.record.Tool = text.Clip(edit(c.call.Name()), maxLoggedValue)
		} else if withValues = c.logValues[c.call.Name()]; c.call.Tool == nil {
			c.record.Tool = clipName(edit(c.call.Name())) // the caller may have made it up
		}
		c.record.Params, c.record.ParamsOmitted = loggedParams(ctx, c.call, withValues)
	}
	r, facts := c.record, c.call.trail.Facts()
	r.Phase, r.Timestamp = phase, time.Now().UTC()
	r.CapabilitiesUsed, r.Approver, r.Answer = clipNames(facts.Capabilities), facts.Approver, facts.Answer
	r.Notes = loggedNotes(facts)
	if sql := facts.SQL; sql != nil {
		r.Statement, r.Tables, r.RowCount = text.Clip(sql.Statement, maxLoggedStatement), clipNames(sql.Tables), new(sql.RowCount)
	}
	for _, would := range c.call.progress.shadowed[:min(len(c.call.progress.shadowed), maxLoggedShadowed)] {
		r.Shadowed = append(r.Shadowed, audit.Shadowed{Code: clipName(string(would.Code)), Guard: clipName(would.Guard)})
	}
	return r
}

func writeRecord(ctx context.Context, sink audit.Sink, record audit.Record) (err error) {
	defer catchPanic(&err)
	return sink.Write(ctx, record)
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
