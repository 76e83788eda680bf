package sqlsuite

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// A generator writes random, well-typed queries on the shop. Few have an ORDER BY
// that settles the order, since row order is one way for a value to show.
type generator struct {
	*rand.Rand
	target
	aliases int
	ctes    []string
	// careless says that the statement uses protected columns like any other.
	careless bool
}

// columns are those in scope, by what they hold.
type columns struct{ numbers, texts, protected []string }

func (c columns) and(more columns) columns {
	return columns{slices.Concat(c.numbers, more.numbers), slices.Concat(c.texts, more.texts), slices.Concat(c.protected, more.protected)}
}

// Every generated SELECT has the columns n, t and p, one of each kind.
var (
	selected = columns{[]string{"n"}, []string{"t"}, []string{"p"}}
	tables   = map[string]columns{
		"users":    {[]string{"id"}, []string{"name"}, []string{"email", "phone", "note", "email", "phone", "note", "card"}},
		"orders":   {numbers: []string{"id", "user_id", "total"}},
		"payments": {numbers: []string{"id"}, protected: []string{"card"}},
	}
)

func (g *generator) oneOf(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g *generator) chance(percent int) bool { return g.IntN(100) < percent }

func (g *generator) statement() string {
	g.aliases, g.ctes, g.careless = 0, nil, g.chance(25)
	var with []string
	for g.chance(25) && len(with) < 2 {
		name := fmt.Sprint("c", len(with))
		with, g.ctes = append(with, name+" AS ("+g.query(1)+")"), append(g.ctes, name)
	}
	text := g.query(2)
	if len(with) > 0 {
		text = "WITH " + strings.Join(with, ", ") + " " + text
	}
	if g.chance(5) { // name something that is closed
		swap := strings.Fields(g.oneOf("users vault", "orders unlisted", "orders only_here", ".note .ssn", ".phone .tax_number"))
		text = strings.Replace(text, swap[0], swap[1], 1)
	}
	return text
}

func (g *generator) query(depth int) string {
	text := g.selectCore(depth)
	if g.chance(20) {
		text += g.oneOf(" UNION ", " UNION ALL ", " INTERSECT ", " EXCEPT ") + g.selectCore(depth-1)
	}
	if g.chance(30) {
		text += " ORDER BY " + g.oneOf("1", "2 DESC", "n DESC, t")
		if g.careless && g.chance(50) {
			text += ", 3"
		}
	}
	if g.chance(25) {
		text += fmt.Sprintf(" LIMIT %d OFFSET %d", 1+g.IntN(9), g.IntN(4))
	}
	return text
}

func (g *generator) selectCore(depth int) string {
	from, in := g.source(depth)
	if g.chance(35) {
		right, more := g.source(depth - 1)
		condition := g.oneOf(in.numbers...) + " = " + g.oneOf(more.numbers...)
		if g.careless && g.chance(50) {
			condition += " AND " + g.text(in, 0) + g.oneOf(" = ", " < ") + g.text(more, 0)
		}
		from, in = from+g.oneOf(" JOIN ", " LEFT JOIN ", " RIGHT JOIN ")+right+" ON "+condition, in.and(more)
	}
	if g.chance(50) {
		from += " WHERE " + g.condition(in, depth)
	}
	n, t, p := g.number(in, depth), g.text(in, depth), g.protected(in)
	switch g.IntN(8) {
	case 0:
		t = g.text(in, 0)
		if n, p = g.oneOf("count(*)", "count("+p+")", "max("+n+")"), "min("+g.text(in, 0)+")"; t[0] != '\'' {
			from += " GROUP BY " + t
		}
	case 1:
		n = g.oneOf("row_number()", "count("+p+")") + " OVER (" + g.oneOf("", "PARTITION BY ", "ORDER BY ")
		if !strings.HasSuffix(n, "(") {
			n += "lower(" + g.text(in, 0) + ")"
		}
		n += ")"
	case 2:
		n = "DISTINCT " + g.oneOf("0", n)
	}
	return fmt.Sprintf("SELECT %s AS n, %s AS t, %s AS p FROM %s", n, t, p, from)
}

func (g *generator) source(depth int) (text string, in columns) {
	switch {
	case depth > 0 && g.chance(25):
		text, in = "("+g.query(depth-1)+")", selected
	case len(g.ctes) > 0 && g.chance(50):
		text, in = g.oneOf(g.ctes...), selected
	default:
		text = g.oneOf("users", "users", "users", "users", "orders", "payments")
		if in = tables[text]; g.chance(15) {
			text = "(SELECT * FROM " + text + ")"
		}
	}
	g.aliases++
	alias := fmt.Sprint("s", g.aliases)
	in = in.and(columns{})
	for _, names := range [][]string{in.numbers, in.texts, in.protected} {
		for i := range names {
			names[i] = alias + "." + names[i]
		}
	}
	return text + " " + alias, in
}

func (g *generator) protected(in columns) string {
	if len(in.protected) == 0 {
		return "'none'"
	}
	return g.oneOf(in.protected...)
}

func (g *generator) text(in columns, depth int) string {
	if depth > 0 && g.chance(40) {
		x := g.text(in, depth-1)
		return g.oneOf("upper("+x+")", "substr("+x+", 2, 5)", "replace("+x+", 'e', '')", "coalesce("+x+", 'x')", "concat("+x+", '!')",
			"CASE WHEN "+g.condition(in, 0)+" THEN "+x+" END")
	}
	if g.careless && g.chance(60) {
		return g.protected(in)
	}
	if len(in.texts) == 0 {
		return "'text'"
	}
	return g.oneOf(in.texts...)
}

func (g *generator) number(in columns, depth int) string {
	switch {
	case depth <= 0 || g.chance(60):
		return g.oneOf(in.numbers...)
	case g.chance(10): // fails on some values, in a message that may quote them
		return fmt.Sprintf(g.pick(byEngine{
			lite: "json_extract('[1]', %s)", pg: "CAST(%s AS int)", mysqls: "length(extractvalue('', concat('~', %s)))",
		}), g.text(in, 0))
	}
	return g.oneOf("length("+g.text(in, depth-1)+")", g.number(in, depth-1)+" % 5")
}

func (g *generator) condition(in columns, depth int) string {
	switch kind := g.IntN(9); {
	case depth > 0 && kind == 0:
		return "(" + g.condition(in, depth-1) + g.oneOf(" AND ", " OR ", " AND NOT ") + g.condition(in, depth-1) + ")"
	case depth > 0 && kind == 1:
		from, inner := g.source(0)
		return "EXISTS (SELECT 1 FROM " + from + " WHERE " + g.oneOf(inner.numbers...) + " > " + g.oneOf(in.numbers...) +
			" AND " + g.condition(inner, 0) + ")"
	case depth > 0 && kind == 2:
		from, inner := g.source(0)
		return g.text(in, 0) + " IN (SELECT " + g.text(inner, 0) + " FROM " + from + ")"
	case kind <= 3:
		return g.protected(in) + g.oneOf(" IS NULL", " IS NOT NULL", " IS NOT NULL")
	case kind <= 6:
		return g.text(in, depth-1) + g.oneOf(" LIKE '%e%'", " NOT LIKE '%too%'", " > '551'", " <> '2'", " = 'Name 3'", " BETWEEN 'A' AND 'b'")
	}
	return fmt.Sprint(g.number(in, depth-1), g.oneOf(" < ", " > ", " <> ", " = "), g.IntN(30))
}
