package readonly_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/readonly"
	"github.com/mcpguard/mcpguard/readonly/sqlite"
)

// A paperEngine has SQLite's parser and rewrite, and a catalog that a test writes
// down. It runs nothing: a query's one value is the text that would be sent.
type paperEngine struct {
	engine.Engine
	handle  *engine.Handle
	log     strings.Builder
	catalog atomic.Pointer[engine.Catalog]
	// loads counts the calls of Catalog, which wait for gate if there is one.
	loads atomic.Int32
	gate  chan struct{}
	// tokenized adds up the bytes that Tokens was given.
	tokenized atomic.Int64
	// running, if set, holds each query until it is closed.
	running chan struct{}
	// row, if set, is the result of each query.
	row []any
}

func newPaperEngine(t *testing.T) *paperEngine {
	t.Helper()
	path := filepath.Join(t.TempDir(), "empty.db")
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	db, err := sqlite.Open(path, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	e := &paperEngine{Engine: (*engine.Handle)(db).Engine()}
	e.handle = engine.NewHandle(db.DB, e, slog.New(slog.NewTextHandler(&e.log, nil)))
	return e
}

func table(name, columns string) *engine.Relation {
	r := &engine.Relation{Name: engine.Name{Schema: "main", Table: name}}
	for column := range strings.FieldsSeq(columns) {
		r.Columns = append(r.Columns, &engine.Column{Name: column, Type: "text", ExactText: true})
	}
	return r
}

// view has no definition if sql is empty.
func (e *paperEngine) view(name, columns, sql string) *engine.Relation {
	r := table(name, columns)
	r.View = true
	if stmt, err := e.Engine.Parse(sql, nil); err == nil {
		r.Definition, r.SQL = stmt.Query(), sql
	}
	return r
}

func (e *paperEngine) has(relations ...*engine.Relation) {
	e.catalog.Store(&engine.Catalog{Schemas: []string{"main"}, Relations: relations})
}

func (e *paperEngine) Catalog(context.Context, *engine.Catalog) (*engine.Catalog, error) {
	e.loads.Add(1)
	if e.gate != nil {
		<-e.gate
	}
	return e.catalog.Load(), nil
}

func (e *paperEngine) Parse(sql string, extra []string) (engine.Statement, error) {
	stmt, err := e.Engine.Parse(sql, extra)
	return paperStatement{stmt, e}, err
}

func (e *paperEngine) Tokens(sql string) []engine.Token {
	e.tokenized.Add(int64(len(sql)))
	return e.Engine.Tokens(sql)
}

type paperStatement struct {
	engine.Statement
	engine *paperEngine
}

func (s paperStatement) Run(_ context.Context, req *engine.Request) ([]string, error) {
	if req.Catalog != s.engine.catalog.Load() {
		return nil, engine.ErrStale
	}
	if s.engine.running != nil {
		<-s.engine.running
	}
	text, err := s.Text(req)
	text = req.Bind(text, s.engine.Tokens, func(v engine.Value) string { return "<" + v.Text + ">" })
	row := s.engine.row
	if row == nil {
		row = []any{strings.Join(strings.Fields(strings.ReplaceAll(text, "`", "")), " ")}
	}
	req.Row(row)
	return []string{"sent"}, err
}

func mainOnly(rules readonly.SchemaPolicy) readonly.Policy {
	return readonly.Policy{Schemas: map[string]readonly.SchemaPolicy{"main": rules}, HashSalt: readonly.NewSalt("sixteen bytes of salt")}
}

func (e *paperEngine) reader(t *testing.T, policy readonly.Policy) *readonly.Reader {
	t.Helper()
	r, err := readonly.NewReader(t.Context(), (*readonly.DB)(e.handle), policy)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// sent returns the text without quotes and any notices, or the error.
func sent(ctx context.Context, r *readonly.Reader, query string) string {
	result, err := r.Query(ctx, query)
	if refusal, ok := errors.AsType[*readonly.Error](err); ok {
		return fmt.Sprintf("%s: %v", refusal.Code, err)
	} else if err != nil {
		return err.Error()
	}
	return strings.Join(append([]string{fmt.Sprint(result.Rows[0][0])}, result.Notices...), "; notice: ")
}
