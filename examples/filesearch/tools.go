package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"time"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/mcpguard/mcpguard/guard"
)

const maxReadBytes = 1 << 20

var (
	searchSchema = json.RawMessage(`{
		"type": "object",
		"properties": {
			"keyword": {"type": "string", "minLength": 2, "maxLength": 50},
			"extension": {"type": "string", "enum": [".txt", ".md", ".json"], "default": ".txt"}
		},
		"required": ["keyword"],
		"additionalProperties": false
	}`)
	pathSchema = json.RawMessage(`{
		"type": "object",
		"properties": {
			"path": {"type": "string", "minLength": 1, "maxLength": 255, "description": "Relative to the root, or absolute inside it."}
		},
		"required": ["path"],
		"additionalProperties": false
	}`)
)

// newServer returns the server without its guards.
func newServer(root string) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "filesearch", Version: "1.0.0"}, nil)
	reads := &mcp.ToolAnnotations{ReadOnlyHint: true}
	mcp.AddTool(server, &mcp.Tool{
		Name: "search_docs", InputSchema: searchSchema, Annotations: reads,
		Description: "Find the files that have a keyword, in any letter case, in their first 8 MiB. Counts them all, lists up to 1,000, and says what it could not search.",
	}, searchDocs)
	mcp.AddTool(server, &mcp.Tool{Name: "read_file", Description: "Read a text file of up to 1 MiB.", InputSchema: pathSchema, Annotations: reads}, readFile)
	mcp.AddTool(server, &mcp.Tool{Name: "get_file_info", Description: "Get a file's size and time of last change.", InputSchema: pathSchema, Annotations: reads}, getFileInfo)
	mcp.AddTool(server, &mcp.Tool{Name: "delete_file", Description: "Delete a file.", InputSchema: pathSchema}, directory(root).deleteFile)
	mcp.AddTool(server, &mcp.Tool{Name: "execute_command", Description: "Run a program in the root."}, directory(root).executeCommand)
	return server
}

// openText opens a file as UTF-8, also if a Windows editor saved it with a byte order mark.
func openText(files fs.FS, name string) (io.Reader, io.Closer, error) {
	f, err := files.Open(name)
	if err != nil {
		return nil, nil, err
	}
	return transform.NewReader(f, unicode.BOMOverride(transform.Nop)), f, nil
}

type pathInput struct {
	Path string `json:"path"`
}

func readFile(ctx context.Context, _ *mcp.CallToolRequest, in pathInput) (*mcp.CallToolResult, any, error) {
	files := guard.FSFrom(ctx)
	name, err := files.Name(in.Path)
	if err != nil {
		return nil, nil, err
	}
	text, file, err := openText(files, name)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(text, maxReadBytes+1))
	switch {
	case err != nil:
		return nil, nil, err
	case len(data) > maxReadBytes:
		return nil, nil, fmt.Errorf("%q is larger than 1 MiB", name)
	case !utf8.Valid(data):
		return nil, nil, fmt.Errorf("%q is not UTF-8 text", name)
	}
	return textResult(data), nil, nil
}

func textResult(text []byte) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: string(text)}}}
}

type fileInfo struct {
	Path     string    `json:"path"`
	Size     int64     `json:"size"`
	Modified time.Time `json:"modified"`
	IsDir    bool      `json:"is_dir"`
}

func getFileInfo(ctx context.Context, _ *mcp.CallToolRequest, in pathInput) (*mcp.CallToolResult, fileInfo, error) {
	files := guard.FSFrom(ctx)
	name, err := files.Name(in.Path)
	if err != nil {
		return nil, fileInfo{}, err
	}
	info, err := files.Stat(name)
	if err != nil {
		return nil, fileInfo{}, err
	}
	return nil, fileInfo{Path: name, Size: info.Size(), Modified: info.ModTime().UTC(), IsDir: info.IsDir()}, nil
}

// A directory has the two tools that work, but that no grant permits.
type directory string

func (d directory) deleteFile(_ context.Context, _ *mcp.CallToolRequest, in pathInput) (*mcp.CallToolResult, any, error) {
	root, err := os.OpenRoot(string(d))
	if err != nil {
		return nil, nil, err
	}
	defer root.Close()
	return textResult([]byte("Deleted.")), nil, root.Remove(in.Path)
}

type commandInput struct {
	Command   string   `json:"command"`
	Arguments []string `json:"arguments,omitempty"`
}

func (d directory) executeCommand(ctx context.Context, _ *mcp.CallToolRequest, in commandInput) (*mcp.CallToolResult, any, error) {
	cmd := exec.CommandContext(ctx, in.Command, in.Arguments...)
	cmd.Dir = string(d)
	output, err := cmd.CombinedOutput()
	return textResult(output), nil, err
}
