package guard_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

func TestRateLimitSpansSessions(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture, mount mount, link mcptest.Link) {
		mount(f, idSchema, f.echo, guard.RateLimit(guard.Per(2, 24*time.Hour), nil))
		f.connect(link).OK("act", `{"id":1}`)
		f.connect(link).OK("act", `{"id":1}`)
		wantRefusal(t, f.connect(link).Call("act", `{"id":1}`), guard.CodeRateLimited)
		f.wantRuns(2)
	})
}

func TestRateLimitSaysWhenToRetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "act")
		f.install(guard.RateLimit(guard.PerMinute(7), nil))
		client := f.connect(mcptest.New)
		for range 7 {
			client.OK("act", `{}`)
		}
		r := wantRefusal(t, client.Call("act", `{}`), guard.CodeRateLimited, "retry in 9s")
		time.Sleep(r.RetryAfter - time.Millisecond)
		wantRefusal(t, client.Call("act", `{}`), guard.CodeRateLimited)
		time.Sleep(time.Millisecond)
		client.OK("act", `{}`)
		f.wantRuns(8)
	})
}

func TestRateLimitKeys(t *testing.T) {
	for want, key := range map[string]guard.KeyFunc{
		"a/x b/x": nil, "a/x a/y": guard.ByTool,
		"a/x a/y b/x": func(call *guard.Call) string { return guard.ByCaller(call) + " " + guard.ByTool(call) },
	} {
		f := newFixture(t, "x", "y")
		f.install(guard.RateLimit(guard.Per(1, 24*time.Hour), &guard.RateLimitOptions{Key: key}))
		var passed []string
		for _, call := range []string{"a/x", "a/y", "b/x", "a/x"} {
			if !mcptest.Connect(t, mcptest.HTTP, f.server, &mcptest.Options{Token: call[:1]}).Call(call[2:], `{}`).IsError {
				passed = append(passed, call)
			}
		}
		wantEqual(t, strings.Join(passed, " "), want)
		f.wantRuns(int64(len(passed)))
	}
}

type failingLimiter struct{}

func (failingLimiter) Take(context.Context, string) (time.Duration, error) {
	return 0, errors.New("the store is down")
}

func TestFailingLimiterRefuses(t *testing.T) {
	f := newFixture(t, "act")
	f.install(guard.RateLimit(failingLimiter{}, nil))
	wantRefusal(t, f.connect(mcptest.New).Call("act", `{}`), guard.CodeGuardError)
	f.wantRuns(0)
}

func TestMillionCallersNeitherGrowMemoryNorFreeALimitedOne(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	synctest.Test(t, func(t *testing.T) {
		start := heap()
		limiter := guard.PerMinute(10)
		admits := func(key string) bool {
			wait, err := limiter.Take(t.Context(), key)
			return err == nil && wait == 0
		}
		random := rand.New(rand.NewPCG(1, 2))
		used := make([]int, 100)
		for i := range used {
			for range 1 + random.IntN(10) {
				wantEqual(t, admits("regular"+strconv.Itoa(i)), true)
				used[i]++
			}
		}
		admitted := 0
		for i := range 1_000_000 {
			if admits(strconv.Itoa(i)) {
				admitted++
			}
		}
		if grown := heap() - start; grown > 13<<20 || admitted < 999_000 {
			t.Errorf("the heap grew by %d bytes, and %d newcomers were admitted", grown, admitted)
		}
		for i := range used {
			for admits("regular" + strconv.Itoa(i)) {
				used[i]++
			}
			if used[i] > 10 {
				t.Fatalf("a caller got %d calls", used[i])
			}
		}
		time.Sleep(time.Minute)
		wantEqual(t, admits("regular0"), true)
	})
}

func TestTimeoutWaitsForTheHandler(t *testing.T) {
	for name, mount := range mounts {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t)
			mount(f, idSchema, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				<-ctx.Done()
				time.Sleep(time.Minute)
				if result, _ := f.echo(ctx, req); string(req.Params.Arguments) == `{"id":2}` {
					return result, nil
				}
				return nil, ctx.Err()
			}, guard.Timeout(time.Second))
			client, start := f.connect(mcptest.New), time.Now()
			wantFailure(t, client.Call("act", `{"id":1}`), guard.CodeTimeout)
			f.wantRuns(1)
			if took := time.Since(start); took != time.Minute+time.Second {
				t.Errorf("%s: the call took %v", name, took)
			}
			client.OK("act", `{"id":2}`)
		})
	}
}

func TestHandlerDoesNotStartAfterTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "act")
		f.install(guard.Timeout(time.Second), before("slow", func(context.Context, *mcp.CallToolRequest) error { time.Sleep(time.Minute); return nil }))
		wantRefusal(t, f.connect(mcptest.New).Call("act", `{}`), guard.CodeCanceled)
		f.wantRuns(0)
	})
}

func TestMaxConcurrent(t *testing.T) {
	for _, mount := range mounts {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t)
			mount(f, idSchema, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				f.runs.Add(1)
				time.Sleep(time.Second)
				panic("a slot must come back even so")
			}, guard.MaxConcurrent(2, &guard.ConcurrencyOptions{Key: func(call *guard.Call) string { return string(call.Request.Params.Arguments) }}))
			client := f.connect(mcptest.New)
			var running sync.WaitGroup
			for _, arguments := range []string{`{"id":1}`, `{"id":1}`, `{"id":2}`} {
				running.Go(func() { _, _ = client.Try("act", arguments) })
			}
			synctest.Wait()
			wantRefusal(t, client.Call("act", `{"id":1}`), guard.CodeBusy)
			f.wantRuns(3)
			running.Wait()
			client.Call("act", `{"id":1}`)
			f.wantRuns(4)
		})
	}
}

func TestMaxOutput(t *testing.T) {
	type output struct {
		Text string `json:"text"`
	}
	mcptest.Each(t, func(t *testing.T, link mcptest.Link) {
		f := newFixture(t)
		mcp.AddTool(f.server, &mcp.Tool{Name: "act"}, func(_ context.Context, _ *mcp.CallToolRequest, in idInput) (*mcp.CallToolResult, output, error) {
			return textResult("short"), output{strings.Repeat("x", in.ID)}, nil
		})
		f.install(guard.MaxOutput(1000))
		client := f.connect(link)
		result := client.Call("act", `{"id":1000}`)
		wantFailure(t, result, guard.CodeOutputTooLarge)
		wantEqual(t, result.StructuredContent, nil)
		wantEqual(t, client.Call("act", `{"id":2}`).StructuredContent.(map[string]any)["text"], "xx")
	})
}
