package policyfile

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/mcp/host"
	"github.com/mcpguard/mcpguard/internal/mcp/wire"
)

// keyOfGuard says which key of a tool, or of defaults, sets each stock guard.
// The file's own guards are named after their rules.
var keyOfGuard = map[string]string{
	"Allowlist": "during", "Authorize": "capability", "ValidateInput": "validate", "RequireConfirm": "confirm",
	"MaxConcurrent": "concurrency", "Timeout": "timeout", "MaxOutput": "max_output",
	"flow.SendsTo": "sends_to", "flow.Public": "public", "flow.Private": "private", "flow.PrivateResult": "private", "flow.Vouches": "vouches",
}

// sectionOfGuard is the same for the guards that a top-level key sets.
var sectionOfGuard = map[string]string{"Pin": "pins", "Redact": "redact", "Audit": "audit"}

// ruleOf returns the rule behind a guard's verdict on a call. Where there is
// none, it is the entry or the list that lets the call in or keeps it out.
func (r *rules) ruleOf(call *guard.Call, guardName string) string {
	key := keyOfGuard[guardName]
	candidates := []string{guardName, sectionOfGuard[guardName], "defaults." + key}
	switch entry := "tools." + call.Name(); call.Method {
	case host.ReadResource:
		candidates = append(candidates, "resources")
	case host.GetPrompt:
		candidates = append(candidates, "prompts")
	default:
		candidates = []string{guardName, sectionOfGuard[guardName], entry + "." + key, "defaults." + key, entry, "tools"}
	}
	for _, name := range candidates {
		if r.lines[name] > 0 {
			return name
		}
	}
	return ""
}

// askedKey leads to the name of the rule that wants a question in this round.
type askedKey struct{}

// decidedBy remembers which of a tool's confirm rules wanted the question.
func decidedBy(ctx context.Context, rule string) {
	if asked, ok := ctx.Value(askedKey{}).(*string); ok {
		*asked = rule
	}
}

// decider returns the rule behind the end of a round, which guardName gave if any guard did.
func (r *rules) decider(ctx context.Context, call *guard.Call, guardName string) string {
	asked, _ := ctx.Value(askedKey{}).(*string)
	confirming := keyOfGuard[guardName] == "confirm"
	switch sendsTo := "tools." + call.Name() + ".sends_to"; {
	case asked != nil && *asked != "" && (confirming || guardName == ""):
		return *asked
	case confirming && r.lines[sendsTo] > 0:
		return sendsTo
	}
	return r.ruleOf(call, guardName)
}

// noteRule puts the deciding rule and its line into the audit record.
func (b *builder) noteRule(ctx context.Context, call *guard.Call) (context.Context, func(guard.Outcome), error) {
	ctx = context.WithValue(ctx, askedKey{}, new(string))
	return ctx, func(outcome guard.Outcome) {
		by := outcome.Guard
		if by == "" && outcome.Result != nil && wire.Unfinished(outcome.Result) {
			by = "RequireConfirm"
		}
		rule := b.decider(ctx, call, by)
		if rule != "" {
			guard.Note(ctx, "rule", rule)
			guard.Note(ctx, "line", strconv.Itoa(b.lines[rule]))
		}
		var shadowed []string
		for _, would := range outcome.Shadowed {
			name := b.ruleOf(call, would.Guard)
			shadowed = append(shadowed, fmt.Sprintf("%s (line %d)", name, b.lines[name]))
		}
		if shadowed != nil {
			guard.Note(ctx, "shadowed_rules", strings.Join(shadowed, ", "))
		}
		if b.decided != nil {
			b.decided(rule, shadowed, outcome)
		}
	}, nil
}

// nameRule adds the rule's name to the refusal of a stock guard, which knows of no file.
func (b *builder) nameRule(ctx context.Context, call *guard.Call, reply *guard.Reply) error {
	if !reply.Refused {
		return nil
	}
	result, _ := reply.Result.(*mcp.CallToolResult)
	refused := guard.RefusalOf(result)
	if refused == nil || keyOfGuard[refused.Guard]+sectionOfGuard[refused.Guard] == "" || len(result.Content) == 0 {
		return nil
	}
	rule := b.decider(ctx, call, refused.Guard)
	if rule == "tools."+call.Name() {
		return nil // the guard is on by default
	}
	message := fmt.Sprintf("%s\n(Policy rule %s.)", refused.Message, rule)
	if t := b.toolNamed[call.Name()]; t != nil && t.message != "" && keyOfGuard[refused.Guard] != "confirm" {
		message += " " + t.message
	}
	named := *result
	named.Content = append([]mcp.Content{&mcp.TextContent{Text: message}}, result.Content[1:]...)
	reply.Result = &named
	return nil
}
