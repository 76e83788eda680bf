package schema

import (
	"encoding/json"
	"slices"
	"strings"
)

// Without references, each subschema visits each value at most once. With them, a
// schema whose alternatives overlap visits a value once for each path to it, which
// can double with every level. So the visits beyond the usual few are counted first.
const (
	freeVisitsPerSubschema = 4
	bytesPerVisit          = 32
	extraVisits            = 200_000
)

var tooCostly = Problem{Want: "are too costly to check against this schema: nest them less deeply, and use fewer items and shorter numbers"}

// affords reports whether applying n to value takes a bounded time.
func (s *Schema) affords(n *node, value any, size size) bool {
	if !size.comparable {
		return false
	}
	c := cost{visitsLeft: extraVisits, freeVisits: freeVisitsPerSubschema * len(s.nodes)}
	return !s.refers || c.add([]*node{n}, value)
}

type cost struct{ visitsLeft, freeVisits int }

// add charges for applying nodes, repeats included, to value and below.
func (c *cost) add(nodes []*node, value any) bool {
	if len(nodes) == 0 {
		return true
	}
	for i := 0; i < len(nodes) && len(nodes) <= c.freeVisits+c.visitsLeft; i++ {
		nodes = append(nodes, nodes[i].inPlace...)
	}
	if extra := len(nodes) - c.freeVisits; extra > 0 {
		each := 1 + measure(value).bytes/bytesPerVisit
		if extra > c.visitsLeft/each {
			return false
		}
		c.visitsLeft -= extra * each
	}
	return c.addChildren(nodes, value)
}

func (c *cost) addChildren(here shape, value any) bool {
	switch v := value.(type) {
	case map[string]any:
		var forKeys []*node
		for _, n := range here {
			forKeys = append(forKeys, n.under("propertyNames")...)
		}
		for key, member := range v {
			if !c.add(here.forMember(key), member) || forKeys != nil && !c.add(slices.Clip(forKeys), key) {
				return false
			}
		}
	case []any:
		for i, item := range v {
			if !c.add(here.forItem(i), item) {
				return false
			}
		}
	}
	return true
}

// A size measures a value and all that is in it.
type size struct {
	bytes   int // roughly, as JSON
	values  int
	objects int // with members
	longest int // string or key
	// comparable is false if it holds a number that is not modest.
	comparable bool
}

func measure(value any) size {
	s := size{comparable: true}
	s.add(value)
	return s
}

func (s *size) add(value any) {
	s.values++
	s.bytes += 2
	switch v := value.(type) {
	case string:
		s.bytes += len(v)
		s.longest = max(s.longest, len(v))
	case json.Number:
		s.bytes += len(v)
		s.comparable = s.comparable && isModest(v)
	case []any:
		for _, item := range v {
			s.add(item)
		}
	case map[string]any:
		s.objects += min(len(v), 1)
		for key, member := range v {
			s.bytes += len(key)
			s.longest = max(s.longest, len(key))
			s.add(member)
		}
	}
}

// isModest reports whether exact arithmetic on a number is cheap; on 1e999999 it
// is not. strictjson sees to that for arguments, but nothing does for a result.
func isModest(number json.Number) bool {
	const maxLength, maxExponentDigits = 400, 3
	exponent := ""
	if i := strings.IndexAny(string(number), "eE"); i >= 0 {
		exponent = strings.TrimLeft(string(number[i+1:]), "+-0")
	}
	return len(number) <= maxLength && len(exponent) <= maxExponentDigits
}
