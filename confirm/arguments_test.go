package confirm_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/confirm"
)

type previewFunc func(context.Context, map[string]json.RawMessage) (confirm.Preview, error)

func previewOf(t *testing.T, show previewFunc, arguments any) confirm.Preview {
	t.Helper()
	var raw map[string]json.RawMessage
	data, err := json.Marshal(arguments)
	if err = errors.Join(err, json.Unmarshal(data, &raw)); err != nil {
		t.Fatal(err)
	}
	preview, err := show(t.Context(), raw)
	if err != nil {
		t.Fatal(err)
	}
	return preview
}

func TestNestedArgumentsGetALineEach(t *testing.T) {
	const arguments = `{"edits":[{"body":"x\r\n\u041f\n","path":"a.go"},{"tags":["a","b"],"text":"{\"a\":20}"}],"repo":"shop",
		"options":{"a.b":9007199254740993,"force":false,"keep":"false","more":{},"none":null,"ok: yes\nrun":[]}}`
	const want = `Run with these arguments
  repo: "shop"
  options."a.b": "9007199254740993"
  options.force: "false"
  options.keep: '"false"'
  options.more: "{}"
  options.none: "null"
  options."ok: yes\nrun": "[]"
  edits[0].path: "a.go"
  edits[0].body:
    │ x
    │ П
  edits[1].tags: '["a","b"]'
  edits[1].text: '{"a":20}'`
	for _, show := range []previewFunc{confirm.ShowArguments, confirm.ShowLongArguments} {
		if got := previewOf(t, show, json.RawMessage(arguments)).String(); got != strings.ReplaceAll(want, "'", "`") {
			t.Errorf("got %s", got)
		}
	}
}

func files(count, lines int) (list []any) {
	for i := range count {
		list = append(list, map[string]string{"path": fmt.Sprintf("src/file%d.go", i), "content": strings.Repeat("a line of the file\n", lines)})
	}
	return list
}

func TestManyFilesKeepTheirPathsInAShortPrompt(t *testing.T) {
	for _, lines := range []int{3, 100, 5000} {
		p := previewOf(t, confirm.ShowLongArguments, map[string]any{"files": files(24, lines), "owner": "acme", "repo": "shop"})
		shown := p.String()
		wantShorter(t, shown, 10_000)
		wantIn(t, shown, "\n  owner: \"acme\"\n  repo: \"shop\"\n  files (items): \"24\"\n  files[0].path:")
		for i := range 24 {
			wantIn(t, shown, fmt.Sprintf("files[%d].path: \"src/file%d.go\"\n  files[%d].content:\n    │ a line of the file\n", i, i, i))
		}
		if isCounted := strings.Contains(shown, "Too long to show whole"); isCounted != (lines > 3) {
			t.Errorf("with %d lines: %s", lines, shown)
		}
		if got := len(p.Details[4].Value); got != 19*lines {
			t.Errorf("the preview has %d bytes of a file", got)
		}
	}
}

func TestShowArgumentsKeepsALongCommandWhole(t *testing.T) {
	command := strings.Repeat("true; ", 5000) + "rm -rf /data; " + strings.Repeat("true; ", 5000)
	arguments := map[string]string{"command": command}
	wantIn(t, previewOf(t, confirm.ShowArguments, arguments).String(), command)
	abridged := previewOf(t, confirm.ShowLongArguments, arguments).String()
	wantIn(t, abridged, fmt.Sprintf("Left out below: %d characters.", len(command)-len(strings.SplitN(abridged, `"`, 3)[1])+len("…[51000 characters left out]…")))
}

func TestPaddingDoesNotPushOutAShortValue(t *testing.T) {
	padding := slices.Repeat([]any{map[string]string{"path": strings.Repeat("x", 200)}}, 500)
	paths := slices.Concat(padding, []any{map[string]string{"path": "/etc"}}, padding)
	shown := previewOf(t, confirm.ShowLongArguments, map[string]any{"a": paths, "z": "main"}).String()
	wantIn(t, shown, `a[500].path: "/etc"`, `z: "main"`, fmt.Sprintf("Left out below: %d values", 1001-strings.Count(shown, "].path:")))
	wantShorter(t, shown, 10_000)
}

func TestALongListIsCounted(t *testing.T) {
	p := previewOf(t, confirm.ShowLongArguments, map[string]any{"paths": slices.Repeat([]string{"/data/report.txt"}, 5000)})
	shown := p.String()
	wantIn(t, shown, fmt.Sprintf("Left out below: %d list items.", 5000-strings.Count(shown, "/data/report.txt")))
	wantShorter(t, shown, 10_000)
	if got := len(p.Details[0].Items()); got != 5000 {
		t.Errorf("the preview has %d items", got)
	}
}

func TestLabelsDoNotMultiplyTheArguments(t *testing.T) {
	many := slices.Repeat([]any{map[string]int{"a": 1}}, 5000)
	for _, arguments := range []map[string]any{
		{strings.Repeat("k", 100_000): many},
		{"a": map[string]any{strings.Repeat("k", 100_000): many}},
		{"a": slices.Repeat(many, 20)},
	} {
		p, size := previewOf(t, confirm.ShowArguments, arguments), 0
		for _, d := range p.Details {
			size += len(d.Label) + len(d.Value)
		}
		if sent, _ := json.Marshal(arguments); size > 2*len(sent) || size < len(sent)*9/10 {
			t.Errorf("%d bytes of arguments take %d", len(sent), size)
		}
	}
}

func TestManyEditsDoNotPushOutTheirPath(t *testing.T) {
	const path = "/home/ann/.ssh/authorized_keys"
	edits := slices.Repeat([]any{map[string]any{"line": 1, "text": "x"}}, 400)
	arguments := map[string]any{"edits": edits, "path": path, "options": map[string]string{"owner": "root", "mode": "keep as it is"}}
	wantIn(t, previewOf(t, confirm.ShowLongArguments, arguments).String(), path, "keep as it is", "Too long to show whole")
}

func TestAValueThatAPreviewFunctionReplacesIsNotShown(t *testing.T) {
	p := previewOf(t, confirm.ShowArguments, map[string]any{"keys": slices.Repeat([]string{"a secret key"}, 20)})
	p.Details[0].Value = "(hidden)"
	if strings.Contains(p.String(), "secret") || p.Details[0].Items() != nil {
		t.Errorf("got %s", p)
	}
}
