package policyfile

import (
	"context"
	"slices"
	"sync"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard"
)

// Confirm is for a tool that brings a preview of its own, such as those of package
// sqlwrite. It returns the guard that with makes from the tool's approver in the
// file, and makes it again after each edit.
func (f *File) Confirm(name string, with func(confirm.Approver, *guard.ConfirmOptions) guard.Guard) guard.Guard {
	var mu sync.Mutex
	var madeFor *rules
	var made guard.Guard
	return guard.Live(func() guard.Guard {
		r := f.current().rules
		mu.Lock()
		defer mu.Unlock()
		if r == madeFor {
			return made
		}
		t := &tool{approver: r.approver, settings: r.defaults}
		if i := slices.IndexFunc(r.tools, func(t *tool) bool { return t.tool == name }); i >= 0 {
			t = r.tools[i]
		}
		b := f.builder(r, nil)
		madeFor, made = r, with(b.approverOf(t), &guard.ConfirmOptions{Store: b.store(), Timeout: t.confirmTimeout})
		if b.err != nil {
			// A faulty set-up would make guard.Tool panic.
			cause := b.err
			made = guard.Admit("policyfile", func(context.Context, *guard.Call) error { return cause })
		}
		return made
	})
}
