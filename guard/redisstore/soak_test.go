package redisstore_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/allowlist"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/redisstore"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
	"github.com/mcpguard/mcpguard/internal/test/testdb"
)

var soakFor = flag.Duration("soak", 0, "keep TestSoak under load for at least this long, such as 2m")

const (
	soakCallers = 200
	// A team's callers share a limit, so that each bucket is contended across replicas.
	soakTeams  = 10
	soakBurst  = 3
	soakRefill = 2 * time.Second // for one call
)

// A soak is the load on a fleet, and what came of it.
type soak struct {
	t     *testing.T
	began time.Time
	pause sync.RWMutex // held for reading during each client's turn
	ids   atomic.Int64

	mu       sync.Mutex
	outcomes map[guard.Code]int
	admitted map[string][]span // by team
	accepted map[int]bool      // payments that a client said yes to
}

// A span holds the moment at which Redis admitted a call.
type span struct{ from, to time.Duration }

type watchedLimiter struct {
	guard.Limiter
	*soak
}

func (l watchedLimiter) Take(ctx context.Context, key string) (time.Duration, error) {
	from := time.Since(l.began)
	wait, err := l.Limiter.Take(ctx, key)
	if wait == 0 && err == nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.admitted[key] = append(l.admitted[key], span{from, time.Since(l.began)})
	}
	return wait, err
}

func byTeam(call *guard.Call) string {
	team, _, _ := strings.Cut(call.Caller, ".")
	return team
}

func (s *soak) note(tool string, result *mcp.CallToolResult, err error) {
	code := codeOf(result)
	switch {
	case mcptest.IsUnknown(err, tool) && (tool == "sometimes" || tool == "never"):
		code = guard.Code("hidden " + tool)
	case err != nil || result.IsError && code == "":
		s.t.Errorf("%s: %v, %v", tool, result, err)
	case result.NeedsInput():
		code = "asked"
	case code == "":
		code = "ran"
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.outcomes[code]++
}

func (s *soak) count(code guard.Code) func() int {
	return func() int {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.outcomes[code]
	}
}

// work is one client. It sends each answer twice at once, and again in later turns.
func (s *soak) work(stop context.Context, client *mcptest.Client, random *rand.Rand) {
	again := func() {}
	for stop.Err() == nil {
		s.pause.RLock()
		tool := []string{"read", "read", "read", "sometimes", "never", "pay", "again"}[random.IntN(7)]
		if id := int(s.ids.Add(1)); tool == "again" {
			again()
		} else if result, err := client.Try(tool, payment(id)); err != nil || !result.NeedsInput() {
			s.note(tool, result, err)
		} else {
			s.note(tool, result, nil)
			action := []string{"accept", "accept", "accept", "decline"}[random.IntN(4)]
			s.mu.Lock()
			s.accepted[id] = action == "accept"
			s.mu.Unlock()
			again = func() {
				reply, err := answer(s.t.Context(), client, id, result, action)
				s.note("pay", reply, err)
			}
			var both sync.WaitGroup
			both.Go(again)
			both.Go(again)
			both.Wait()
		}
		s.pause.RUnlock()
	}
}

// checkPayments also forgets them, or they would count as the replicas' heap.
func (s *soak) checkPayments(f *fleet) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for id, runs := range f.payments {
		if runs > 1 || !s.accepted[id] {
			s.t.Errorf("payment %d ran %d times; accepted: %v", id, runs, s.accepted[id])
		}
	}
	f.payments, s.accepted = nil, nil
}

// atRest measures what stays in the process without load.
func atRest() (goroutines int, heap int64) {
	for before := -1; goroutines != before; {
		http.DefaultTransport.(*http.Transport).CloseIdleConnections()
		time.Sleep(100 * time.Millisecond)
		before, goroutines = goroutines, runtime.NumGoroutine()
	}
	runtime.GC()
	runtime.GC() // the second empties sync.Pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return goroutines, int64(stats.HeapAlloc)
}

// checkLimit holds every stretch of time to the bucket's size plus its refill.
func (s *soak) checkLimit(runs int) {
	for team, spans := range s.admitted { // in the order of their ends
		runs -= len(spans)
		for i, first := range spans {
			calls := 0
			for _, later := range spans[i:] {
				if later.from >= first.from {
					calls++
				}
				if length := later.to - first.from; calls > soakBurst+int(length/soakRefill) {
					s.t.Fatalf("%s made %d calls in %v", team, calls, length)
				}
			}
		}
	}
	if runs > 0 {
		s.t.Errorf("%d calls ran that the limiter had not admitted", runs)
	}
}

