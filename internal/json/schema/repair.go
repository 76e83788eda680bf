package schema

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// repaired returns the keywords of a subschema in one spelling, whatever the draft
// or the generator, so that nothing else has to know of the others. It changes only
// what has a plain meaning; checkKeywords refuses the rest.
func repaired(raw map[string]any) map[string]any {
	keywords := maps.Clone(raw)
	maps.DeleteFunc(keywords, saysNothing)
	repairType(keywords)
	repairRequired(keywords)
	for _, keyword := range slices.Concat(boundKeywords, countKeywords) {
		if quoted, ok := keywords[keyword].(string); ok && jsonNumber.MatchString(quoted) {
			keywords[keyword] = json.Number(quoted)
		}
	}
	repairExclusive(keywords, "exclusiveMinimum", "minimum")
	repairExclusive(keywords, "exclusiveMaximum", "maximum")
	return keywords
}

// saysNothing finds what Go writes for a nil slice or map, and PHP for an empty object.
func saysNothing(keyword string, value any) bool {
	if keyword == "const" || keyword == "default" {
		return false
	}
	list, isList := value.([]any)
	return value == nil || isList && len(list) == 0 && keyword != "enum" && keyword != "items"
}

// repairType leaves a list of distinct names, or no type at all.
func repairType(keywords map[string]any) {
	written, isList := keywords["type"].([]any)
	if !isList && keywords["type"] != nil {
		written = []any{keywords["type"]}
	}
	var names []any
	for _, entry := range written {
		if entry == nil {
			entry = "null" // YAML reads the bare word as a value
		}
		name, isName := entry.(string)
		if !isName {
			return
		}
		name = strings.ToLower(name)
		if !slices.Contains(names, any(name)) {
			names = append(names, name)
		}
	}
	keywords["type"] = names
	if names == nil || slices.Contains(names, "any") || slices.Contains(names, "") {
		delete(keywords, "type")
	}
}

// repairRequired leaves a list of distinct names. It takes in draft 3's
// "required": true, which stands in the property itself.
func repairRequired(keywords map[string]any) {
	var names []string
	switch written := keywords["required"].(type) {
	case nil, bool:
	case string:
		names = []string{written}
	default:
		var ok bool
		names, ok = stringsOf(written)
		if !ok {
			return
		}
	}
	properties, _ := keywords["properties"].(map[string]any)
	for name, property := range properties {
		if own, _ := property.(map[string]any); own["required"] == true {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	var required []any
	for _, name := range slices.Compact(names) {
		required = append(required, name)
	}
	keywords["required"] = required
	if required == nil {
		delete(keywords, "required")
	}
}

// repairExclusive respells the flag that draft 4 and OpenAPI 3.0 put beside a bound.
func repairExclusive(keywords map[string]any, exclusive, inclusive string) {
	flag, isFlag := keywords[exclusive].(bool)
	if !isFlag {
		return
	}
	delete(keywords, exclusive)
	if flag && keywords[inclusive] != nil {
		keywords[exclusive] = keywords[inclusive]
		delete(keywords, inclusive)
	}
}

// repairTuple gives a tuple the keywords of 2020-12. It moves subschemas that are
// already built, because a $ref reaches them by the keywords as they were written.
func (n *node) repairTuple() {
	others := n.single["additionalItems"]
	delete(n.single, "additionalItems")
	if _, isTuple := n.keywords["items"].([]any); !isTuple {
		return
	}
	if n.has("prefixItems") {
		n.flawed("/items", "is an array beside prefixItems")
	}
	n.lists["prefixItems"] = n.lists["items"]
	delete(n.lists, "items")
	if others != nil {
		n.single["items"] = others
	}
}

func stringsOf(value any) (_ []string, ok bool) {
	list, ok := value.([]any)
	texts := make([]string, len(list))
	for i, item := range list {
		texts[i], ok = item.(string)
		if !ok {
			return nil, false
		}
	}
	return texts, ok
}
