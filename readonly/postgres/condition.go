package postgres

import (
	"cmp"
	"strconv"

	"github.com/sqlc-dev/oliphant/ast"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

// condition is nil only for a clause that is absent.
func (w *walker) condition(n *ast.Node) *engine.Expr {
	if n == nil {
		return nil
	}
	return cmp.Or(w.expr(n), &engine.Expr{})
}

var testOperators = map[string]engine.Op{
	"=": engine.Equals, "<": engine.Less, "<=": engine.AtMost, ">": engine.Greater, ">=": engine.AtLeast,
}

// test returns n as a comparison of a column with plain literals, if it is one.
// left and right are its operands.
func (w *walker) test(n *ast.A_Expr, left, right *engine.Expr) *engine.Expr {
	name := names(n.Name)
	// With a schema, the operator may not be the one that a copy of the test would get.
	if _, listed := w.listed(name); listed || len(name) != 1 {
		return nil
	}
	op, column, operands := testOperators[name[0]], left, n.Rexpr.GetList().GetItems()
	switch {
	case n.Kind == ast.A_Expr_Kind_AEXPR_BETWEEN:
		op = engine.Between
	case n.Kind == ast.A_Expr_Kind_AEXPR_IN && op == engine.Equals:
		op = engine.In
	case n.Kind != ast.A_Expr_Kind_AEXPR_OP || op == "":
		return nil
	case n.Lexpr.GetColumnRef() != nil:
		operands = []*ast.Node{n.Rexpr}
	default:
		op, column, operands = op.Flipped(), right, []*ast.Node{n.Lexpr}
	}
	if column == nil || column.Kind != engine.ColumnRef {
		return nil
	}
	values := make([]engine.Value, len(operands))
	for i, operand := range operands {
		values[i] = literal(operand)
		if values[i].Kind == engine.Null {
			return nil
		}
	}
	return engine.NewTest(column, op, values...)
}

// literal returns the value of a string, number or boolean, and else NULL.
func literal(n *ast.Node) engine.Value {
	switch c := n.GetAConst(); {
	case c.GetSval() != nil:
		return engine.Value{Kind: engine.Text, Text: c.GetSval().Sval}
	case c.GetIval() != nil:
		return engine.Number(strconv.Itoa(int(c.GetIval().Ival)))
	case c.GetFval() != nil:
		return engine.Number(c.GetFval().Fval)
	case c.GetBoolval() != nil:
		return engine.Value{Kind: engine.Boolean, Text: strconv.FormatBool(c.GetBoolval().Boolval)}
	default:
		return engine.Value{}
	}
}

// noteUntyped takes the operands of something that accepts any type. The server
// reads a string there as text, but refuses a parameter that has no type.
func (w *walker) noteUntyped(operands ...*ast.Node) {
	for _, n := range operands {
		if _, ok := literal(n).Placeholder(); ok {
			w.untyped = append(w.untyped, w.at(n.GetAConst().Location))
		}
	}
}
