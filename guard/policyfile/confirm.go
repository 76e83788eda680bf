package policyfile

import (
	"context"
	"slices"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard"
)

// Confirm is for a tool that brings a preview of its own, such as those of package
// sqlwrite. It returns the guard that with makes from the tool's approver in the
// file, and makes it again after each edit. Register the tool with that guard.
//
// If the tool has Annotations that no other shares, the file's own confirm rules
// leave it to that guard, and do not ask a second time.
func (f *File) Confirm(definition *mcp.Tool, with func(confirm.Approver, *guard.ConfirmOptions) guard.Guard) guard.Guard {
	name := definition.Name
	f.previewing.Store(name, definition.Annotations)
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

// bringsPreview reports whether a tool is the one that was given to Confirm. Its
// name would not do: a tool that asks nobody may have taken that since. The pointer
// to its annotations survives the copies that views make.
func (b *builder) bringsPreview(tool *mcp.Tool) bool {
	if b.previewing == nil {
		return false
	}
	annotations, ok := b.previewing.Load(tool.Name)
	return ok && tool.Annotations != nil && annotations == tool.Annotations
}
