package guard

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/json/schema"
	"github.com/mcpguard/mcpguard/internal/mcp/memory"
	"github.com/mcpguard/mcpguard/internal/text"
)

// ValidateOptions configures [ValidateInput].
type ValidateOptions struct {
	// RefuseUndeclared refuses, at any depth, a property that the schema does
	// not mention, unless it has additionalProperties or unevaluatedProperties there.
	RefuseUndeclared bool

	// SkipUnsupportedPatterns leaves out a pattern that is no regular expression,
	// and checks the rest of the schema. Without it, such a tool does not exist.
	SkipUnsupportedPatterns bool

	// Normalize accepts what some clients send: "7" for a number, "true" for a
	// boolean, an array or an object as a string of JSON, and null for an optional
	// argument, which is dropped. It applies only where the schema rules out what
	// was sent, and never to "confirm".
	// All guards, wherever they are listed, and the handler see the result.
	Normalize bool
}

// ValidateInput checks arguments against the tool's own input schema, in JSON
// Schema 2020-12 (the default), 2019-09 or draft 4, 6 or 7. "format" is not
// asserted, and no $ref reads another document. A tool whose schema cannot be used
// does not exist, and the log and [Installation.Check] say why. opts may be nil.
func ValidateInput(opts *ValidateOptions) Guard {
	v := &validation{ValidateOptions: *cmp.Or(opts, &ValidateOptions{})}
	compiles := func(_ *mcp.Tool, s *schema.Schema) error {
		if _, err := v.compile(s); err != nil {
			return fmt.Errorf("%w: %w", errUnusableSchema, err)
		}
		return nil
	}
	steps := []step{{scope: toolsOnly, traits: vets, hooks: hooks{check: compiles, admit: v.admit}}}
	if v.Normalize {
		steps = append(steps, step{scope: toolsOnly, traits: droppedInShadow, hooks: hooks{parse: &parsing{rewrite: normalize}}})
	}
	return newGuard("ValidateInput", steps...)
}

func normalize(ctx context.Context, s *schema.Schema, arguments map[string]any, limits Options) (changed bool, _ error) {
	if err := memory.ReserveForQuotedJSON(ctx, arguments); err != nil {
		return false, noMemory()
	}
	return s.Normalize(arguments, confirmArgument, limits.forDecoder()), nil
}

type validation struct {
	ValidateOptions
	// Keyed by text, so a server that is built per request compiles nothing twice.
	compiled cache[string, func() (compiledSchema, error)]
}

type compiledSchema struct {
	*schema.Schema
	validate schema.Validator
}

func (v *validation) compile(s *schema.Schema) (compiledSchema, error) {
	compile, known := v.compiled.get(s.Text)
	if !known {
		compile = sync.OnceValues(func() (compiledSchema, error) { return v.compileAfresh(s) })
		v.compiled.put(s.Text, compile, len(s.Text))
	}
	return compile()
}

func (v *validation) compileAfresh(s *schema.Schema) (_ compiledSchema, err error) {
	if v.SkipUnsupportedPatterns {
		s, err = s.WithoutUnsupportedPatterns()
		if err != nil {
			return compiledSchema{}, err
		}
	}
	validate, err := s.Compile()
	return compiledSchema{s, validate}, err
}

func (v *validation) admit(ctx context.Context, r *round) (context.Context, error) {
	s, given := r.arguments.schema, r.asServerMayRead(ctx, r.arguments.given)
	if v.Normalize && r.acting.shadow {
		// The arguments stay as they were sent, but only what enforcement would refuse is recorded.
		given, _ = schema.Copy(given).(map[string]any)
		if _, err := normalize(ctx, s, given, r.options); err != nil {
			return ctx, err
		}
	}
	if err := v.judge(ctx, s, given); err != nil {
		return ctx, err
	}
	// Leaving an argument out must not get round a condition on its default, or a view that bars that.
	handlers := r.tool.inspect().handlers
	if s == handlers && !s.Uses("if") {
		return ctx, nil
	}
	if withDefaults, added := handlers.WithListedDefaults(given, s); added {
		return ctx, v.judge(ctx, s, withDefaults)
	}
	return ctx, nil
}

func (v *validation) judge(ctx context.Context, s *schema.Schema, given map[string]any) error {
	c, err := v.compile(s)
	if err != nil {
		return inSchema(err)
	}
	problems, err := c.validate(ctx, given)
	if err != nil {
		return &Refusal{Code: CodeBusy, Message: "Too many calls with large arguments are being checked; retry in a moment."}
	}
	if v.RefuseUndeclared {
		problems = append(problems, c.Undeclared(given, maxProblemsShown+1)...)
	}
	if len(problems) > 0 {
		return &Refusal{Code: CodeInvalidArguments, Message: describeProblems(problems)}
	}
	return nil
}

const maxProblemsShown = 10

func describeProblems(problems []schema.Problem) string {
	slices.SortFunc(problems, func(a, b schema.Problem) int {
		return cmp.Or(strings.Compare(a.Field, b.Field), strings.Compare(a.Want, b.Want))
	})
	var clauses []string
	for _, p := range problems[:min(len(problems), maxProblemsShown)] {
		subject := "the arguments"
		if p.Field != "" {
			subject = text.Name(p.Field)
		}
		clauses = append(clauses, subject+" "+text.OneLine(text.Clip(p.Want, 400)))
	}
	if len(problems) > maxProblemsShown {
		clauses = append(clauses, "and more")
	}
	return "Correct the arguments and call again: " + strings.Join(clauses, "; ") + "."
}
