package postgres

import (
	"slices"
	"strings"

	"github.com/sqlc-dev/oliphant/ast"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/readonly"
	"github.com/mcpguard/mcpguard/readonly/internal/sqlconn"
)

// The operators of citext are outside pg_catalog. Without them the server
// does not fail, as for other types: it casts to text, and silently minds the case.
// So a plain comparison is given the extension's operator, and any other is refused.

// citextTypesSQL lists the type and the domains over it, with the extension's schema.
const citextTypesSQL = `
WITH RECURSIVE t(oid, schema) AS (
	SELECT y.oid, n.nspname FROM pg_extension e JOIN pg_namespace n ON n.oid = e.extnamespace
		JOIN pg_type y ON y.typnamespace = n.oid AND y.typname = 'citext'
	WHERE e.extname = 'citext' AND ` + userSchema + `
	UNION SELECT d.oid, t.schema FROM t JOIN pg_type d ON d.typbasetype = t.oid)
SELECT format_type(oid, NULL), schema FROM t`

var (
	// orderOperators ignore case between two citext values, and patternOperators
	// whenever the left one is.
	orderOperators   = engine.WordSet("= <> < <= > >=")
	patternOperators = engine.WordSet("~~ !~~ ~ !~")
	// keepsType holds the functions that return one of their first argument's values.
	keepsType = engine.WordSet("any_value array_agg first_value lag last_value lead max min nth_value unnest")
)

// A caseFolder edits the comparisons of one statement.
type caseFolder struct {
	*editor
	schema  string
	columns map[*ast.ColumnRef]bool // those of the type, or arrays of it
}

func (s *statement) compareCitext(ed *editor, d *details) error {
	if len(d.citextTypes) == 0 {
		return nil
	}
	f := caseFolder{ed, d.citextSchema, map[*ast.ColumnRef]bool{}}
	for _, c := range s.columns {
		f.columns[c.node] = d.citextTypes[strings.TrimSuffix(c.Type, "[]")]
	}
	if s.joinsByName(d.citextTypes) || slices.ContainsFunc(s.comparisons, func(n *ast.Node) bool { return !f.settle(n) }) {
		return sqlconn.Errorf(readonly.CodePolicy, "This comparison of a citext value would not ignore case here. "+
			"Compare the column itself with strings or another column, or write lower(value::text) on both sides.")
	}
	return nil
}

// compare spells a condition inside a derived table.
func (d *details) compare(c engine.Condition) string {
	if !d.citextTypes[c.Column.Type] {
		return c.SQL(dialect)
	}
	typeName := quote(d.citextSchema) + ".citext"
	column := func(op engine.Op) string {
		return quote(c.Column.Name) + "::" + typeName + " " + qualifiedOperator(d.citextSchema, string(op)) + " "
	}
	values := make([]string, len(c.Values))
	for i, v := range c.Values {
		values[i] = string(v)
	}
	switch c.Op {
	case engine.In:
		return column(engine.Equals) + "ANY (ARRAY[" + strings.Join(values, ", ") + "]::" + typeName + "[])"
	case engine.Between:
		return column(engine.AtLeast) + values[0] + " AND " + column(engine.AtMost) + values[1]
	default:
		return column(c.Op) + values[0]
	}
}

// joinsByName reports whether USING or NATURAL could join on a column of these types.
func (s *statement) joinsByName(types map[string]bool) bool {
	seen := map[string]bool{}
	for _, t := range s.tables {
		if t.Binding == nil {
			continue
		}
		for _, c := range t.Binding.Columns {
			if c.Mask != engine.Clear || !types[c.Type] {
				continue
			}
			if slices.Contains(s.using, c.Name) || s.hasNaturalJoin && seen[c.Name] {
				return true
			}
			seen[c.Name] = true
		}
	}
	return false
}

