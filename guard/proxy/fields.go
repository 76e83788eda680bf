package proxy

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/json/rawjson"
	"github.com/mcpguard/mcpguard/internal/json/strictjson"
	"github.com/mcpguard/mcpguard/internal/mcp/wire"
)

// Guards see the SDK's types, which have no room for what the SDK does not know.
// That travels under these keys of the nearest _meta, where result guards and
// pins see it, and returns to its place on the way out.
const (
	unknownFieldsKey  = wire.UnknownFieldsKey
	unknownMessageKey = "mcpguard/unknown-in-message" // a prompt's message has no _meta of its own
	unknownBlockKey   = "mcpguard/unknown-block"      // a whole content block of an unknown type
)

// isReserved reports whether a key of _meta is for the guards alone, however a
// reader folds its case.
func isReserved(key string) bool {
	return strings.HasPrefix(strictjson.Fold(key), strictjson.Fold("mcpguard/"))
}

// A decoder turns a server's JSON into the SDK's types.
type decoder struct {
	// dropped says that something was left out, so the original bytes must not go out.
	dropped bool
	err     error
	members int
}

// maxMembers bounds the members of all the objects that are taken apart for one
// result. Each takes twenty times as much memory as text.
const maxMembers = 200_000

// fields is an object from which the known fields are taken one by one.
type fields struct {
	*decoder
	rest  rawjson.Object
	known []string
}

func (d *decoder) note(err error) {
	if d.err == nil {
		d.err = err
	}
}

func (d *decoder) object(data json.RawMessage) *fields {
	object, err := rawjson.Parse(data)
	d.members += len(object)
	if d.members > maxMembers {
		object, err = nil, fmt.Errorf("its objects have more than %d members", maxMembers)
	}
	d.note(err)
	return &fields{decoder: d, rest: object}
}

func (f *fields) peek(key string) json.RawMessage {
	f.known = append(f.known, key)
	return f.rest.Get(key)
}

func (f *fields) take(key string) json.RawMessage {
	value := f.peek(key)
	if value != nil {
		f.rest = f.rest.Without(key)
	}
	return value
}

// drop leaves out a field that is null, which strict clients reject.
func (f *fields) drop(key string) {
	rest := f.rest.Without(key)
	f.rest, f.dropped = rest, f.dropped || len(rest) < len(f.rest)
}

// text takes a string. An empty one stays, since the SDK would leave it out.
func (f *fields) text(key string) string {
	s, _ := rawjson.String(f.peek(key))
	if s != "" {
		f.take(key)
	}
	return s
}

func (f *fields) binary(key string) []byte {
	s, ok := rawjson.String(f.peek(key))
	data, err := base64.StdEncoding.DecodeString(s)
	if !ok || err != nil {
		return nil
	}
	f.take(key)
	return data
}

// value takes a field into target, if target can hold all of it.
func value[T any](f *fields, key string, target *T) {
	data := f.peek(key)
	if data == nil {
		return
	}
	var v T
	strict := json.NewDecoder(bytes.NewReader(data))
	strict.DisallowUnknownFields()
	if strict.Decode(&v) == nil && strictjson.Duplicate(data, strictjson.Fold) == nil {
		*target = v
		f.take(key)
	}
}

func (f *fields) array(key string) []json.RawMessage {
	data := f.take(key)
	if data == nil {
		return nil
	}
	elements, err := rawjson.Elements(data)
	f.note(err)
	return elements
}

// unknown returns the fields that were not taken, but none that a reader which
// ignores case would take for a known one.
func (f *fields) unknown() rawjson.Object {
	return slices.DeleteFunc(slices.Clone(f.rest), func(m rawjson.Member) bool {
		lookalike := slices.ContainsFunc(f.known, func(key string) bool { return key != m.Key && strings.EqualFold(key, m.Key) })
		f.dropped = f.dropped || lookalike
		return lookalike
	})
}

// meta takes _meta and adds the unknown fields to it. Call it last.
func (f *fields) meta() mcp.Meta {
	meta := mcp.Meta{}
	if data := f.take("_meta"); data != nil {
		for _, m := range f.object(data).rest {
			if isReserved(m.Key) {
				f.dropped = true
			} else {
				meta[m.Key] = m.Value
			}
		}
	}
	if unknown := f.unknown(); len(unknown) > 0 {
		meta[unknownFieldsKey] = unknown.JSON()
	}
	if len(meta) == 0 {
		return nil
	}
	return meta
}

// An encoder undoes a decoder.
type encoder struct{ err error }

func (e *encoder) note(err error) {
	if e.err == nil {
		e.err = err
	}
}

func (e *encoder) parse(data json.RawMessage) rawjson.Object {
	object, err := rawjson.Parse(data)
	e.note(err)
	return object
}

func (e *encoder) marshal(v any) rawjson.Object {
	data, err := rawjson.Marshal(v)
	e.note(err)
	return e.parse(data)
}

// unstow takes the value under one key of an object's _meta.
func (e *encoder) unstow(object rawjson.Object, key string) (rawjson.Object, json.RawMessage) {
	if object.Get("_meta") == nil {
		return object, nil
	}
	meta := e.parse(object.Get("_meta"))
	if rest := meta.Without(key); len(rest) > 0 {
		return object.With("_meta", rest.JSON()), meta.Get(key)
	}
	return object.Without("_meta"), meta.Get(key)
}

// restore puts an object's unknown fields back.
func (e *encoder) restore(object rawjson.Object) rawjson.Object {
	return e.merge(e.unstow(object, unknownFieldsKey))
}

func (e *encoder) merge(object rawjson.Object, unknown json.RawMessage) rawjson.Object {
	if unknown == nil {
		return object
	}
	extra := e.parse(unknown)
	for _, m := range object {
		extra = slices.DeleteFunc(extra, func(other rawjson.Member) bool { return other.Key == m.Key })
	}
	return slices.Concat(object, extra)
}
