package schema

import (
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/json/rawjson"
)

// A Problem is one way in which a value misses its schema.
type Problem struct {
	Field string // dotted path; empty for the value as a whole
	Want  string
}

// maxKeyBytes is more of each end of a key than a refusal shows. A key can be megabytes long.
const maxKeyBytes = 256

func fieldName(path []string) string {
	steps := make([]string, len(path))
	for i, step := range path {
		if len(step) > 2*maxKeyBytes {
			step = strings.ToValidUTF8(step[:maxKeyBytes]+"…"+step[len(step)-maxKeyBytes:], "")
		}
		steps[i] = step
	}
	return strings.Join(steps, ".")
}

func memberName(path []string, key string) string { return fieldName(append(slices.Clip(path), key)) }

func missing(path []string, key string) Problem { return Problem{memberName(path, key), "is required"} }

func unknown(path []string, key string) Problem {
	return Problem{memberName(path, key), "is not a known property"}
}

// wants words the keywords that hold a number, for both libraries.
var wants = map[string]string{
	"minimum":          "must be greater than or equal to %v",
	"exclusiveMinimum": "must be greater than %v",
	"maximum":          "must be less than or equal to %v",
	"exclusiveMaximum": "must be less than %v",
	"multipleOf":       "must be a multiple of %v",
	"minLength":        "must have a length greater than or equal to %v",
	"maxLength":        "must have a length less than or equal to %v",
	"minItems":         "must have at least %v items",
	"maxItems":         "must have at most %v items",
	"minProperties":    "must have at least %v properties",
	"maxProperties":    "must have at most %v properties",
	"minContains":      `must have at least %v items that match "contains"`,
	"maxContains":      `must have at most %v items that match "contains"`,
}

// maxListedBytes is more of an enum than a refusal shows.
const maxListedBytes = 500

// want says what a keyword of n asks for. Of the value, it tells only the type.
func (n *node) want(keyword string, value any) string {
	asked := n.keywords[keyword]
	switch keyword {
	case "type":
		return wantType(n.types(), value)
	case "const":
		return "must be " + listed([]any{asked})
	case "enum":
		values, _ := asked.([]any)
		return "must be one of the following: " + listed(values)
	case "pattern":
		return fmt.Sprintf("does not match pattern '%s'", asked)
	case "contains":
		return `must have an item that matches "contains"`
	}
	return fmt.Sprintf(wants[keyword], asked)
}

func (n *node) types() []string {
	if n.nullable && !n.namesType("null") {
		return append(n.names("type"), "null")
	}
	return n.names("type")
}

func wantType(types []string, value any) string {
	given := typeOf(value)
	if number, ok := value.(json.Number); ok {
		if exact, ok := new(big.Rat).SetString(string(number)); ok && exact.IsInt() {
			given = "integer"
		}
	}
	return fmt.Sprintf("must be of type %s, not %s", strings.Join(types, " or "), given)
}

func listed(values []any) string {
	var list []byte
	for i, value := range values {
		if len(list) > maxListedBytes {
			break
		}
		if i > 0 {
			list = append(list, ", "...)
		}
		data, _ := rawjson.Marshal(value) // it was decoded from JSON
		list = append(list, data...)
	}
	return string(list)
}
