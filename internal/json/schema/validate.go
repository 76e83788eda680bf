package schema

import (
	"context"
	"slices"

	"github.com/mcpguard/mcpguard/internal/json/schema/pattern"
)

// A Validator lists the problems of a value decoded with json.Number. A large
// value waits for its turn; the only error is that the turn did not come.
type Validator func(ctx context.Context, value any) ([]Problem, error)

// A check is one library's validation.
type check func(value any, size size) []Problem

// Compile returns the schema's validator, whose time and memory are bounded for any
// value. It fails for a flaw that a value could meet, so not for an unused definition.
func (s *Schema) Compile() (Validator, error) {
	used := reachable(s.root)
	if err := firstFlaw(used); err != nil {
		return nil, err
	}
	run, err := s.choose(used)
	if err != nil {
		return nil, err
	}
	memoryOf := memoryEstimate(used)
	return func(ctx context.Context, value any) ([]Problem, error) {
		size := measure(value)
		if !s.affords(s.root, value, size) {
			return []Problem{tooCostly}, nil
		}
		done, err := takeTurn(ctx, memoryOf(size))
		if err != nil {
			return nil, err
		}
		defer done()
		return run(value, size), nil
	}, nil
}

// choose picks the library, from the schema alone.
func (s *Schema) choose(used []*node) (check, error) {
	if isRecord(used) {
		return compileRecord(s.root)
	}
	return func(value any, size size) []Problem { return s.walk(s.root, value, size) }, nil
}

// What a validation takes at worst.
const (
	bytesPerMiss        = 1 << 10
	bytesPerUnevaluated = 200 // a set of keys for each subschema around it
)

// stackPerTextByte is for a pattern that takes a few terms for each character. One that
// repeats an empty match thousands of times can take pattern.MaxStackBytes on any text.
const stackPerTextByte = 4 << 10

func memoryEstimate(used []*node) func(size) int64 {
	perValue := int64(bytesPerCopiedValue)
	if slices.ContainsFunc(used, (*node).tracksEvaluated) {
		perValue += bytesPerUnevaluated
	}
	backtracks := slices.ContainsFunc(used, (*node).backtracks)
	return func(of size) int64 {
		memory := copiesOfValue*int64(of.bytes) + perValue*int64(of.values)
		memory += bytesPerMiss * int64(min(of.values, maxKeptMisses))
		if backtracks {
			memory += min(stackPerTextByte*int64(of.longest), pattern.MaxStackBytes)
		}
		return memory
	}
}

// rejects reports whether value surely fails the subschema n.
func (s *Schema) rejects(n *node, value any) bool {
	if s.flawed && firstFlaw(reachable(n)) != nil {
		return false
	}
	size := measure(value)
	if !s.affords(n, value, size) {
		return false
	}
	problems := s.walk(n, value, size)
	return len(problems) > 0 && problems[0] != tooSlow
}

// Rejects reports whether value surely fails the top-level property's schema.
func (s *Schema) Rejects(property string, value any) bool {
	n := s.root.named["properties"][property]
	return n != nil && s.rejects(n, value)
}
