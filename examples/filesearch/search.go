package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
)

const (
	maxSearches      = 16 // at once
	maxSearchBytes   = 8 << 20
	maxFilesListed   = 1000
	maxSkippedListed = 20
	chunkBytes       = 64 << 10
)

type searchInput struct {
	Keyword   string `json:"keyword"`
	Extension string `json:"extension"`
}

type searchOutput struct {
	Files        []string      `json:"files"`
	Count        int           `json:"count"`
	Skipped      []skippedFile `json:"skipped,omitempty" jsonschema:"files and folders that may have the keyword too, up to 20"`
	SkippedCount int           `json:"skipped_count,omitempty"`
}

type skippedFile struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

var errTooLong = errors.New("only the first 8 MiB were searched")

// searchDocs has no checks of its own: what the caller may not see is not in files.
func searchDocs(ctx context.Context, _ *mcp.CallToolRequest, in searchInput) (*mcp.CallToolResult, searchOutput, error) {
	files, s := guard.FSFrom(ctx), newSearcher(in.Keyword)
	found := searchOutput{Files: []string{}}
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil && name == "." {
			return err
		}
		if err == nil && strings.EqualFold(path.Ext(name), in.Extension) && isDocument(files, name, entry) {
			var has bool
			has, err = s.search(files, name)
			if has {
				found.add(name)
			}
		}
		if err != nil {
			found.skip(name, err)
		}
		return ctx.Err()
	})
	if err != nil {
		return nil, searchOutput{}, err
	}
	result, err := found.withNotice()
	return result, found, err
}

// isDocument reports whether entry is a regular file, or a link to one that the caller may read.
func isDocument(files fs.FS, name string, entry fs.DirEntry) bool {
	if entry.Type()&fs.ModeSymlink == 0 {
		return entry.Type().IsRegular()
	}
	target, err := fs.Stat(files, name)
	return err == nil && target.Mode().IsRegular()
}

func (o *searchOutput) add(name string) {
	o.Count++
	if o.Count <= maxFilesListed {
		o.Files = append(o.Files, name)
	}
}

func (o *searchOutput) skip(name string, cause error) {
	reason := "cannot be read"
	if errors.Is(cause, errTooLong) {
		reason = cause.Error()
	}
	o.SkippedCount++
	if o.SkippedCount <= maxSkippedListed {
		o.Skipped = append(o.Skipped, skippedFile{name, reason})
	}
}

// withNotice gives the text of an incomplete search: the matches as always, and
// then a sentence, so that a model does not take "none found" for "none there".
func (o *searchOutput) withNotice() (*mcp.CallToolResult, error) {
	if o.SkippedCount == 0 {
		return nil, nil
	}
	var names []string
	for _, file := range o.Skipped {
		names = append(names, fmt.Sprintf("%q (%s)", file.Path, file.Reason))
	}
	if o.SkippedCount > len(names) {
		names = append(names, "and others")
	}
	notice := fmt.Sprintf("Skipped %d that could not be searched to the end: %s.", o.SkippedCount, strings.Join(names, ", "))
	matches, err := json.Marshal(map[string]any{"count": o.Count, "files": o.Files})
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: string(matches)}, &mcp.TextContent{Text: notice}}}, err
}

// A searcher reads files a chunk at a time, so its memory does not grow with theirs.
type searcher struct {
	keyword []byte // in upper case
	overlap int    // of two chunks, for a match that spans them
	buffer  []byte
}

func newSearcher(keyword string) *searcher {
	overlap := utf8.UTFMax * utf8.RuneCountInString(keyword)
	return &searcher{bytes.ToUpper([]byte(keyword)), overlap, make([]byte, overlap+chunkBytes)}
}

// search reports whether the file has the keyword, or why it cannot tell.
func (s *searcher) search(files fs.FS, name string) (bool, error) {
	text, file, err := openText(files, name)
	if err != nil {
		return false, err
	}
	defer file.Close()
	head := io.LimitReader(text, maxSearchBytes)
	for kept := 0; ; kept = copy(s.buffer, s.buffer[len(s.buffer)-s.overlap:]) {
		n, err := io.ReadFull(head, s.buffer[kept:])
		switch {
		case bytes.Contains(bytes.ToUpper(s.buffer[:kept+n]), s.keyword):
			return true, nil
		case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
			if more, _ := io.ReadFull(text, s.buffer[:1]); more > 0 {
				return false, errTooLong
			}
			return false, nil
		case err != nil:
			return false, err
		}
	}
}
