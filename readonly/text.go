package readonly

import (
	"context"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/mcp/trail"
	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

// explainOptions are the words that some engine takes after EXPLAIN.
var explainOptions = strings.Fields(`analyze analyse verbose costs settings generic_plan buffers serialize
	wal timing summary memory format extended partitions for into`)

// explained returns the statement to explain, without a leading EXPLAIN.
func (c *call) explained(policy *Policy) (string, error) {
	if !policy.AllowExplain {
		return "", errorf(CodePolicy, "The policy does not allow EXPLAIN. Run the query itself instead.")
	}
	word := func(i int) string {
		if i >= len(c.tokens) {
			return ""
		}
		return strings.ToLower(c.sql[c.tokens[i].Start:c.tokens[i].End])
	}
	skip := 0
	if word(0) == "explain" {
		skip = 1
		if word(1) == "query" && word(2) == "plan" {
			skip = 3
		}
	}
	if slices.Contains(explainOptions, word(skip)) || word(skip) == "(" && slices.Contains(explainOptions, word(skip+1)) {
		return "", errorf(CodePolicy, "EXPLAIN takes no options here, and never ANALYZE. Send the SELECT alone.")
	}
	if skip == 0 {
		return c.sql, nil
	}
	return c.sql[c.tokens[skip-1].End:], nil
}

// note leaves what is known of the query for the audit log.
func (c *call) note(ctx context.Context, result *Result) {
	facts := &trail.SQL{Statement: c.withoutData(), Lookups: c.lookups}
	for _, table := range c.tables {
		facts.Tables = append(facts.Tables, table.String())
	}
	slices.Sort(facts.Tables)
	if result != nil {
		facts.RowCount = result.RowCount
	}
	trail.NoteSQL(ctx, *facts)
}

// withoutData returns the text without comments and with ? for each literal.
func (c *call) withoutData() string {
	var names map[string]bool
	if c.access != nil {
		names = c.access.visibleNames
	}
	var out strings.Builder
	out.Grow(min(len(c.sql), engine.MaxSQLBytes))
	for i, token := range c.tokens {
		if i > 0 && c.tokens[i-1].End < token.Start {
			out.WriteByte(' ')
		}
		text := c.sql[token.Start:token.End]
		if token.Kind == engine.Literal || token.Kind == engine.NameOrText && !names[strings.ToLower(strings.Trim(text, `"`))] {
			text = "?"
		}
		out.WriteString(text)
	}
	return out.String()
}
