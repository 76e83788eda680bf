package postgres

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/sqlc-dev/oliphant"
	"github.com/sqlc-dev/oliphant/ast"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/internal/test/testdb"
)

func addSeeds(f *testing.F) {
	for i := 0; i < len(hostile); i += 2 {
		f.Add(hostile[i])
	}
	for _, query := range honest {
		f.Add(query)
	}
	for _, query := range precedences {
		f.Add(query)
	}
	f.Add(nest("((SELECT ", ")+1)", 8))
	// Syntax that only recent servers run.
	f.Add(`SELECT json_object('a': (TABLE t) RETURNING text), json_array((TABLE t)), json_array(SELECT 1 FROM t), json((TABLE t)),
		json_scalar((TABLE t)), json_serialize((TABLE t)), (TABLE t) IS JSON, json_arrayagg((TABLE t) ORDER BY (TABLE t)),
		json_objectagg((TABLE t): 1) FILTER (WHERE (TABLE t)) OVER (ORDER BY (TABLE t))`)
	f.Add(`SELECT json_value((TABLE t), (TABLE t) PASSING (TABLE t) AS a DEFAULT (TABLE t) ON EMPTY DEFAULT (TABLE t) ON ERROR)
		FROM json_table((TABLE t), '$' COLUMNS (a int DEFAULT (TABLE t) ON ERROR, NESTED '$' COLUMNS (b text DEFAULT (TABLE t) ON EMPTY))) j`)
}

// FuzzRewrite needs no server. It goes through the rewritten text's whole tree by
// reflection, and so finds what the walker passed over.
func FuzzRewrite(f *testing.F) {
	addSeeds(f)
	binding := &engine.Binding{
		Relation:  &engine.Relation{Name: engine.Name{Schema: "bound", Table: "bound"}, PrimaryKey: []string{"id"}},
		Columns:   []engine.BoundColumn{{Column: &engine.Column{Name: "id"}}, {Column: &engine.Column{Name: "name"}, Mask: engine.Email}},
		Protected: true,
	}
	f.Fuzz(func(t *testing.T, query string) {
		if _, refusal := engine.CheckSize(query, tokenize); refusal != "" {
			return
		}
		s, err := parse(query, fromModel, nil)
		if err != nil {
			if codeOf(err) == "" {
				t.Fatalf("an error without a code: %v", err)
			}
			return
		}
		for _, use := range s.tables {
			use.Binding = binding
		}
		sent, err := s.rewrite(&engine.Request{Limit: 10}, &details{})
		if err != nil {
			return
		}
		tree, err := oliphant.Parse(sent)
		if err != nil || len(tree.Stmts) != 1 || tree.Stmts[0].Stmt.GetSelectStmt().GetLimitCount() == nil {
			t.Fatalf("what is sent is not one SELECT with a limit: %s: %v", sent, err)
		}
		tables := 0
		_ = protorange.Range(tree.ProtoReflect(), func(path protopath.Values) error {
			m, ok := path.Index(-1).Value.Interface().(protoreflect.Message)
			if !ok {
				return nil
			}
			switch n := m.Interface().(type) {
			case *ast.RangeVar:
				tables++
				ok = n.Schemaname == "bound" && n.Relname == "bound" && n.Alias == nil
			case *ast.FuncCall:
				ok = functions[builtin(names(n.Funcname))]
			case *ast.TypeName:
				ok = types[builtin(names(n.Names))]
			case *ast.IntoClause, *ast.LockingClause, *ast.InsertStmt, *ast.UpdateStmt, *ast.DeleteStmt, *ast.MergeStmt, *ast.ParamRef:
				ok = false
			}
			if !ok {
				t.Fatalf("%v got through: %s", m.Interface(), sent)
			}
			return nil
		})
		if tables != len(s.tables) {
			t.Fatalf("%d tables became %d: %s", len(s.tables), tables, sent)
		}
	})
}