// settle reports whether a comparison now gives what it would on a direct connection.
func (f caseFolder) settle(node *ast.Node) bool {
	if sub := node.GetSubLink(); sub != nil {
		return !f.foldsCase(sub.Testexpr, node)
	}
	if c := node.GetCaseExpr(); c != nil {
		whens := &ast.List{}
		for _, when := range c.Args {
			whens.Items = append(whens.Items, when.GetCaseWhen().Expr)
		}
		return !f.foldsCase(c.Arg, &ast.Node{Node: &ast.Node_List{List: whens}})
	}
	n := node.GetAExpr()
	operator := builtin(names(n.Name))
	switch {
	case patternOperators[operator]:
		if !f.isCitext(n.Lexpr) {
			return true
		}
	case !orderOperators[operator] && !strings.Contains(operator, "BETWEEN"), !f.foldsCase(n.Lexpr, n.Rexpr):
		return true
	}

	// The operands are single terms, so the operator's new precedence changes nothing.
	first, qualified := f.at(n.Location), "OPERATOR("+quote(f.schema)+"."+operator+")"
	last := first
	if f.kind(first) == ast.Token_NOT {
		last++
	}
	switch {
	case f.kind(first) == ast.Token_OPERATOR:
		return true // the query asks for the built-in one
	case n.Kind == ast.A_Expr_Kind_AEXPR_OP, n.Kind == ast.A_Expr_Kind_AEXPR_LIKE:
		f.replace(first, last, qualified)
		return f.castTerm(n.Lexpr) && f.castTerm(n.Rexpr)
	case n.Kind == ast.A_Expr_Kind_AEXPR_IN:
		items := n.Rexpr.GetList().GetItems()
		end := last + 1 + 2*len(items)
		if slices.ContainsFunc(items, func(item *ast.Node) bool { return !isString(item) }) || f.kind(end) != closeParen ||
			f.at(items[len(items)-1].GetAConst().Location) != end-1 {
			return false
		}
		quantifier := " ANY (ARRAY["
		if operator == "<>" {
			quantifier = " ALL (ARRAY["
		}
		f.replace(first, last+1, qualified+quantifier)
		f.replace(end, end, "]::"+f.typeName()+"[])")
		return f.castTerm(n.Lexpr)
	}
	return false
}

func (f caseFolder) typeName() string { return quote(f.schema) + ".citext" }

// castTerm makes a column match the extension's operator exactly, so that no other
// in its schema can be chosen. A string takes the type of the other side.
func (f caseFolder) castTerm(n *ast.Node) bool {
	ref := n.GetColumnRef()
	if !f.columns[ref] {
		return isString(n)
	}
	last := f.nameEnd(f.at(ref.Location), len(ref.Fields))
	f.replace(last, last, f.pieces[last]+"::"+f.typeName())
	return true
}

func isString(n *ast.Node) bool { return n.GetAConst().GetSval() != nil }

// foldsCase reports whether x = y ignores case. Against text, citext does not.
func (f caseFolder) foldsCase(x, y *ast.Node) bool {
	untyped := func(n *ast.Node) bool { return slices.ContainsFunc(alternatives(n), isString) }
	return f.isCitext(x) && (f.isCitext(y) || untyped(y)) || untyped(x) && f.isCitext(y)
}

func (f caseFolder) isCitext(n *ast.Node) bool {
	return slices.ContainsFunc(alternatives(n), func(n *ast.Node) bool {
		cast := names(n.GetTypeCast().GetTypeName().GetNames())
		return f.columns[n.GetColumnRef()] || len(cast) > 0 && cast[len(cast)-1] == "citext"
	})
}

// alternatives returns the expressions whose values, and so types, n passes on.
func alternatives(node *ast.Node) (found []*ast.Node) {
	var parts []*ast.Node
	switch n := node.GetNode().(type) {
	case *ast.Node_List:
		parts = n.List.Items
	case *ast.Node_RowExpr:
		parts = n.RowExpr.Args
	case *ast.Node_CoalesceExpr:
		parts = n.CoalesceExpr.Args
	case *ast.Node_MinMaxExpr:
		parts = n.MinMaxExpr.Args
	case *ast.Node_CaseExpr:
		parts = append(slices.Clip(n.CaseExpr.Args), n.CaseExpr.Defresult)
	case *ast.Node_CaseWhen:
		parts = []*ast.Node{n.CaseWhen.Result}
	case *ast.Node_AIndirection:
		parts = []*ast.Node{n.AIndirection.Arg}
	case *ast.Node_ResTarget:
		parts = []*ast.Node{n.ResTarget.Val}
	case *ast.Node_SubLink:
		first := n.SubLink.Subselect.GetSelectStmt()
		for first.GetLarg() != nil {
			first = first.Larg
		}
		parts = first.GetTargetList()
	case *ast.Node_FuncCall:
		if keepsType[builtin(names(n.FuncCall.Funcname))] {
			parts = n.FuncCall.Args[:min(1, len(n.FuncCall.Args))]
		}
	default:
		return []*ast.Node{node}
	}
	for _, part := range parts {
		found = append(found, alternatives(part)...)
	}
	return found
}
