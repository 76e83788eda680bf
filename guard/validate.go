package guard

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/schema"
	"github.com/mcpguard/mcpguard/internal/text"
)

// ValidateOptions configures [ValidateInput].
type ValidateOptions struct {
	// RefuseUndeclared refuses, at any depth, a property that the schema does
	// not mention, unless it has additionalProperties or unevaluatedProperties there.
	RefuseUndeclared bool
}

// ValidateInput checks arguments against the tool's own input schema, in JSON
// Schema 2020-12 (the default) or draft 4, 6 or 7. "format" is not asserted, and
// no $ref reads another document. A schema that cannot be compiled has its
// tool's calls refused, with the cause in the log. opts may be nil.
func ValidateInput(opts *ValidateOptions) Guard {
	refuseUndeclared := opts != nil && opts.RefuseUndeclared
	// Keyed by text, so a server that is built per request compiles nothing twice.
	var validators cache[string, schema.Validator]
	compiles := func(_ *mcp.Tool, s *schema.Schema) error {
		_, err := validators.get(s.Text, s.Compile)
		return err
	}
	return newGuard("ValidateInput", toolCheck{run: compiles, refusesCalls: true}, authorizeFunc(func(ctx context.Context, call *Call) (context.Context, error) {
		validate, err := validators.get(call.parsed.schema.Text, call.parsed.schema.Compile)
		if err != nil {
			return ctx, fmt.Errorf("input schema: %w", err)
		}
		problems := validate(call.parsed.visible)
		if refuseUndeclared {
			problems = append(problems, call.parsed.schema.Undeclared(call.parsed.given, maxProblemsShown+1)...)
		}
		if len(problems) > 0 {
			return ctx, &Refusal{Code: CodeInvalidArguments, Message: describeProblems(problems)}
		}
		return ctx, nil
	})).reaching(toolsOnly)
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
