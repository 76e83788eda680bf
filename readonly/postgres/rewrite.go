package postgres

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/sqlc-dev/oliphant/ast"

	"github.com/mcpguard/mcpguard/internal/engine"
	"github.com/mcpguard/mcpguard/readonly"
	"github.com/mcpguard/mcpguard/readonly/internal/sqlconn"
)

// A statement is a checked SELECT, with the places that the rewrite may change.
type statement struct {
	*source
	db    *database
	query *engine.Query

	tables            []tableUse
	columns           []columnUse
	comparisons       []*ast.Node // operators, IN and CASE x WHEN
	using             []string
	hasNaturalJoin    bool
	qualified         []qualifiedColumn
	references        []reference
	casts             []cast
	fields            []string // the names after a dot that the server could take for a call
	groupings         []*grouping
	mentioned         map[string]bool // the last part of every column reference
	usesAllColumns    bool            // it has a star, a natural join or the like
	namesSystemColumn bool
	readsSettings     bool
	limited           bool // it has a LIMIT or FETCH of any kind
}

type tableUse struct {
	*engine.Table
	node    *ast.RangeVar
	sampled bool
}

type columnUse struct {
	*engine.Expr
	node *ast.ColumnRef
}

// A qualifiedColumn is written as schema.table.column.
type qualifiedColumn struct {
	*engine.Expr
	token int
}

func (s *statement) Query() *engine.Query { return s.query }

// maxRewrittenBytes bounds what many references to a wide table grow into.
const maxRewrittenBytes = 4 << 20

// An editor replaces tokens of a source.
type editor struct {
	*source
	pieces []string
	added  int
}

func newEditor(src *source) *editor {
	ed := &editor{source: src, pieces: make([]string, len(src.tokens))}
	for i, t := range src.tokens {
		if t.Token != semicolon {
			ed.pieces[i] = src.text[t.Start:t.End]
		}
	}
	return ed
}

// replace pads the text, so that it cannot join a neighbour into another token.
func (ed *editor) replace(first, last int, text string) {
	clear(ed.pieces[first : last+1])
	ed.pieces[first] = " " + text + " "
	ed.added += len(text)
}

// String leaves out the comments.
func (ed *editor) String() string {
	var b strings.Builder
	b.Grow(len(ed.text) + ed.added + 16)
	for i, piece := range ed.pieces {
		if i > 0 && ed.tokens[i].Start > ed.tokens[i-1].End {
			b.WriteByte(' ')
		}
		b.WriteString(piece)
	}
	return b.String()
}

// checkCalls refuses the calls that the text alone does not show to be unsafe.
func (s *statement) checkCalls(req *engine.Request, d *details) error {
	if s.readsSettings && req.Salt != "" {
		return sqlconn.Errorf(readonly.CodePolicy, "current_setting is not allowed beside a table with a hashed column. Call it in a query of its own.")
	}
	for _, field := range s.fields {
		// An extension may have added to pg_catalog since it was read.
		if d.builtins[field] && !functions[field] || strings.HasPrefix(field, "pg_") {
			return fieldOrCall(field)
		}
	}
	return nil
}

// rewrite returns the text to send.
func (s *statement) rewrite(req *engine.Request, d *details) (string, error) {
	if err := s.checkCalls(req, d); err != nil {
		return "", err
	}
	ed := newEditor(s.source)
	derived := map[engine.Name]bool{}
	for _, t := range s.tables {
		if t.CTE != nil {
			continue
		}
		if t.Binding == nil {
			return "", sqlconn.Errorf(readonly.CodePolicy, "The table %s was not resolved.", shorten(t.Name))
		}
		// A derived table has no system columns, which frees their names for aliases.
		derive := t.Binding.Protected || s.namesSystemColumn
		if derive && t.sampled {
			return "", sqlconn.Errorf(readonly.CodePolicy, "TABLESAMPLE is not allowed on %s here. Use WHERE random() < 0.1 instead.", shorten(t.Name))
		}
		ed.replaceTable(t, derive, s.needs(t))
		if derive && t.node.Alias == nil {
			derived[t.Binding.Relation.Name] = true
		}
		if ed.added > maxRewrittenBytes {
			return "", sqlconn.Errorf(readonly.CodeLimit, "The query names tables too many times. Send a smaller one.")
		}
	}
	for _, c := range s.qualified {
		if derived[engine.Name{Schema: c.Schema, Table: c.Table}] {
			ed.replace(c.token, s.nameEnd(c.token, 1)+1, "")
		}
	}
	for _, g := range s.groupings {
		if columns := g.dependents(); len(columns) > 0 {
			ed.replace(g.lastToken, g.lastToken, ed.pieces[g.lastToken]+", "+strings.Join(columns, ", "))
		}
	}
	for _, r := range s.references {
		ed.qualify(r.token, cmp.Or(r.schema, d.functionSchemas[r.name]))
	}
	if err := s.qualifyCasts(ed); err != nil {
		return "", err
	}
	if err := s.compareCitext(ed, d); err != nil {
		return "", err
	}

	text, limit := ed.String(), " LIMIT "+strconv.Itoa(req.Limit)
	switch {
	case req.Explain:
		return "EXPLAIN " + text, nil
	case !s.limited:
		return text + limit, nil
	case s.query.HasLimit && s.query.Limit <= int64(req.Limit):
		return text, nil
	}
	// PostgreSQL keeps the order and the duplicate names of a lone subquery.
	return "SELECT * FROM (" + text + ") AS q" + limit, nil
}

