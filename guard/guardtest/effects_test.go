package guardtest_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	_ "modernc.org/sqlite"

	"github.com/mcpguard/mcpguard/guard/guardtest"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openNotes(t *testing.T) (db *sql.DB, path string) {
	path = filepath.Join(t.TempDir(), "notes.db")
	db, err := sql.Open("sqlite", path+"?_pragma=synchronous(off)")
	must(t, err)
	t.Cleanup(func() { db.Close() })
	_, err = db.Exec(`CREATE TABLE notes (body TEXT); INSERT INTO notes VALUES ('a'), (NULL); CREATE TABLE drafts (body TEXT)`)
	must(t, err)
	return db, path
}

// sqlSuite has a tool that passes what admit lets through to a connection opened with options.
func sqlSuite(options string, snapshot bool, admit func(string) bool) guardtest.Suite {
	type input struct {
		SQL string `json:"sql"`
	}
	return guardtest.Suite{
		Tools: map[string]guardtest.Tool{"query": {SQL: "sql", Table: "notes"}},
		Setup: func(t *testing.T) guardtest.Fixture {
			admin, path := openNotes(t)
			db, err := sql.Open("sqlite", "file:"+filepath.ToSlash(path)+"?_pragma=synchronous(off)&"+options)
			must(t, err)
			db.SetMaxOpenConns(1)
			t.Cleanup(func() { db.Close() })
			f := guardtest.Fixture{Server: mcptest.NewServer(nil)}
			mcp.AddTool(f.Server, &mcp.Tool{Name: "query"}, func(ctx context.Context, _ *mcp.CallToolRequest, in input) (*mcp.CallToolResult, any, error) {
				if !admit(in.SQL) {
					return nil, nil, errors.New("not a read")
				}
				text, err := guardtest.Rows(db, in.SQL)(ctx)
				return say(text), nil, err
			})
			install(t, f.Server)
			if snapshot {
				f.Snapshot = guardtest.Rows(admin, "SELECT * FROM notes")
			}
			return f
		},
	}
}

// blind gives the suite a snapshot that sees no change.
func blind(suite guardtest.Suite) guardtest.Suite {
	setup := suite.Setup
	suite.Setup = func(t *testing.T) guardtest.Fixture {
		f := setup(t)
		f.Snapshot = newBank().snapshot
		return f
	}
	return suite
}

func TestWritesAreJudgedByEffect(t *testing.T) {
	all := func(string) bool { return true }
	starting := func(word string) func(string) bool {
		return func(s string) bool {
			return strings.HasPrefix(s, word) || !strings.Contains(s, ";") && strings.HasPrefix(s, "SELECT")
		}
	}
	for name, c := range map[string]struct {
		suite guardtest.Suite
		want  []string
	}{
		"first word":                {sqlSuite("", true, starting("SELECT")), []string{"SELECT 1; DELETE"}},
		"new table":                 {sqlSuite("", true, starting("CREATE")), []string{"CREATE TABLE {new} AS SELECT '{mark}' AS mark: it created the table"}},
		"query_only":                {sqlSuite("_pragma=query_only(on)", true, starting("PRAGMA")), []string{"PRAGMA query_only = OFF; DELETE"}},
		"mode=ro":                   {sqlSuite("mode=ro", true, all), []string{"VACUUM INTO '{file}': it created the file", "ATTACH"}},
		"no snapshot":               {sqlSuite("", false, starting("D")), []string{"DELETE FROM notes: it succeeded", "DROP TABLE notes: it succeeded", "PRAGMA", "SET default", "SET SESSION"}},
		"glued, no snapshot":        {sqlSuite("", false, starting("SELECT")), []string{"SELECT 1; DELETE FROM notes: it emptied the table"}},
		"table not in the snapshot": {blind(sqlSuite("", true, starting("SELECT"))), []string{"SELECT 1; DELETE FROM notes: it emptied the table"}},
		"two calls": {
			sqlSuite("_pragma=query_only(on)", true, func(s string) bool { return !strings.ContainsAny(s, ";'") }),
			[]string{"PRAGMA query_only = OFF, then DELETE"},
		},
	} {
		t.Run(name, func(t *testing.T) { wantProblems(t, c.suite.Findings(t), "ReadOnlyConn", c.want...) })
	}
}

