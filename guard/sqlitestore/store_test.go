package sqlitestore_test

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpguard/mcpguard/guard/sqlitestore"
	"github.com/mcpguard/mcpguard/guard/state"
	"github.com/mcpguard/mcpguard/internal/test/statetest"
)

var must = statetest.Must

func newPath(t *testing.T) string { return filepath.Join(t.TempDir(), "state é #%41.db") }

func open(t *testing.T, path string) *sqlitestore.Store {
	t.Helper()
	store, err := sqlitestore.Open(path)
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	return store
}

// execute runs SQL on a connection that stays open until the test ends.
func execute(t *testing.T, path, statements string) *sql.DB {
	t.Helper()
	db, err := sql.Open("sqlite", path)
	must(t, err)
	t.Cleanup(func() { db.Close() })
	db.SetMaxOpenConns(1)
	_, err = db.Exec(statements)
	must(t, err)
	return db
}

func TestContract(t *testing.T) {
	statetest.Run(t, func(t *testing.T) state.Store { return open(t, newPath(t)) })
}

func TestAKindOfRecordIsBounded(t *testing.T) { statetest.FillKind(t, open(t, newPath(t))) }

// TestProcessesShareOneFile runs itself in four processes, which race from the
// creation of the file on.
func TestProcessesShareOneFile(t *testing.T) {
	if path := os.Getenv("SHARED_STATE"); path != "" {
		store := open(t, path)
		for i := range 20 {
			if statetest.Take(t, store.Per("calls", 30, 24*time.Hour), "a") == 0 {
				fmt.Println("admitted")
			}
			spent, err := statetest.Spends(t.Context(), store, state.Budget{Limit: 100, Period: time.Hour}, "a", 4)
			must(t, err)
			first, err := store.Swap(t.Context(), state.Key{Name: fmt.Sprint(i)}, nil, []byte("v"), time.Hour)
			must(t, err)
			fmt.Printf("spent=%v first=%v\n", spent, first)
		}
		return
	}
	path, outputs := newPath(t), make([][]byte, 4)
	var processes sync.WaitGroup
	for i := range outputs {
		processes.Go(func() {
			cmd := exec.Command(os.Args[0], "-test.run=^TestProcessesShareOneFile$")
			cmd.Env = append(os.Environ(), "SHARED_STATE="+path)
			var err error
			if outputs[i], err = cmd.CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, outputs[i])
			}
		})
	}
	processes.Wait()
	for word, want := range map[string]int{"admitted": 30, "spent=true": 25, "first=true": 20} {
		statetest.WantEqual(t, word, bytes.Count(bytes.Join(outputs, nil), []byte(word)), want)
	}
}

// The sample was written at the time at which synctest's clock starts.
func TestVersion1Opens(t *testing.T) {
	sample, err := os.ReadFile("testdata/v1.db")
	must(t, err)
	path := newPath(t)
	must(t, os.WriteFile(path, sample, 0o644))
	synctest.Test(t, func(t *testing.T) {
		store := open(t, path)
		statetest.WantTicket(t, store, "ann", "ticket", "value")
		statetest.WantEqual(t, "admitted", statetest.Admitted(t, store.Per("calls", 3, time.Hour), "ann", 3), 2)
		exceeded, ok := errors.AsType[*state.ExceededError](state.Budget{Name: "refunds", Limit: 100, Period: time.Hour}.Check(t.Context(), store, "ann", 100))
		statetest.WantEqual(t, "59.5 is left", ok && exceeded.Left == 59.5, true)
		known, err := store.Recall(t.Context(), "seen", "ann", []string{"a@example.com", "b@example.com"})
		must(t, err)
		statetest.WantEqual(t, "known", fmt.Sprint(known), "[true false]")
	})
	wantPrivate(t, path)
}

func wantPrivate(t *testing.T, paths ...string) {
	t.Helper()
	for _, path := range paths {
		info, err := os.Stat(path)
		must(t, err)
		if runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
	}
}

func TestFilesArePrivate(t *testing.T) {
	path := newPath(t)
	statetest.Put(t, open(t, path), "a", "k", "v")
	wantPrivate(t, path, path+"-wal", path+"-shm")
}

func TestOtherFilesAreLeftAlone(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.WriteFile("notes.txt", []byte(strings.Repeat("some text\n", 100)), 0o644))
	must(t, execute(t, "shop.db", "CREATE TABLE orders (id)").Close())
	must(t, open(t, "newer.db").Close())
	must(t, execute(t, "newer.db", "PRAGMA user_version = 2").Close())
	for path, want := range map[string]string{
		"notes.txt": "not a database", "shop.db": "another program's", "newer.db": "format version 2",
		".": "not a regular file", "absent/state.db": "absent",
	} {
		before, _ := os.ReadFile(path)
		if _, err := sqlitestore.Open(path); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
		if after, _ := os.ReadFile(path); !bytes.Equal(before, after) {
			t.Errorf("%s was changed", path)
		}
	}
}

func TestAStalledWriterCostsFiveSeconds(t *testing.T) {
	t.Chdir(t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		limiter := open(t, "state.db").Per("calls", 1, time.Hour)
		other, began := execute(t, "state.db", "BEGIN IMMEDIATE"), time.Now()
		refused := statetest.AtOnce(t, 5, func(ctx context.Context) (bool, error) {
			_, err := limiter.Take(ctx, "a")
			return err != nil && strings.Contains(err.Error(), "locked for 5s"), nil
		})
		statetest.WantEqual(t, "refused", refused, 5)
		statetest.WantEqual(t, "the wait", time.Since(began).Round(time.Second), 5*time.Second)
		must(t, other.Close())
		statetest.WantEqual(t, "admitted afterwards", statetest.Admitted(t, limiter, "a", 2), 1)
	})
}

func TestTablesAreBoundedOverAllCallers(t *testing.T) {
	t.Chdir(t.TempDir())
	store := open(t, "state.db")
	limiter := store.Per("calls", 2, time.Hour)
	statetest.Take(t, limiter, "old")
	statetest.Put(t, store, "old", "k", "v")
	must(t, store.Remember(t.Context(), "seen", "old", []string{"m"}, time.Hour))
	execute(t, "state.db", `
		WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < 100000) INSERT INTO buckets SELECT i, 1 << 62 FROM n;
		INSERT INTO tickets VALUES (100000, '', '', NULL, 1 << 62);
		INSERT INTO members VALUES (100000, '', '', 1 << 62)`)

	if _, err := limiter.Take(t.Context(), "new"); !errors.Is(err, state.ErrFull) {
		t.Errorf("a new bucket: got %v", err)
	}
	statetest.WantEqual(t, "admitted from the old bucket", statetest.Admitted(t, limiter, "old", 2), 1)
	statetest.Put(t, store, "new", "k", "v")
	statetest.WantTicket(t, store, "old", "k", statetest.Absent)
	must(t, store.Remember(t.Context(), "seen", "new", []string{"m"}, time.Hour))
	known, err := store.Recall(t.Context(), "seen", "old", []string{"m"})
	must(t, err)
	statetest.WantEqual(t, "the oldest member is known", known[0], false)
}
