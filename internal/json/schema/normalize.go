package schema

import (
	"regexp"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/json/strictjson"
)

// Normalize edits what lenient clients send into what the schema asks for. A
// string becomes the number, boolean, array or object that it spells, and a declared
// property that is null is dropped, but only where the schema rules out what was sent.
// A string stays as it is if the arguments as a whole would pass the limits with it.
// So does the top-level argument named except, in any letter case.
func (s *Schema) Normalize(arguments map[string]any, except string, limits strictjson.Options) (changed bool) {
	size := measure(arguments)
	n := normalizer{
		except:      except,
		limits:      limits,
		valuesLeft:  limits.MaxValues - (size.values - 1),
		objectsLeft: limits.MaxValues/2 - (size.objects - 1),
		textLeft:    maxReadings * size.bytes,
	}
	return n.members(asserted(s.root), arguments, 1)
}

// maxReadings bounds how often the same text is read, as a string within a string is.
const maxReadings = 3

type normalizer struct {
	except string
	limits strictjson.Options

	valuesLeft, objectsLeft, textLeft int
}

// members counts depth in the containers around a member, as the other methods do.
func (n *normalizer) members(here shape, object map[string]any, depth int) (changed bool) {
	for key, member := range object {
		if depth == 1 && strings.EqualFold(key, n.except) {
			continue
		}
		nodes := here.forMember(key)
		if member == nil && here.declares(key) && ruleOut(nodes, "null") {
			delete(object, key)
			changed = true
			continue
		}
		meant, edited := n.value(nodes, member, depth)
		if edited {
			object[key], changed = meant, true
		}
	}
	return changed
}

func (n *normalizer) value(nodes []*node, value any, depth int) (_ any, changed bool) {
	if len(nodes) == 0 {
		return value, false
	}
	switch v := value.(type) {
	case map[string]any:
		changed = n.members(asserted(nodes...), v, depth+1)
	case []any:
		here := asserted(nodes...)
		for i, item := range v {
			meant, edited := n.value(here.forItem(i), item, depth+1)
			if edited {
				v[i], changed = meant, true
			}
		}
	case string:
		spelled := typeSpelledBy(v)
		if spelled == "" || !ruleOut(nodes, "string") || !asserted(nodes...).expects(spelled) {
			break
		}
		read, ok := n.read(v, depth)
		if ok {
			meant, _ := n.value(nodes, read, depth)
			return meant, true
		}
	}
	return value, changed
}

// read decodes text as any argument is, so that quotes cannot bring in what
// decoders disagree on, or more than the limits allow.
func (n *normalizer) read(text string, depth int) (value any, ok bool) {
	if len(text) > n.textLeft {
		return nil, false
	}
	n.textLeft -= len(text)
	// The object around the text takes the place of a level and a value that are already counted.
	within := strictjson.Options{MaxDepth: n.limits.MaxDepth - depth + 1, MaxValues: max(n.valuesLeft, 0) + 1}
	object, _, err := strictjson.Object([]byte(`{"v":`+text+`}`), within)
	if err != nil || len(object) != 1 {
		return nil, false
	}
	size := measure(object["v"])
	if size.objects > max(n.objectsLeft, 0) {
		return nil, false
	}
	n.valuesLeft -= size.values - 1
	n.objectsLeft -= size.objects
	return object["v"], true
}

var jsonNumber = regexp.MustCompile(`^-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?$`)

// typeSpelledBy returns the type that text has if it is JSON, or "" if it is not to be read.
func typeSpelledBy(text string) string {
	switch trimmed := strings.TrimLeft(text, " \t\r\n"); {
	case strings.HasPrefix(trimmed, "["):
		return "array"
	case strings.HasPrefix(trimmed, "{"):
		return "object"
	case text == "true" || text == "false":
		return "boolean"
	case jsonNumber.MatchString(text):
		return "number"
	}
	return ""
}

// asserted is applicable without "not" and "if", which do not say what a value should be.
func asserted(nodes ...*node) (s shape) {
	for queue := slices.Clip(nodes); len(queue) > 0; queue = queue[1:] {
		if n := queue[0]; !slices.Contains(s, n) {
			s = append(s, n)
			for _, next := range n.inPlace {
				if next != n.single["not"] && next != n.single["if"] {
					queue = append(queue, next)
				}
			}
		}
	}
	return s
}

// ruleOut reports whether one of nodes bars a type. They may be alternatives to
// each other, so none of them must ask for it.
func ruleOut(nodes []*node, typeName string) bool {
	b := &barrier{typeName: typeName}
	return slices.ContainsFunc(nodes, b.bars) && !asserted(nodes...).expects(typeName)
}

// A barrier finds the subschemas that no value of a type can satisfy.
type barrier struct {
	typeName string
	// known spares a subschema that many alternatives share a visit for each way to it.
	known map[*node]bool
}

func (b *barrier) bars(n *node) bool {
	if len(n.inPlace) == 0 {
		return b.decide(n)
	}
	barred, known := b.known[n]
	if !known {
		barred = b.decide(n)
		if b.known == nil {
			b.known = map[*node]bool{}
		}
		b.known[n] = barred
	}
	return barred
}

func (b *barrier) decide(n *node) bool {
	typeName, barring := b.typeName, b.bars
	allBarring := func(alternatives []*node) bool {
		return len(alternatives) > 0 && !slices.ContainsFunc(alternatives, func(n *node) bool { return !barring(n) })
	}
	listsTypes := n.has("type") || n.has("enum") || n.has("const")
	switch {
	case n.nullable && typeName == "null":
		return false
	case listsTypes && !n.expects(typeName):
		return true
	case n.ref != nil && barring(n.ref), slices.ContainsFunc(n.lists["allOf"], barring):
		return true
	}
	return allBarring(n.lists["anyOf"]) || allBarring(n.lists["oneOf"])
}

// expects reports whether n names a type, or lists a value of it.
func (n *node) expects(typeName string) bool {
	isOfType := func(value any) bool { return typeOf(value) == typeName }
	values, _ := n.keywords["enum"].([]any)
	isListed := slices.ContainsFunc(values, isOfType) || n.has("const") && isOfType(n.keywords["const"])
	return n.namesType(typeName) || isListed || n.nullable && typeName == "null"
}

func (s shape) expects(typeName string) bool {
	return slices.ContainsFunc(s, func(n *node) bool { return n.expects(typeName) })
}
