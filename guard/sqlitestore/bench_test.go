package sqlitestore_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/guard/sqlitestore"
	"github.com/mcpguard/mcpguard/guard/state"
	"github.com/mcpguard/mcpguard/internal/test/benchpair"
)

func BenchmarkAgainstMemory(b *testing.B) {
	for name, operation := range map[string]func(state.Store) error{
		"limit": func(store state.Store) error {
			_, err := store.Per("calls", 1e9, 24*time.Hour).Take(b.Context(), "a")
			return err
		},
		"budget": func(store state.Store) error {
			_, err := state.Budget{Limit: 1e12, Period: time.Hour}.Spend(b.Context(), store, "a", 1)
			return err
		},
	} {
		b.Run(name, func(b *testing.B) {
			file, err := sqlitestore.Open(filepath.Join(b.TempDir(), "state.db"))
			must(b, err)
			defer file.Close()
			memory := &state.Memory{}
			benchpair.Compare(b, func() { must(b, operation(file)) }, func() { must(b, operation(memory)) })
		})
	}
}
