package postgres

import (
	"github.com/sqlc-dev/oliphant/ast"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

// jsonExpr handles the SQL/JSON syntax of PostgreSQL 16 and later.
func (w *walker) jsonExpr(node *ast.Node) *engine.Expr {
	switch n := node.GetNode().(type) {
	case *ast.Node_JsonValueExpr:
		return w.jsonValue(n.JsonValueExpr)
	case *ast.Node_JsonArgument:
		return w.jsonValue(n.JsonArgument.Val)
	case *ast.Node_JsonKeyValue:
		return w.jsonPair(n.JsonKeyValue)
	case *ast.Node_JsonIsPredicate:
		return w.all(n.JsonIsPredicate.Expr)
	case *ast.Node_JsonObjectConstructor:
		return w.returning(n.JsonObjectConstructor.Output, w.all(n.JsonObjectConstructor.Exprs...))
	case *ast.Node_JsonArrayConstructor:
		return w.returning(n.JsonArrayConstructor.Output, w.all(n.JsonArrayConstructor.Exprs...))
	case *ast.Node_JsonArrayQueryConstructor:
		c := n.JsonArrayQueryConstructor
		return w.returning(c.Output, &engine.Expr{Kind: engine.Subquery, Query: w.subquery(c.Query)})
	case *ast.Node_JsonParseExpr:
		return w.returning(n.JsonParseExpr.Output, w.jsonValue(n.JsonParseExpr.Expr))
	case *ast.Node_JsonScalarExpr:
		return w.returning(n.JsonScalarExpr.Output, w.expr(n.JsonScalarExpr.Expr))
	case *ast.Node_JsonSerializeExpr:
		return w.returning(n.JsonSerializeExpr.Output, w.jsonValue(n.JsonSerializeExpr.Expr))
	case *ast.Node_JsonObjectAgg:
		return w.jsonAggregate(n.JsonObjectAgg.Constructor, w.jsonPair(n.JsonObjectAgg.Arg))
	case *ast.Node_JsonArrayAgg:
		return w.jsonAggregate(n.JsonArrayAgg.Constructor, w.jsonValue(n.JsonArrayAgg.Arg))
	case *ast.Node_JsonFuncExpr:
		f := n.JsonFuncExpr
		return w.returning(f.Output, w.jsonValue(f.ContextItem), w.all(f.Passing...),
			w.all(f.Pathspec, f.OnEmpty.GetExpr(), f.OnError.GetExpr()))
	}
	w.refuseNode(node)
	return nil
}

func (w *walker) jsonValue(v *ast.JsonValueExpr) *engine.Expr { return w.all(v.GetRawExpr()) }

func (w *walker) jsonPair(p *ast.JsonKeyValue) *engine.Expr {
	return compute(w.expr(p.Key), w.jsonValue(p.Value))
}

func (w *walker) jsonAggregate(c *ast.JsonAggConstructor, arg *engine.Expr) *engine.Expr {
	return w.returning(c.Output, arg, w.expr(c.AggFilter), w.all(c.AggOrder...), w.window(c.Over))
}

func (w *walker) returning(output *ast.JsonOutput, args ...*engine.Expr) *engine.Expr {
	w.typeName(output.GetTypeName())
	return compute(args...)
}