// needs returns a test of whether the statement could use a column of t.
func (s *statement) needs(t tableUse) func(column string) bool {
	alias := t.node.Alias
	all := s.usesAllColumns || len(alias.GetColnames()) > 0 || s.mentioned[cmp.Or(alias.GetAliasname(), t.Name)]
	return func(column string) bool { return all || s.mentioned[column] }
}

func (ed *editor) replaceTable(t tableUse, derive bool, needed func(column string) bool) {
	parts := 1
	if t.node.Schemaname != "" {
		parts = 2
	}
	first := ed.at(t.node.Location)
	last := ed.nameEnd(first, parts)
	relation := t.Binding.Relation
	text := quote(relation.Schema) + "." + quote(relation.Table)
	if !derive {
		ed.replace(first, last, text)
		return
	}
	switch {
	case !t.node.Inh && ed.kind(first-1) == openParen: // ONLY (t)
		first, last, text = first-2, last+1, "ONLY "+text
	case !t.node.Inh:
		first, text = first-1, "ONLY "+text
	case ed.kind(last+1) == asterisk:
		last++
	}
	text = "(SELECT " + maskedColumns(t.Binding, needed) + " FROM " + text + ")"
	if t.node.Alias == nil {
		text += " AS " + quote(t.Name)
	}
	if ed.kind(first-1) == ast.Token_TABLE {
		first, text = first-1, "SELECT * FROM "+text
	}
	ed.replace(first, last, text)
}

// qualify puts a schema before the name or operator at a token.
func (ed *editor) qualify(token int, schema string) {
	if schema == "" {
		return
	}
	text := quote(schema) + "." + ed.pieces[token]
	if ed.kind(token) == ast.Token_Op {
		text = "OPERATOR(" + text + ")"
	}
	ed.replace(token, token, text)
}

// qualifyCasts allows a cast to the type of a column that the statement can see,
// such as an enum. The refusal of any other does not depend on whether it exists.
func (s *statement) qualifyCasts(ed *editor) error {
	if len(s.casts) == 0 {
		return nil
	}
	schemas := map[string]string{} // by the type's name, with and without the schema
	for _, t := range s.tables {
		if t.Binding == nil {
			continue
		}
		for _, c := range t.Binding.Columns {
			if schema, name, ok := strings.Cut(strings.TrimSuffix(c.Type, "[]"), "."); ok && c.Mask == engine.Clear {
				schema, name = fold(schema), fold(name)
				schemas[name], schemas[schema+"."+name] = schema, schema
			}
		}
	}
	for _, c := range s.casts {
		name := strings.Join(c.parts, ".")
		schema, ok := schemas[name]
		if !ok || len(c.parts) > 1 && c.parts[0] != schema {
			return sqlconn.Errorf(readonly.CodePolicy, "A cast to %s is not allowed. Use a built-in type such as text or numeric.", shorten(name))
		}
		if len(c.parts) == 1 {
			ed.qualify(c.token, schema)
		}
	}
	return nil
}

// A grouping is a SELECT with GROUP BY.
type grouping struct {
	query     *engine.Query
	terms     []*engine.Expr // those that are a column or a position
	lastToken int            // where the last of them ends
}

