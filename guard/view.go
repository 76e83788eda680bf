package guard

import (
	"context"
	"errors"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/json/schema"
)

// A viewer shows things as the sender of one request sees them. Calls and lists
// both use one, so that what is not listed cannot be called.
type viewer struct {
	ctx    context.Context
	caller string
	// shadowed hears what a step in shadow mode would have done.
	shadowed func(by *step, err error)
	prepared []*int // the ids of those steps
}

// prepare runs each step's prepare hook, unless it has run for this request already.
func (v *viewer) prepare(r route) (failed *step, _ error) {
	for _, s := range r {
		if s.prepare == nil || slices.Contains(v.prepared, s.id) {
			continue
		}
		v.prepared = append(v.prepared, s.id)
		err := safely(func() (err error) {
			v.ctx, err = s.prepare(v.ctx, v.caller, s.shadow)
			return err
		})
		if err != nil && !s.shadow {
			return s, err
		}
		if err != nil {
			v.shadowed(s, err)
		}
	}
	return nil, nil
}

// A seenTool is a tool as one caller sees it.
type seenTool struct {
	definition *mcp.Tool
	schema     *schema.Schema
}

// see returns the tool as the caller sees it, or the refusal of a tool that does
// not exist: a failing view must not show that it does.
func (v *viewer) see(t *tool) (seenTool, error) {
	definition := t.definition
	for _, s := range t.route {
		if s.view == nil {
			continue
		}
		seen, err := v.apply(s, definition)
		switch {
		case seen == nil && s.shadow:
			v.shadowed(s, unknownTool(s, err))
		case seen == nil:
			return seenTool{}, unknownTool(s, err)
		case !s.shadow:
			definition = seen
		}
	}
	if t.inspect().unusable != nil {
		return seenTool{}, unknownTool(core, nil) // inspect has logged why
	}
	s, err := t.schemaOf(definition)
	if err != nil {
		return seenTool{}, unknownTool(core, err)
	}
	return seenTool{definition, s}, nil
}

// apply returns nil if the step hides the tool, or fails.
func (v *viewer) apply(s *step, definition *mcp.Tool) (seen *mcp.Tool, _ error) {
	err := safely(func() (err error) {
		seen, err = s.view(v.ctx, v.caller, definition)
		return err
	})
	if err != nil {
		return nil, err
	}
	if seen != nil && seen.Name != definition.Name {
		return nil, errors.New("a view cannot rename a tool")
	}
	return seen, nil
}

func unknownTool(by *step, cause error) *Refusal {
	return &Refusal{Code: CodeUnknownTool, Guard: by.name, Message: "There is no such tool.", Err: cause, origin: origin{}.givenBy(by)}
}
