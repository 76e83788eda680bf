package sqlwrite

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/readonly"
)

// This file takes a write apart into names and expressions. It does not judge the
// expressions: they go into a SELECT, which the engine's parser and the caller's
// policy check like any other. No text from here reaches the writable connection.

// A statement is one single-table INSERT … VALUES, UPDATE or DELETE.
type statement struct {
	op Operation
	// The names are without quotes.
	schema, name, alias string
	// source is the table and its alias, as they were written.
	source   string
	assigned []string
	// expressions has one for each assigned column, in each row. An UPDATE has one row.
	expressions [][]expression
	// MySQL alone has orderBy and limit.
	where, orderBy, limit string
}

// An expression has balanced parentheses, and no comment at either end.
type expression struct {
	text string
	// literal says that it is one string, number or NULL.
	literal, isDefault bool
	// parameter is its name, if it is just :name.
	parameter string
	// names holds its words in lower case and without quotes.
	names []string
}

type parser struct {
	text    string
	tokens  []engine.Token
	at      int
	dialect engine.Dialect
	err     error
}

const acceptedForms = "Send one INSERT INTO t (columns) VALUES (…), UPDATE t SET column = … WHERE … or DELETE FROM t WHERE …; subqueries may read other tables."

func parseStatement(text string, e engine.Engine) (*statement, error) {
	p, err := newParser(strings.TrimPrefix(text, "\uFEFF"), e)
	if err != nil {
		return nil, err
	}
	s := &statement{}
	switch {
	case p.accept("insert", "into"):
		p.insert(s)
	case p.accept("update"):
		p.update(s)
	case p.accept("delete", "from"):
		s.op = Delete
		p.source(s)
		p.conditions(s)
	default:
		p.unexpected()
	}
	p.accept(";")
	if p.at < len(p.tokens) {
		p.unexpected()
	}
	return s, p.err
}

// parseExpression is for the values in [Table.Set].
func parseExpression(text string, e engine.Engine) (expression, error) {
	p, err := newParser(text, e)
	if err != nil {
		return expression{}, err
	}
	x := p.value()
	if p.at < len(p.tokens) {
		p.unexpected()
	}
	return x, p.err
}

func newParser(text string, e engine.Engine) (*parser, error) {
	tokens, tooLarge := engine.CheckSize(text, e.Tokens)
	if tooLarge != "" {
		return nil, refuse(readonly.CodeLimit, "%s", tooLarge)
	}
	if !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		return nil, refuse(readonly.CodeSyntax, "The statement holds a NUL or bytes that are not UTF-8. Remove them.")
	}
	return &parser{text: text, tokens: tokens, dialect: e.Dialect()}, nil
}

func (p *parser) isMySQL() bool { return p.dialect.Name == "mysql" || p.dialect.Name == "mariadb" }

// token returns "" for one that is out of range.
func (p *parser) token(i int) string {
	if i < 0 || i >= len(p.tokens) {
		return ""
	}
	return p.text[p.tokens[i].Start:p.tokens[i].End]
}

// keyword returns token i in lower case, or "" if its place makes it a name.
func (p *parser) keyword(i int) string {
	if before := p.token(i - 1); before == "." || before == ":" {
		return ""
	}
	return lowerASCII(p.token(i))
}

func (p *parser) accept(words ...string) bool {
	for i, word := range words {
		if p.err != nil || p.keyword(p.at+i) != word {
			return false
		}
	}
	p.at += len(words)
	return true
}

func (p *parser) expect(word string) {
	if !p.accept(word) {
		p.unexpected()
	}
}

func (p *parser) fail(code readonly.Code, format string, args ...any) {
	if p.err == nil {
		p.err = refuse(code, format, args...)
	}
}

func (p *parser) unexpected() {
	if p.at >= len(p.tokens) {
		p.fail(readonly.CodeSyntax, "The statement ends too early. "+acceptedForms)
		return
	}
	p.fail(readonly.CodePolicy, "The statement is not supported from %.40q on. "+acceptedForms+
		" Joins, WITH, RETURNING, upserts and several statements are refused.", p.text[p.tokens[p.at].Start:])
}

