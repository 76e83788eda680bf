package schema

import (
	"strconv"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
)

// leanestDraft is for every subschema that can do with it. From draft 7 on, the
// library copies each string that it visits.
const leanestDraft = 6

// translate fills in the library's schema from n. The library's compiler is not
// used: it would resolve references and refuse what repair accepts.
func (w *walk) translate(n *node) *jsonschema.Schema {
	out := &jsonschema.Schema{DraftVersion: leanestDraft, Location: strconv.Itoa(n.index)}
	if n.keywords == nil {
		out.Bool = new(n.raw != false)
		return out
	}
	if w.onlyRefers(n) {
		out.AllOf = w.gateEach([]*node{n.ref})
		return out
	}
	if n.tracksEvaluated() || n.has("contains") {
		out.DraftVersion = int(max(w.draft, draft2019))
	}
	w.translateScalars(n, out)
	w.translateObjects(n, out)
	w.translateArrays(n, out)
	w.translateCombinations(n, out)
	return out
}

func (n *node) tracksEvaluated() bool {
	return n.has("unevaluatedProperties") || n.has("unevaluatedItems")
}

func (w *walk) translateScalars(n *node, out *jsonschema.Schema) {
	out.Types = new(jsonschema.Types)
	for _, name := range n.names("type") {
		out.Types.Add(name)
	}
	if n.has("const") {
		out.Const = new(n.keywords["const"])
	}
	if values, ok := n.keywords["enum"].([]any); ok {
		out.Extensions = append(out.Extensions, enumHook(values))
	}
	out.Minimum, out.ExclusiveMinimum = n.bound("minimum"), n.bound("exclusiveMinimum")
	out.Maximum, out.ExclusiveMaximum = n.bound("maximum"), n.bound("exclusiveMaximum")
	out.MultipleOf = n.bound("multipleOf")
	out.MinLength, out.MaxLength = n.count("minLength"), n.count("maxLength")
	if n.pattern != nil {
		out.Pattern = budgeted{n.pattern, &w.steps}
	}
}

func (w *walk) translateObjects(n *node, out *jsonschema.Schema) {
	out.MinProperties, out.MaxProperties = n.count("minProperties"), n.count("maxProperties")
	out.Required = n.names("required")
	out.Properties = map[string]*jsonschema.Schema{}
	for name, property := range n.named["properties"] {
		out.Properties[name] = w.gate(property)
	}
	out.PatternProperties = map[jsonschema.Regexp]*jsonschema.Schema{}
	for p, member := range n.patterns {
		out.PatternProperties[budgeted{p, &w.steps}] = w.gate(member)
	}
	if others := n.single["additionalProperties"]; others != nil && others.keywords == nil {
		out.AdditionalProperties = others.raw != false
	} else if others != nil {
		out.AdditionalProperties = w.gate(others)
	}
	out.UnevaluatedProperties = w.gate(n.single["unevaluatedProperties"])
	if names := n.single["propertyNames"]; names != nil {
		out.Extensions = append(out.Extensions, namesHook(w.gate(names)))
	}
}

func (w *walk) translateArrays(n *node, out *jsonschema.Schema) {
	out.MinItems, out.MaxItems = n.count("minItems"), n.count("maxItems")
	if contained := n.single["contains"]; contained != nil {
		out.Contains = w.silentGate(contained)
	}
	out.MinContains, out.MaxContains = n.count("minContains"), n.count("maxContains")
	out.UnevaluatedItems = w.gate(n.single["unevaluatedItems"])
	if n.keywords["uniqueItems"] == true {
		out.Extensions = append(out.Extensions, hook(checkUnique))
	}
	if tuple, others := n.lists["prefixItems"], n.single["items"]; tuple != nil || others != nil {
		out.Extensions = append(out.Extensions, itemsHook(w.gateEach(tuple), w.gate(others)))
	}
}

func (w *walk) translateCombinations(n *node, out *jsonschema.Schema) {
	out.AllOf, out.AnyOf, out.OneOf = w.gateEach(n.lists["allOf"]), w.gateEach(n.lists["anyOf"]), w.gateEach(n.lists["oneOf"])
	out.Not = w.gate(n.single["not"])
	out.If, out.Then, out.Else = w.gate(n.single["if"]), w.gate(n.single["then"]), w.gate(n.single["else"])
	if n.ref != nil {
		out.AllOf = append(out.AllOf, w.gate(n.ref))
	}
	if n.dynamicRef != nil {
		out.Extensions = append(out.Extensions, hook(func(ctx *jsonschema.ValidatorContext, value any) {
			ctx.AddErr(ctx.Validate(w.gate(w.dynamicTarget(n)), value, nil))
		}))
	}
	// The later two split "dependencies" in half, and all three may stand together.
	for _, keyword := range []string{"dependencies", "dependentRequired", "dependentSchemas"} {
		dependencies := map[string]any{}
		for name, names := range n.dependents(keyword) {
			dependencies[name] = names
		}
		for name, dependent := range n.named[keyword] {
			dependencies[name] = w.gate(dependent)
		}
		if len(dependencies) > 0 {
			out.AllOf = append(out.AllOf, &jsonschema.Schema{DraftVersion: leanestDraft, Dependencies: dependencies})
		}
	}
}

func (w *walk) gateEach(nodes []*node) (gates []*jsonschema.Schema) {
	for _, n := range nodes {
		gates = append(gates, w.gate(n))
	}
	return gates
}

// itemsHook applies the subschemas of an array's items. Unlike the library's own
// loop, it stops once it has enough misses.
func itemsHook(tuple []*jsonschema.Schema, others *jsonschema.Schema) hook {
	return func(ctx *jsonschema.ValidatorContext, value any) {
		items, _ := value.([]any)
		misses := 0
		for i, item := range items {
			applies := others
			if i < len(tuple) {
				applies = tuple[i]
			}
			if applies == nil {
				return
			}
			ctx.EvaluatedItem(i)
			if misses == maxMissesEach {
				continue
			}
			if err := ctx.Validate(applies, item, []string{strconv.Itoa(i)}); err != nil {
				ctx.AddErr(err)
				misses++
			}
		}
	}
}

// namesHook is itemsHook for "propertyNames".
func namesHook(names *jsonschema.Schema) hook {
	return func(ctx *jsonschema.ValidatorContext, value any) {
		object, _ := value.(map[string]any)
		misses := 0
		for key := range object {
			if err := ctx.Validate(names, key, []string{key}); err != nil {
				ctx.AddErrors([]*jsonschema.ValidationError{asMiss(err)}, &kind.PropertyNames{Property: key})
				misses++
			}
			if misses == maxMissesEach {
				return
			}
		}
	}
}
