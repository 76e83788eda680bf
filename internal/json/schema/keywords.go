package schema

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/big"
	"slices"
)

// The keywords that hold subschemas.
var (
	singleKeywords = []string{
		"additionalItems", "additionalProperties", "contains", "else", "if", "items", "not",
		"propertyNames", "then", "unevaluatedItems", "unevaluatedProperties",
	}
	listKeywords    = []string{"allOf", "anyOf", "items", "oneOf", "prefixItems"}
	namedKeywords   = []string{"$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties"}
	inPlaceKeywords = []string{"allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependencies", "dependentSchemas"}
)

// The keywords that hold a number.
var (
	boundKeywords = []string{"exclusiveMaximum", "exclusiveMinimum", "maximum", "minimum", "multipleOf"}
	countKeywords = []string{"maxContains", "maxItems", "maxLength", "maxProperties", "minContains", "minItems", "minLength", "minProperties"}
)

var typeNames = []string{"array", "boolean", "integer", "null", "number", "object", "string"}

// checkKeywords notes a flaw for an assertion that cannot be read. Annotations,
// such as "format" and "examples", may hold anything.
func (n *node) checkKeywords() {
	for _, keyword := range slices.Sorted(maps.Keys(n.keywords)) {
		if want, ok := n.wellFormed(keyword); !ok {
			n.flawed("/"+keyword, "must be %s", want)
		}
	}
	for _, name := range n.names("type") {
		if !slices.Contains(typeNames, name) {
			n.flawed("/type", "names the unknown type %q", name)
		}
	}
}

func (n *node) wellFormed(keyword string) (want string, ok bool) {
	value := n.keywords[keyword]
	_, isList := value.([]any)
	members, isObject := value.(map[string]any)
	switch {
	case keyword == "multipleOf":
		return "a number above 0", n.bound(keyword) != nil && n.bound(keyword).Sign() > 0
	case slices.Contains(boundKeywords, keyword):
		return "a number", n.bound(keyword) != nil
	case slices.Contains(countKeywords, keyword):
		return "a whole number from 0 up", n.count(keyword) != nil
	case keyword == "type", keyword == "required":
		_, ok = stringsOf(value)
		return "a list of names", ok
	case keyword == "pattern":
		_, ok = value.(string)
		return "a string", ok
	case keyword == "uniqueItems":
		_, ok = value.(bool)
		return "true or false", ok
	case keyword == "enum":
		return "an array of values that can be compared", isList && measure(value).comparable
	case keyword == "const":
		return "a value that can be compared", measure(value).comparable
	case keyword == "dependentRequired":
		return "an object of lists of names", isObject && len(n.dependents(keyword)) == len(members)
	case keyword == "dependencies":
		return "an object of schemas and lists of names", isObject && len(n.dependents(keyword))+len(n.named[keyword]) == len(members)
	case keyword == "items", keyword == "$defs", keyword == "definitions":
	case slices.Contains(listKeywords, keyword):
		return "an array", isList
	case slices.Contains(namedKeywords, keyword):
		return "an object", isObject
	}
	return "", true
}

// flawed keeps the first reason why n cannot be used. at is a pointer from n.
func (n *node) flawed(at, format string, args ...any) {
	if n.flaw == nil {
		n.flaw = fmt.Errorf("#%s%s %s", n.pointer, at, fmt.Sprintf(format, args...))
	}
}

// bound returns nil if the keyword is absent or malformed, as do count and names.
func (n *node) bound(keyword string) *big.Rat {
	number, ok := n.keywords[keyword].(json.Number)
	if !ok || !isModest(number) {
		return nil
	}
	exact, _ := new(big.Rat).SetString(string(number))
	return exact
}

func (n *node) count(keyword string) *int {
	exact := n.bound(keyword)
	if exact == nil || !exact.IsInt() || exact.Sign() < 0 {
		return nil
	}
	if exact.Cmp(big.NewRat(math.MaxInt32, 1)) > 0 {
		return new(math.MaxInt32) // no value that is checked is longer
	}
	return new(int(exact.Num().Int64()))
}

func (n *node) names(keyword string) []string {
	names, _ := stringsOf(n.keywords[keyword])
	return names
}

// dependents returns, for each property, the others that it needs beside it.
func (n *node) dependents(keyword string) map[string][]string {
	members, _ := n.keywords[keyword].(map[string]any)
	dependents := map[string][]string{}
	for name, member := range members {
		if names, ok := stringsOf(member); ok {
			dependents[name] = names
		}
	}
	return dependents
}
