package audit_test

import (
	"archive/zip"
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/test/testenv"
)

// releasedProgram adds a record to a log, and verifies it.
const releasedProgram = `package main

import (
	"context"
	"fmt"
	"os"

	"github.com/mcpguard/mcpguard/guard/audit"
)

func main() {
	key := []byte(os.Args[2])
	log, err := audit.Open(os.Args[1], &audit.FileOptions{Key: key})
	if err != nil {
		panic(err)
	}
	fmt.Println(log.Write(context.Background(), audit.Record{}), log.Close())
	file, _ := os.Open(os.Args[1])
	summary, err := audit.Verify(&audit.VerifyOptions{Key: key}, file)
	fmt.Println(summary.Records, err)
}
`

// The code of commit c249c9a knows no checkpoints.
func TestReleasedCodeVerifiesAndContinuesASignedLog(t *testing.T) {
	git := exec.Command(testenv.Program(t, "git"), "archive", "--format=zip", "c249c9a", "go.mod", "go.sum", "guard/audit", "internal/abspath", "internal/pending")
	git.Dir = testenv.Root(t)
	archive, err := git.Output()
	if err != nil {
		testenv.Missing(t, "a git checkout with commit c249c9a")
	}
	source, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	must(t, err)
	module, path := t.TempDir(), newPath(t)
	must(t, os.CopyFS(module, source))
	save(t, filepath.Join(module, "main.go"), releasedProgram)

	runSigned(t, path, "a b", "c")
	released := exec.Command("go", "run", ".", path, string(testKey))
	released.Dir, released.Env = module, append(os.Environ(), "GOFLAGS=-trimpath", "GOWORK=off")
	if output, err := released.CombinedOutput(); err != nil || !strings.HasSuffix(string(output), "<nil> <nil>\n6 <nil>\n") {
		t.Fatalf("%v\n%s", err, output)
	}
	runSigned(t, path, "")
	wantSigned(t, 3, 0, 1, read(t, path))
}
