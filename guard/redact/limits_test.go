package redact_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/redact"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

const mostMatches = 50_000

// A detector stops past the limit, so what it did not reach must not get out.
func TestATextWithTooManyMatchesIsReplacedWhole(t *testing.T) {
	r, err := redact.New(redact.Options{
		Values: []string{"known-value"}, Personal: []string{"email", "us_ssn"}, Patterns: map[string]string{"x": `x`, "y": `^y$`},
	})
	if err != nil {
		t.Fatal(err)
	}
	many := func(text string) string { return strings.Repeat(text, mostMatches+2) }
	for _, c := range []struct{ text, want string }{
		{many("a@b.test "), "[REDACTED:email]"},
		{many("123-45-6789 "), "[REDACTED:us_ssn]"},
		{many("known-value "), "[REDACTED:credential]"},
		{many("x"), "[REDACTED:x]"},
		{many(`\u0078`), "[REDACTED:x]"},
		{many(`\u0078` + "\n"), "[REDACTED:x]"},
		{"[" + many(`"y",`) + "0]", `"[REDACTED:y]"`},
	} {
		if got := r.Text(c.text); got != c.want {
			t.Errorf("%.20q… became %.40q…, want %s", c.text, got, c.want)
		}
	}
}

func TestAResultTooCostlyToRedactIsWithheld(t *testing.T) {
	rows := func(item string, n int) *mcp.CallToolResult {
		return &mcp.CallToolResult{StructuredContent: json.RawMessage(`{"rows":[` + strings.Repeat(item+",", n-1) + `"a@b.test"]}`)}
	}
	for name, c := range map[string]struct {
		result   *mcp.CallToolResult
		withheld bool
	}{
		"the most matches":       {say(strings.Repeat("a@b.test ", mostMatches)), false},
		"one more":               {say(strings.Repeat("a@b.test ", mostMatches+1)), true},
		"the most values":        {rows(`"a@b.test"`, mostMatches), false},
		"one more value":         {rows(`"a@b.test"`, mostMatches+1), true},
		"objects for the schema": {rows(`{"a":1}`, 10_000), false},
		"too many objects":       {rows(`{"a":1}`, 100_000), true},
	} {
		d := newDesk("")
		d.show("get", json.RawMessage(`{"type":"object"}`), func() *mcp.CallToolResult { return c.result })
		result := d.connect(t, redact.Guard(redact.Options{Personal: []string{"email"}})).Call("get", `{}`)
		sent, _ := json.Marshal(result)
		failure := guard.FailureOf(result)
		withheld := failure != nil && failure.Code == redact.CodeWithheld
		if withheld != c.withheld || strings.Contains(string(sent), "a@b.test") || strings.Contains(string(sent), "[REDACTED:email]") == withheld {
			t.Errorf("%s: got %.100s", name, mcptest.Text(result))
		}
	}
}
