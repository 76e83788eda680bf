package flow

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/json/argpath"
	"github.com/mcpguard/mcpguard/internal/json/schema"
	"github.com/mcpguard/mcpguard/internal/mcp/setup"
)

const maxDestinations = 1000 // of one call, repeats included

// SendsTo declares a tool's destinations, as text with arguments in braces:
// "{to}", "{to[]}" for a list, "{cc[]?}" if it may be absent, "{owner}/{repo}".
// Every link in the other arguments is a destination too, so without templates
// it judges links alone.
//
// If any destination is not known, the call needs a person's approval, and the
// question names the new ones. Put it inside [guard.For], before any
// [guard.RequireConfirm]. An argument that the tool's schema lacks is a set-up error.
func (f *Flow) SendsTo(templates ...string) guard.Guard {
	const name = "flow.SendsTo"
	var s sender
	for _, source := range templates {
		t, err := parseTemplate(source)
		if err != nil {
			return setup.Faulty[guard.Guard](name, fmt.Errorf("%q: %w", source, err))
		}
		s.templates, s.declared = append(s.templates, t), append(s.declared, t.holes...)
	}
	admit := setup.ForTools(guard.Admit(name, func(ctx context.Context, call *guard.Call) error {
		destinations, err := s.destinations(call.Arguments)
		if err != nil {
			return err
		}
		return f.judge(ctx, call.Caller, destinations)
	}))
	if len(s.declared) == 0 {
		return admit
	}
	return guard.Chain(guard.CheckTools(name, s.check), admit)
}

// A sender finds the destinations in one tool's arguments.
type sender struct {
	templates []template
	declared  []argpath.Path // the holes of them all
}

func (s sender) check(tool *mcp.Tool) error {
	parsed, err := schema.Parse(tool.InputSchema)
	if err != nil {
		return err
	}
	lacking := slices.DeleteFunc(slices.Clone(s.declared), func(path argpath.Path) bool {
		if last := len(path) - 1; path[last] == argpath.Each {
			path = path[:last] // a schema need not describe a list's items
		}
		return parsed.Describes(path)
	})
	if len(lacking) > 0 {
		return fmt.Errorf("it lacks arguments that are named as destinations: %q", lacking)
	}
	return nil
}

// destinations returns each one once, the declared ones first.
func (s sender) destinations(arguments map[string]any) (found []destination, err error) {
	for _, t := range s.templates {
		found, err = t.appendFilled(found, arguments)
		if err != nil {
			return nil, &guard.Refusal{Code: guard.CodeInvalidArguments, Message: "The call's destination cannot be read: " + err.Error() + "."}
		}
	}
	found = s.appendLinks(found, arguments, nil)
	if len(found) > maxDestinations {
		return nil, &guard.Refusal{Code: guard.CodeArgumentsTooLarge, Message: fmt.Sprintf("The call has more than %d recipients and links; send it in parts.", maxDestinations)}
	}
	seen := map[destination]bool{}
	return slices.DeleteFunc(found, func(d destination) bool {
		d.text = ""
		repeated := seen[d]
		seen[d] = true
		return repeated
	}), nil
}

// appendLinks adds the links in the value at path, and in its keys.
func (s sender) appendLinks(found []destination, value any, path argpath.Path) []destination {
	switch value := value.(type) {
	case string:
		if !slices.ContainsFunc(s.declared, func(p argpath.Path) bool { return slices.Equal(p, path) }) {
			found = appendLinksIn(found, value)
		}
	case []any:
		for _, item := range value {
			found = s.appendLinks(found, item, append(path, argpath.Each))
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			found = s.appendLinks(appendLinksIn(found, key), value[key], append(path, key))
		}
	}
	return found
}

// judge raises a concern about the destinations that are not known.
func (f *Flow) judge(ctx context.Context, caller string, destinations []destination) error {
	task, err := f.task(ctx)
	if err != nil {
		return err
	}
	unknown, err := f.unknown(ctx, caller, task, destinations)
	if err != nil || len(unknown) == 0 {
		return err
	}
	details, err := describe(unknown)
	if err != nil {
		return err
	}
	guard.Note(ctx, "flow.new_destinations", strconv.Itoa(len(unknown)))
	guard.NeedApproval(ctx, guard.Concern{Details: details, Approved: func(ctx context.Context) error {
		f.remember(ctx, approvedKind, caller, task, unknown)
		return nil
	}})
	return nil
}

// unknown strikes out each destination that any of the four sources knows.
func (f *Flow) unknown(ctx context.Context, caller string, task guard.Task, left []destination) ([]destination, error) {
	left = slices.DeleteFunc(left, func(d destination) bool {
		return slices.ContainsFunc(f.known, func(p pattern) bool { return p.matches(d) })
	})
	if len(left) > 0 && task.Text != "" {
		left = slices.DeleteFunc(left, readRequest(task.Text).names)
	}
	for _, kind := range []string{vouchedKind, approvedKind} {
		if len(left) == 0 {
			break
		}
		known, err := f.store.Recall(ctx, kind, caller, members(task, left))
		if err != nil {
			return nil, fmt.Errorf("looking up destinations: %w", err)
		}
		var still []destination
		for i, d := range left {
			if !known[i] {
				still = append(still, d)
			}
		}
		left = still
	}
	return left, nil
}

// describe shows every destination whole, since an approval is remembered for
// each. Many of them share lines, to leave room for the tool's own preview.
func describe(destinations []destination) (details []confirm.Detail, _ error) {
	const maxLines, maxLineBytes = 10, 10_000
	for line := range slices.Chunk(destinations, (len(destinations)+maxLines-1)/maxLines) {
		var texts []string
		for _, d := range line {
			texts = append(texts, d.shown())
		}
		value := strings.Join(texts, ", ")
		if len(value) > maxLineBytes {
			return nil, &guard.Refusal{Code: guard.CodeArgumentsTooLarge, Message: "The call's new recipients and links are too long to show to a person; shorten them, or send it in parts."}
		}
		details = append(details, confirm.Detail{Label: "new destination", Value: value})
	}
	return details, nil
}

// shown spells out what is not ASCII, which may only look like a familiar address.
func (d destination) shown() string {
	quoted := strconv.QuoteToASCII(d.text)
	if quoted == strconv.Quote(d.text) {
		return d.text
	}
	return d.text + " (not plain ASCII: " + quoted[1:len(quoted)-1] + ")"
}
