package sqlwrite_test

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/confirm/sqlwrite"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/mcptest"
	"github.com/mcpguard/mcpguard/internal/testdb"
	"github.com/mcpguard/mcpguard/readonly"
	"github.com/mcpguard/mcpguard/readonly/mysql"
	"github.com/mcpguard/mcpguard/readonly/postgres"
	"github.com/mcpguard/mcpguard/readonly/sqlite"
	"github.com/mcpguard/mcpguard/readonly/sqltools"
)

func TestMain(m *testing.M) {
	if spec := os.Getenv(childVariable); spec != "" {
		writeUntilKilled(spec)
	}
	testdb.Main(m)
}

var engines = []string{"sqlite", "postgres", "mysql", "mariadb"}

// A database has a reading and a writing account, each with the grants that
// docs/sql-writes.md gives it.
type database struct {
	testing.TB
	Engine, Schema       string
	ReaderURL, WriterURL string
	admin                *sql.DB
	server               *testdb.Server
	reader, writer       string
	tables               []string
}

func onEach(t *testing.T, names []string, test func(*testing.T, *database)) {
	for _, name := range names {
		t.Run(name, func(t *testing.T) { test(t, newDatabase(t, name)) })
	}
}

func newDatabase(tb testing.TB, engine string) *database {
	d := &database{TB: tb, Engine: engine}
	if engine == "sqlite" {
		d.Schema, d.ReaderURL = "main", filepath.Join(tb.TempDir(), "shop.db")
		var err error
		d.admin, err = sql.Open("sqlite", "file:"+d.ReaderURL+"?_pragma=busy_timeout(5000)&_pragma=foreign_keys(1)&_pragma=synchronous(0)")
		must(tb, err)
		tb.Cleanup(func() { d.admin.Close() })
		d.createJournal()
		return d
	}
	created := map[string]func(testing.TB) *testdb.Database{"postgres": testdb.Postgres, "mysql": testdb.MySQL, "mariadb": testdb.MariaDB}[engine](tb)
	d.admin, d.server, d.reader, d.writer = created.Admin, created.Server, "reader_"+created.Name, "writer_"+created.Name
	d.admin.SetMaxIdleConns(1)
	d.createJournal()
	if engine == "postgres" {
		d.Schema = "public"
		d.ReaderURL, d.WriterURL = testdb.PostgresURL(d.server, d.reader, created.Name), testdb.PostgresURL(d.server, d.writer, created.Name)
		d.exec("CREATE USER " + d.reader)
	} else {
		d.Schema = created.Name
		d.ReaderURL, d.WriterURL = testdb.MySQLURL(d.server, d.reader, "", d.Schema), testdb.MySQLURL(d.server, d.writer, "secret", d.Schema)
		d.exec("CREATE USER " + d.reader)
	}
	d.grant("", "")
	return d
}

func (d *database) isMySQL() bool { return d.Engine == "mysql" || d.Engine == "mariadb" }

func (d *database) createJournal() {
	statements, err := sqlwrite.JournalSQL(d.Engine)
	must(d, err)
	d.exec(strings.Join(statements, ";"))
}

var documentedGrants = sync.OnceValue(func() []string {
	page, _ := os.ReadFile("../../docs/sql-writes.md") // the caller finds no grants then
	return regexp.MustCompile("(?s)```sql\n(CREATE USER.*?)```").FindAllString(string(page), -1)
})

// grant runs the documented lines that name the table example, for table. With ""
// it runs those that name no example.
func (d *database) grant(example, table string) {
	d.Helper()
	block := documentedGrants()[map[bool]int{false: 0, true: 1}[d.isMySQL()]]
	for line := range strings.Lines(strings.Trim(block, "`sql\n")) {
		line, _, _ = strings.Cut(line, "--")
		named := regexp.MustCompile(`orders|items`).FindString(line)
		if named == example && strings.TrimSpace(line) != "" {
			d.exec(strings.NewReplacer(cmp.Or(example, "\x00"), table, "shop.", "", "writer", d.writer, "…", "secret").Replace(line))
		}
	}
}

