package mysql

import "strings"

// maxParseCost is four times the tokens in a model's longest statement.
const maxParseCost = 1 << 18

// parseCost bounds how many tokens of a stand-in the parser will read.
// It backtracks over ((SELECT, JSON_VALUE and INTERVAL, so nesting those
// multiplies its work, and it walks all earlier joins for each new one.
func parseCost(ts tokens, budget int) int {
	type level struct{ reads, intervals int }
	var outer []level
	now := level{reads: 1}
	cost, opened, joins := 0, 0, 0
	for i := range ts {
		switch key := ts[i].key; {
		case key == "(":
			outer = append(outer, now)
			now.intervals = 0
			if strings.EqualFold(ts.at(i-1).name(), "JSON_VALUE") {
				now.reads *= 2
			}
		case key == ")" && len(outer) > 0:
			now, outer = outer[len(outer)-1], outer[:len(outer)-1]
		case opened > 1 && startsQuery(key):
			now.reads *= opened
		case key == "INTERVAL":
			now.reads, now.intervals = now.reads*3, now.intervals+1
		case now.intervals > 0 && timeUnits[key] && endsOperand(ts.at(i-1)):
			now.reads, now.intervals = now.reads/3, now.intervals-1
		case key == "JOIN":
			joins++
			cost += joins / 8 * now.reads
		}
		opened++
		if ts[i].key != "(" {
			opened = 0
		}
		cost += now.reads
		if ts[i].key == "(" {
			cost += now.reads * 5 * (opened - 1) // a failed attempt builds an error
		}
		if cost > budget {
			break
		}
	}
	return cost
}

func addsCost(t token) bool { return t.key == "(" || t.key == "INTERVAL" || t.key == "JOIN" }

func startsQuery(key string) bool {
	return key == "SELECT" || key == "WITH" || key == "TABLE" || key == "VALUES"
}

func endsOperand(t *token) bool {
	if t.kind == tokSymbol {
		return t.key == ")" || t.key == "?"
	}
	return !syntaxWords[t.key] && t.key != "MOD" && t.key != "OVER"
}
