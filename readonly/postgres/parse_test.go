package postgres

import (
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/readonly"
)

func nest(open, closing string, levels int) string {
	return "SELECT " + strings.Repeat(open, levels) + "1" + strings.Repeat(closing, levels)
}

// Without the bound, each of these would parse for days.
func TestExponentialShapesAreRefused(t *testing.T) {
	for _, shape := range [][2]string{
		{"((SELECT ", ")+1)"}, {"((WITH a AS (TABLE b) SELECT ", ")+1)"}, {"1 IN ((SELECT ", "), 1)"}, {"(VALUES (", "))"},
		{"substring(", ", 1)"}, {"overlay(", ", 1)"}, {"json_object(", ")"},
	} {
		if err := admit(nest(shape[0], shape[1], 40)); codeOf(err) != readonly.CodeLimit {
			t.Errorf("%s: got %v", shape[0], err)
		}
		if err := admit(nest(shape[0], shape[1], 6)); err != nil {
			t.Errorf("%s, six levels: %v", shape[0], err)
		}
	}
	for _, query := range []string{nest("(SELECT ", ")", 49), "VALUES (1)" + strings.Repeat(",(1)", 16000)} {
		if err := admit(query); err != nil {
			t.Errorf("%.40s: %v", query, err)
		}
	}
}

func TestTokensTellLiteralsFromWords(t *testing.T) {
	for text, want := range map[string]string{
		`SELECT "é", E'a\'', $q$b$q$, U&'c', -1.5, x'f' /* d */ -- e`: `SELECT "é" , ? , ? , ? , - ? , ?`,
		`SELECT é, 'unclosed`:  `SELECT é , ?`,
		`SELECT 1 /* unclosed`: `SELECT ? ?`,
		`SELECT E'a\u12'`:      `?`,
		"SELECT '\xff'":        `?`,
	} {
		var got []string
		for _, token := range tokenize(text) {
			if token.Kind == engine.Literal {
				got = append(got, "?")
			} else {
				got = append(got, text[token.Start:token.End])
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}
