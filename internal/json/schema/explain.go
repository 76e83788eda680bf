package schema

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
)

// An explanation words the misses of a walk. The library's own messages quote the value.
type explanation struct {
	*Schema
	value any
	// isKey is set under "propertyNames", where a path leads to a key and not to its value.
	isKey    bool
	problems []Problem
}

// explain returns at least one problem.
func (s *Schema) explain(miss *jsonschema.ValidationError, value any) []Problem {
	e := explanation{Schema: s, value: value}
	e.add(miss)
	if len(e.problems) == 0 {
		return []Problem{{Want: "miss the schema in too many places to name"}}
	}
	return e.problems
}

func (e *explanation) note(p Problem) {
	if e.isKey {
		p.Want = "is a property name that " + p.Want
	}
	if len(e.problems) < maxMissesEach && !slices.Contains(e.problems, p) {
		e.problems = append(e.problems, p)
	}
}

func (e *explanation) add(miss *jsonschema.ValidationError) {
	if len(e.problems) == maxMissesEach {
		return
	}
	path := miss.InstanceLocation
	say := func(want string) { e.note(Problem{fieldName(path), want}) }
	switch k := miss.ErrorKind.(type) {
	case nil: // untold
	case *kind.Schema, *kind.Group, *kind.AllOf:
		for _, cause := range miss.Causes {
			e.add(cause)
		}
	case *kind.AnyOf:
		e.addAlternatives(miss, "must validate at least one schema (anyOf)")
	case *kind.OneOf:
		e.addAlternatives(miss, "must validate one and only one schema (oneOf)")
	case *kind.PropertyNames:
		e.isKey = true
		e.add(miss.Causes[0])
		e.isKey = false
	case *kind.Required:
		for _, key := range k.Missing {
			e.note(missing(path, key))
		}
	case *kind.Dependency:
		for _, key := range k.Missing {
			e.note(Problem{memberName(path, key), fmt.Sprintf("is required when %q is given", k.Prop)})
		}
	case *kind.AdditionalProperties:
		for _, key := range k.Properties {
			e.note(unknown(path, key))
		}
	case *kind.UniqueItems:
		say(fmt.Sprintf("must have unique items, but %d and %d are equal", k.Duplicates[0], k.Duplicates[1]))
	case *kind.Not:
		say(`must not match the schema under "not"`)
	case *kind.FalseSchema:
		say("is not allowed")
	case *kind.InvalidJsonValue, *kind.RefCycle:
		say("cannot be checked")
	default:
		say(e.nodeOf(miss).want(k.KeywordPath()[0], e.valueAt(path)))
	}
}

// addAlternatives explains the alternative that the value comes closest to.
func (e *explanation) addAlternatives(miss *jsonschema.ValidationError, want string) {
	path := miss.InstanceLocation
	var types []string
	var candidates []*jsonschema.ValidationError
	for _, alternative := range miss.Causes {
		if wrong := wrongType(alternative, len(path)); wrong != nil {
			types = append(types, e.nodeOf(wrong).types()...)
		} else {
			candidates = append(candidates, alternative)
		}
	}
	if candidates == nil && types != nil {
		slices.Sort(types)
		e.note(Problem{fieldName(path), wantType(slices.Compact(types), e.valueAt(path))})
		return
	}
	if len(candidates) != 1 {
		e.note(Problem{fieldName(path), want})
	}
	if candidates != nil {
		e.add(slices.MinFunc(candidates, func(a, b *jsonschema.ValidationError) int {
			return cmp.Compare(distance(a, len(path)), distance(b, len(path)))
		}))
	}
}

// wrongType returns the miss by which an alternative is for another type of value, or nil.
func wrongType(miss *jsonschema.ValidationError, depth int) *jsonschema.ValidationError {
	if len(miss.InstanceLocation) != depth {
		return nil
	}
	switch miss.ErrorKind.(type) {
	case *kind.Type:
		return miss
	case *kind.AllOf:
		return wrongType(miss.Causes[0], depth)
	}
	return nil
}

// distance says how far a value is from an alternative. One that has the wrong
// value in a tag, such as "kind": "circle", was hardly the one that was meant.
func distance(miss *jsonschema.ValidationError, depth int) int {
	const wrongTag = maxKeptMisses
	switch k := miss.ErrorKind.(type) {
	case nil:
		return wrongTag
	case *kind.Const, *kind.Enum:
		if len(miss.InstanceLocation) == depth+1 {
			return wrongTag
		}
	case *kind.Required:
		return len(k.Missing)
	case *kind.AdditionalProperties:
		return len(k.Properties)
	}
	sum := 0
	for _, cause := range miss.Causes {
		sum += distance(cause, depth)
	}
	return max(sum, 1)
}

func (e *explanation) nodeOf(miss *jsonschema.ValidationError) *node {
	index, _ := strconv.Atoi(miss.SchemaURL) // translate wrote it
	return e.nodes[index]
}

func (e *explanation) valueAt(path []string) any {
	if e.isKey {
		return path[len(path)-1]
	}
	value := e.value
	for _, step := range path {
		switch container := value.(type) {
		case map[string]any:
			value = container[step]
		case []any:
			i, _ := strconv.Atoi(step)
			value = container[i]
		}
	}
	return value
}
