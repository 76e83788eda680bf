package schema

import (
	"fmt"
	"slices"
	"strings"

	"github.com/xeipuuv/gojsonschema"
)

// isRecord reports whether a schema is one for gojsonschema: named properties, and
// bounds on each. gojsonschema keeps a kilobyte for every miss and cannot be stopped,
// so it gets no keyword that applies to any number of items or keys, or to one
// value several times. It also has no hook for patterns.
func isRecord(used []*node) bool {
	for _, n := range used {
		if n.raw == false || n.nullable || n.backtracks() || !n.hasRecordEnum() || n.hasCrossedBounds() {
			return false
		}
		for keyword := range n.keywords {
			if isBeyondRecords(keyword) {
				return false
			}
		}
		for name := range n.named["properties"] {
			if strings.Contains(name, pathSeparator) {
				return false
			}
		}
	}
	return true
}

func isBeyondRecords(keyword string) bool {
	switch keyword {
	case "properties":
		return false
	case "$ref", "$dynamicRef", "$recursiveRef", "const", "dependentRequired", "uniqueItems":
		return true
	}
	return slices.Contains(singleKeywords, keyword) || slices.Contains(listKeywords, keyword) || slices.Contains(namedKeywords, keyword)
}

// hasRecordEnum reports whether n has no enum, or one of strings. gojsonschema
// compares by copying a value as text, with its numbers rounded.
func (n *node) hasRecordEnum() bool {
	return !n.has("enum") || len(n.names("enum")) > 0 && slices.Equal(n.names("type"), []string{"string"})
}

// hasCrossedBounds finds what gojsonschema takes for a flaw, though it only rules out a type.
func (n *node) hasCrossedBounds() bool {
	crossed := func(of string) bool {
		least, most := n.count("min"+of), n.count("max"+of)
		return least != nil && most != nil && *least > *most
	}
	return crossed("Length") || crossed("Properties")
}

const pathSeparator = "\x00"

// recordKeywords are the keywords behind gojsonschema's kinds of error.
var recordKeywords = map[string]string{
	"invalid_type": "type", "enum": "enum", "pattern": "pattern", "multiple_of": "multipleOf",
	"number_gte": "minimum", "number_gt": "exclusiveMinimum", "number_lte": "maximum", "number_lt": "exclusiveMaximum",
	"string_gte": "minLength", "string_lte": "maxLength", "array_min_items": "minItems", "array_max_items": "maxItems",
	"array_min_properties": "minProperties", "array_max_properties": "maxProperties",
}

func compileRecord(root *node) (check, error) {
	loader := gojsonschema.NewSchemaLoader()
	loader.AutoDetect = false
	loader.Draft = gojsonschema.Draft7
	compiled, err := loader.Compile(gojsonschema.NewGoLoader(root.asRecord()))
	if err != nil {
		return nil, err
	}
	return func(value any, _ size) []Problem {
		result, err := compiled.Validate(gojsonschema.NewRawLoader(value))
		if err != nil {
			return []Problem{{Want: "cannot be checked: " + err.Error()}}
		}
		var problems []Problem
		for _, miss := range result.Errors() {
			problems = append(problems, recordProblem(root, miss))
		}
		return problems
	}, nil
}

// asRecord writes n in draft 7 with assertions only. gojsonschema would assert "format".
func (n *node) asRecord() map[string]any {
	out := map[string]any{}
	for _, keyword := range append([]string{"type", "required"}, boundKeywords...) {
		if n.has(keyword) {
			out[keyword] = n.keywords[keyword]
		}
	}
	for _, keyword := range countKeywords {
		if count := n.count(keyword); count != nil {
			out[keyword] = *count
		}
	}
	if values := n.names("enum"); len(values) > 0 {
		slices.Sort(values)
		out["enum"] = slices.Compact(values)
	}
	if n.pattern != nil {
		out["pattern"] = n.pattern.Linear().String()
	}
	properties := map[string]any{}
	for name, property := range n.named["properties"] {
		properties[name] = property.asRecord()
	}
	out["properties"] = properties
	return out
}

func recordProblem(root *node, miss gojsonschema.ResultError) Problem {
	path := strings.Split(miss.Context().String(pathSeparator), pathSeparator)[1:]
	if miss.Type() == "required" {
		return missing(path, fmt.Sprint(miss.Details()["property"]))
	}
	n := root
	for _, name := range path {
		n = n.named["properties"][name]
	}
	return Problem{fieldName(path), n.want(recordKeywords[miss.Type()], miss.Value())}
}
