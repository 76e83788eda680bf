// Package allowlist says which tools exist now, for guard.Allowlist.
//
// A list is given in code with [Of] or [Parse], by a function of the caller
// with [Func], or as a file that is followed while the server runs with [File]:
//
//	{"tools": [
//		"count_orders",
//		{"name": "delete_order", "days": ["mon", "tue"], "from": "09:00", "to": "18:00", "timezone": "Europe/Berlin"}
//	]}
//
// Names match exactly. There are no wildcards, so a new tool is never enabled
// by accident.
package allowlist

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/internal/file/follow"
	"github.com/mcpguard/mcpguard/internal/file/window"
)

// refreshEvery is how stale a list's view of its file and windows may get.
const refreshEvery = 500 * time.Millisecond

// A List is a set of enabled tools. It is safe for concurrent use, runs nothing
// in the background and needs no closing. The zero List enables nothing.
type List struct {
	decide func(ctx context.Context, caller, tool string) (bool, error)
	file   *follow.Follower[*rules]

	mu        sync.Mutex
	loaded    *rules // what the file gave last
	rules     rules
	refreshed time.Time
	open      []string
	revision  uint64
}

// rules holds the windows of each listed tool; any one of them enables it.
type rules map[string][]window.Window

func (r rules) allow(tool string, now time.Time) bool {
	return slices.ContainsFunc(r[tool], func(w window.Window) bool { return w.Contains(now) })
}

// Of returns a list that enables the named tools.
func Of(tools ...string) *List {
	l := &List{rules: rules{}}
	for _, tool := range tools {
		l.rules[tool] = []window.Window{window.Always}
	}
	return l
}

// Func returns a list that asks allows, on every call and for every tool of a
// listing. An error hides the tool. Clients are not told when its answers change.
func Func(allows func(ctx context.Context, caller, tool string) (bool, error)) *List {
	if allows == nil {
		allows = func(context.Context, string, string) (bool, error) {
			return false, errors.New("the function given to allowlist.Func is nil")
		}
	}
	return &List{decide: allows}
}

// Allows reports whether the tool exists for the caller now.
func (l *List) Allows(ctx context.Context, caller, tool string) (bool, error) {
	if l.decide != nil {
		return l.decide(ctx, caller, tool)
	}
	current, _ := l.refresh()
	return current.allow(tool, time.Now()), nil
}

// Names returns the listed names in order, whether or not their windows are open.
func (l *List) Names() []string {
	current, _ := l.refresh()
	return slices.Sorted(maps.Keys(current))
}

// Revision returns a number that grows when the file is edited and when a
// window opens or closes.
func (l *List) Revision() uint64 {
	_, revision := l.refresh()
	return revision
}

func (l *List) refresh() (rules, uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	if now.Sub(l.refreshed) < refreshEvery {
		return l.rules, l.revision
	}
	l.refreshed = now
	edited := false
	if l.file != nil {
		current := l.file.Current()
		edited, l.loaded, l.rules = current != l.loaded, current, *current
	}
	open := slices.DeleteFunc(slices.Sorted(maps.Keys(l.rules)), func(tool string) bool { return !l.rules.allow(tool, now) })
	if edited || !slices.Equal(open, l.open) {
		l.open = open
		l.revision++
	}
	return l.rules, l.revision
}