func TestSoak(t *testing.T) {
	// Redis keeps its data over the restart; without it, the buckets would be full again.
	redisServer := testdb.Redis(t, "--appendonly", "yes")
	// The default of two would use up the machine's ports.
	transport := http.DefaultTransport.(*http.Transport)
	defer func(all, each int) { transport.MaxIdleConns, transport.MaxIdleConnsPerHost = all, each }(transport.MaxIdleConns, transport.MaxIdleConnsPerHost)
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = 0, 2*soakCallers

	path := filepath.Join(t.TempDir(), "allowlist.json")
	allow := func(more string) {
		must(t, os.WriteFile(path+".new", []byte(`{"tools": ["read", "pay"`+more+`]}`), 0o600))
		must(t, os.Rename(path+".new", path))
	}
	allow("")
	s := &soak{t: t, began: time.Now(), outcomes: map[guard.Code]int{}, admitted: map[string][]span{}, accepted: map[int]bool{}}
	f := startFleet(t, redisServer, nil, func(store *redisstore.Store) guard.Guard {
		return guard.Chain(
			guard.Allowlist(allowlist.File(path, &allowlist.FileOptions{Logger: quiet})),
			// Low enough to bind on a slow machine, so payments are left out of it.
			guard.For("read", guard.RateLimit(watchedLimiter{store.Per("calls", soakBurst, soakBurst*soakRefill), s}, &guard.RateLimitOptions{Key: byTeam})),
			guard.ValidateInput(nil),
		)
	})
	var clients []*mcptest.Client
	for i := range soakCallers {
		clients = append(clients, f.connect(t, fmt.Sprint("team", i%soakTeams, ".", i)))
	}
	var workers sync.WaitGroup
	working, stop := context.WithCancel(t.Context())
	defer workers.Wait()
	defer stop()
	for i, client := range clients {
		workers.Go(func() { s.work(working, client, rand.New(rand.NewPCG(1, uint64(i)))) })
	}

	grows := func(what string, count func() int) {
		before := count()
		eventually(t, what, func() bool { return count() > before })
	}
	paid := func() int { return f.ran("pay") }
	edits := 0
	editUntil := func(end time.Duration) {
		for first := true; first || time.Since(s.began) < end; first = false {
			allow(`, "sometimes"`)
			grows("the enabled tool runs", func() int { return f.ran("sometimes") })
			allow("")
			grows("the disabled tool is hidden", s.count("hidden sometimes"))
			edits += 2
			time.Sleep(*soakFor / 60)
		}
	}
	grows("a payment is made", paid)
	grows("a call is limited", s.count(guard.CodeRateLimited))
	eventually(t, "the process is warm", func() bool { return s.ids.Load() > 3*soakCallers })
	s.pause.Lock()
	goroutinesBefore, heapBefore := atRest()
	goroutinesBefore -= soakCallers // the workers, which will have ended
	s.pause.Unlock()

	editUntil(*soakFor / 2)
	redisServer.Stop()
	grows("a call is refused for want of Redis", s.count(guard.CodeGuardError))
	time.Sleep(*soakFor / 60)
	must(t, redisServer.Start())
	grows("a payment is made again", paid)
	editUntil(*soakFor)

	stop()
	workers.Wait()
	t.Logf("%v, %d allowlist edits, %d payments, outcomes %v", time.Since(s.began).Round(time.Second), edits, paid(), s.outcomes)
	s.checkLimit(f.ran("read"))
	s.checkPayments(f)
	wantEqual(t, "runs of the tool that was never enabled", f.ran("never"), 0)
	if s.outcomes[guard.CodeConfirmInvalid] == 0 {
		t.Error("no ticket was used twice, so that was not tested")
	}
	// On a busy machine goroutines take a while to end. A leak never does.
	eventually(t, "goroutines and heap are as before", func() bool {
		goroutines, heap := atRest()
		t.Logf("goroutines %d to %d, heap %d to %d KiB", goroutinesBefore, goroutines, heapBefore>>10, heap>>10)
		return goroutines <= goroutinesBefore+10 && heap <= heapBefore+2<<20
	})
}
