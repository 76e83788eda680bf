package schema

import (
	"encoding/json"
	"slices"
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
