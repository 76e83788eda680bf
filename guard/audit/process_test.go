//go:build linux || darwin

package audit_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/audit"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

const serverLogVariable = "MCPGUARD_TEST_AUDIT_LOG"

func TestMain(m *testing.M) {
	path := os.Getenv(serverLogVariable)
	if path == "" {
		m.Run()
	} else if err := serve(path); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// serve is a stdio server whose tool "act" is audited and says how often it ran.
func serve(path string) error {
	log, err := audit.Open(path, &audit.FileOptions{Key: testKey})
	if err != nil {
		return err
	}
	type input struct {
		N   uint64 `json:"n"`
		Die bool   `json:"die,omitempty"`
	}
	var runs atomic.Int64
	server := mcptest.NewServer(nil)
	mcp.AddTool(server, &mcp.Tool{Name: "act"}, func(_ context.Context, _ *mcp.CallToolRequest, in input) (*mcp.CallToolResult, any, error) {
		if in.Die {
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			select {}
		}
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprint(runs.Add(1))}}}, nil, nil
	})
	mcp.AddTool(server, &mcp.Tool{Name: "limit_file_size"}, func(_ context.Context, _ *mcp.CallToolRequest, in input) (*mcp.CallToolResult, any, error) {
		return nil, nil, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: in.N, Max: 1 << 30})
	})
	_, err = guard.Install(server, guard.Configure(guard.Options{Logger: slog.New(slog.DiscardHandler)}),
		guard.For("act", guard.Audit(log, &guard.AuditOptions{LogValues: map[string][]string{"act": {"n"}}})))
	return errors.Join(err, server.Run(context.Background(), &mcp.StdioTransport{}), log.Close())
}

func startServer(t *testing.T, path string) (*mcptest.Client, *os.Process) {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), serverLogVariable+"="+path, "GORACE=atexit_sleep_ms=0")
	return mcptest.Dial(t, mcptest.Old, &mcp.CommandTransport{Command: cmd}, nil), cmd.Process
}

// phases returns what the log holds for each value of the argument n.
func phases(texts ...string) map[string]string {
	byCall := map[string]string{}
	for line := range strings.Lines(strings.Join(texts, "\n")) {
		var r audit.Record
		if json.Unmarshal([]byte(line), &r) == nil {
			byCall[string(r.Params["n"])] += string(r.Phase) + " "
		}
	}
	return byCall
}

func TestCrashInMidCallLeavesATrace(t *testing.T) {
	path := newPath(t)
	client, _ := startServer(t, path)
	if _, err := client.Try("act", `{"n":1,"die":true}`); err == nil {
		t.Fatal("the server lived")
	}
	wantIntact(t, testKey, 1, 0, read(t, path))
	if got := phases(read(t, path))["1"]; got != "start " {
		t.Errorf("got %q", got)
	}
}

// Three servers share a file that is rotated under them, are killed while calls
// are under way, and start again after one more rotation.
func TestKilledUnderLoad(t *testing.T) {
	path := newPath(t)
	var (
		next         atomic.Int64
		acknowledged sync.Map
		files        []string
	)
	for range 4 {
		var callers sync.WaitGroup
		halfway := make(chan struct{}, 3)
		for range 3 {
			client, process := startServer(t, path)
			var answered atomic.Int64
			for range 8 {
				callers.Go(func() {
					for {
						n := fmt.Sprint(next.Add(1))
						result, err := client.Try("act", `{"n":`+n+`}`)
						if err != nil || result.IsError {
							if answered.Load() < 100 || err == nil {
								t.Errorf("a living server failed: %v %v", result, err)
								_ = process.Kill()
							}
							return
						}
						acknowledged.Store(n, true)
						switch answered.Add(1) {
						case 50:
							halfway <- struct{}{}
						case 100:
							_ = process.Kill()
						}
					}
				})
			}
		}
		go func() { callers.Wait(); close(halfway) }()
		for range halfway {
			if _, err := os.Stat(path); err == nil {
				files = append(files, rotate(t, path, fmt.Sprint(".", len(files))))
			}
		}
		if _, err := os.Stat(path); err == nil {
			files = append(files, rotate(t, path, fmt.Sprint(".", len(files))))
		}
	}
	var texts []string
	for _, file := range files {
		texts = append(texts, read(t, file))
	}
	summary, err := verify(audit.VerifyOptions{Key: testKey}, texts...)
	if err != nil || summary.First != 1 || summary.Records < 2*4*3*100 {
		t.Fatalf("got %v and error %v", summary, err)
	}
	logged := phases(texts...)
	for n := range acknowledged.Range {
		if got := logged[n.(string)]; got != "start end " {
			t.Errorf("call %s was answered, and the log has %q", n, got)
		}
	}
}

