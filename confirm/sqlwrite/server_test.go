package sqlwrite_test

import (
	"context"
	"encoding/json"
	"maps"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/confirm/sqlwrite"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
	"github.com/mcpguard/mcpguard/readonly"
	"github.com/mcpguard/mcpguard/readonly/mysql"
	"github.com/mcpguard/mcpguard/readonly/postgres"
	"github.com/mcpguard/mcpguard/readonly/sqlite"
	"github.com/mcpguard/mcpguard/readonly/sqltools"
)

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
			AllowAllButDenied: true, LookupColumns: []string{"customers.email"}, SharedTables: []string{"notes"},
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
		return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"approve": true, "remember": true}}, nil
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

func (c *client) tryWithDependents(statement string) *mcp.CallToolResult {
	c.Helper()
	return c.call("run_write", map[string]any{"statement": c.spell(statement), "with_dependents": true})
}

func (c *client) write(statement string, rows int) (id string) {
	c.Helper()
	return c.wrote(statement, c.try(statement), rows)
}

func (c *client) writeWithDependents(statement string, rows int) (id string) {
	c.Helper()
	return c.wrote(statement, c.tryWithDependents(statement), rows)
}

func (c *client) wrote(statement string, result *mcp.CallToolResult, rows int) (id string) {
	c.Helper()
	w := c.succeeded(statement, result)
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
