package document

import (
	"encoding/json"
	"regexp"
	"strings"
)

const maxDataDepth = 16

var jsonNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$`)

// Data reads any value as the same one in JSON would decode, with numbers as
// json.Number. What is in quotes stays text, and so does a number such as 007.
func (v Value) Data() any { return v.data(0) }

func (v Value) data(depth int) any {
	switch {
	case depth > maxDataDepth:
		v.Fail("is nested too deeply")
		return nil
	case !v.Given(), v.IsBlank():
		return nil
	case v.IsMapping():
		members := map[string]any{}
		for _, e := range v.Entries() {
			name := e.Key.Name()
			if _, twice := members[name]; twice {
				e.Value.Fail("is given twice")
			}
			members[name] = e.Value.data(depth + 1)
		}
		return members
	case v.IsList():
		items := []any{}
		for _, item := range v.Items() {
			items = append(items, item.data(depth+1))
		}
		return items
	}
	switch s := v.Text(); {
	case v.IsQuoted():
		return s
	case jsonNumber.MatchString(s):
		return json.Number(s)
	case strings.EqualFold(s, "true") || strings.EqualFold(s, "false"):
		return strings.EqualFold(s, "true")
	default:
		return s
	}
}

// Path names the value's place, as in "safety.max_limit" or "a key of tools".
func (v Value) Path() string { return v.path }
