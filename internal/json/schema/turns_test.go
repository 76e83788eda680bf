package schema

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
)

func TestCostlyValidationsTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := Parse(json.RawMessage(`{"items":{"type":"number","multipleOf":0.01}}`))
		validate, _ := s.Compile()
		cheap, costly := slices.Repeat([]any{""}, 3), slices.Repeat([]any{""}, 500)

		// One takes the whole allowance, and the other overdraws it.
		first, _ := takeTurn(t.Context(), 48<<20)
		defer first()
		second, _ := takeTurn(t.Context(), 48<<20)
		if problems, err := validate(t.Context(), cheap); len(problems) == 0 {
			t.Errorf("a cheap value: %v", err)
		}
		if _, err := validate(t.Context(), costly); err == nil {
			t.Error("a costly value did not wait")
		}
		second()
		if problems, err := validate(t.Context(), costly); len(problems) == 0 {
			t.Errorf("in its turn: %v", err)
		}
	})
}

func TestBacktrackingReservesStackForTheLongestText(t *testing.T) {
	// This pattern takes about 600 bytes of stack for each character.
	s, err := Parse(json.RawMessage(`{"items":{"pattern":"^(?=a)(?:a|bc)*$"}}`))
	if err != nil {
		t.Fatal(err)
	}
	const eightMiB = 8 << 20
	memoryOf := memoryEstimate(reachable(s.root))
	if got := memoryOf(measure([]any{strings.Repeat("a", 10_000)})); got < eightMiB {
		t.Errorf("%d bytes for one long text", got)
	}
	if got := memoryOf(measure(copies(100, strings.Repeat("a", 100)))); got >= eightMiB {
		t.Errorf("%d bytes for many short texts", got)
	}
}
