package guard

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/json/schema"
	"github.com/mcpguard/mcpguard/internal/text"
)

// ValidateOptions configures [ValidateInput].
type ValidateOptions struct {
	// RefuseUndeclared refuses, at any depth, a property that the schema does
	// not mention, unless it has additionalProperties or unevaluatedProperties there.
	RefuseUndeclared bool

	// SkipUnsupportedPatterns leaves out a pattern that Go's regexp cannot compile,
	// such as a lookahead, and checks the rest of the schema. Without it, the
	// tool's calls are refused.
	SkipUnsupportedPatterns bool

	// Normalize accepts what some clients send: "7" for a number, "true" for a
	// boolean, and null for an optional argument, which is dropped. It applies
	// only where the schema rules out what was sent, and never to "confirm".
	// All guards, wherever they are listed, and the handler see the result.
	Normalize bool
}

// ValidateInput checks arguments against the tool's own input schema, in JSON
// Schema 2020-12 (the default) or draft 4, 6 or 7. "format" is not asserted, and
// no $ref reads another document. A schema that cannot be compiled has its
// tool's calls refused, with the cause in the log. opts may be nil.
func ValidateInput(opts *ValidateOptions) Guard {
	v := &validation{}
	if opts != nil {
		v.ValidateOptions = *opts
	}
	compiles := func(_ *mcp.Tool, s *schema.Schema) error {
		_, err := v.compile(s)
		return err
	}
	checks := newGuard("ValidateInput", toolCheck{run: compiles, refusesCalls: true}, authorizeFunc(v.admit))
	if !v.Normalize {
		return checks.reaching(toolsOnly)
	}
	checks = checks.editSteps(func(s *step) bool {
		if _, admits := s.action.(authorizeFunc); admits {
			s.inShadow = authorizeFunc(v.admitAsIfNormalized)
		}
		return true
	})
	return Chain(newGuard("ValidateInput", rewriteFunc(normalize)), checks).reaching(toolsOnly)
}

func normalize(s *schema.Schema, arguments map[string]any) (changed bool) {
	return s.Normalize(arguments, confirmArgument)
}

type validation struct {
	ValidateOptions
	// Keyed by text, so a server that is built per request compiles nothing twice.
	compiled cache[string, compiledSchema]
}

type compiledSchema struct {
	*schema.Schema
	validate schema.Validator
}

func (v *validation) compile(s *schema.Schema) (compiledSchema, error) {
	return v.compiled.get(s.Text, func() (c compiledSchema, err error) {
		v.compiled.charge(s)
		if c.Schema = s; v.SkipUnsupportedPatterns {
			c.Schema, err = s.WithoutUnsupportedPatterns()
		}
		if err == nil {
			c.validate, err = c.Compile()
		}
		return c, err
	})
}

func (v *validation) admit(ctx context.Context, call *Call) (context.Context, error) {
	return ctx, v.judge(ctx, call.parsed.schema, call.parsed.given, call.parsed.visible)
}

// admitAsIfNormalized is for UnsafeShadow, where the arguments stay as they were
// sent, but only what enforcement would refuse should be recorded.
func (v *validation) admitAsIfNormalized(ctx context.Context, call *Call) (context.Context, error) {
	s := call.parsed.schema
	given, _ := schema.Copy(call.parsed.given).(map[string]any)
	if !normalize(s, given) {
		return v.admit(ctx, call)
	}
	visible, _ := s.WithDefaults(given, nil)
	return ctx, v.judge(ctx, s, given, visible)
}

func (v *validation) judge(ctx context.Context, s *schema.Schema, given, withDefaults map[string]any) error {
	c, err := v.compile(s)
	if err != nil {
		return fmt.Errorf("input schema: %w", err)
	}
	problems, err := c.validate(ctx, withDefaults)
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
