package redisstore_test

import (
	"context"
	"errors"
	"io"
	"net"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mcpguard/mcpguard/guard/redisstore"
	"github.com/mcpguard/mcpguard/internal/test/testdb"
)

func operations(store *redisstore.Store) map[string]func(context.Context) error {
	return map[string]func(context.Context) error{
		"limit": func(ctx context.Context) error { _, err := store.Per("calls", 9, time.Hour).Take(ctx, "a"); return err },
		"put":   func(ctx context.Context) error { return store.Put(ctx, "a", "k", nil, time.Hour) },
		"take":  func(ctx context.Context) error { _, _, err := store.Take(ctx, "a", "k"); return err },
	}
}

func TestRefusesWithinASecond(t *testing.T) {
	client := redis.NewClient(&redis.Options{Addr: "unused.invalid:1"}) // the hook sends nothing
	defer client.Close()
	client.AddHook(processHook(func(context.Context, redis.Cmder) error {
		time.Sleep(time.Hour) // deaf to its context, as go-redis is by default
		return nil
	}))
	synctest.Test(t, func(t *testing.T) {
		for name, operation := range operations(newStore(t, client, nil)) {
			began := time.Now()
			if err := operation(t.Context()); err == nil || time.Since(began) >= time.Second {
				t.Errorf("%s: got %v after %v", name, err, time.Since(began))
			}
		}
		time.Sleep(time.Hour) // for the hooks to end
	})
}

func TestRefusesThroughAClientThatWouldWaitForever(t *testing.T) {
	for name, dialer := range map[string]func(context.Context) (net.Conn, error){
		"refused": func(context.Context) (net.Conn, error) {
			return nil, &net.OpError{Op: "dial", Err: errors.New("refused")}
		},
		"dial hangs": func(test context.Context) (net.Conn, error) { <-test.Done(); return nil, io.EOF },
		"no reply": func(test context.Context) (net.Conn, error) {
			client, server := net.Pipe()
			context.AfterFunc(test, func() { server.Close() })
			return client, nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			client := redis.NewClient(&redis.Options{
				Dialer:      func(context.Context, string, string) (net.Conn, error) { return dialer(t.Context()) },
				ReadTimeout: -1, WriteTimeout: -1, DialTimeout: time.Hour, PoolTimeout: time.Hour,
				MaxRetries: 100, MinRetryBackoff: time.Hour, MaxRetryBackoff: time.Hour, PoolSize: 2,
			})
			t.Cleanup(func() { client.Close() })
			before := runtime.NumGoroutine()
			for name, operation := range operations(newStore(t, client, &redisstore.Options{Timeout: 20 * time.Millisecond})) {
				wantEqual(t, name+" refused", atOnce(t, 100, func(ctx context.Context) (bool, error) { return operation(ctx) != nil, nil }), 100)
			}
			eventually(t, "the refused calls' goroutines have ended", func() bool { return runtime.NumGoroutine() < before+20 })
		})
	}
}

func TestWorksAgainAfterAnOutage(t *testing.T) {
	t.Parallel()
	server := testdb.Redis(t)
	client := dial(t, server)
	all := operations(newStore(t, client, nil))
	wantWorking := func() {
		for name, operation := range all {
			eventually(t, name+" works", func() bool { return operation(t.Context()) == nil })
		}
	}
	wantRefusing := func() {
		for name, operation := range all {
			if operation(t.Context()) == nil {
				t.Errorf("%s succeeded", name)
			}
		}
	}
	wantWorking()
	server.Stop()
	wantRefusing()
	must(t, server.Start())
	wantWorking()
	must(t, client.Do(t.Context(), "client", "pause", 600_000, "write").Err())
	wantRefusing()
	must(t, dial(t, server).ClientUnpause(t.Context()).Err())
	wantWorking()
}

func TestClusterClientFindsTheNewPrimary(t *testing.T) {
	t.Parallel()
	old, successor := testdb.Redis(t), testdb.Redis(t)
	var primary atomic.Pointer[testdb.Server]
	primary.Store(old)
	client := redis.NewClusterClient(&redis.ClusterOptions{
		ClusterStateReloadInterval: time.Hour,
		ClusterSlots: func(context.Context) ([]redis.ClusterSlot, error) {
			return []redis.ClusterSlot{{End: 16383, Nodes: []redis.ClusterNode{{Addr: primary.Load().Addr()}}}}, nil
		},
	})
	defer client.Close()
	limit := operations(newStore(t, client, nil))["limit"]
	eventually(t, "it works", func() bool { return limit(t.Context()) == nil })
	old.Stop()
	primary.Store(successor)
	eventually(t, "it works again", func() bool { return limit(t.Context()) == nil })
}

// A lossyConn breaks in place of the next reply, once onReply is set.
type lossyConn struct {
	net.Conn
	onReply *atomic.Pointer[func()]
	broken  bool
}

func (c *lossyConn) Read(p []byte) (int, error) {
	if c.broken {
		return 0, io.EOF
	}
	n, err := c.Conn.Read(p)
	if n == 0 { // go-redis also looks for messages before it sends
		return n, err
	}
	if meanwhile := c.onReply.Swap(nil); meanwhile != nil {
		(*meanwhile)()
		c.broken = true
		return 0, io.EOF
	}
	return n, err
}

func TestLostReplyDoesNotRunAScriptTwice(t *testing.T) {
	server := testdb.Redis(t)
	var onReply atomic.Pointer[func()]
	client := redis.NewClient(&redis.Options{Addr: server.Addr(), MaxRetries: 5, Dialer: func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		return &lossyConn{Conn: conn, onReply: &onReply}, err
	}})
	defer client.Close()
	lossy, healthy := operations(newStore(t, client, patient)), newStore(t, dial(t, server), patient)
	loseReply := func(operation string, meanwhile func()) {
		must(t, lossy[operation](t.Context())) // connects and loads the script
		onReply.Store(&meanwhile)
		if err := lossy[operation](t.Context()); !errors.Is(err, io.EOF) {
			t.Errorf("%s: got %v, want the connection's error", operation, err)
		}
	}
	loseReply("limit", func() {})
	wantEqual(t, "calls left of 9", admitted(t, healthy.Per("calls", 9, time.Hour), "a", 9), 7)

	var taken bool
	loseReply("put", func() { _, taken, _ = healthy.Take(t.Context(), "a", "k") })
	wantEqual(t, "taken meanwhile", taken, true)
	wantTicket(t, healthy, "a", "k", absent)
}

type processHook redis.ProcessHook

func (processHook) DialHook(next redis.DialHook) redis.DialHook       { return next }
func (h processHook) ProcessHook(redis.ProcessHook) redis.ProcessHook { return redis.ProcessHook(h) }
func (processHook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func TestFaultyHookRefuses(t *testing.T) {
	for want, hook := range map[string]processHook{
		"panic: boom":      func(context.Context, redis.Cmder) error { panic("boom") },
		"unexpected reply": func(context.Context, redis.Cmder) error { return nil },
	} {
		client := redis.NewClient(&redis.Options{Addr: "unused.invalid:1"}) // the hook sends nothing
		client.AddHook(hook)
		if err := operations(newStore(t, client, patient))["limit"](t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		client.Close()
	}
}
