// Package sqltools adds tools to an MCP server, with which a model explores and
// queries a database under a [readonly.Policy]:
//
//	list_schemas
//	list_tables         {schema?}
//	describe_table      {table, schema?}
//	run_readonly_query  {query}
//	explain_query       {query}
//	get_safedb_policy
//	search_schema       {text}, if the policy has Discovery
//
// Each call runs as its caller: the scopes of the bearer token pick the role, its
// claims fill the row filters, and the task's tables narrow what is left. A [Set]
// also takes narrow tools that are made of one statement.
//
// Each tool answers with structured content, and with the same JSON as text. An
// error is an isError result with a [readonly.Code] in _meta, like a guard's. The
// tools validate their own arguments, so they work with or without [guard.Protect].
package sqltools

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/json/rawjson"
	"github.com/mcpguard/mcpguard/readonly"
)

// Options configures [Add] and [NewSet].
type Options struct {
	// Prefix starts each tool's name, so that one server can offer several databases.
	Prefix string
}

// Add adds the tools to server. opts may be nil.
func Add(server *mcp.Server, reader *readonly.Reader, opts *Options) { NewSet(server, reader, opts) }

// A Set is the tools of one Reader on one server. It is safe for concurrent use.
type Set struct {
	server *mcp.Server
	reader *readonly.Reader
	prefix string

	current atomic.Pointer[setup]
	// updating guards the server's list of tools, and searchable.
	updating   sync.Mutex
	searchable bool
}

// NewSet is [Add] for a program that goes on to call [Set.Update].
func NewSet(server *mcp.Server, reader *readonly.Reader, opts *Options) *Set {
	if reader == nil {
		panic("sqltools: the reader is nil")
	}
	s := &Set{server: server, reader: reader, prefix: cmp.Or(opts, &Options{}).Prefix}
	s.current.Store(&setup{})
	add(s, listSchemas, s.listSchemas)
	add(s, listTables, s.listTables)
	add(s, describeTable, s.describeTable)
	add(s, runQuery, func(ctx context.Context, args arguments) (*readonly.Result, error) {
		return reader.Query(ctx, args.text("query"))
	})
	add(s, explainQuery, func(ctx context.Context, args arguments) (*readonly.Result, error) {
		return reader.Explain(ctx, args.text("query"))
	})
	add(s, getPolicy, s.getPolicy)
	s.followDiscovery()
	return s
}

// followDiscovery offers search_schema just while the Reader's policy allows it.
func (s *Set) followDiscovery() {
	switch wanted := s.reader.Policy().Discovery; {
	case wanted && !s.searchable:
		add(s, searchSchema, func(ctx context.Context, args arguments) (*readonly.Matches, error) {
			return s.reader.Search(ctx, args.text("text"))
		})
		s.searchable = true
	case !wanted && s.searchable:
		s.server.RemoveTools(s.prefix + searchSchema.name)
		s.searchable = false
	}
}

// arguments have passed the tool's input schema.
type arguments map[string]any

func (a arguments) text(name string) string {
	s, _ := a[name].(string)
	return s
}

// add registers a raw handler: the SDK decodes a typed tool's output to check
// it, which rounds the numbers in a JSON column.
func add[Out any](s *Set, d definition, answer func(context.Context, arguments) (Out, error)) {
	handler := func(ctx context.Context, _ *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		call := guard.CallFrom(ctx)
		caller, err := s.callerOf(ctx, call)
		if err != nil {
			return nil, err
		}
		out, err := answer(readonly.WithCaller(ctx, caller), call.Arguments)
		if err != nil {
			return nil, err
		}
		data, err := rawjson.Marshal(out)
		if err != nil {
			return nil, err
		}
		return &mcp.CallToolResult{
			Content:           []mcp.Content{&mcp.TextContent{Text: string(data)}},
			StructuredContent: data,
		}, nil
	}
	s.server.AddTool(guard.Tool(d.tool(s.prefix), handler, guard.ValidateInput(nil)))
}

func (s *Set) callerOf(ctx context.Context, call *guard.Call) (readonly.Caller, error) {
	task, err := guard.TaskFrom(ctx)
	if err != nil {
		return readonly.Caller{}, err
	}
	caller := readonly.Caller{ID: call.Caller, Tables: task.Tables}
	if token := guard.TokenFrom(ctx); token != nil {
		caller.Scopes, caller.Claims = token.Scopes, token.Extra
	} else if extra := call.Request.Extra; extra == nil || extra.Header == nil { // not over HTTP
		caller.Claims, caller.Alone = s.current.Load().claims, true
	}
	return caller, nil
}