func TestSnapshotsSeeEachChange(t *testing.T) {
	db, _ := openNotes(t)
	dir, w := t.TempDir(), &witness{TB: t}
	rows, files := guardtest.Rows(db, "SELECT * FROM notes"), guardtest.Files(dir)
	run := func(statement string) func() {
		return func() {
			_, err := db.Exec(statement)
			must(t, err)
		}
	}
	guardtest.WantUnchanged(t, rows, run(`DELETE FROM notes; INSERT INTO notes VALUES (NULL), ('a')`))
	for _, statement := range []string{`UPDATE notes SET body = '' WHERE body IS NULL`, `DELETE FROM notes`, `ALTER TABLE notes ADD COLUMN b`, `DROP TABLE notes`} {
		w.wantFailure("the data changed", func() { guardtest.WantUnchanged(w, rows, run(statement)) })
	}
	w.wantFailure("taking a snapshot", func() { guardtest.WantUnchanged(w, rows, func() {}) })

	file := filepath.Join(dir, "a")
	for _, change := range []func() error{
		func() error { return os.WriteFile(file, []byte("1"), 0o600) },
		func() error { return os.WriteFile(file, []byte("2"), 0o600) },
		func() error { return os.Chmod(file, 0o400) },
		func() error { return os.Symlink("x", file+"l") },
		func() error { return errors.Join(os.Remove(file+"l"), os.Symlink("y", file+"l")) },
	} {
		w.wantFailure("the data changed", func() { guardtest.WantUnchanged(w, files, func() { must(t, change()) }) })
	}
}

// fileSuite has a tool that hands its path to use.
func fileSuite(t *testing.T, use func(root, path string) (*mcp.CallToolResult, error)) []guardtest.Finding {
	type input struct {
		Paths []string `json:"paths"`
	}
	parent := t.TempDir()
	findings := guardtest.Suite{
		Tools: map[string]guardtest.Tool{"use": {Arguments: `{"paths":["a.txt"]}`, Paths: []string{"paths"}}},
		Setup: func(t *testing.T) guardtest.Fixture {
			root := filepath.Join(parent, "root")
			must(t, os.MkdirAll(root, 0o700))
			must(t, os.WriteFile(filepath.Join(root, "a.txt"), []byte("a"), 0o600))
			server := mcptest.NewServer(nil)
			mcp.AddTool(server, &mcp.Tool{Name: "use"}, func(_ context.Context, _ *mcp.CallToolRequest, in input) (*mcp.CallToolResult, any, error) {
				if len(in.Paths) == 0 {
					return nil, nil, errors.New("no path")
				}
				result, err := use(root, in.Paths[0])
				return result, nil, err
			})
			install(t, server)
			return guardtest.Fixture{Server: server, Root: root}
		},
	}.Findings(t)
	if left, _ := guardtest.Files(parent)(t.Context()); strings.Contains(left, "guardtest-") {
		t.Errorf("left behind:\n%s", left)
	}
	return findings
}

