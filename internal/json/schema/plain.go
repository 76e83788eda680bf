package schema

import (
	"encoding/json"
	"math"
	"regexp"
	"slices"
	"unicode/utf8"
)

// A plain holds the commonest assertions of a subschema, which mean the same in
// every draft. It passes ordinary valid arguments at a fraction of a validator's
// cost. It never refuses: what it does not pass goes to the validator, as does
// any value under a nil *plain.
type plain struct {
	anything   bool
	types      []any // nil for all
	enum       []any // nil for none
	required   []any
	properties map[string]*plain
	// others is for undeclared members.
	others, items *plain
	anyOf         []*plain
	pattern       *regexp.Regexp

	value, length, count interval
}

type interval struct{ least, most int64 }

var unbounded = interval{math.MinInt64, math.MaxInt64}

func (i interval) has(n int64) bool { return i.least <= n && n <= i.most }

// plainOf returns nil if n has an assertion that a plain cannot hold. The schema
// must have compiled.
func plainOf(n *node) *plain {
	if n == nil || n.raw == true {
		return &plain{anything: true}
	}
	if n.keywords == nil {
		return nil
	}
	p := &plain{value: unbounded, length: unbounded, count: unbounded, properties: map[string]*plain{}}
	bounds := map[string]*int64{
		"minimum": &p.value.least, "maximum": &p.value.most,
		"minLength": &p.length.least, "maxLength": &p.length.most,
		"minItems": &p.count.least, "maxItems": &p.count.most,
	}
	for keyword, value := range n.keywords {
		list, isList := value.([]any)
		switch {
		case bounds[keyword] != nil:
			number, _ := value.(json.Number)
			var err error
			if *bounds[keyword], err = number.Int64(); err != nil {
				return nil
			}
		case keyword == "type" && isList:
			p.types = list
		case keyword == "type":
			p.types = []any{value}
		case keyword == "enum" && isList:
			p.enum = list
		case keyword == "required" && isList:
			p.required = list
		case keyword == "pattern" && n.pattern != nil:
			p.pattern = n.pattern
		case keyword == "anyOf" && len(list) > 0:
			for _, alternative := range n.lists[keyword] {
				p.anyOf = append(p.anyOf, plainOf(alternative))
			}
		case keyword == "properties", keyword == "additionalProperties", keyword == "items" && !isList:
		case keyword == "$ref", slices.Contains(draft7Assertions, keyword), slices.Contains(changedIn2020, keyword):
			return nil
		}
	}
	for name, property := range n.named["properties"] {
		p.properties[name] = plainOf(property)
	}
	p.others, p.items = plainOf(n.single["additionalProperties"]), plainOf(n.single["items"])
	return p
}

// passes reports whether value is surely valid.
func (p *plain) passes(value any) bool {
	if p == nil || p.anything {
		return p != nil
	}
	if _, isText := value.(string); p.enum != nil && (!isText || !slices.Contains(p.enum, value)) {
		return false
	}
	if p.anyOf != nil && !slices.ContainsFunc(p.anyOf, func(alternative *plain) bool { return alternative.passes(value) }) {
		return false
	}
	switch v := value.(type) {
	case nil:
		return p.admits("null")
	case bool:
		return p.admits("boolean")
	case string:
		return p.admits("string") && (p.length == unbounded || p.length.has(int64(utf8.RuneCountInString(v)))) &&
			(p.pattern == nil || p.pattern.MatchString(v))
	case json.Number:
		n, err := v.Int64()
		return err == nil && (p.admits("integer") || p.admits("number")) && p.value.has(n)
	case []any:
		return p.admits("array") && p.count.has(int64(len(v))) &&
			!slices.ContainsFunc(v, func(item any) bool { return !p.items.passes(item) })
	case map[string]any:
		return p.admits("object") && p.passesMembers(v)
	}
	return false
}

func (p *plain) admits(kind any) bool { return p.types == nil || slices.Contains(p.types, kind) }

func (p *plain) passesMembers(object map[string]any) bool {
	for _, required := range p.required {
		name, _ := required.(string)
		if _, given := object[name]; !given {
			return false
		}
	}
	for name, member := range object {
		rule, declared := p.properties[name]
		if !declared {
			rule = p.others
		}
		if !rule.passes(member) {
			return false
		}
	}
	return true
}
