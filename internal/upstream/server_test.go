package upstream

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpguard/mcpguard/internal/json/rawjson"
	"github.com/mcpguard/mcpguard/internal/mcp/host"
)

func TestSlowStart(t *testing.T) {
	for _, test := range []struct {
		needs, timeout time.Duration
		comesUp        bool
	}{
		{33 * time.Second, 0, true},
		{119 * time.Second, 0, true},
		{121 * time.Second, 0, false},
		{5 * time.Minute, 6 * time.Minute, true},
		{33 * time.Second, 10 * time.Second, false},
	} {
		for _, slowAt := range []string{methodInitialize, host.ListTools} {
			synctest.Test(t, func(t *testing.T) {
				s := &script{answer: func(ctx context.Context, _ int, method string, _ rawjson.Object) (string, error) {
					if method == slowAt {
						sleep(ctx, test.needs)
					}
					return "", nil
				}}
				server := s.run(t, Config{StartTimeout: test.timeout}, false)
				<-server.Tried()
				if _, err := server.Offer(); test.comesUp != (err == nil) || err != nil && !strings.Contains(err.Error(), "start timeout") {
					t.Errorf("%+v at %s: %v", test, slowAt, err)
				}
			})
		}
	}
}

// oneAtATime is a server whose first process takes so long for each call, and does nothing else meanwhile.
func oneAtATime(takes time.Duration) *script {
	turn := make(chan struct{}, 1)
	return &script{answer: func(ctx context.Context, start int, method string, _ rawjson.Object) (string, error) {
		if start > 1 {
			return "", nil
		}
		turn <- struct{}{}
		defer func() { <-turn }()
		if method == host.CallTool {
			sleep(ctx, takes)
		}
		return "", ctx.Err()
	}}
}

func TestHungServerIsRestartedWhileCallsKeepComing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := oneAtATime(time.Hour).run(t, Config{}, false)
		for began := time.Now(); time.Since(began) < 45*time.Second; pass(time.Second) {
			if isUp(server) {
				call := startCall(t, server)
				time.AfterFunc(5*time.Second, func() { call.Close() })
			}
		}
		if _, err := startCall(t, server).wait(t.Context()); err != nil {
			t.Errorf("after the restart: %v", err)
		}
	})
}

func TestBusyServerFinishesTheCallThatIsAwaited(t *testing.T) {
	for _, test := range []struct {
		takes          time.Duration
		othersGiveUp   bool
		isLeftToFinish bool
	}{{time.Hour, false, true}, {5 * time.Minute, true, true}, {time.Hour, true, false}} {
		synctest.Test(t, func(t *testing.T) {
			server := oneAtATime(test.takes).run(t, Config{}, false)
			long := startCall(t, server)
			if pass(time.Second); test.othersGiveUp {
				startCall(t, server).Close()
			}
			if _, err := long.wait(t.Context()); test.isLeftToFinish != (err == nil) {
				t.Errorf("%+v: %v", test, err)
			}
		})
	}
}

func TestCanceledCallCountsAsRunning(t *testing.T) {
	for _, test := range []struct{ takes, progressAt, want time.Duration }{
		{takes: 5 * time.Second, want: 5 * time.Second},
		{takes: time.Hour, want: cancelLinger},
		{takes: time.Hour, progressAt: 20 * time.Second, want: 20*time.Second + cancelLinger},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := &script{answer: func(ctx context.Context, _ int, method string, _ rawjson.Object) (string, error) {
				if method == host.CallTool {
					sleep(ctx, test.takes)
				}
				return "", nil
			}}
			call, began := startCall(t, s.run(t, Config{}, false)), time.Now()
			running := call.Close()
			if test.progressAt > 0 {
				pass(test.progressAt)
				call.conn.receive([]byte(`{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":`+string(call.wireID())+`}}`), nil)
			}
			if <-running.Done(); time.Since(began) != test.want {
				t.Errorf("%+v: it counted for %v", test, time.Since(began))
			}
		})
	}
}

