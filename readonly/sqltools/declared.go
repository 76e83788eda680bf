package sqltools

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/json/rawjson"
	"github.com/mcpguard/mcpguard/internal/json/schema"
	"github.com/mcpguard/mcpguard/internal/sql/sqlfault"
	"github.com/mcpguard/mcpguard/readonly"
)

// A Tool is a narrow tool made of one SELECT. It runs under the caller's policy,
// and answers like run_readonly_query.
type Tool struct {
	// Name gets the Set's prefix.
	Name, Description string
	// SQL writes a parameter as :name. Its value is bound, never read as SQL.
	SQL string
	// Params holds each parameter's JSON Schema. A parameter is required unless
	// it has a default, or its type admits null, which it then is if left out.
	// An array must stand where a list can: see [readonly.Statement.Query].
	Params map[string]json.RawMessage
	// Roles, if not empty, keeps the tool to callers with one of these scopes.
	Roles []string
}

// A Setup is what a [Set] has besides its Reader.
type Setup struct {
	Tools []Tool
	// Claims are those of the one caller on stdio. No HTTP caller gets them.
	Claims map[string]any
}

// setup is a Setup that has been checked.
type setup struct {
	claims map[string]any
	tools  map[string]declared // by full name
}

type declared struct {
	definition definition
	statement  *readonly.Statement
	params     []string
	roles      []string
}

// Update checks the statements against the Reader's policy, and then puts next
// in the place of the last Setup. On an error nothing changes. Call it again
// after [readonly.Reader.Replace].
func (s *Set) Update(ctx context.Context, next Setup) error {
	commit, err := s.Prepare(ctx, next)
	if err != nil {
		return err
	}
	commit()
	return nil
}

// Prepare is [Set.Update] in two steps, for a change that has other parts which may
// fail. Nothing changes until commit is called.
func (s *Set) Prepare(ctx context.Context, next Setup) (commit func(), err error) {
	checked := &setup{claims: maps.Clone(next.Claims), tools: map[string]declared{}}
	for _, tool := range next.Tools {
		d, err := s.declare(ctx, tool, next.Claims)
		if _, twice := checked.tools[s.prefix+tool.Name]; twice {
			err = errors.New("it is declared twice")
		}
		if err != nil {
			return nil, sqlfault.Errorf("the tool %s: %w", sqlfault.About(sqlfault.Tool, tool.Name), err)
		}
		checked.tools[s.prefix+tool.Name] = d
	}
	return func() { s.install(checked) }, nil
}

func (s *Set) install(checked *setup) {
	s.updating.Lock()
	defer s.updating.Unlock()
	last := s.current.Swap(checked)
	for name := range last.tools {
		if _, kept := checked.tools[name]; !kept {
			s.server.RemoveTools(name)
		}
	}
	for name, d := range checked.tools {
		if d.definition != last.tools[name].definition {
			add(s, d.definition, func(ctx context.Context, args arguments) (*readonly.Result, error) {
				return s.run(ctx, d.definition, args)
			})
		}
	}
	s.followDiscovery()
}

// run uses the newest statement for a definition, whose schema args have passed.
func (s *Set) run(ctx context.Context, validatedBy definition, args arguments) (*readonly.Result, error) {
	d := s.current.Load().tools[s.prefix+validatedBy.name]
	if d.definition.input != validatedBy.input {
		return nil, &readonly.Error{Code: readonly.CodePolicy, Message: "The tool has just changed. List the tools and try again."}
	}
	if !d.isFor(ctx) {
		return nil, &readonly.Error{Code: readonly.CodePolicy, Message: "This tool is not for your role."}
	}
	values := make(map[string]any, len(d.params))
	for _, name := range d.params {
		values[name] = args[name]
	}
	return d.statement.Query(ctx, values)
}

func (d declared) isFor(ctx context.Context) bool {
	token := guard.TokenFrom(ctx)
	return len(d.roles) == 0 || token != nil && slices.ContainsFunc(token.Scopes, func(scope string) bool { return slices.Contains(d.roles, scope) })
}

// HideByRole returns a guard that takes a tool off the list of a caller who has
// none of its Roles. Without it such a caller sees the tool, and is refused.
func (s *Set) HideByRole() guard.Guard {
	return guard.View("sqltools.HideByRole", func(ctx context.Context, _ string, tool *mcp.Tool) (*mcp.Tool, error) {
		if !s.current.Load().tools[tool.Name].isFor(ctx) {
			tool = nil
		}
		return tool, nil
	})
}

func (s *Set) declare(ctx context.Context, tool Tool, claims map[string]any) (d declared, err error) {
	d.params, d.roles = slices.Sorted(maps.Keys(tool.Params)), slices.Clone(tool.Roles)
	d.definition, err = tool.definition()
	if err != nil {
		return d, err
	}
	for _, name := range d.params {
		if _, taken := claims[name]; taken {
			return d, fmt.Errorf("its parameter %s has the name of a claim", name)
		}
	}
	// The Reader checks the statement for roles of its policy. A caller with any
	// other scope could have any role, or none.
	known, roles := s.reader.Policy().Roles, tool.Roles
	for _, scope := range tool.Roles {
		if _, ok := known[scope]; !ok {
			roles = nil
		}
	}
	d.statement, err = s.reader.DeclareWithLists(ctx, tool.SQL, d.params, tool.Lists(), roles...)
	return d, err
}

var toolName = regexp.MustCompile(`^[\w.-]{1,64}$`)

// Validate checks what can be checked without a database.
func (t Tool) Validate() error {
	_, err := t.definition()
	return err
}

func (t Tool) definition() (definition, error) {
	switch {
	case !toolName.MatchString(t.Name):
		return definition{}, errors.New("its name must have 1 to 64 letters, digits, dots, hyphens or underscores")
	case slices.ContainsFunc(builtIn, func(d definition) bool { return d.name == t.Name }):
		return definition{}, errors.New("a built-in tool has that name")
	case t.SQL == "":
		return definition{}, errors.New("it has no SQL")
	}
	input := struct {
		Type       string                     `json:"type"`
		Properties map[string]json.RawMessage `json:"properties"`
		Required   []string                   `json:"required,omitempty"`
		Additional bool                       `json:"additionalProperties"`
	}{Type: "object", Properties: map[string]json.RawMessage{}}
	for _, name := range slices.Sorted(maps.Keys(t.Params)) {
		required, err := checkParam(t.Params[name])
		if err != nil {
			return definition{}, fmt.Errorf("the schema of its parameter %s: %w", name, err)
		}
		input.Properties[name] = t.Params[name]
		if required {
			input.Required = append(input.Required, name)
		}
	}
	encoded, err := rawjson.Marshal(input)
	return definition{name: t.Name, description: t.Description, input: string(encoded), output: rowsOutput}, err
}

func checkParam(source json.RawMessage) (required bool, err error) {
	var keywords map[string]json.RawMessage
	if json.Unmarshal(source, &keywords) != nil || keywords == nil {
		return false, errors.New("it must be an object, such as {type: string}")
	}
	parsed, err := schema.Parse(source)
	if err != nil {
		return false, err
	}
	if _, err := parsed.Compile(); err != nil {
		return false, err
	}
	if err := shapeOf(source).check(); err != nil {
		return false, err
	}
	var types []string
	_ = json.Unmarshal(keywords["type"], &types) // a single type is no list
	return keywords["default"] == nil && !slices.Contains(types, "null"), nil
}
