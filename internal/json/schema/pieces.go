package schema

import (
	"encoding/json"
	"math"
	"strconv"
	"strings"
)

// maxExamples is how many misses are named when there are too many.
const maxExamples = 10

// piecesFirst is for a value that only gojsonschema can judge, and whose worst
// case would not fit in memory. It validates the value in pieces and adds up the
// real misses. Only if they fit is the whole validated.
func (s *Schema) piecesFirst(whole check) check {
	return func(value any) []Problem {
		count := missCount{Schema: s}
		if count.add([]*node{s.root}, value, nil, place{}) {
			return whole(value)
		}
		return append(count.examples, Problem{Want: "miss the schema, or one of its alternatives, in too many places to check them all"})
	}
}

type missCount struct {
	*Schema
	bytes    int64
	examples []Problem
}

// add returns false once the misses no longer fit.
func (m *missCount) add(nodes []*node, value any, path []string, at place) bool {
	if isContainer(value) {
		// The value as a whole has passed the limit on time, so each piece does.
		if cost, _ := m.costOf(nodes, value, at); cost.allMisses > maxMessageBytes {
			return m.addPieces(nodes, value, path, at)
		}
	}
	for _, n := range nodes {
		for _, p := range m.problemsWith(n, value) {
			m.bytes += bytesPerMiss + at.pathBytes + 2*int64(len(p.Field)+len(p.Want))
			if len(m.examples) < maxExamples {
				m.examples = append(m.examples, Problem{strings.Trim(fieldName(path)+"."+p.Field, "."), p.Want})
			}
		}
	}
	return m.bytes <= maxMessageBytes
}

func (m *missCount) addPieces(nodes []*node, container any, path []string, at place) bool {
	nodes, _ = withInPlace(nodes, math.MaxInt)
	for _, n := range nodes {
		m.bytes += n.worstMisses(at)
		if items, ok := container.([]any); ok && n.keywords["uniqueItems"] == true {
			m.bytes += repeats(items) * (bytesPerMiss + at.pathBytes)
		}
	}
	return m.bytes <= maxMessageBytes && eachChild(nodes, container, func(nodes []*node, child any, key string, index int) bool {
		below := place{pathBytes: at.pathBytes + int64(len(key))}
		if index >= 0 {
			key = strconv.Itoa(index)
		}
		return m.add(nodes, child, append(path, key), below)
	})
}

// repeats counts the items that gojsonschema, which compares numbers as float64, has seen before.
func repeats(items []any) int64 {
	rounded, _ := mapLeaves(items, func(leaf any) any {
		if n, ok := leaf.(json.Number); ok {
			leaf, _ = n.Float64() // the range was checked when the arguments were parsed
		}
		return leaf
	}).([]any)
	return int64(len(items) - len(distinct(rounded)))
}