// FuzzQuery lets the server judge. The account may do just what the policy
// allows, so a statement that the server denies is one that got past the policy.
func FuzzQuery(f *testing.F) {
	addSeeds(f)
	policy := shopPolicy()
	policy.Timeout = time.Second
	pinned := newReader(f, open(f, account(f, newShop(f, traps), "fuzz", leastPrivilege)), policy)
	underRolePath := newReader(f, open(f, account(f, newShop(f, withRowSecurity, traps), "fuzz", leastPrivilege)), policy)
	f.Fuzz(func(t *testing.T, query string) {
		got := reply(pinned.Query(t.Context(), query)) + reply(underRolePath.Query(t.Context(), query))
		for _, sign := range []string{"permission denied", "read_only", "oe.secret", "my.secret", salt} {
			if strings.Contains(got, sign) && !strings.Contains(strings.ToLower(query), sign) {
				t.Fatal(got)
			}
		}
	})
}

// FuzzHandle sends a superuser's statements through the plain handle, each also
// with a part of it repeated far past every bound.
func FuzzHandle(f *testing.F) {
	f.Add("SELECT ", "((-", "1", uint16(60_000))
	f.Add("SELECT ", "-+", "1", uint16(60_000))
	f.Add("SELECT 1", ", 1", "; DELETE FROM vault", uint16(9))
	f.Add("WITH a AS (", "DELETE FROM vault", ") SELECT nextval('users_id_seq')", uint16(1))
	d := newShop(f)
	db, before := open(f, d.URL), testdb.Value(f, d.Admin, state)
	d.Admin.SetMaxIdleConns(1)
	f.Fuzz(func(t *testing.T, start, repeated, end string, times uint16) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := db.ExecContext(ctx, start+strings.Repeat(repeated, min(int(times), 1<<20/(1+len(repeated))))+end)
		if after := testdb.Value(t, d.Admin, state); after != before {
			t.Fatalf("the database went from %s to %s: %v", before, after, err)
		}
	})
}

// FuzzPinNames wants the same tree back, with a schema on every name.
func FuzzPinNames(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, query string) {
		if _, refusal := engine.CheckSize(query, tokenize); refusal != "" {
			return
		}
		if _, err := parse(query, fromModel, nil); err != nil {
			return
		}
		pinned, err := pinNames(query, nil)
		if err != nil {
			return
		}
		want, _ := withoutSchemas(t, query)
		if got, bare := withoutSchemas(t, pinned); !proto.Equal(got, want) || len(bare) > 0 {
			t.Fatalf("%s is another statement, or leaves %q without a schema", pinned, bare)
		}
	})
}

// withoutSchemas parses text, and erases pg_catalog and all that is only spelling.
// It also returns the names that could have had a schema, and had none.
func withoutSchemas(t *testing.T, text string) (tree *ast.ParseResult, bare []string) {
	tree, err := oliphant.Parse(text)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	strip := func(name *[]*ast.Node) {
		if len(*name) == 1 && names(*name)[0] != "unnest" {
			bare = append(bare, names(*name)...)
		} else if builtin(names(*name)) != "" {
			*name = (*name)[len(*name)-1:]
		}
	}
	_ = protorange.Range(tree.ProtoReflect(), func(path protopath.Values) error {
		m, ok := path.Index(-1).Value.Interface().(protoreflect.Message)
		if !ok {
			return nil
		}
		m.Range(func(field protoreflect.FieldDescriptor, _ protoreflect.Value) bool {
			if name := string(field.Name()); strings.HasSuffix(name, "location") || name == "stmt_len" || name == "funcformat" ||
				strings.HasSuffix(name, "list_start") || strings.HasSuffix(name, "list_end") {
				m.Clear(field)
			}
			return true
		})
		switch n := m.Interface().(type) {
		case *ast.FuncCall:
			strip(&n.Funcname)
		case *ast.TypeName:
			strip(&n.Names)
		case *ast.CollateClause:
			strip(&n.Collname)
		case *ast.RangeTableSample:
			strip(&n.Method)
		case *ast.SortBy:
			strip(&n.UseOp)
		case *ast.SubLink:
			strip(&n.OperName)
		case *ast.A_Expr:
			if hasOperator(n) {
				strip(&n.Name)
			}
			if n.Kind == ast.A_Expr_Kind_AEXPR_LIKE || n.Kind == ast.A_Expr_Kind_AEXPR_ILIKE || n.Kind == ast.A_Expr_Kind_AEXPR_SIMILAR {
				n.Kind = ast.A_Expr_Kind_AEXPR_OP
			}
		}
		return nil
	})
	return tree, bare
}
