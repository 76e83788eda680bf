package schema

import (
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"github.com/mcpguard/mcpguard/internal/json/schema/pattern"
)

// santhosh-tekuri/jsonschema keeps an error for every miss, also in an alternative
// that does not apply. These bound what is kept, and change no verdict.
const (
	// maxMissesEach is for one array or object: one more than a refusal shows.
	maxMissesEach = 11
	maxKeptMisses = 1000
)

// A walk validates one value at a time with santhosh-tekuri/jsonschema. The library's
// hooks get no state of the call, so each walk has its own copy of the subschemas.
type walk struct {
	*Schema
	gates map[*node]*jsonschema.Schema

	steps     pattern.Budget
	kept      int     // misses, since the last subschema around them that passed
	resources []*node // with dynamic anchors, from the outermost that was entered
}

var tooSlow = Problem{Want: "are too costly to check against this schema's patterns: use shorter or fewer strings"}

// walk lists the ways in which value fails n.
func (s *Schema) walk(n *node, value any, size size) []Problem {
	w, _ := s.idleWalks.Get().(*walk)
	if w == nil {
		w = &walk{Schema: s, gates: map[*node]*jsonschema.Schema{}}
	}
	w.steps, w.kept = stepsFor(size), 0
	err := w.gate(n).Validate(value)
	gaveUp := w.steps.Spent()
	s.idleWalks.Put(w)
	if gaveUp {
		return []Problem{tooSlow} // whatever the verdict, which "not" may have turned round
	}
	if err == nil {
		return nil
	}
	return s.explain(asMiss(err), value)
}

// A hook is called by the library for each value that its schema applies to.
type hook func(ctx *jsonschema.ValidatorContext, value any)

func (h hook) Validate(ctx *jsonschema.ValidatorContext, value any) { h(ctx, value) }

func (h hook) schema() *jsonschema.Schema {
	return &jsonschema.Schema{DraftVersion: leanestDraft, Extensions: []jsonschema.SchemaExt{h}}
}

// gate returns the library's schema for n, behind a hook that sees each verdict.
func (w *walk) gate(n *node) *jsonschema.Schema {
	if n == nil {
		return nil
	}
	if gate := w.gates[n]; gate != nil {
		return gate
	}
	var inner *jsonschema.Schema // built when a value first gets here
	pass := func(ctx *jsonschema.ValidatorContext, value any) {
		if inner == nil {
			inner = w.translate(n)
		}
		if value != nil || !n.nullable {
			w.apply(ctx, n, inner, value)
		}
	}
	w.gates[n] = hook(pass).schema()
	return w.gates[n]
}

// silentGate is for a subschema that most values may miss, and keeps none of those misses.
func (w *walk) silentGate(n *node) *jsonschema.Schema {
	return hook(func(ctx *jsonschema.ValidatorContext, value any) {
		keptBefore := w.kept
		if err := ctx.Validate(w.gate(n), value, nil); err != nil {
			ctx.AddErr(untold)
		}
		w.kept = keptBefore
	}).schema()
}

func (w *walk) apply(ctx *jsonschema.ValidatorContext, n *node, inner *jsonschema.Schema, value any) {
	keptBefore, outerResources := w.kept, w.resources
	if n.resource.dynamicAnchors != nil {
		w.resources = append(w.resources, n.resource)
	}
	err := ctx.Validate(inner, value, nil)
	w.kept, w.resources = keptBefore, outerResources
	if err == nil {
		return
	}
	if w.kept >= maxKeptMisses {
		ctx.AddErr(untold)
		return
	}
	miss := asMiss(err)
	trim(miss)
	w.kept += countMisses(miss)
	ctx.AddErr(miss)
}

// untold stands for any miss that is not kept.
var untold = &jsonschema.ValidationError{}

func asMiss(err error) *jsonschema.ValidationError {
	return err.(*jsonschema.ValidationError) //nolint:errorlint,forcetypeassert // the library returns nothing else
}

// trim shortens the lists in one subschema's miss that grow with the value.
func trim(miss *jsonschema.ValidationError) {
	switch k := miss.ErrorKind.(type) {
	case nil:
		// Under "not" and "if" the library only wants the verdict, and names no kind.
		if miss != untold {
			miss.Causes = nil
		}
	case *kind.Group:
		if len(miss.Causes) > maxMissesEach {
			miss.Causes = slices.Clone(miss.Causes[:maxMissesEach])
		}
		for _, cause := range miss.Causes {
			if _, isGroup := cause.ErrorKind.(*kind.Group); !isGroup {
				trim(cause)
			}
		}
	case *kind.AdditionalProperties:
		if len(k.Properties) > maxMissesEach {
			k.Properties = slices.Clone(k.Properties[:maxMissesEach])
		}
	case *kind.Contains:
		miss.Causes = nil
	case *kind.MinContains:
		miss.Causes, k.Got = nil, nil
	case *kind.MaxContains:
		k.Got = nil
	}
}

func countMisses(miss *jsonschema.ValidationError) int {
	count := 1
	for _, cause := range miss.Causes {
		count += countMisses(cause)
	}
	return count
}

// dynamicTarget returns where the dynamic reference of n leads from here.
func (w *walk) dynamicTarget(n *node) *node {
	for _, resource := range w.resources {
		if target := resource.dynamicAnchors[n.dynamicAnchor]; target != nil {
			return target
		}
	}
	return n.dynamicRef
}

// A budgeted is a pattern that draws on the steps of the whole call.
type budgeted struct {
	*pattern.Pattern
	steps *pattern.Budget
}

func (b budgeted) MatchString(text string) bool { return b.Match(text, b.steps) }

func (budgeted) String() string { return "" } // messages quote the schema itself
