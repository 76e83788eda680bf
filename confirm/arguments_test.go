package confirm_test

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/internal/mcp/approver"
)

type previewFunc func(context.Context, map[string]json.RawMessage) (confirm.Preview, error)

func previewOf(t *testing.T, show previewFunc, arguments any) (confirm.Preview, error) {
	t.Helper()
	var raw map[string]json.RawMessage
	data, err := json.Marshal(arguments)
	if err = errors.Join(err, json.Unmarshal(data, &raw)); err != nil {
		t.Fatal(err)
	}
	return show(t.Context(), raw)
}

func TestNestedArgumentsGetALineEach(t *testing.T) {
	const arguments = `{"edits":[{"path":"a.go","text":"x\ny"},{"tags":["a","b"]}],
		"options":{"a.b":9007199254740993,"force":false,"keep":"false","more":{},"none":null,"ok: yes\nrun":[]}}`
	const want = `Run with these arguments
  edits[0].path: "a.go"
  edits[0].text: "x\ny"
  edits[1].tags: '["a","b"]'
  options."a.b": "9007199254740993"
  options.force: "false"
  options.keep: '"false"'
  options.more: "{}"
  options.none: "null"
  options."ok: yes\nrun": "[]"`
	for _, show := range []previewFunc{confirm.ShowArguments, confirm.ShowLongArguments} {
		if p, err := previewOf(t, show, json.RawMessage(arguments)); err != nil || p.String() != strings.ReplaceAll(want, "'", "`") {
			t.Errorf("got %s, %v", p, err)
		}
	}
}

func TestNestedArgumentsWithoutRoomStayJSON(t *testing.T) {
	rows := func(n int) any { return slices.Repeat([]any{map[string]int{"id": 1}}, n) }
	longKey := map[string]int{strings.Repeat("k", 200): 1}
	p, err := previewOf(t, confirm.ShowArguments, map[string]any{"a": rows(30), "b": rows(30), "c": rows(60), "d": longKey, "z": 1})
	if err != nil || len(p.Details) != 34 {
		t.Fatalf("got %s, %v", p, err)
	}
	if shown := p.String(); strings.Count(shown, "id") != 120 || strings.Contains(shown, "…") {
		t.Errorf("something is left out of %s", shown)
	}
}

func TestShowLongArguments(t *testing.T) {
	var content strings.Builder
	for i := range 1200 {
		fmt.Fprintf(&content, "line %04d\n", i)
	}
	arguments := map[string]any{"files": []any{map[string]string{"path": "a.txt", "text": content.String()}}}
	want := fmt.Sprintf(`Run with these arguments, of which the long ones are shown only in part
  files[0].path: "a.txt"
  files[0].text (size): "12000 bytes, 1200 line(s)"
  files[0].text (SHA-256): "%x"
  files[0].text (first lines): "line 0000\nline 0001\nline 0002\nline 0003\nline 0004\n"
  files[0].text (last lines): "line 1195\nline 1196\nline 1197\nline 1198\nline 1199\n"`, sha256.Sum256([]byte(content.String())))
	if p, err := previewOf(t, confirm.ShowLongArguments, arguments); err != nil || p.String() != want {
		t.Errorf("got %s, %v", p, err)
	}
	if _, err := previewOf(t, confirm.ShowArguments, arguments); !errors.Is(err, approver.ErrTooLong) {
		t.Errorf("ShowArguments: got %v", err)
	}
	for _, letter := range []string{"é", "中", "😀"} {
		p, err := previewOf(t, confirm.ShowLongArguments, map[string]string{"text": "<" + strings.Repeat(letter, 10_000) + ">"})
		if end := strings.Repeat(letter, 499); err != nil || p.Details[2].Value != "<"+end || p.Details[3].Value != end+">" {
			t.Errorf("got %s, %v", p, err)
		}
	}
}

func TestPaddingCannotHideAShortValue(t *testing.T) {
	padding := slices.Repeat([]any{strings.Repeat("x", 200)}, 60)
	if p, err := previewOf(t, confirm.ShowLongArguments, map[string]any{"paths": slices.Concat(padding, []any{"/etc"}, padding)}); !errors.Is(err, approver.ErrTooLong) {
		t.Errorf("got %s, %v", p, err)
	}
}