// create runs a script, in which "{a|b|c}" is a on SQLite, b on PostgreSQL and c on
// the others. Both accounts get the tables that it creates.
func (d *database) create(script string) {
	d.Helper()
	d.exec(script)
	for _, match := range regexp.MustCompile(`CREATE TABLE (\w+)`).FindAllStringSubmatch(d.spell(script), -1) {
		d.tables = append(d.tables, match[1])
		if d.Engine != "sqlite" {
			d.exec("GRANT SELECT ON " + match[1] + " TO " + d.reader)
			d.grant("orders", match[1])
		}
		if d.Engine == "postgres" && strings.Contains(d.spell(script), match[0]+" (id serial") {
			d.exec("GRANT USAGE ON SEQUENCE " + match[1] + "_id_seq TO " + d.writer)
		}
	}
}

var choice = regexp.MustCompile(`\{([^{}|]*)\|([^{}|]*)\|([^{}|]*)\}`)

func (d *database) spell(sql string) string {
	return choice.ReplaceAllString(sql, fmt.Sprint("$", min(slices.Index(engines, d.Engine), 2)+1))
}

func (d *database) exec(script string) {
	d.Helper()
	if _, err := d.admin.Exec(d.spell(script)); err != nil {
		d.Fatalf("%v\nin: %.300s", err, d.spell(script))
	}
}

type querier interface {
	Query(string, ...any) (*sql.Rows, error)
}

// read returns the rows as "a,b; c,d".
func (d *database) read(from querier, query string) string {
	d.Helper()
	rows, err := from.Query(d.spell(query))
	must(d, err)
	defer rows.Close()
	columns, err := rows.Columns()
	must(d, err)
	var lines []string
	for rows.Next() {
		targets, fields := make([]any, len(columns)), make([]string, len(columns))
		for i := range targets {
			targets[i] = new(sql.NullString)
		}
		must(d, rows.Scan(targets...))
		for i, target := range targets {
			if fields[i] = "NULL"; target.(*sql.NullString).Valid {
				fields[i] = target.(*sql.NullString).String
			}
		}
		lines = append(lines, strings.Join(fields, ","))
	}
	must(d, rows.Err())
	return strings.Join(lines, "; ")
}

func (d *database) want(query, want string) {
	d.Helper()
	if got := d.read(d.admin, query); got != want {
		d.Errorf("%s\n got %s\nwant %s", query, got, want)
	}
}

