package sqlite

import (
	"strings"

	"github.com/sqlc-dev/meyer/ast"
	"github.com/sqlc-dev/meyer/lexer"
	"github.com/sqlc-dev/meyer/parser"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

// viewDefinition returns nothing for a view that the policy would not accept as a query.
func viewDefinition(ddl string) (q *engine.Query, sql string) {
	parsed, _ := parser.ParseStatement(ddl)
	view, ok := parsed.(*ast.CreateViewStmt)
	if !ok {
		return nil, ""
	}
	s := &statement{sql: ddl}
	if q := s.selectStmt(view.Select); s.refusal == nil {
		return q, ddl[view.Select.Pos():]
	}
	return nil, ""
}

// describeVirtual says where a virtual table's rows come from. Only full-text
// and R*Tree tables are known to keep their own.
func describeVirtual(r *engine.Relation, ddl string) {
	r.View = true
	parsed, _ := parser.ParseStatement(ddl)
	table, ok := parsed.(*ast.CreateVirtualTableStmt)
	if !ok {
		return
	}
	switch fold(table.Module.Name) {
	case "rtree", "rtree_i32", "geopoly":
		r.View = false
	case "fts5":
		options := map[string]string{}
		for _, arg := range table.Args {
			if key, value, ok := strings.Cut(arg, "="); ok {
				options[fold(strings.TrimSpace(key))] = unquote(strings.TrimSpace(value))
			}
		}
		content := ""
		for key, value := range options {
			if strings.HasPrefix("content", key) { //nolint:gocritic // FTS5 takes any prefix of an option's name
				content = value
			}
		}
		r.View = content != ""
		if r.View {
			r.Definition = indexOver(r, content, options["content_rowid"])
		}
	}
}

// indexOver describes a full-text index on another table. It can be searched by
// any of its columns, so none of them merely passes through.
func indexOver(r *engine.Relation, content, rowid string) *engine.Query {
	searched := &engine.Expr{}
	if rowid != "" {
		searched.Args = append(searched.Args, &engine.Expr{Kind: engine.ColumnRef, Name: rowid})
	}
	q := &engine.Query{From: []*engine.Source{{Table: &engine.Table{Name: content}}}, Where: searched}
	for _, column := range r.Columns {
		q.Items = append(q.Items, engine.Item{})
		if !column.Invisible {
			searched.Args = append(searched.Args, &engine.Expr{Kind: engine.ColumnRef, Name: column.Name})
		}
	}
	return q
}

// definitionOf returns a column's part of a CREATE TABLE, or all of it if that
// cannot be found.
func definitionOf(column, ddl string) string {
	parsed, _ := parser.ParseStatement(ddl)
	if table, ok := parsed.(*ast.CreateTableStmt); ok {
		for _, def := range table.Columns {
			if def.Name.Name == column {
				return ddl[def.Name.End():def.End()]
			}
		}
	}
	return ddl
}

// mentioned returns the columns of r whose names occur as tokens in text.
func mentioned(r *engine.Relation, text string) []string {
	words := map[string]bool{}
	for _, t := range lexer.Lex(text) {
		words[fold(unquote(t.Text(text)))] = true
	}
	var columns []string
	for _, column := range r.Columns {
		if words[fold(column.Name)] {
			columns = append(columns, column.Name)
		}
	}
	return columns
}

func unquote(word string) string {
	if len(word) < 2 || !strings.ContainsRune("'\"`[", rune(word[0])) {
		return word
	}
	inner, mark := word[1:len(word)-1], word[:1]
	if mark == "[" {
		return inner
	}
	return strings.ReplaceAll(inner, mark+mark, mark)
}