// dependents returns columns to add to GROUP BY. A query that groups on a table's
// primary key may use the table's other columns, but a derived table has no key.
// Grouping on those columns as well gives the same groups.
func (g *grouping) dependents() []string {
	var columns []string
	var grouped, used columnSet
	for _, src := range protectedSources(nil, g.query.From...) {
		if grouped == nil {
			grouped, used = g.groupedColumns(), columnSet{}
			used.addOutput(g.query)
		}
		binding, table := src.Table.Binding, cmp.Or(src.Alias, src.Table.Name)
		key := binding.Relation.PrimaryKey
		keyColumns := 0
		for _, c := range binding.Columns {
			if slices.Contains(key, c.Name) && grouped.has(table, c.Name) && (c.Mask == engine.Clear || c.Mask == engine.Hash) {
				keyColumns++
			}
		}
		if keyColumns == 0 || keyColumns < len(key) {
			continue
		}
		for _, c := range binding.Columns {
			needed := (used.has(table, c.Name) || used.has(table, "") || used.has("", table)) && !slices.Contains(key, c.Name)
			if needed && (c.Mask != engine.Clear || !ungroupable[strings.TrimSuffix(c.Type, "[]")]) {
				columns = append(columns, quote(table)+"."+quote(c.Name))
			}
		}
	}
	return columns
}

// protectedSources appends the protected tables whose columns keep their names.
func protectedSources(found []*engine.Source, sources ...*engine.Source) []*engine.Source {
	for _, src := range sources {
		switch {
		case src.Join != nil && src.Alias == "":
			found = protectedSources(found, src.Join.Left, src.Join.Right)
		case src.Table != nil && src.Table.Binding != nil && src.Table.Binding.Protected && len(src.Columns) == 0:
			found = append(found, src)
		}
	}
	return found
}

func (g *grouping) groupedColumns() columnSet {
	items, aliases := g.query.Items, map[string]*engine.Expr{}
	firstStar := len(items)
	for i, item := range slices.Backward(items) {
		aliases[item.Alias] = item.Expr
		if item.Expr != nil && item.Expr.Kind == engine.Star {
			firstStar = i
		}
	}
	set := columnSet{}
	add := func(e *engine.Expr) {
		if e != nil && e.Kind == engine.ColumnRef {
			set.add(e)
		}
	}
	for _, term := range g.terms {
		add(term)
		if term.Kind == engine.Position && term.Position <= firstStar {
			add(items[term.Position-1].Expr)
		} else if term.Kind == engine.ColumnRef && term.Table == "" {
			add(aliases[term.Name])
		}
	}
	return set
}

// A columnSet holds pairs of a qualifier, which may be empty, and a column's
// name, which is empty for a star.
type columnSet map[[2]string]bool

func (s columnSet) has(table, column string) bool {
	return s[[2]string{table, column}] || s[[2]string{"", column}]
}

func (s columnSet) add(exprs ...*engine.Expr) {
	for _, e := range exprs {
		if e == nil {
			continue
		}
		if e.Kind == engine.ColumnRef || e.Kind == engine.Star {
			s[[2]string{e.Table, e.Name}] = true
		}
		s.add(e.Args...)
		s.addQueries(e.Query)
	}
}

// addQueries adds every column that subqueries name, since any may be an outer one.
func (s columnSet) addQueries(queries ...*engine.Query) {
	for _, q := range queries {
		if q == nil {
			continue
		}
		s.addOutput(q)
		s.add(q.Where)
		s.add(q.GroupBy...)
		s.addQueries(q.Arms...)
		s.addSources(q.From...)
		for _, cte := range q.With {
			s.addQueries(cte.Query)
		}
	}
}

func (s columnSet) addSources(sources ...*engine.Source) {
	for _, src := range sources {
		s.add(src.Args...)
		s.addQueries(src.Query)
		if src.Join != nil {
			s.add(src.Join.On)
			s.addSources(src.Join.Left, src.Join.Right)
		}
	}
}

// addOutput adds the columns that a query uses after it has grouped its rows.
func (s columnSet) addOutput(q *engine.Query) {
	for _, item := range q.Items {
		s.add(item.Expr)
	}
	s.add(q.Having)
	s.add(q.OrderBy...)
	s.add(q.Other...)
}
