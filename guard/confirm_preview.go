package guard

// This file makes what a person is shown: from a guard's preview function, or from
// the preview that a Tool supplies.

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/internal/json/rawjson"
	"github.com/mcpguard/mcpguard/internal/json/schema"
	"github.com/mcpguard/mcpguard/internal/mcp/approver"
	"github.com/mcpguard/mcpguard/internal/mcp/setup"
	"github.com/mcpguard/mcpguard/internal/text"
)

// A previewer is a preview function, and the type that it reads the arguments into.
type previewer struct {
	make  func(ctx context.Context, arguments json.RawMessage, by approver.Method) (confirm.Preview, error)
	input reflect.Type // nil for a Tool's own, which knows its arguments
	// declined, if set, hears that the approver said no.
	declined func(context.Context, approver.Method)
}

func typedPreview[In any](preview func(context.Context, In) (confirm.Preview, error)) previewer {
	decodeAndPreview := func(ctx context.Context, arguments json.RawMessage, _ approver.Method) (confirm.Preview, error) {
		var in In
		if err := json.Unmarshal(arguments, &in); err != nil {
			return confirm.Preview{}, undecodable(err)
		}
		return preview(ctx, in)
	}
	return previewer{make: decodeAndPreview, input: reflect.TypeFor[In]()}
}

// undecodable is the refusal of arguments that do not fit a preview's input type.
func undecodable(cause error) *Refusal {
	message := "The arguments do not fit the tool's schema; correct them and call again."
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](cause); ok {
		message = fmt.Sprintf("Correct the arguments and call again: %s cannot be this %s.", text.Name(mismatch.Field), text.Clip(mismatch.Value, 40))
	}
	return &Refusal{Code: CodeInvalidArguments, Message: message}
}

// checkTool fails for a tool whose calls could not be shown truly, or never be approved.
func (c *confirmation) checkTool(_ *mcp.Tool, s *schema.Schema) error {
	if c.who.Method(false) == approver.Argument && s.Rejects(confirmArgument, true) {
		return errors.New(`it declares a "confirm" that cannot be true, which confirm.Argument needs; rename that property`)
	}
	if err := c.recall.check(s); err != nil {
		return err
	}
	if c.preview.input == nil {
		return nil
	}
	misfits := s.Misfits(c.preview.input, confirmArgument)
	if len(misfits) > 0 {
		return fmt.Errorf("the preview's input type does not fit it, so the person would not be shown what runs: %s", strings.Join(misfits, "; "))
	}
	return nil
}

func (a *attempt) makePreview(ctx context.Context) (err error) {
	a.raw, err = rawjson.Marshal(a.arguments)
	if err != nil {
		return err
	}
	a.shown, err = a.preview.make(ctx, a.raw, a.method)
	if err == nil && a.shown.Skip && a.preview.input != nil {
		err = a.previewOtherReading(ctx)
	}
	if err == nil && a.preview.input != nil {
		err = a.showTheRest(ctx)
	}
	if err != nil {
		return err
	}
	// A question that only a concern brings about has nothing to remember.
	if a.recall != nil && !a.shown.Skip {
		a.offer = a.makeOffer()
	}
	a.shown, err = a.concerns.addTo(a.shown)
	return err
}

// previewOtherReading keeps a default that the handler may ignore from skipping the question.
func (a *attempt) previewOtherReading(ctx context.Context) error {
	other := a.round.call.OtherReading()
	if other == nil {
		return nil
	}
	raw, err := rawjson.Marshal(other)
	if err != nil {
		return err
	}
	preview, err := a.preview.make(ctx, raw, a.method)
	if err == nil && !preview.Skip {
		a.shown = preview
	}
	return err
}

