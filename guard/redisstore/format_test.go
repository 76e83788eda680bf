package redisstore_test

import (
	"bytes"
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/guard/redisstore"
	"github.com/mcpguard/mcpguard/guard/state"
	"github.com/mcpguard/mcpguard/internal/test/testdb"
)

// The file has the commands that rebuild what the first release stored. Its rate lasts until the end of 2036.
func TestState1Opens(t *testing.T) {
	ctx, server := t.Context(), testdb.RedisSetup{}.Start(t)
	commands, err := os.ReadFile("testdata/state-1.jsonl")
	must(t, err)
	for line := range bytes.Lines(commands) {
		var words []any
		must(t, json.Unmarshal(line, &words))
		server.Do(t, words...)
	}
	store := openStore(t, redisstore.Address{URL: "redis://" + server.Addr()}, "shop")

	limiter := store.Per("calls", 1, 3650*24*time.Hour)
	wantEqual(t, "ann's calls", admitted(t, limiter, "ann", 1), 0)
	wantEqual(t, "bob's calls", admitted(t, limiter, "bob", 1), 1)
	known, err := store.Recall(ctx, "known", "ann", []string{"bob@example.com", "cy@example.com"})
	must(t, err)
	wantEqual(t, "known", [2]bool(known), [2]bool{true, false})
	marks, err := store.List(ctx, "mark", "ann")
	must(t, err)
	wantEqual(t, "marks", len(marks), 1)
	swapped, err := store.Swap(ctx, state.Key{Kind: "mark", Caller: "ann", Name: "task"}, []byte("private"), nil, 0)
	must(t, err)
	wantEqual(t, "swapped", swapped, true)
}
