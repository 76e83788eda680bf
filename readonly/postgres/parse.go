package postgres

import (
	"errors"
	"slices"
	"strings"

	"github.com/sqlc-dev/oliphant"
	"github.com/sqlc-dev/oliphant/ast"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/readonly"
	"github.com/mcpguard/mcpguard/readonly/internal/sqlconn"
)

// An origin says where a statement comes from, and so what it may contain.
type origin int

const (
	fromModel   origin = iota // under a policy
	fromHandler               // through the connection: any table, type and operator
	fromView                  // as the server prints a view
)

// A walker checks a parse tree and builds its neutral form. It knows each node
// by name and refuses all others. After the first error its results are void.
type walker struct {
	*statement
	origin origin
	// scalars holds the FROM functions in scope that may return a bare value.
	scalars []scalarSource
	err     error
}

func (w *walker) fail(err error) {
	if w.err == nil {
		w.err = err
	}
}

func (w *walker) refuse(format string, args ...any) {
	if w.err == nil {
		w.err = sqlconn.Errorf(readonly.CodePolicy, format, args...)
	}
}

// refuseWrite overrides any other error, since it is the one to tell first.
func (w *walker) refuseWrite() { w.err = sqlconn.ErrWrite() }

func (w *walker) refuseNode(n *ast.Node) {
	m := n.ProtoReflect()
	w.refuse("The query uses a construct that is not allowed (%s). Write it another way.",
		m.WhichOneof(m.Descriptor().Oneofs().Get(0)).JSONName())
}

// tree is the one way to the parser, and bounds its work.
func (s *source) tree() (*ast.ParseResult, error) {
	if err := s.checkParseWork(); err != nil {
		return nil, err
	}
	tree, err := oliphant.Parse(s.text)
	if err != nil {
		return nil, syntaxError(err.Error())
	}
	return tree, nil
}

// scanError gives an error of scan its code.
func scanError(err error) error {
	if _, ours := errors.AsType[*readonly.Error](err); ours {
		return err
	}
	return syntaxError(err.Error())
}

// parse accepts one read.
func parse(text string, from origin, extra []string) (*statement, error) {
	src, err := scan(text)
	if err != nil {
		return nil, scanError(err)
	}
	return src.parse(from, extra)
}

func (s *source) parse(from origin, extra []string) (*statement, error) {
	tree, err := s.tree()
	switch {
	case err != nil:
		return nil, err
	case len(tree.Stmts) == 0:
		return nil, sqlconn.ErrEmpty()
	case len(tree.Stmts) > 1:
		return nil, sqlconn.ErrWrite()
	}
	w := &walker{statement: &statement{source: s, mentioned: map[string]bool{}, extra: extra}, origin: from}
	root := tree.Stmts[0].Stmt
	if from == fromHandler {
		if root.GetVariableShowStmt() != nil {
			return w.statement, nil
		}
		if explain := root.GetExplainStmt(); explain != nil && !slices.ContainsFunc(explain.Options, isAnalyze) {
			root = explain.Query
		}
	} else if s.hasHint {
		w.refuse("Planner hints are not allowed. Remove the /*+ */ comment.")
	}
	w.query = w.subquery(root)
	if w.err != nil {
		return nil, w.err
	}
	w.limited = root.GetSelectStmt().LimitCount != nil
	return w.statement, nil
}

func isAnalyze(option *ast.Node) bool { return option.GetDefElem().GetDefname() == "analyze" }

// admit is the check on every statement that a handler sends.
func admit(text string, extra ...string) error {
	_, err := parse(text, fromHandler, extra)
	return err
}

// names returns the parts of a dotted name or a list of names.
func names(nodes []*ast.Node) []string {
	if len(nodes) == 0 {
		return nil
	}
	parts := make([]string, len(nodes))
	for i, n := range nodes {
		parts[i] = n.GetString_().GetSval()
	}
	return parts
}

// builtin returns the name if it is unqualified or in pg_catalog, and else "".
func builtin(parts []string) string {
	if len(parts) == 1 || len(parts) == 2 && parts[0] == "pg_catalog" {
		return parts[len(parts)-1]
	}
	return ""
}

// A reference is a function or type outside the built-in lists, which the rewrite
// has to give its schema.
type reference struct {
	schema, name string // the schema is empty if the policy does not give it
	token        int
}

// listed reports whether the policy adds this name to the built-in ones, and
// returns the schema that it gives, if any.
func (w *walker) listed(parts []string) (schema string, ok bool) {
	for _, entry := range w.extra {
		schema, name := splitEntry(entry)
		// A handler's text is sent as it is, so nothing would give a bare name the entry's schema.
		bare := len(parts) == 1 && w.origin != fromHandler
		if spells(name, parts[len(parts)-1]) && (bare || len(parts) <= 2 && schema == "" || len(parts) == 2 && spells(schema, parts[0])) {
			w.usesExtra = true
			return fold(schema), true
		}
	}
	return "", false
}

func splitEntry(entry string) (schema, name string) {
	if schema, name, qualified := strings.Cut(entry, "."); qualified {
		return schema, name
	}
	return "", entry
}

// refersToListed is listed for a function or a type at a location.
func (w *walker) refersToListed(parts []string, location int32) bool {
	schema, ok := w.listed(parts)
	if ok && len(parts) == 1 {
		w.references = append(w.references, reference{schema, parts[0], w.at(location)})
	}
	return ok
}

func spells(written, name string) bool { return written == name || fold(written) == name }

// fold reads a name as SQL does.
func fold(written string) string {
	if unquoted := strings.Trim(written, `"`); unquoted != written {
		return unquoted
	}
	return strings.ToLower(written)
}

func (w *walker) function(parts []string, location int32) {
	name := builtin(parts)
	w.readsSettings = w.readsSettings || name == "current_setting"
	if functions[name] || w.origin == fromHandler && sessionFunctions[name] || w.refersToListed(parts, location) {
		return
	}
	w.refuse("The function %s is not allowed. Use PostgreSQL's standard functions on values instead.", shorten(strings.Join(parts, ".")))
}

func (w *walker) operator(name []*ast.Node) {
	if len(name) == 0 || w.origin == fromHandler {
		return
	}
	parts := names(name)
	if _, listed := w.listed(parts); listed || operators[builtin(parts)] {
		return
	}
	w.refuse("The operator %s is not allowed. Use PostgreSQL's built-in operators instead.", shorten(strings.Join(parts, ".")))
}

func (w *walker) typeName(t *ast.TypeName) {
	if t == nil {
		return
	}
	for _, modifier := range t.Typmods {
		if modifier.GetAConst() == nil && len(modifier.GetColumnRef().GetFields()) != 1 {
			w.refuse("A type's modifiers must be constants.")
		}
	}
	parts := names(t.Names)
	if w.origin != fromModel || types[builtin(parts)] || w.refersToListed(parts, t.Location) {
		return
	}
	w.casts = append(w.casts, cast{parts, w.at(t.Location)})
}

// A cast names a type that is allowed only if a column in reach has it.
type cast struct {
	parts []string
	token int
}

// constant returns the value of an integer literal.
func constant(n *ast.Node) (int, bool) {
	i := n.GetAConst().GetIval()
	return int(i.GetIval()), i != nil
}

func compute(args ...*engine.Expr) *engine.Expr { return engine.Combine(engine.Compute, args...) }