// showTheRest adds the arguments that the preview function did not get.
func (a *attempt) showTheRest(ctx context.Context) error {
	sent := maps.Clone(a.round.arguments.given)
	delete(sent, confirmArgument)
	if schema.NotDecoded(sent, a.preview.input) != nil {
		a.shown.Skip = false // the function took the call for harmless without knowing all of it
	}
	if a.shown.Skip && len(a.concerns) == 0 {
		return nil
	}
	rest := map[string]json.RawMessage{}
	for name, value := range schema.NotDecoded(a.arguments, a.preview.input) {
		rest[name], _ = rawjson.Marshal(value) // it was decoded from JSON
	}
	shown, err := confirm.ShowLongArguments(ctx, rest)
	if err != nil {
		return err
	}
	unsent := defaulted(a.round.arguments.given, a.arguments, "")
	own, unsent := markUnsent(a.shown.Details, unsent)
	added, unsent := markUnsent(shown.Details, unsent)
	for i := range added {
		// The caller chose these labels, which must not pass for the server's.
		added[i].Label = approver.ArgumentMark + added[i].Label
	}
	a.shown.Details = slices.Concat(own, added)
	if len(unsent) > 0 {
		a.shown.Details = append(a.shown.Details, confirm.Detail{Label: approver.NotSent, Value: strings.Join(unsent, ", ")})
	}
	return nil
}

// markUnsent keeps a detail that shows a default from reading as what the tool will
// get. It returns the names that no detail shows.
func markUnsent(details []confirm.Detail, unsent []string) (marked []confirm.Detail, unmarked []string) {
	marked = slices.Clone(details)
	for _, name := range unsent {
		if i := slices.IndexFunc(marked, func(d confirm.Detail) bool { return d.Label == name }); i >= 0 {
			marked[i].Label += approver.UnsentMark
		} else {
			unmarked = append(unmarked, name)
		}
	}
	return marked, unmarked
}

// defaulted names the arguments that withDefaults has and given lacks.
func defaulted(given, withDefaults map[string]any, prefix string) (names []string) {
	for _, name := range slices.Sorted(maps.Keys(withDefaults)) {
		sent, wasSent := given[name]
		if !wasSent {
			names = append(names, prefix+name)
		} else if object, ok := sent.(map[string]any); ok {
			filled, _ := withDefaults[name].(map[string]any)
			names = append(names, defaulted(object, filled, prefix+name+".")...)
		}
	}
	return names
}

// askAboutOwnPreview ends the route of a Tool that supplies a preview with the
// confirmation of that preview, by the approvers that the server names for the tool.
func askAboutOwnPreview(r route) route {
	var preview *setup.Preview
	var approvers route
	for _, s := range r {
		switch part := s.part.(type) {
		case setup.Preview:
			preview = &part
		case setup.Approver:
			approvers = append(approvers, s)
		}
	}
	if preview == nil {
		return r
	}
	if preview.Fixed || len(approvers) == 0 {
		return append(slices.Clip(r), confirmOwnPreview(preview, preview.Terms))
	}
	r = slices.DeleteFunc(slices.Clone(r), func(s *step) bool { return s.is(yieldsToPreview) })
	for _, s := range approvers {
		terms, err := s.part.(setup.Approver)()
		asker := confirmOwnPreview(preview, terms)
		asker.label, asker.fault = s.label, cmp.Or(err, asker.fault)
		r = append(r, asker)
	}
	return r
}

func confirmOwnPreview(preview *setup.Preview, terms setup.Terms) *step {
	termsFor := func(method approver.Method) setup.Terms {
		ofCall := terms
		ofCall.Queued = method == approver.Queue
		return ofCall
	}
	own := previewer{
		make: func(ctx context.Context, _ json.RawMessage, by approver.Method) (confirm.Preview, error) {
			return preview.Make(ctx, termsFor(by))
		},
		declined: func(ctx context.Context, by approver.Method) { preview.Declined(ctx, termsFor(by)) },
	}
	// With PreviewFirst and without Remember, nothing is approved unseen.
	opts := &ConfirmOptions{Store: terms.Store, Timeout: terms.Timeout, PreviewFirst: true}
	return &newConfirmation(confirmName, terms.Who, own, opts, asks).steps()[0]
}
