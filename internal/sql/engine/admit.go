package engine

import (
	"fmt"
	"strings"
)

// The bounds on a model's statement, checked before it is parsed. A dialect whose
// parser is slow on some shape adds a bound for that shape, from ParseBudget.
const (
	MaxSQLBytes = 64 << 10
	MaxDepth    = 50
)

// A handler's statement may have any length, so only its depth is bounded.
const (
	maxHandlerDepth = 1000
	// maxChain bounds nesting without brackets, as in 1+1+… or NOT NOT …, which
	// also costs a parser or a walk of its tree a call for each step.
	maxChain = 250_000
	// recursiveWeight is what a word counts towards maxChain if a parser descends
	// through its whole grammar again after it. Other words count 1.
	recursiveWeight = 32
)

// ParseBudget scales a bound on parsing work, made for MaxSQLBytes, to a longer text.
func ParseBudget(base, length int) int { return base * (1 + (max(length, 1)-1)/MaxSQLBytes) }

// CheckSize returns the tokens of a model's statement, or a sentence that says
// which bound it is past.
func CheckSize(sql string, tokenize func(string) []Token) (tokens []Token, refusal string) {
	refusal = CheckLength(sql)
	if refusal != "" {
		return nil, refusal
	}
	tokens = tokenize(sql)
	return tokens, checkDepth(sql, tokens, MaxDepth)
}

// CheckLength is the part of CheckSize that needs no tokens.
func CheckLength(sql string) (refusal string) {
	if len(sql) > MaxSQLBytes {
		return fmt.Sprintf("The query is longer than %d KiB. Send a shorter one.", MaxSQLBytes>>10)
	}
	return ""
}

// CheckDepth is CheckSize for a handler's statement.
func CheckDepth(sql string, tokenize func(string) []Token) (refusal string) {
	if len(sql) <= maxHandlerDepth { // too short to pass a bound
		return ""
	}
	return checkDepth(sql, tokenize(sql), maxHandlerDepth)
}

var (
	recursiveWords = WordSet(`not case between interval binary`)
	setOperators   = WordSet(`union except intersect`)
)

// checkDepth overestimates the height of the statement's tree at each token.
func checkDepth(sql string, tokens []Token, maxDepth int) string {
	// A level is the inside of a pair of brackets. A comma ends an expression, and
	// takes the chain back to the floor, which set operations and joins raise.
	type level struct {
		floor, chain int
		inFrom       bool
	}
	var outer []level
	var now level
	afterOperator := false
	for _, t := range tokens {
		operator := false
		switch t.Kind {
		case Open:
			outer = append(outer, now)
			if len(outer) > maxDepth {
				return fmt.Sprintf("The query nests more than %d levels deep. Flatten it, for example with CTEs.", maxDepth)
			}
			now = level{floor: now.chain, chain: now.chain}
		case Close:
			if last := len(outer) - 1; last >= 0 {
				now, outer = outer[last], outer[:last]
			}
		case Word, NameOrText:
			word := strings.ToLower(sql[t.Start:t.End])
			operator = word != "" && strings.ContainsAny(word[:1], "+-*/<>=~!@#%^&|?:")
			switch {
			case word == ",":
				if now.inFrom {
					now.floor++
				}
				now.chain = now.floor
			case setOperators[word]:
				now.floor += 2
				now.chain, now.inFrom = now.floor, false
			case word == "join":
				now.floor, now.chain = now.floor+recursiveWeight, now.chain+recursiveWeight
			case recursiveWords[word], operator && afterOperator, word == ":=":
				now.chain += recursiveWeight
			default:
				now.chain, now.inFrom = now.chain+1, now.inFrom || word == "from"
			}
		case Literal:
		}
		afterOperator = operator
		if now.chain > maxChain {
			return "The query chains too many operators. Split it, or use a list such as IN (…)."
		}
	}
	return ""
}
