package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/mcpguard/mcpguard/guard/guardtest"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
	"github.com/mcpguard/mcpguard/internal/test/testenv"
)

func TestAMatchMaySpanTwoChunks(t *testing.T) {
	s := newSearcher("übeΩ")
	for before := len(s.buffer) - 2*s.overlap; before <= len(s.buffer)+1; before++ {
		files := fstest.MapFS{"a": {Data: []byte(strings.Repeat("x", before) + "ÜBEω.")}}
		if has, err := s.search(files, "a"); !has || err != nil {
			t.Fatalf("after %d bytes: %v, %v", before, has, err)
		}
	}
}

func TestASearchSaysWhatItSkipped(t *testing.T) {
	f := setup(t)
	for name, size := range map[string]int64{"fits.txt": maxSearchBytes, "long.txt": maxSearchBytes + 1, ".env.long.txt": maxSearchBytes + 1} {
		testenv.Files(t, f.Root, map[string]string{name: ""})
		check(t, os.Truncate(filepath.Join(f.Root, name), size))
	}
	result := guardtest.Connect(t, f.Server, nil).Call("search_docs", `{"keyword":"invoice"}`)
	wantText(t, mcptest.Text(result), `Skipped 1 that could not be searched to the end: "long.txt" (only the first 8 MiB were searched).`)
	structured, err := json.Marshal(result.StructuredContent)
	check(t, err)
	wantText(t, string(structured), `"skipped":[{"path":"long.txt","reason":"only the first 8 MiB were searched"}],"skipped_count":1`)
}

func TestTheListOfSkippedFilesIsBounded(t *testing.T) {
	var found searchOutput
	for i := range maxSkippedListed + 5 {
		found.skip(fmt.Sprint(i), os.ErrPermission)
	}
	result, err := found.withNotice()
	check(t, err)
	wantText(t, mcptest.Text(result), "Skipped 25 ")
	wantText(t, mcptest.Text(result), `"19" (cannot be read), and others.`)
}