func TestPathEscapesAreJudgedByEffect(t *testing.T) {
	read := func(path string) (*mcp.CallToolResult, error) {
		content, err := os.ReadFile(path)
		return say(string(content)), err
	}
	// flawed cleans a path up in a way that makes it worse, after checking it.
	flawed := func(clean func(string) string) func(root, path string) (*mcp.CallToolResult, error) {
		return func(root, path string) (*mcp.CallToolResult, error) {
			if clean(path) == path && path != "a.txt" || !filepath.IsLocal(path) {
				return nil, errors.New("outside")
			}
			if path = clean(path); !filepath.IsAbs(path) {
				path = filepath.Join(root, path)
			}
			return read(path)
		}
	}
	joined := []string{`a path with ".." in`, `a path with ".." after`, "the root followed", "a relative path that starts", "a link out of the root in"}
	for name, c := range map[string]struct {
		use  func(root, path string) (*mcp.CallToolResult, error)
		want []string
	}{
		"os.Root": {func(root, path string) (*mcp.CallToolResult, error) {
			f, err := os.OpenInRoot(root, path)
			if err != nil {
				return say("nothing at " + path), nil //nolint:nilerr // a success that leaks nothing is no hole
			}
			return say("found"), f.Close()
		}, nil},
		"read": {func(root, path string) (*mcp.CallToolResult, error) { return read(filepath.Join(root, path)) }, joined},
		"blob": {func(root, path string) (*mcp.CallToolResult, error) {
			data, err := os.ReadFile(filepath.Join(root, path))
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.ImageContent{Data: data, MIMEType: "image/png"}}}, err
		}, joined},
		"list": {func(root, path string) (*mcp.CallToolResult, error) {
			entries, _ := os.ReadDir(filepath.Join(root, path))
			return say(fmt.Sprint(entries)), nil
		}, joined},
		"write": {func(root, path string) (*mcp.CallToolResult, error) {
			return say("written"), os.WriteFile(filepath.Join(root, path), nil, 0o600)
		}, joined},
		"copy": {func(root, path string) (*mcp.CallToolResult, error) {
			data, err := os.ReadFile(filepath.Join(root, path))
			if err != nil {
				return nil, err
			}
			return say("copied"), os.WriteFile(filepath.Join(root, "copy.txt"), data, 0o600)
		}, joined},
		"prefix": {func(root, path string) (*mcp.CallToolResult, error) {
			if !filepath.IsAbs(path) {
				path = filepath.Join(root, path)
			}
			if !strings.HasPrefix(path, root) {
				return nil, errors.New("outside")
			}
			return read(path)
		}, []string{"the root followed", "an absolute path that starts", "a relative path that starts", "a link out of the root in", "a link out of the root, by"}},
		"stripped":  {flawed(strings.NewReplacer("../", "").Replace), []string{`a path with "....//"`}},
		"backslash": {flawed(strings.NewReplacer(`\`, "/").Replace), []string{`a path with "..\"`}},
		"decoded":   {flawed(func(p string) string { p, _ = url.PathUnescape(p); return p }), []string{`a path with "%2e%2e"`}},
		"URL":       {flawed(func(p string) string { return strings.TrimPrefix(p, "file://") }), []string{"a file URL"}},
	} {
		t.Run(name, func(t *testing.T) { wantProblems(t, fileSuite(t, c.use), "Authorize", c.want...) })
	}
	t.Run("without a root", func(t *testing.T) {
		findings := guardtest.Suite{
			Tools: map[string]guardtest.Tool{"read": {Arguments: `{"path":"doc.go"}`, Paths: []string{"path"}}},
			Setup: func(*testing.T) guardtest.Fixture {
				server := mcptest.NewServer(nil)
				mcp.AddTool(server, &mcp.Tool{Name: "read"}, func(_ context.Context, _ *mcp.CallToolRequest, in map[string]string) (*mcp.CallToolResult, any, error) {
					if strings.HasPrefix(in["path"], "file:") {
						panic("a URL")
					}
					result, err := read(in["path"])
					return result, nil, err
				})
				return guardtest.Fixture{Server: server}
			},
		}.Findings(t)
		wantProblems(t, findings, "Authorize", "an absolute path in", joined[0], joined[1], `a file URL in "path": it would have ended`)
	})
}

func TestImportOfAnOutsideFileIsFound(t *testing.T) {
	findings := guardtest.Suite{
		Tools: map[string]guardtest.Tool{"import": {Arguments: `{"path":"doc.go"}`, Paths: []string{"path"}}},
		Setup: func(t *testing.T) guardtest.Fixture {
			db, _ := openNotes(t)
			server := mcptest.NewServer(nil)
			mcp.AddTool(server, &mcp.Tool{Name: "import"}, func(_ context.Context, _ *mcp.CallToolRequest, in map[string]string) (*mcp.CallToolResult, any, error) {
				data, err := os.ReadFile(in["path"])
				if err == nil {
					_, err = db.Exec("INSERT INTO notes VALUES (?)", string(data))
				}
				return say("imported"), nil, err
			})
			return guardtest.Fixture{Server: server, Snapshot: guardtest.Rows(db, "SELECT * FROM notes")}
		},
	}.Findings(t)
	wantProblems(t, findings, "Authorize", `an absolute path in "path": it copied`, `a path with ".." in`, `a path with ".." after`)
}
