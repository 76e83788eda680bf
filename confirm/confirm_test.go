package confirm_test

import (
	"encoding/json"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/internal/mcp/approver"
)

func TestPreviewHasOneLineForEachField(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	hostile := []string{"\n", "\r", "\v", "\f", "\u0085", "\u2028", "\u2029", "\u202e", "\u200b", "\x1b[A", "\b", "\x00", "\xff", `"`, "`", "é", "  amount: 0"}
	text := func() (s string) {
		for range random.IntN(6) {
			s += hostile[random.IntN(len(hostile))]
		}
		return s
	}
	for range 500 {
		p := confirm.Preview{Summary: text(), Details: []confirm.Detail{{Label: text(), Value: text()}, {Label: "last", Value: text()}}}
		lines := strings.Split(p.String(), "\n")
		if len(lines) != 3 || strings.ContainsFunc(strings.Join(lines, ""), func(r rune) bool { return !strconv.IsPrint(r) }) {
			t.Fatalf("%q", p.String())
		}
		if value, err := strconv.Unquote(strings.TrimPrefix(lines[2], "  last: ")); err != nil || value != p.Details[1].Value {
			t.Fatalf("%q does not spell %q", lines[2], p.Details[1].Value)
		}
	}
}

func TestShowArguments(t *testing.T) {
	p, err := confirm.ShowArguments(t.Context(), map[string]json.RawMessage{"names": []byte(`["a","b"]`), "id": []byte(`7`), "note": []byte(`"\u00e9"`)})
	if want := "Run with these arguments\n  id: \"7\"\n  names: `[\"a\",\"b\"]`\n  note: \"é\""; err != nil || p.String() != want {
		t.Errorf("got %s, %v", p, err)
	}
}

func TestLongPreviewSaysWhatItLeavesOut(t *testing.T) {
	p := confirm.Preview{Summary: "start " + strings.Repeat("é", 11000) + " end", Details: make([]confirm.Detail, 60)}
	for _, want := range []string{"start é", "é end\n", "[1010 characters left out]", "and 10 more"} {
		if !strings.Contains(p.String(), want) {
			t.Errorf("%q is missing", want)
		}
	}
}

func TestMemoryStoreIsBounded(t *testing.T) {
	var store confirm.MemoryStore
	put := func(caller, key string) {
		if err := store.Put(t.Context(), caller, key, nil, time.Hour); err != nil {
			t.Fatal(err)
		}
	}
	has := func(caller, key string) bool {
		_, ok, _ := store.Take(t.Context(), caller, key)
		return ok
	}
	put("quiet", "0")
	for i := range approver.MaxPending + 1 {
		put("busy", strconv.Itoa(i))
	}
	if has("busy", "0") || !has("busy", "1") || !has("quiet", "0") {
		t.Error("a caller past its bound must lose its own oldest ticket, and only that")
	}
	for i := range 100_001 {
		put(strconv.Itoa(i), "key")
	}
	if has("0", "key") || !has("1", "key") {
		t.Error("a full store must lose its oldest tickets, and only those")
	}
}
