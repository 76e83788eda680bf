// Package schema reads a tool's input schema: its defaults, the properties it
// declares at each place, and whether a value satisfies it. It never loads
// another document.
package schema

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
)

type draft int

const (
	draft4    draft = 4
	draft7    draft = 7
	draft2019 draft = 2019
	// draft2020 is also the protocol's default.
	draft2020 draft = 2020
)

var drafts = map[string]draft{
	"json-schema.org/draft-04/schema":        draft4,
	"json-schema.org/draft-06/schema":        draft7, // which only adds keywords
	"json-schema.org/draft-07/schema":        draft7,
	"json-schema.org/draft/2019-09/schema":   draft2019,
	"json-schema.org/draft/2020-12/schema":   draft2020,
	"json-schema.org/schema":                 draft2020, // "the latest"
	"spec.openapis.org/oas/3.1/dialect/base": draft2020,
}

// A Schema is a parsed JSON Schema. It is safe for concurrent use.
type Schema struct {
	// Text is the schema as JSON; equal texts are equal schemas.
	Text string

	draft draft
	root  *node
	nodes []*node
	// flawed is set if any node is. The schema's shape is still usable.
	flawed bool
	// refers is set if any node does, without which no value is costly.
	refers bool

	idleWalks sync.Pool
}

// Parse reads a schema in any form that mcp.Tool.InputSchema takes. It fails
// for a schema that loops, which would overflow the stack of any validator,
// the SDK's own included. Other flaws show in Compile.
func Parse(source any) (*Schema, error) {
	data, err := json.Marshal(source)
	if err != nil {
		return nil, err
	}
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	var doc any
	if err := dec.Decode(&doc); err != nil {
		return nil, err
	}
	s := &Schema{Text: string(data)}
	keywords, _ := doc.(map[string]any)
	declared, known := dialect(keywords["$schema"])
	s.draft = declared
	buildGraph(s, doc)
	if !known {
		s.root.flawed("/$schema", "%q is not supported; use draft 4, 6, 7, 2019-09 or 2020-12", fmt.Sprint(keywords["$schema"]))
	}
	s.flawed = firstFlaw(s.nodes) != nil
	s.refers = slices.ContainsFunc(s.nodes, func(n *node) bool { return n.referred != nil })
	if hasCycle(s.nodes, func(n *node) []*node { return n.inPlace }) {
		return nil, errors.New("the schema refers to itself in a loop")
	}
	return s, nil
}

func dialect(declared any) (_ draft, known bool) {
	uri, _ := declared.(string)
	_, name, _ := strings.Cut(strings.TrimRight(uri, "#/"), "://")
	if d, ok := drafts[name]; ok {
		return d, true
	}
	return draft2020, declared == nil || declared == ""
}

// firstFlaw goes by place, so that one schema always gives the same error.
func firstFlaw(nodes []*node) error {
	var first *node
	for _, n := range nodes {
		isFlawed := n.flaw != nil || n.patternFlaw != nil
		if isFlawed && (first == nil || n.pointer < first.pointer) {
			first = n
		}
	}
	if first == nil {
		return nil
	}
	return cmp.Or(first.flaw, first.patternFlaw)
}

// Declares reports whether the top-level object has the named property.
func (s *Schema) Declares(name string) bool { return applicable(s.root).declares(name) }

// Uses reports whether any subschema has the keyword.
func (s *Schema) Uses(keyword string) bool {
	for _, n := range s.nodes {
		if n.has(keyword) {
			return true
		}
	}
	return false
}

func hasCycle(nodes []*node, edges func(*node) []*node) bool {
	const open, closed = 1, 2
	state := make([]byte, len(nodes))
	var visit func(*node) bool
	visit = func(n *node) bool {
		if state[n.index] != 0 {
			return state[n.index] == open
		}
		state[n.index] = open
		for _, next := range edges(n) {
			if visit(next) {
				return true
			}
		}
		state[n.index] = closed
		return false
	}
	for _, n := range nodes {
		if visit(n) {
			return true
		}
	}
	return false
}
