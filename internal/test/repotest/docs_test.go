package repotest

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/test/testenv"
)

var (
	goBlock = regexp.MustCompile("(?s)```go\r?\n(.*?)```")
	link    = regexp.MustCompile(`\]\(([^):#]+)(#[^)]*)?\)`)
)

func squeeze(text string) string { return strings.Join(strings.Fields(text), " ") }

// files returns the text of the module's files with the given extension, by path.
func files(t *testing.T, root fs.FS, extension string) map[string]string {
	found := map[string]string{}
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "node_modules" || entry.Name() == "testdata") {
			return fs.SkipDir
		}
		if err == nil && path.Ext(name) == extension {
			var data []byte
			data, err = fs.ReadFile(root, name)
			found[name] = string(data)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return found
}

// Every Go snippet is a run of lines from a file that go test compiles.
func TestSnippetsAreCompiledCode(t *testing.T) {
	root := os.DirFS(testenv.Root(t))
	var source strings.Builder
	for _, text := range files(t, root, ".go") {
		source.WriteString(squeeze(text) + "\n")
	}
	snippets := 0
	for name, text := range files(t, root, ".md") {
		for _, block := range goBlock.FindAllStringSubmatch(text, -1) {
			snippets++
			if !strings.Contains(source.String(), squeeze(block[1])) {
				t.Errorf("%s shows code that no Go file has:\n%s", name, block[1])
			}
		}
	}
	if snippets == 0 {
		t.Error("no snippets were found")
	}
}

func TestLinksLeadToFiles(t *testing.T) {
	root := os.DirFS(testenv.Root(t))
	for name, text := range files(t, root, ".md") {
		for _, target := range link.FindAllStringSubmatch(goBlock.ReplaceAllString(text, ""), -1) {
			if _, err := fs.Stat(root, path.Join(path.Dir(name), target[1])); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}
