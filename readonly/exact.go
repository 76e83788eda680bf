package readonly

import (
	"errors"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

// A collation can hold that acme equals ACME, acmé and "acme ", and those may be four
// tenants. So each comparison with a claim gets a second term, which compares the
// characters themselves. The first stays as it is, for the index to serve:
//
//	org = :org    becomes    (org = :org AND exact(org) IN (:org))

// An operatorSQL is a text of the operator's, with the walk that resolved it.
type operatorSQL struct {
	*tracer
	text   string
	tokens []engine.Token
}

func (t *tracer) over(text string) operatorSQL { return operatorSQL{t, text, t.engine.Tokens(text)} }

var errInexact = errors.New("a comparison of text cannot be made exact; write it as column = :name or column IN (:name)")

// exactClaims returns the edits that make each of claims match exactly.
func (o operatorSQL) exactClaims(claims []parameter) ([]engine.Edit, error) {
	var edits []engine.Edit
	for _, found := range o.orderedTests() {
		// A masked column is compared inside its derived table: see exactLookup.
		if found.column.mask != engine.Clear || o.exactTerm(found, "", claims) == "" {
			continue
		}
		first, last, ok := o.nameOf(found.Args[0])
		if !ok {
			return nil, errInexact
		}
		term := o.exactTerm(found, o.between(first, last), claims)
		first, last = o.extentOf(found, first, last)
		edits = append(edits, o.replace(first, last, "("+o.between(first, last)+" AND "+term+")"))
	}
	// Beside a string, only these two servers use a collation that ignores anything.
	if o.dialect.Name == "mysql" || o.dialect.Name == "mariadb" {
		for _, p := range claims {
			if i := o.indexOf(p.placeholder); i >= 0 && p.besideText {
				edits = append(edits, o.replace(i, i, o.dialect.Exact(string(p.placeholder), &engine.Column{})))
			}
		}
	}
	return edits, nil
}

// exactTerm returns what must hold besides a test, whose column is spelled name.
// It is empty if the test has no claim, or is exact as it stands.
func (t *tracer) exactTerm(found test, name string, claims []parameter) string {
	var placeholders []string
	for _, v := range found.Values {
		placeholder, _ := v.Placeholder()
		if slices.ContainsFunc(claims, func(p parameter) bool { return p.placeholder == placeholder }) {
			placeholders = append(placeholders, string(placeholder))
		}
	}
	c := found.column
	loose := c.source.LooseText || c.table == nil && t.hasLoose(c.source.Type)
	if !loose || len(placeholders) == 0 || found.Op == engine.Less || found.Op == engine.Greater {
		return ""
	}
	list := " IN (" + strings.Join(placeholders, ", ") + ")"
	term := t.dialect.Exact(name, c.source) + list
	onlyClaims := (found.Op == engine.Equals || found.Op == engine.In) && len(placeholders) == len(found.Values)
	if !onlyClaims {
		// A range keeps the collation's order, and loses the values that merely tie with a claim.
		term = "(" + term + " OR " + name + " NOT" + list + ")"
	}
	if t.dialect.Name == "postgres" {
		// Its planner would expect the bare term to leave one row in 200, and choose joins for that.
		term = "COALESCE(" + term + ", " + term + ")"
	}
	return term
}

// hasLoose is for a column of a subquery, which may hold the values of any column of its type.
func (t *tracer) hasLoose(columnType string) bool {
	return slices.ContainsFunc(t.relations, func(r *relation) bool {
		return slices.ContainsFunc(r.Columns, func(c *engine.Column) bool { return c.LooseText && c.Type == columnType })
	})
}

// matchExactly is exactClaims for a declared statement, which it resolves again.
func (p *plan) matchExactly(claims []parameter) error {
	if len(claims) == 0 {
		return nil
	}
	edits, err := p.tracer.over(p.text).exactClaims(claims)
	if err != nil {
		return errorf(CodePolicy, "The tool's statement does not fit the database: %v.", err)
	}
	p.claims = claims
	if len(edits) == 0 {
		return nil
	}
	return p.startOver(edits)
}

// exactLookup returns the term that goes with a lookup into the derived table.
func (p *plan) exactLookup(found test) string {
	return p.tracer.exactTerm(found, p.dialect.Quote(found.column.source.Name), p.claims)
}

// extentOf returns the first and last token of a test, given those of its column.
func (o operatorSQL) extentOf(found test, first, last int) (int, int) {
	for _, v := range found.Values {
		if placeholder, ok := v.Placeholder(); ok {
			i := o.indexOf(placeholder)
			first, last = min(first, i), max(last, i)
		}
	}
	if _, endsInParameter := found.Values[len(found.Values)-1].Placeholder(); found.Op == engine.Between && !endsInParameter {
		last += 1 + slices.IndexFunc(o.tokens[last+1:], func(t engine.Token) bool { return t.Kind == engine.Literal })
	}
	return o.withParentheses(first, last)
}

// withParentheses widens a run of tokens until each parenthesis in it has its partner.
func (o operatorSQL) withParentheses(first, last int) (int, int) {
	depth := 0
	for i := first; i < len(o.tokens) && (i <= last || depth > 0); i++ {
		last = max(last, i)
		switch kind := o.tokens[i].Kind; {
		case kind == engine.Open:
			depth++
		case kind == engine.Close && depth > 0:
			depth--
		case kind == engine.Close:
			first--
		}
	}
	return first, last
}

// nameOf returns the first and last token of a column's dotted name.
func (o operatorSQL) nameOf(column *engine.Expr) (first, last int, ok bool) {
	return dottedName(o.text, o.tokens, column.Offset)
}

func (o operatorSQL) indexOf(placeholder engine.Placeholder) int {
	return slices.IndexFunc(o.tokens, func(t engine.Token) bool { return o.text[t.Start:t.End] == string(placeholder) })
}

// word returns a token in lower case, or "" if there is none at i.
func (o operatorSQL) word(i int) string {
	if i < 0 || i >= len(o.tokens) {
		return ""
	}
	return strings.ToLower(o.between(i, i))
}

func (o operatorSQL) between(first, last int) string {
	return o.text[o.tokens[first].Start:o.tokens[last].End]
}

func (o operatorSQL) replace(first, last int, text string) engine.Edit {
	return engine.Edit{Start: o.tokens[first].Start, End: o.tokens[last].End, Text: " " + text + " "}
}
