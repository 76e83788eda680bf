package schema

// This file compares arguments and their schema with a Go type that encoding/json
// decodes them into. That decoder skips what it has no field for, and leaves a zero
// in a field that it has no value for.

import (
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpguard/mcpguard/internal/json/strictjson"
)

// Misfits describes each field of t that no valid arguments could fill: the schema lists
// its properties without that name, or gives it another type. A top-level field named
// except is passed over.
func (s *Schema) Misfits(t reflect.Type, except string) []string {
	c := comparison{except: except}
	c.compare(applicable(s.root), t, nil)
	slices.Sort(c.misfits)
	return c.misfits
}

type comparison struct {
	except    string
	enclosing []reflect.Type
	misfits   []string
}

func (c *comparison) compare(here shape, t reflect.Type, path []string) {
	t = dereferenced(t)
	if decodesItself(t) || slices.Contains(c.enclosing, t) {
		return
	}
	if want := jsonTypeOf(t); want != "" && here.has("type") && !here.expects(want) {
		c.misfits = append(c.misfits, fmt.Sprintf("%q is no %s", cmp.Or(strings.Join(path, "."), "the arguments"), want))
		return
	}
	c.enclosing = append(c.enclosing, t)
	defer func() { c.enclosing = c.enclosing[:len(c.enclosing)-1] }()
	switch t.Kind() {
	case reflect.Slice, reflect.Array:
		c.compare(applicable(here.forItem(0)...), t.Elem(), path)
	case reflect.Map:
		c.compare(applicable(here.forMember("")...), t.Elem(), path)
	case reflect.Struct:
		for _, f := range fieldsOf(t) {
			c.compareField(here, f, append(slices.Clip(path), f.name))
		}
	}
}

func (c *comparison) compareField(object shape, f field, path []string) {
	key, declared := object.declaredLike(f.name)
	switch {
	case len(path) == 1 && strings.EqualFold(f.name, c.except):
	case !declared && object.listsProperties():
		c.misfits = append(c.misfits, fmt.Sprintf("there is no argument %q", strings.Join(path, ".")))
	case declared && !f.quoted:
		c.compare(object.property(key), f.of, path)
	}
}

func (s shape) has(keyword string) bool {
	return slices.ContainsFunc(s, func(n *node) bool { return n.has(keyword) })
}

// jsonTypeOf returns the one type of value that t is decoded from, or "".
func jsonTypeOf(t reflect.Type) string {
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[json.Number](), kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return ""
	case kind == reflect.Bool:
		return "boolean"
	case kind == reflect.String:
		return "string"
	case kind >= reflect.Int && kind <= reflect.Float64:
		return "number"
	case kind == reflect.Slice, kind == reflect.Array:
		return "array"
	case kind == reflect.Struct, kind == reflect.Map:
		return "object"
	}
	return ""
}

// declaredLike finds the property that a field of this name is decoded from.
func (s shape) declaredLike(name string) (key string, ok bool) {
	for _, n := range s {
		if key, ok := n.folded[strictjson.Fold(name)]; ok {
			return key, true
		}
	}
	return "", false
}

// listsProperties is false for an object that may have members of any name.
func (s shape) listsProperties() bool {
	if slices.ContainsFunc(s, func(n *node) bool { return n.has("patternProperties") }) {
		return false
	}
	return slices.ContainsFunc(s, func(n *node) bool {
		return len(n.named["properties"]) > 0 || n.keywords["additionalProperties"] == false
	})
}

// NotDecoded returns the part of arguments that does not reach a value of type t, or
// nil. In it an array becomes an object, with the items' positions as keys.
func NotDecoded(arguments map[string]any, t reflect.Type) map[string]any {
	t = dereferenced(t)
	if t.Kind() == reflect.Struct && decodesItself(t) && len(arguments) > 0 {
		return arguments // there is no telling what it reads
	}
	return (&decoder{fields: map[reflect.Type]map[string]field{}}).skipped(arguments, t)
}

// A decoder does as encoding/json would.
type decoder struct {
	fields map[reflect.Type]map[string]field
}

func (d *decoder) skipped(value any, t reflect.Type) map[string]any {
	t = dereferenced(t)
	if !isContainer(value) || decodesItself(t) {
		return nil
	}
	object, _ := value.(map[string]any)
	items, _ := value.([]any)
	skipped := map[string]any{}
	descend := func(key string, member any, t reflect.Type) {
		if below := d.skipped(member, t); below != nil {
			skipped[key] = below
		}
	}
	switch t.Kind() {
	case reflect.Struct:
		fields, keysLike := d.fieldsOf(t), countFolded(object)
		for key, member := range object {
			// Of two keys for one field, either may win.
			folded := strictjson.Fold(key)
			if f, ok := fields[folded]; ok && keysLike[folded] == 1 {
				descend(key, member, f.of)
			} else {
				skipped[key] = member
			}
		}
	case reflect.Map:
		for key, member := range object {
			descend(key, member, t.Elem())
		}
	case reflect.Slice, reflect.Array:
		for i, item := range items {
			if t.Kind() == reflect.Array && i >= t.Len() {
				skipped[strconv.Itoa(i)] = item
			} else {
				descend(strconv.Itoa(i), item, t.Elem())
			}
		}
	}
	if len(skipped) == 0 {
		return nil
	}
	return skipped
}

func (d *decoder) fieldsOf(t reflect.Type) map[string]field {
	if d.fields[t] == nil {
		d.fields[t] = fieldsOf(t)
	}
	return d.fields[t]
}

func countFolded(object map[string]any) map[string]int {
	counts := make(map[string]int, len(object))
	for key := range object {
		counts[strictjson.Fold(key)]++
	}
	return counts
}

type field struct {
	name   string // in JSON
	of     reflect.Type
	quoted bool // by the option "string"
}

// fieldsOf returns the fields that encoding/json sets in a struct, by folded name.
func fieldsOf(t reflect.Type) map[string]field {
	fields := map[string]field{}
	visited := map[reflect.Type]bool{}
	// An outer field hides an embedded one, and two that are equally deep hide each other.
	for level := []reflect.Type{t}; len(level) > 0; {
		found, embedded := map[string]field{}, []reflect.Type(nil)
		for _, t := range level {
			if !visited[t] {
				visited[t] = true
				embedded = append(embedded, addFields(found, t)...)
			}
		}
		maps.Copy(found, fields)
		fields, level = found, embedded
	}
	maps.DeleteFunc(fields, func(_ string, f field) bool { return f.of == nil })
	return fields
}

// addFields adds a struct's own fields, and returns the structs that it embeds. A
// name that is taken twice gets a field without a type.
func addFields(found map[string]field, t reflect.Type) (embedded []reflect.Type) {
	for f := range t.Fields() {
		tag := f.Tag.Get("json")
		name, options, _ := strings.Cut(tag, ",")
		embedsStruct := f.Anonymous && dereferenced(f.Type).Kind() == reflect.Struct
		if tag == "-" || !f.IsExported() && !embedsStruct {
			continue
		}
		if name == "" && embedsStruct {
			embedded = append(embedded, dereferenced(f.Type))
			continue
		}
		if name == "" {
			name = f.Name
		}
		key := strictjson.Fold(name)
		if _, taken := found[key]; taken {
			found[key] = field{}
		} else {
			found[key] = field{name, f.Type, slices.Contains(strings.Split(options, ","), "string")}
		}
	}
	return embedded
}

func dereferenced(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}

func decodesItself(t reflect.Type) bool {
	pointer := reflect.PointerTo(t)
	return pointer.Implements(reflect.TypeFor[json.Unmarshaler]()) || pointer.Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}