// dump returns every table, in a form that shows each value's bytes or type.
func (d *database) dump(from querier) string {
	d.Helper()
	var out []string
	for _, table := range d.tables {
		items := "CAST(t AS text)"
		switch {
		case d.Engine == "sqlite":
			items = d.read(from, "SELECT 'quote(' || name || '), hex(' || name || ')' FROM pragma_table_xinfo('"+table+"')")
		case d.isMySQL():
			items = d.read(from, "SELECT IF(data_type = 'float', CONCAT(column_name, ' + 0e0'), CONCAT('HEX(CAST(', column_name, ' AS BINARY))')) "+
				"FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = '"+table+"' ORDER BY ordinal_position")
		}
		rows := strings.Split(d.read(from, "SELECT "+strings.ReplaceAll(items, ";", ",")+" FROM "+table+" t"), "; ")
		slices.Sort(rows)
		out = append(append(out, table+":"), rows...)
	}
	return strings.Join(out, "\n")
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

const shopSQL = `
CREATE TABLE customers (id {INTEGER|serial|int AUTO_INCREMENT} PRIMARY KEY, tenant_id int NOT NULL, name varchar(20) NOT NULL,
	email varchar(40) UNIQUE, secret varchar(20) DEFAULT 'unset', CHECK (name <> 'forbidden'));
CREATE TABLE orders (id int PRIMARY KEY, tenant_id int NOT NULL, customer_id int, status varchar(20) NOT NULL DEFAULT 'new', amount decimal(10, 2), note text,
	FOREIGN KEY (customer_id) REFERENCES customers (id));
CREATE TABLE items (order_id int, line int, sku varchar(10), PRIMARY KEY (order_id, line), FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE);
INSERT INTO customers (tenant_id, name, email, secret) VALUES (1, 'Ann', 'ann@example.com', 'hush-ann'), (1, 'Bob', 'bob@example.com', 'hush-bob'), (2, 'Zed', 'zed@other.example', 'hush-zed');
INSERT INTO orders VALUES (1, 1, 1, 'paid', 10.5, NULL), (2, 1, 1, 'test', 1.25, NULL), (3, 1, 1, 'test', 2.25, NULL), (4, 1, NULL, 'test', 3.25, NULL), (5, 2, 3, 'test', 4.25, 'theirs');
INSERT INTO items VALUES (1, 1, 'a'), (1, 2, 'b'), (5, 1, 'z')`

var everything = []sqlwrite.Operation{sqlwrite.Insert, sqlwrite.Update, sqlwrite.Delete}

// A setup is all that a server is started with.
type setup struct {
	policy readonly.Policy
	access readonly.SchemaPolicy
	rules  sqlwrite.Rules
	claims map[string]any
	tools  sqlwrite.ToolOptions
	guards []guard.Guard
}

func shopSetup() setup {
	own := map[string]string{"tenant_id": ":tenant"}
	return setup{
		access: readonly.SchemaPolicy{
			AllowAllButDenied: true, LookupColumns: []string{"customers.email"},
			Masks: map[string]readonly.Mask{"customers.email": readonly.MaskEmail, "customers.secret": readonly.MaskHide},
			RowFilters: map[string]string{
				"customers": "tenant_id = :tenant", "orders": "tenant_id = :tenant", "items": "order_id IN (SELECT id FROM orders WHERE tenant_id = :tenant)",
			},
		},
		rules: sqlwrite.Rules{Tables: map[string]sqlwrite.Table{
			"customers": {Allow: everything, Columns: []string{"name", "email"}, Set: own},
			"orders":    {Allow: everything, Columns: []string{"id", "customer_id", "status", "amount", "note"}, Set: own},
			"items":     {Allow: everything, Columns: []string{"order_id", "line", "sku"}},
		}},
		claims: map[string]any{"tenant": "1"},
	}
}

// plainSetup lets the caller see and write all of the tables, and the given columns.
func plainSetup(columns map[string]string) setup {
	s := setup{access: readonly.SchemaPolicy{AllowAllButDenied: true}, rules: sqlwrite.Rules{Tables: map[string]sqlwrite.Table{}}}
	for table, names := range columns {
		s.rules.Tables[table] = sqlwrite.Table{Allow: everything, Columns: strings.Fields(names), MaxRows: 1000}
	}
	return s
}

func (s setup) edit(table string, change func(*sqlwrite.Table)) setup {
	rules := s.rules.Tables[table]
	change(&rules)
	s.rules.Tables = maps.Clone(s.rules.Tables)
	s.rules.Tables[table] = rules
	return s
}

// A server is an MCP server with the read and the write tools.
type server struct {
	*database
	mcp    *mcp.Server
	reader *readonly.Reader
	writer *sqlwrite.Writer
	log    mcptest.Log
}

func (d *database) start(ctx context.Context, c setup) (_ *server, stop func(), err error) {
	s := &server{database: d, mcp: mcptest.NewServer(nil)}
	open := map[string]func(string, *readonly.Options) (*readonly.DB, error){"sqlite": sqlite.Open, "postgres": postgres.Open, "mysql": mysql.Open, "mariadb": mysql.Open}
	db, err := open[d.Engine](d.ReaderURL, &readonly.Options{Logger: s.log.Logger()})
	if err != nil {
		return nil, func() {}, err
	}
	stop = func() {
		if s.writer != nil {
			s.writer.Close()
		}
		db.Close()
	}
	c.policy.Schemas = map[string]readonly.SchemaPolicy{d.Schema: c.access}
	if s.reader, err = readonly.NewReader(ctx, db, c.policy); err != nil {
		return nil, stop, err
	}
	reads := sqltools.NewSet(s.mcp, s.reader, nil)
	if err := reads.Update(ctx, sqltools.Setup{Claims: c.claims}); err != nil {
		return nil, stop, err
	}
	if s.writer, err = sqlwrite.Open(ctx, s.reader, d.WriterURL, c.rules, &sqlwrite.Options{Logger: s.log.Logger()}); err != nil {
		return nil, stop, err
	}
	if err := s.writer.AddTools(s.mcp, reads, &c.tools); err != nil {
		return nil, stop, err
	}
	_, err = guard.Protect(ctx, s.mcp, append([]guard.Guard{s.writer.HideByRole()}, c.guards...)...)
	return s, stop, err
}

func (d *database) serve(c setup) *server {
	d.Helper()
	s, stop, err := d.start(d.Context(), c)
	d.Cleanup(stop)
	must(d, err)
	return s
}

// A client has a person, who approves unless told otherwise.
type client struct {
	*mcptest.Client
	*server
	// questions are those of the last call. person, if set, answers the nth of them.
	questions []string
	person    func(n int) (approve bool)
}

func (s *server) connect(link mcptest.Link, opts mcptest.Options) *client {
	c := &client{server: s}
	opts.ElicitationHandler = func(_ context.Context, req *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		if c.questions = append(c.questions, req.Params.Message); c.person != nil && !c.person(len(c.questions)) {
			return &mcp.ElicitResult{Action: "decline"}, nil
		}
		return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"approve": true}}, nil
	}
	c.Client = mcptest.Connect(s.TB, link, s.mcp, &opts)
	return c
}