// clauseWords cannot be a table's name or alias without quotes.
var clauseWords = engine.WordSet(`set where values value default select from using join inner left right cross natural straight_join
	on or order limit returning with indexed not partition overriding only ignore low_priority`)

// nameAt returns token i as a name, if it can be one.
func (p *parser) nameAt(i int) (string, bool) {
	text := p.token(i)
	if text == "" || p.tokens[i].Kind != engine.Word && p.tokens[i].Kind != engine.NameOrText {
		return "", false
	}
	switch first := text[:1]; {
	case len(text) > 2 && first == "[":
		return text[1 : len(text)-1], true
	case len(text) > 2 && (first == `"` || first == "`"):
		return strings.ReplaceAll(text[1:len(text)-1], first+first, first), true
	case strings.ContainsFunc(text, func(r rune) bool { return !isNameRune(r) }):
		return "", false
	case p.dialect.Name == "postgres":
		return lowerASCII(text), true
	}
	return text, true
}

func isNameRune(r rune) bool {
	return r >= utf8.RuneSelf || r == '_' || r == '$' || '0' <= r && r <= '9' || 'a' <= r|0x20 && r|0x20 <= 'z'
}

func lowerASCII(s string) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, s)
}

func (p *parser) name() string {
	name, ok := p.nameAt(p.at)
	if !ok || p.err != nil {
		p.unexpected()
		return ""
	}
	p.at++
	return name
}

func (p *parser) source(s *statement) {
	first := p.at
	if clauseWords[p.keyword(p.at)] {
		p.unexpected()
	}
	s.name = p.name()
	if p.accept(".") {
		s.schema, s.name = s.name, p.name()
	}
	if _, isName := p.nameAt(p.at); p.accept("as") || isName && s.op != Insert && !clauseWords[p.keyword(p.at)] {
		s.alias = p.name()
	}
	s.source = p.since(first)
}

func (p *parser) since(first int) string {
	if p.at <= first {
		return ""
	}
	return p.text[p.tokens[first].Start:p.tokens[p.at-1].End]
}

func (p *parser) insert(s *statement) {
	s.op = Insert
	p.source(s)
	if p.accept("default", "values") {
		s.assigned, s.expressions = []string{}, [][]expression{nil}
		return
	}
	if p.accept("(") {
		s.assigned = listOf(p, p.name)
		p.expect(")")
	}
	if !p.isMySQL() || !p.accept("value") {
		p.expect("values")
	}
	s.expressions = listOf(p, func() []expression {
		p.expect("(")
		defer p.expect(")")
		return listOf(p, p.value)
	})
}

func listOf[T any](p *parser, item func() T) []T {
	items := []T{item()}
	for p.accept(",") {
		items = append(items, item())
	}
	return items
}

func (p *parser) update(s *statement) {
	s.op = Update
	p.source(s)
	p.expect("set")
	assigned := map[string]bool{}
	s.expressions = [][]expression{listOf(p, func() expression {
		name := p.name()
		if p.isMySQL() && (name == s.alias || s.alias == "" && name == s.name) && p.accept(".") {
			name = p.name()
		}
		p.expect("=")
		x := p.value()
		if i := slices.IndexFunc(x.names, func(name string) bool { return assigned[name] }); i >= 0 && p.isMySQL() {
			p.fail(readonly.CodePolicy, "The value for %.64q uses %.64q, which is set before it, and this database would take its new value there. "+
				"Put that assignment last, and compute every value from the old row.", name, x.names[i])
		}
		s.assigned, assigned[strings.ToLower(name)] = append(s.assigned, name), true
		return x
	})}
	p.conditions(s)
}

var randomFunctions = engine.WordSet(`random rand randomblob random_normal random_bytes uuid uuid_short gen_random_uuid uuidv4 uuidv7`)