// A limit on file size fails a write the way a full disk does: part of it lands.
func TestFullDisk(t *testing.T) {
	path := newPath(t)
	client, _ := startServer(t, path)
	client.OK("act", `{"n":1}`)
	before := read(t, path)
	for _, room := range []int{0, 1, 100} {
		client.OK("limit_file_size", fmt.Sprintf(`{"n":%d}`, len(before)+room))
		if r := guard.RefusalOf(client.Call("act", `{"n":2}`)); r == nil || r.Guard != "Audit" {
			t.Fatalf("got %+v, want a refusal", r)
		}
		if read(t, path) != before {
			t.Fatalf("a part of a record stayed: %s", read(t, path))
		}
	}
	client.OK("limit_file_size", `{"n":1000000}`)
	if runs := client.OK("act", `{"n":3}`); runs != "2" {
		t.Errorf("the tool ran %s times, want 2", runs)
	}
	must(t, client.Close())
	wantIntact(t, testKey, 5, 0, read(t, path))
	if !strings.Contains(read(t, path), `"count":3`) {
		t.Errorf("the refused calls are not counted in %s", read(t, path))
	}
}

func TestSuspendedWriterHoldsNobodyForever(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		log := open(t, path, nil)
		other, err := os.Open(headPath(path))
		must(t, err)
		must(t, syscall.Flock(int(other.Fd()), syscall.LOCK_EX))
		wantError(t, log.Write(t.Context(), audit.Record{}), "locked for 5s")
		canceled, cancel := context.WithCancel(t.Context())
		cancel()
		wantError(t, log.Write(canceled, audit.Record{}), "canceled")
		must(t, other.Close())
		write(t, log, "a")
		wantIntact(t, nil, 1, 0, read(t, path))
	})
}

func TestACallWaitsForASuspendedWriterOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		log := open(t, path, nil)
		other, err := os.Open(headPath(path))
		must(t, err)
		defer other.Close()
		for range 2 {
			must(t, syscall.Flock(int(other.Fd()), syscall.LOCK_EX))
			began := time.Now()
			for _, phase := range []audit.Phase{audit.PhaseStart, audit.PhaseEnd} {
				wantError(t, log.Write(t.Context(), audit.Record{Phase: phase}), "locked for 5s")
			}
			if waited := time.Since(began); waited.Round(time.Second) != 5*time.Second {
				t.Errorf("waited %v", waited)
			}
			must(t, syscall.Flock(int(other.Fd()), syscall.LOCK_UN))
			write(t, log, "a")
		}
	})
}

func TestFilesArePrivate(t *testing.T) {
	wantMode := func(path string, want os.FileMode) {
		t.Helper()
		if info, err := os.Stat(path); err != nil || info.Mode() != want {
			t.Errorf("%s: got %v and error %v, want %v", path, info.Mode(), err, want)
		}
	}
	path := newPath(t)
	log := open(t, path, nil)
	wantMode(path, 0o600)
	wantMode(headPath(path), 0o600)
	for created, want := range map[os.FileMode]os.FileMode{0o644: 0o600, 0o660: 0o600, 0o640: 0o640} {
		rotate(t, path, ".1")
		save(t, path, "")
		must(t, os.Chmod(path, created))
		write(t, log, "a")
		wantMode(path, want)
	}
}

func TestAllNamesOfALogShareItsChain(t *testing.T) {
	path, elsewhere := newPath(t), t.TempDir()
	must(t, os.Symlink(path, filepath.Join(elsewhere, "link")))
	t.Chdir(elsewhere)
	linked := open(t, "link", nil)
	t.Chdir("/")
	write(t, linked, "a")
	old := read(t, rotate(t, path, ".1"))
	run(t, path, nil, "b")
	write(t, linked, "c")
	wantIntact(t, nil, 3, 0, old, read(t, path))
}

func TestLogIsWhereTheSystemFindsIt(t *testing.T) {
	path, home := newPath(t), t.TempDir()
	work, name := filepath.Join(filepath.Dir(path), "work"), filepath.Base(path)
	must(t, os.Mkdir(work, 0o700))
	must(t, os.Symlink(work, filepath.Join(home, "work")))
	t.Chdir(filepath.Join(home, "work"))
	run(t, "../"+name, nil, "a")
	run(t, home+"/work/../"+name, nil, "b")
	wantIntact(t, nil, 2, 0, read(t, path))
}

func TestStreamIsRefused(t *testing.T) {
	path := newPath(t)
	must(t, syscall.Mkfifo(path, 0o600))
	_, err := audit.Open(path, nil)
	wantError(t, err, "use audit.Slog")
}

func TestRemovedDirectoryComesBack(t *testing.T) {
	path := newPath(t)
	log := open(t, path, nil)
	write(t, log, "a")
	must(t, os.RemoveAll(filepath.Dir(path)))
	wantError(t, log.Write(t.Context(), audit.Record{}), "no such file")
	must(t, os.Mkdir(filepath.Dir(path), 0o700))
	write(t, log, "b")
	if summary := wantIntact(t, nil, 1, 0, read(t, path)); summary.First != 2 {
		t.Errorf("got %v, want the loss of record 1 to show", summary)
	}
}