func (d *database) client(c setup) *client {
	d.Helper()
	return d.serve(c).connect(mcptest.New, mcptest.Options{})
}

func (d *database) shop() *client {
	d.Helper()
	d.create(shopSQL)
	return d.client(shopSetup())
}

func (c *client) call(tool string, arguments any) *mcp.CallToolResult {
	c.Helper()
	encoded, err := json.Marshal(arguments)
	must(c, err)
	c.questions = nil
	return c.Call(tool, string(encoded))
}

type written struct {
	ID       string `json:"id"`
	RowCount int    `json:"row_count"`
}

func (c *client) succeeded(what string, result *mcp.CallToolResult) (w written) {
	c.Helper()
	if result.IsError {
		c.Fatalf("%.300s\nwas refused: %s\n%s", what, mcptest.Text(result), c.log.String())
	}
	must(c, json.Unmarshal([]byte(mcptest.Text(result)), &w))
	return w
}

func (c *client) try(statement string) *mcp.CallToolResult {
	c.Helper()
	return c.call("run_write", map[string]string{"statement": c.spell(statement)})
}

func (c *client) write(statement string, rows int) (id string) {
	c.Helper()
	w := c.succeeded(statement, c.try(statement))
	if w.RowCount != rows {
		c.Fatalf("%.300s wrote %d rows, want %d", statement, w.RowCount, rows)
	}
	return w.ID
}

func (c *client) undo(id string) {
	c.Helper()
	c.succeeded("the undo", c.call("undo_write", map[string]string{"id": id}))
}

// refusal returns the message of a call that must be refused and change nothing.
func (c *client) refusal(what string, call func() *mcp.CallToolResult, says ...string) string {
	c.Helper()
	state := func() string {
		return c.dump(c.admin) + c.read(c.admin, "SELECT id, undo_id FROM mcpguard_undo ORDER BY id")
	}
	before := state()
	result := call()
	if guard.RefusalOf(result) == nil {
		c.Errorf("%.200s was not refused: %s", what, mcptest.Text(result))
	} else {
		contains(c, mcptest.Text(result), says...)
	}
	if state() != before {
		c.Fatalf("%.200s changed the database", what)
	}
	return mcptest.Text(result)
}

func (c *client) refused(statement string, says ...string) string {
	c.Helper()
	return c.refusal(statement, func() *mcp.CallToolResult { return c.try(statement) }, says...)
}

// refusedUnasked is refused for a cause that is known before anyone is asked.
func (c *client) refusedUnasked(statement string, says ...string) string {
	c.Helper()
	message := c.refused(statement, says...)
	if len(c.questions) > 0 {
		c.Errorf("%.200s: a person was asked", statement)
	}
	return message
}

func (c *client) undoRefused(id string, says ...string) {
	c.Helper()
	c.refusal("the undo", func() *mcp.CallToolResult { return c.call("undo_write", map[string]string{"id": id}) }, says...)
}

func contains(tb testing.TB, text string, parts ...string) {
	tb.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			tb.Errorf("no %q in: %.1500s", part, text)
		}
	}
}

func lacks(tb testing.TB, text string, parts ...string) {
	tb.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			tb.Errorf("%q is in: %.1500s", part, text)
		}
	}
}
