package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/mcpguard/mcpguard/examples/internal/exampletest"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
	"github.com/mcpguard/mcpguard/internal/test/testenv"
)

func TestUnreadableFilesDoNotEndASearch(t *testing.T) {
	root := newRoot(t)
	testenv.Files(t, root, map[string]string{"a.txt": "invoice", "archive/b.txt": "invoice"})
	check(t, syscall.Mkfifo(filepath.Join(root, "a pipe.txt"), 0o666))
	for _, name := range []string{"a.txt", "archive"} {
		check(t, os.Chmod(filepath.Join(root, name), 0))
		t.Cleanup(func() { _ = os.Chmod(filepath.Join(root, name), 0o700) })
	}
	cmd := exampletest.Command(exampletest.Build(t, "filesearch"), "-root", root)
	if os.Getuid() == 0 { // who can read anything
		const nobody = 65534
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		check(t, os.Chmod(filepath.Dir(t.TempDir()), 0o755))
	}
	c := exampletest.Connect(t, mcptest.New, cmd, nil)
	wantText(t, c.OK("search_docs", `{"keyword":"invoice"}`), `{"count":1,"files":["billing.txt"]}`)
	wantText(t, c.OK("search_docs", `{"keyword":"invoice"}`), `Skipped 2 that could not be searched to the end: "a.txt" (cannot be read), "archive" (cannot be read).`)
	wantText(t, mcptest.Text(c.Call("read_file", `{"path":"a.txt"}`)), "open a.txt: permission denied")
}

func TestAFloodOfSearchesIsBusyInBoundedMemory(t *testing.T) {
	root := t.TempDir()
	for i := range 4 {
		check(t, os.WriteFile(filepath.Join(root, fmt.Sprint(i, ".txt")), bytes.Repeat([]byte("LINE OF\n"), 1<<20), 0o600))
	}
	cmd := exampletest.Command(exampletest.Build(t, "filesearch"), "-root", root)
	c := exampletest.Connect(t, mcptest.New, cmd, nil)
	var calls sync.WaitGroup
	var done, busy atomic.Int64
	for range 100 {
		calls.Go(func() {
			result, err := c.Try("search_docs", `{"keyword":"invoice"}`)
			switch refusal := guard.RefusalOf(result); {
			case refusal != nil && refusal.Code == guard.CodeBusy:
				busy.Add(1)
			case err == nil && !result.IsError:
				done.Add(1)
			default:
				t.Errorf("got %+v, %v", result, err)
			}
		})
	}
	calls.Wait()
	wantText(t, c.OK("search_docs", `{"keyword":"line"}`), `"count":4`)

	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
	check(t, err)
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kilobytes int
	_, err = fmt.Sscan(peak, &kilobytes)
	check(t, err)
	t.Logf("%d searches ran and %d were busy, in %d MB", done.Load(), busy.Load(), kilobytes/1000)
	if done.Load() < maxSearches || busy.Load() == 0 || kilobytes > 300_000 {
		t.Errorf("want at least %d that ran, some that were busy, and at most 300 MB", maxSearches)
	}
}
