package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/examples/internal/exampletest"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/audit"
	"github.com/mcpguard/mcpguard/guard/guardtest"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
	"github.com/mcpguard/mcpguard/internal/test/testenv"
)

func pathArgument(path string) string {
	data, _ := json.Marshal(pathInput{path})
	return string(data)
}

func TestAwkwardFiles(t *testing.T) {
	f := setup(t)
	testenv.Files(t, f.Root, map[string]string{"a huge.txt": "invoice", "binary.txt": "\x89PNG", "a.txt/Übersicht 日本.TXT": "Invoice"})
	check(t, os.Truncate(filepath.Join(f.Root, "a huge.txt"), 1<<30))
	testenv.Symlink(t, "a.txt", filepath.Join(f.Root, "a directory.txt"))
	testenv.Symlink(t, ".env.txt", filepath.Join(f.Root, "denied.txt"))
	testenv.Symlink(t, ".", filepath.Join(f.Root, "cycle"))
	c := guardtest.Connect(t, f.Server, nil)

	wantText(t, c.WantOK("search_docs", `{"keyword":"invoice"}`), `{"count":3,"files":["a huge.txt","a.txt/Übersicht 日本.TXT","billing.txt"]}`)
	wantText(t, c.WantOK("read_file", pathArgument(filepath.Join(f.Root, "a.txt", "Übersicht 日本.TXT"))), "Invoice")
	wantText(t, c.WantOK("get_file_info", pathArgument("./a huge.txt")), `"path":"a huge.txt","size":1073741824`)
	wantText(t, c.WantOK("get_file_info", pathArgument(f.Root)), `"is_dir":true`)
	c.WantRefused("read_file", pathArgument("denied.txt"), guard.CodeResourceDenied)
	c.WantRefused("read_file", pathArgument(strings.Repeat("a", 256)), guard.CodeInvalidArguments)
	for path, cause := range map[string]string{"a huge.txt": "larger than 1 MiB", "binary.txt": "not UTF-8", "none.txt": "does not exist", "guides": "read guides"} {
		wantText(t, mcptest.Text(c.Call("read_file", pathArgument(path))), cause)
	}
	wantText(t, mcptest.Text(c.Call("get_file_info", pathArgument("none.txt"))), "does not exist")
}

func TestTextIsFoundHoweverItIsSaved(t *testing.T) {
	f := setup(t)
	files := map[string]string{"bom.txt": "\ufeffΩΣ", "plain.txt": "ΩΣ", "utf16.txt": "\xff\xfe\xa9\x03\xa3\x03"}
	testenv.Files(t, f.Root, files)
	c := guardtest.Connect(t, f.Server, nil)
	wantText(t, c.WantOK("search_docs", `{"keyword":"ως"}`), `["bom.txt","plain.txt","utf16.txt"]`)
	for name := range files {
		wantText(t, "["+c.WantOK("read_file", pathArgument(name))+"]", "[ΩΣ]")
	}
}

func TestSearchCountsMoreThanItLists(t *testing.T) {
	f, many := setup(t), map[string]string{}
	for i := range maxFilesListed + 1 {
		many[fmt.Sprint(i, ".json")] = `"invoice"`
	}
	testenv.Files(t, f.Root, many)
	var found searchOutput
	check(t, json.Unmarshal([]byte(guardtest.Connect(t, f.Server, nil).WantOK("search_docs", `{"keyword":"invoice","extension":".json"}`)), &found))
	if found.Count != len(many) || len(found.Files) != maxFilesListed {
		t.Errorf("counted %d files and listed %d", found.Count, len(found.Files))
	}
}

func TestAuditFileMustBeOutsideTheRoot(t *testing.T) {
	root := newRoot(t)
	t.Chdir(filepath.Dir(root))
	testenv.Symlink(t, "my docs/guides", "guides")
	testenv.Symlink(t, "my docs/billing.txt", "existing")
	testenv.Symlink(t, "my docs/new", "dangling")
	for _, file := range []string{"my docs/log", filepath.Join(root, "billing.txt"), "guides/log", "guides/../log", "existing", "dangling"} {
		if checkOutside(root, file) == nil {
			t.Errorf("%s passed", file)
		}
	}
	check(t, checkOutside(root, "log"))
	check(t, checkOutside(root, root+".log"))
	check(t, checkOutside("guides", "my docs/billing.txt"))
	t.Chdir("guides")
	wantText(t, fmt.Sprint(checkOutside(root, "log")), "inside the root")
}

func TestProgram(t *testing.T) {
	const key = "0123456789abcdef0123456789abcdef"
	program, root, log := exampletest.Build(t, "filesearch"), newRoot(t), filepath.Join(t.TempDir(), "audit.jsonl")

	c := exampletest.Connect(t, mcptest.Old, exampletest.Command(program, "MCP_AUDIT_KEY="+key, "-root", root, "-audit", log), nil)
	wantText(t, "["+c.Names()+"]", "[get_file_info read_file search_docs]")
	wantText(t, c.OK("read_file", `{"path":"billing.txt"}`), "30 days")
	c.Call("search_docs", `{"keyword":"my password"}`)
	c.Unknown("execute_command")
	check(t, c.Close())

	data, err := os.ReadFile(log)
	check(t, err)
	_, err = audit.Verify(&audit.VerifyOptions{Key: []byte(key)}, bytes.NewReader(data))
	check(t, err)
	for _, part := range []string{`"capabilities_used":["file:read"]`, "billing.txt", "argument_denied", "unknown_tool"} {
		wantText(t, string(data), part)
	}
	if bytes.Contains(data, []byte("30 days")) || bytes.Contains(data, []byte("my password")) {
		t.Errorf("the log holds a result or a keyword:\n%s", data)
	}

	c = exampletest.Connect(t, mcptest.HTTP, exampletest.Command(program, "-root", "testdata"), nil)
	wantText(t, c.OK("search_docs", `{"keyword":"invoice"}`), "billing.txt")

	guardtest.WantUnchanged(t, guardtest.Files(root), func() {
		for cause, flags := range map[string][]string{
			"-root is required": nil,
			"unexpected":        {"-root", root, "docs", "-audit", log},
			"not a directory":   {"-root", log},
			"inside the root":   {"-root", root, "-audit", filepath.Join(root, "audit.jsonl")},
		} {
			output, err := exampletest.Command(program, flags...).CombinedOutput()
			wantText(t, fmt.Sprint(err), "exit status")
			wantText(t, string(output), cause)
		}
	})
}