// failing is a remote server that answers everything with the fault, while one is set.
func failing(t *testing.T) (*script, *Server, *atomic.Pointer[StatusError]) {
	fault := &atomic.Pointer[StatusError]{}
	s := &script{answer: func(context.Context, int, string, rawjson.Object) (string, error) {
		if status := fault.Load(); status != nil {
			return "", status
		}
		return "", nil
	}}
	return s, s.run(t, Config{URL: "http://localhost"}, false), fault
}

func TestPassingFaultTakesNothingAway(t *testing.T) {
	for status, lasts := range map[int]time.Duration{
		http.StatusTooManyRequests: time.Hour, http.StatusBadGateway: 90 * time.Second, http.StatusUnauthorized: 90 * time.Second,
	} {
		synctest.Test(t, func(t *testing.T) {
			s, server, fault := failing(t)
			session := connOf(t, server)
			fault.Store(&StatusError{Status: status})
			pass(lasts)
			if connOf(t, server) != session || !session.Usable() || s.count(host.ListTools) < 3 {
				t.Errorf("status %d: the session is gone, or was not tried", status)
			}
			fault.Store(nil)
			if pass(time.Hour); connOf(t, server) != session {
				t.Errorf("status %d: the session was replaced", status)
			}
		})
	}
}

func TestLastingFaultTakesTheToolsUntilItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, server, fault := failing(t)
		fault.Store(&StatusError{Status: http.StatusBadGateway})
		if pass(10 * time.Minute); isUp(server) {
			t.Error("it still counts as up")
		}
		if err := server.AwaitConnection(t.Context()); !errors.Is(err, ErrNotSent) {
			t.Errorf("a call got %v", err)
		}
		fault.Store(nil)
		began := time.Now()
		if err := server.AwaitConnection(t.Context()); err != nil || time.Since(began) > time.Second || !isUp(server) {
			t.Errorf("a call got %v after %v", err, time.Since(began))
		}
	})
}

func TestRetryAfterIsKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _, fault := failing(t)
		fault.Store(&StatusError{Status: http.StatusTooManyRequests, RetryAfter: 4 * time.Minute})
		if pass(4 * time.Minute); s.count(host.ListTools) != 2 {
			t.Errorf("the tools were asked for %d times", s.count(host.ListTools))
		}
	})
}

func TestOtherListsAreReadOnlyForSomebody(t *testing.T) {
	for wanted, reads := range map[bool]int{false: 0, true: 2} {
		synctest.Test(t, func(t *testing.T) {
			s := &script{answer: func(context.Context, int, string, rawjson.Object) (string, error) { return "", nil }}
			server := s.run(t, Config{}, wanted)
			connOf(t, server).listChanged(host.ResourcesFeature)
			if pass(time.Hour); s.count(host.ListResources) != reads {
				t.Errorf("wanted %v: read %d times", wanted, s.count(host.ListResources))
			}
		})
	}
}

func TestToolsDoNotWaitForResources(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &script{answer: func(ctx context.Context, _ int, method string, _ rawjson.Object) (string, error) {
			if method == host.ListResources {
				return hang(ctx)
			}
			return "", nil
		}}
		conn := connOf(t, s.run(t, Config{}, true))
		conn.listChanged(host.ToolsFeature)
		if synctest.Wait(); s.count(host.ListTools) != 2 {
			t.Error("a change to the tools was not read")
		}
		began := time.Now()
		for range 3 {
			conn.Refresh(host.Resources.Kind, 0)(t.Context(), 8*time.Second)
		}
		if time.Since(began) != 8*time.Second {
			t.Errorf("three requests waited %v", time.Since(began))
		}
	})
}

