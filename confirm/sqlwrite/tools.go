package sqlwrite

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/mcp/setup"
	"github.com/mcpguard/mcpguard/readonly"
	"github.com/mcpguard/mcpguard/readonly/sqltools"
)

// ToolOptions configures [Writer.AddTools].
type ToolOptions struct {
	// Prefix starts each tool's name.
	Prefix string
	// Confirm says who approves each tool's writes. By default that is the tool's
	// approver in the server's policy file, and without a file confirm.AskToTick.
	Confirm Confirmation
}

// A Confirmation says who approves writes. The zero value is the default.
type Confirmation struct {
	terms setup.Terms
	given bool
}

// ConfirmBy has who approve the writes of all tools. opts may be nil. PreviewFirst
// is always on, so that no row is written unseen.
func ConfirmBy(who confirm.Approver, opts *guard.ConfirmOptions) Confirmation {
	opts = cmp.Or(opts, &guard.ConfirmOptions{})
	return Confirmation{setup.Terms{Who: who, Store: opts.Store, Timeout: opts.Timeout}, true}
}

// AddTools adds run_write, list_writes, undo_write and the declared tools to one
// server. reads is that server's tools for the same Reader, and says who is calling.
// It adds nothing if the variable MCP_READ_ONLY is true. opts may be nil.
func (w *Writer) AddTools(server *mcp.Server, reads *sqltools.Set, opts *ToolOptions) error {
	if off, err := readOnlyMode(); off {
		return err
	}
	w.updating.Lock()
	defer w.updating.Unlock()
	if w.toolSet != nil || server == nil || reads == nil {
		return errors.New("AddTools needs a server and its read tools, and can be called only once")
	}
	w.toolSet = &toolSet{Writer: w, server: server, reads: reads, ToolOptions: *cmp.Or(opts, &ToolOptions{})}
	terms := &w.toolSet.Confirm.terms
	if !w.toolSet.Confirm.given {
		terms.Who = confirm.AskToTick()
	}
	if terms.Store == nil {
		terms.Store = &w.tickets
	}
	w.toolSet.update(w.rules.Load())
	return nil
}

// HideByRole returns a guard that takes a tool off the list of a caller whose scopes
// do not let it use that tool. Without it such a caller sees the tool, and is refused.
func (w *Writer) HideByRole() guard.Guard {
	return guard.View("sqlwrite.HideByRole", func(ctx context.Context, _ string, tool *mcp.Tool) (*mcp.Tool, error) {
		declared, ours := w.offered(tool.Name)
		if !ours {
			return tool, nil
		}
		var scopes []string
		if token := guard.TokenFrom(ctx); token != nil {
			scopes = token.Scopes
		}
		tables := slices.Collect(maps.Values(w.rules.Load().Tables))
		if !holdsOne(scopes, declared.Roles) || !slices.ContainsFunc(tables, func(t Table) bool { return holdsOne(scopes, t.Roles) }) {
			tool = nil
		}
		return tool, nil
	})
}

// offered returns the zero Tool for one of the three that are built in.
func (w *Writer) offered(name string) (Tool, bool) {
	w.updating.Lock()
	defer w.updating.Unlock()
	if w.toolSet == nil {
		return Tool{}, false
	}
	tool, ok := w.toolSet.tools[name]
	return tool, ok
}

// A toolSet is a Writer's tools on one server.
type toolSet struct {
	*Writer
	ToolOptions
	server *mcp.Server
	reads  *sqltools.Set
	// tools has each by its full name.
	tools map[string]Tool
}

// update registers what has changed. The caller holds o.updating.
func (o *toolSet) update(rules *Rules) {
	last := o.tools
	o.tools = map[string]Tool{}
	register := func(definition mcp.Tool, declared Tool, add func(*mcp.Tool)) {
		definition.Name = o.Prefix + definition.Name
		o.tools[definition.Name] = declared
		if was, ok := last[definition.Name]; !ok || !reflect.DeepEqual(was, declared) {
			add(&definition)
		}
	}
	if len(rules.Tables) > 0 {
		register(runWrite, Tool{}, o.confirmed(func(ctx context.Context, r *round) error {
			withDependents, _ := r.call.Arguments["with_dependents"].(bool)
			return r.previewWrite(ctx, request{sql: r.argument("statement"), withDependents: withDependents})
		}))
		register(undoWrite, Tool{}, o.confirmed(func(ctx context.Context, r *round) (err error) {
			r.change, err = r.previewUndo(ctx, r.argument("id"))
			return err
		}))
		register(listWrites, Tool{}, func(tool *mcp.Tool) { o.server.AddTool(guard.Tool(tool, o.listWrites, guard.ValidateInput(nil))) })
	}
	for _, tool := range rules.Tools {
		input, _ := tool.InputSchema() // the rules are valid
		add := o.confirmed(tool.preview)
		if tool.Unconfirmed {
			add = o.unconfirmed(tool.preview)
		}
		register(mcp.Tool{Name: tool.Name, Description: tool.Description, InputSchema: input, OutputSchema: writeOutput, Annotations: destructive}, tool, add)
	}
	for name := range last {
		if _, kept := o.tools[name]; !kept {
			o.server.RemoveTools(name)
		}
	}
}

func (t Tool) preview(ctx context.Context, r *round) error {
	if !holdsOne(r.scopes, t.Roles) {
		return refuse(readonly.CodePolicy, "This tool is not for your role.")
	}
	arguments := map[string]any{}
	for name := range t.Params {
		arguments[name] = guard.CallFrom(ctx).Arguments[name]
	}
	return r.previewWrite(ctx, request{sql: t.SQL, arguments: arguments, withDependents: t.WithDependents})
}

// begin returns the context in which the Reader answers the call's caller.
func (o *toolSet) begin(ctx context.Context) (context.Context, *author, error) {
	caller, err := o.reads.Caller(ctx)
	if err != nil {
		return ctx, nil, err
	}
	ctx = readonly.WithCaller(ctx, caller)
	a, err := o.asCaller(ctx, caller)
	return ctx, a, err
}

func (o *toolSet) listWrites(ctx context.Context, _ *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	ctx, a, err := o.begin(ctx)
	var writes *listing
	if err == nil {
		err = a.db.within(ctx, looking, a.settings, func(s *session) (err error) {
			writes, err = a.list(s)
			return err
		})
	}
	if err != nil {
		return nil, o.forModel(ctx, a, err)
	}
	return structured(writes)
}

func structured(out any) (*mcp.CallToolResult, error) {
	data, err := json.Marshal(out)
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: string(data)}}, StructuredContent: json.RawMessage(data)}, err
}
