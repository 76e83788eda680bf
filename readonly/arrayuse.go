package readonly

import (
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

// This file finds, from the tokens around a parameter, whether a list can stand there.

// An arrayUse says how a parameter is used as one array. The zero value is not at all.
type arrayUse struct {
	// cast is the array type that it is cast to, as written.
	cast string
	// quantified says that it is all of an ANY (…) or ALL (…).
	quantified bool
	// membership is set if that means the same as IN or NOT IN.
	membership *membership
	// fillsIn says that it is all of an IN (…), with its cast.
	fillsIn bool
	// nullTest says that it is only asked whether it IS NULL.
	nullTest bool
}

// A membership is the bytes of "= ANY (…)" or, if negated, of "<> ALL (…)".
type membership struct {
	start, end int
	negated    bool
}

// asIn returns the edit that spells m with IN, and without its cast.
func (m *membership) asIn(placeholder engine.Placeholder) engine.Edit {
	text := " IN (" + string(placeholder) + ") "
	if m.negated {
		text = " NOT" + text
	}
	return engine.Edit{Start: m.start, End: m.end, Text: text}
}

// checkPlace refuses a form that the engine lacks, and a list where none can stand.
func (p parameter) checkPlace(dialect engine.Dialect, takesList bool) error {
	hasArrays := dialect.Name == "postgres"
	needsArrays := p.array.quantified || p.array.cast != ""
	switch {
	case needsArrays && !hasArrays:
		return errorf(CodePolicy, "only PostgreSQL takes :%[1]s in ANY or ALL, or as an array; write column IN (:%[1]s) or column NOT IN (:%[1]s)", p.name)
	case p.array.cast != "" && p.array.fillsIn:
		return errorf(CodePolicy, "IN takes a list and no array; write column IN (:%[1]s) without the cast, or column = ANY(:%[1]s::%[2]s)", p.name, p.array.cast)
	case !takesList, !p.count && (p.list || p.array.nullTest || needsArrays):
		return nil
	case hasArrays:
		return errorf(CodePolicy, "the list :%[1]s stands where only one value can; write column IN (:%[1]s) or column = ANY(:%[1]s), or cast it to an array, as in :%[1]s::text[]", p.name)
	}
	return errorf(CodePolicy, "the list :%[1]s stands where only one value can; write column IN (:%[1]s) or column NOT IN (:%[1]s)", p.name)
}

var (
	quantifiers = engine.WordSet(`any some all`)
	// After one of these, ALL is the opposite of DISTINCT.
	beforeOtherAll = engine.WordSet(`select ( union intersect except by`)
	// After one of these, a parenthesis only groups.
	beforeGroup = engine.WordSet(`( where and or not on when having`)
)

// arrayUseOf takes the first and the last token of a parameter.
func (o operatorSQL) arrayUseOf(first, last int) (use arrayUse) {
	first, last, casts := o.withCasts(first, last)
	if len(casts) > 0 && isArrayType(casts[0]) {
		use.cast = casts[0]
	} else if len(casts) > 0 {
		return use
	}
	isOperand := beforeGroup[o.word(first-1)] || o.word(first-1) == "select" || o.word(first-1) == ","
	use.nullTest = isOperand && o.word(last+1) == "is" && (o.word(last+2) == "null" || o.word(last+2) == "not" && o.word(last+3) == "null")
	if !o.isEnclosed(first, last) {
		return use
	}
	operator, keyword := o.word(first-3), o.word(first-2)
	use.fillsIn = keyword == "in"
	use.quantified = quantifiers[keyword] && !beforeOtherAll[operator]
	negated := keyword == "all"
	isMembership := operator == "=" && !negated || (operator == "<>" || operator == "!=") && negated
	if use.quantified && isMembership && len(casts) <= 1 {
		use.membership = &membership{o.tokens[first-3].Start, o.tokens[last+1].End, negated}
	}
	return use
}

func (o operatorSQL) isEnclosed(first, last int) bool {
	return o.word(first-1) == "(" && o.word(last+1) == ")"
}

// withCasts widens a run of tokens by the casts of it and by parentheses that only
// group it. It returns the types too, innermost first.
func (o operatorSQL) withCasts(first, last int) (_, _ int, types []string) {
	for {
		end := o.endOfType(last + 2)
		hasType := end >= last+2
		switch {
		case hasType && o.word(last+1) == "::":
			types, last = append(types, o.between(last+2, end)), end
		case hasType && o.word(first-2) == "cast" && o.word(last+1) == "as" && o.isEnclosed(first, end):
			types, first, last = append(types, o.between(last+2, end)), first-2, end+1
		case o.isEnclosed(first, last) && (beforeGroup[o.word(first-2)] || o.endsInOperator(first-2)):
			first, last = first-1, last+1
		default:
			return first, last, types
		}
	}
}

func (o operatorSQL) endsInOperator(i int) bool {
	word := o.word(i)
	return word != "" && strings.Trim(word, "<>=!@&|,") == ""
}

var laterTypeWords = engine.WordSet(`array character precision time varying with without zone`)

// endOfType returns the last token of the type that starts at first, or first-1 if none does.
func (o operatorSQL) endOfType(first int) int {
	if first >= len(o.tokens) {
		return first - 1
	}
	last := first
	for last+1 < len(o.tokens) {
		rest := o.tokens[last+1:]
		switch next := o.word(last + 1); {
		case laterTypeWords[next]:
			last++
		case next == "." && len(rest) > 1:
			last += 2
		case rest[0].Kind == engine.Open: // a modifier or a dimension, neither of which nests
			length := slices.IndexFunc(rest, func(t engine.Token) bool { return t.Kind == engine.Close })
			if length < 0 {
				return last
			}
			last += 1 + length
		default:
			return last
		}
	}
	return last
}

func isArrayType(name string) bool {
	words := strings.Fields(strings.ToLower(name))
	return strings.HasSuffix(name, "]") || len(words) > 1 && words[len(words)-1] == "array"
}