func TestCursors(t *testing.T) {
	const none, a, b = `(none)`, `"tools":[{"name":"a"}]`, `"tools":[{"name":"b"}]`
	for name, pages := range map[string]map[string]string{
		"an empty one leads on":        {none: a + `,"nextCursor":""`, `""`: b},
		"an empty one leads back":      {none: a + `,"nextCursor":"1"`, `"1"`: b + `,"nextCursor":""`, `""`: a + `,"nextCursor":"1"`},
		"an empty one is rejected":     {none: a + `,"nextCursor":"1"`, `"1"`: b + `,"nextCursor":""`},
		"an empty one leads nowhere":   {none: a + `,"nextCursor":"1"`, `"1"`: b + `,"nextCursor":""`, `""`: `"tools":[],"nextCursor":""`},
		"the last one is given again":  {none: a + `,"nextCursor":"1"`, `"1"`: b + `,"nextCursor":"1"`},
		"a page in the middle is bare": {none: a + `,"nextCursor":"1"`, `"1"`: `"tools":[],"nextCursor":"2"`, `"2"`: b + `,"nextCursor":null`},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := &script{answer: func(_ context.Context, _ int, method string, params rawjson.Object) (string, error) {
				if method != host.ListTools {
					return "", nil
				}
				page, ok := pages[cmp.Or(string(params.Get("cursor")), none)]
				if !ok {
					return "", &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "invalid cursor"}
				}
				return "{" + page + "}", nil
			}}
			offer, err := s.run(t, Config{}, false).Offer()
			if err != nil || string(rawjson.Array(offer.Items[host.Tools.Kind])) != `[{"name":"a"},{"name":"b"}]` {
				t.Errorf("%s: got %s, %v", name, offer.Items[host.Tools.Kind], err)
			}
		})
	}
}

func TestLongCallAfterADroppedOneIsNoHang(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int64
		turn := make(chan struct{}, 1)
		s := &script{answer: func(ctx context.Context, _ int, method string, _ rawjson.Object) (string, error) {
			if method == host.CallTool && calls.Add(1) == 1 {
				return hang(ctx) // as the specification wants, a canceled call gets no reply
			}
			turn <- struct{}{}
			defer func() { <-turn }()
			if method == host.CallTool {
				sleep(ctx, 2*time.Minute)
			}
			return "", nil
		}}
		server := s.run(t, Config{}, false)
		dropped := startCall(t, server)
		pass(time.Second)
		dropped.Close()
		pass(time.Second)
		if _, err := startCall(t, server).wait(t.Context()); err != nil {
			t.Error(err)
		}
	})
}

func TestListAndSubscriptionOutlastAPassingFault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var rejected sync.Map
		s := &script{answer: func(_ context.Context, start int, method string, _ rawjson.Object) (string, error) {
			if start == 2 && (method == host.ListResources || method == host.Subscribe) {
				if _, again := rejected.LoadOrStore(method, true); !again {
					return "", &StatusError{Status: http.StatusTooManyRequests}
				}
			}
			if method == host.Subscribe {
				return `{}`, nil
			}
			return "", nil
		}}
		server := s.run(t, Config{URL: "http://localhost"}, true)
		if err := server.Subscribe(t.Context(), "a:b"); err != nil {
			t.Fatal(err)
		}
		connOf(t, server).retire(errSessionLost)
		pass(time.Second)
		if offer, _ := server.Offer(); len(offer.Items[host.Resources.Kind]) != 1 {
			t.Error("the resources were not read again")
		}
		if pass(time.Hour); s.count(host.Subscribe) != 3 {
			t.Errorf("subscribed %d times", s.count(host.Subscribe))
		}
	})
}

func TestCallThatWasGivenUpMayFinishIfItHoldsUpNoOther(t *testing.T) {
	for takes, isLeftToFinish := range map[time.Duration]bool{5 * time.Minute: true, time.Hour: false} {
		synctest.Test(t, func(t *testing.T) {
			server := oneAtATime(takes).run(t, Config{}, false)
			process, call := connOf(t, server), startCall(t, server)
			pass(5 * time.Second)
			call.Close()
			if pass(15 * time.Minute); process.Usable() != isLeftToFinish || !isUp(server) {
				t.Errorf("after a call of %v, the first process runs: %v", takes, process.Usable())
			}
		})
	}
}