func (p *parser) conditions(s *statement) {
	first := p.at
	if p.accept("where") {
		s.where = p.expression().text
	}
	if p.isMySQL() && p.accept("order", "by") {
		start := p.at
		listOf(p, p.expression)
		s.orderBy = p.since(start)
	}
	if p.isMySQL() && p.accept("limit") {
		count := p.expression()
		s.limit = count.text
		if !count.literal && count.parameter == "" {
			p.fail(readonly.CodeSyntax, "LIMIT takes one number here.")
		}
	}
	for i := first; i < p.at; i++ {
		if randomFunctions[p.keyword(i)] && p.token(i+1) == "(" {
			p.fail(readonly.CodePolicy, "Rows that are picked at random would differ from the preview's. Select their keys first, and name those.")
		}
	}
}

func (p *parser) value() expression {
	if p.accept("default") {
		if p.dialect.Name == "sqlite" {
			p.fail(readonly.CodeSyntax, "SQLite has no DEFAULT as a value. In an INSERT, leave the column out.")
		}
		return expression{isDefault: true}
	}
	return p.expression()
}

var (
	expressionEnds = engine.WordSet(`, ; where from order limit returning`)
	queryStarts    = engine.WordSet(`select with values table`)
	// No engine allows an aggregate in a write, but in the SELECT it would pass.
	aggregates = engine.WordSet(`count sum total avg min max group_concat string_agg array_agg bit_and bit_or bit_xor bool_and bool_or
		std stddev stddev_pop stddev_samp variance var_pop var_samp any_value median percentile percentile_cont percentile_disc
		json_arrayagg json_objectagg json_group_array json_group_object jsonb_group_array jsonb_group_object`)
)

// expression reads up to the next comma, closing parenthesis or clause.
func (p *parser) expression() expression {
	var x expression
	first, depth, subquery := p.at, 0, 0 // subquery is the depth of the outermost one that is open
	for ; p.err == nil && p.at < len(p.tokens); p.at++ {
		word, kind := p.keyword(p.at), p.tokens[p.at].Kind
		if depth == 0 && (kind == engine.Close || expressionEnds[word] && p.keyword(p.at-1) != "distinct") {
			break
		}
		switch {
		case kind == engine.Open:
			depth++
		case kind == engine.Close:
			depth--
			if depth < subquery {
				subquery = 0
			}
		case subquery > 0:
		case depth == 0 && (word == "select" || p.at == first && queryStarts[word]):
			p.unexpected()
		case queryStarts[word] && p.token(p.at-1) == "(":
			subquery = depth
		case word == "over" && p.token(p.at-1) == ")", aggregates[word] && p.token(p.at+1) == "(" && !p.isScalarExtreme():
			p.fail(readonly.CodeSyntax, "A write can have an aggregate or a window function only inside a subquery.")
		}
		if name, ok := p.nameAt(p.at); ok && p.token(p.at-1) != ":" && p.token(p.at+1) != "(" {
			x.names = append(x.names, strings.ToLower(name))
		}
	}
	if p.at == first || depth > 0 {
		p.unexpected()
	}
	x.text = p.since(first)
	if p.err != nil {
		return x
	}
	if name, ok := strings.CutPrefix(x.text, ":"); ok && !strings.ContainsFunc(name, func(r rune) bool { return !isNameRune(r) }) {
		x.parameter = name
	}
	x.literal = x.parameter == "" && p.at == first+1 && (p.tokens[first].Kind == engine.Literal || p.keyword(first) == "null")
	return x
}

// isScalarExtreme reports whether the call at hand is SQLite's min or max of
// several arguments.
func (p *parser) isScalarExtreme() bool {
	if word := p.keyword(p.at); word != "min" && word != "max" {
		return false
	}
	for i, depth := p.at+2, 0; i < len(p.tokens) && depth >= 0; i++ {
		switch {
		case p.tokens[i].Kind == engine.Open:
			depth++
		case p.tokens[i].Kind == engine.Close:
			depth--
		case depth == 0 && p.token(i) == ",":
			return true
		}
	}
	return false
}
