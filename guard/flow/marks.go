package flow

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/state"
	"github.com/mcpguard/mcpguard/internal/text"
)

// A Mark says that a caller has read private data.
type Mark struct {
	Caller string
	// Task is the trusted id of the task that read it. If it is empty, the mark
	// holds for all the caller's tasks.
	Task string
	// Source is the tool, resource or prompt of the latest private read, and At its time.
	Source      string
	At, Expires time.Time
}

// String gives the mark on one line, safe to print on a terminal.
func (m Mark) String() string {
	task := "all tasks"
	if m.Task != "" {
		task = "task " + text.Name(m.Task)
	}
	return fmt.Sprintf("%s\t%s\tread %s at %s\tuntil %s", text.OneLine(m.Caller), task, text.Name(m.Source), timestamp(m.At), timestamp(m.Expires))
}

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// Marks lists the marks in a store, by caller and task.
func Marks(ctx context.Context, store state.Records) ([]Mark, error) {
	records, err := store.ListAll(ctx, markKind)
	if err != nil {
		return nil, fmt.Errorf("flow: listing the marks: %w", err)
	}
	marks := make([]Mark, len(records))
	for i, record := range records {
		marks[i] = readMark(record)
	}
	return marks, nil
}

// ClearMarks removes a caller's marks, and returns how many there were. Do it
// only once the conversations that read the data are over: the model still has it.
func ClearMarks(ctx context.Context, store state.Records, caller string) (cleared int, err error) {
	records, err := store.List(ctx, markKind, caller)
	if err != nil {
		return 0, fmt.Errorf("flow: listing the marks: %w", err)
	}
	for _, record := range records {
		if err := state.Delete(ctx, store, record.Key); err != nil {
			return cleared, fmt.Errorf("flow: clearing a mark: %w", err)
		}
		cleared++
	}
	return cleared, nil
}

// A storedMark is the value of a mark's record, whose name is the task's id.
type storedMark struct {
	Version int       `json:"version"`
	Source  string    `json:"source"`
	At      time.Time `json:"at"`
}

// readMark cannot fail: a record that this version cannot read is still a mark.
func readMark(record state.Record) Mark {
	var stored storedMark
	if json.Unmarshal(record.Value, &stored) != nil || stored.Version != 1 {
		stored = storedMark{Source: "unknown"}
	}
	return Mark{Caller: record.Caller, Task: record.Name, Source: stored.Source, At: stored.At, Expires: record.Expires}
}

func (f *Flow) mark(ctx context.Context, call *guard.Call) error {
	if call.Caller == "" {
		return errors.New("a notification without its call's context has no caller to mark")
	}
	task, err := f.task(ctx)
	if err != nil {
		return err
	}
	value, err := json.Marshal(storedMark{1, text.Clip(call.Name(), 128), time.Now().UTC()})
	if err == nil {
		err = state.Set(ctx, f.store, state.Key{Kind: markKind, Caller: call.Caller, Name: task.ID}, value, f.markFor)
	}
	if err != nil {
		return &guard.Refusal{Code: guard.CodeGuardError, Err: err, Message: "The server could not record this private read, so it shows nothing; try again later or tell the user."}
	}
	guard.Note(ctx, "flow.private", "true")
	return nil
}

// markOn returns the longest-lasting mark that holds for the running call, or nil.
func (f *Flow) markOn(ctx context.Context, caller string) (last *Mark, _ error) {
	task, err := f.task(ctx)
	if err != nil {
		return nil, err
	}
	records, err := f.store.List(ctx, markKind, caller)
	if err != nil {
		return nil, fmt.Errorf("looking for marks: %w", err)
	}
	for _, record := range records {
		holds := task.ID == "" || record.Name == "" || record.Name == task.ID
		if holds && (last == nil || record.Expires.After(last.Expires)) {
			last = new(readMark(record))
		}
	}
	return last, nil
}
