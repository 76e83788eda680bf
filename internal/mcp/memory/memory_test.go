package memory

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/json/strictjson"
)

// objects takes about 450 bytes for each, once decoded.
func objects(n int) json.RawMessage {
	return json.RawMessage(`{"a":[` + strings.Repeat(`{"":0},`, n) + `0]}`)
}

func decode(ctx context.Context, raw []byte) error {
	_, _, err := DecodeArguments(ctx, raw, strictjson.Options{MaxDepth: 64})
	return err
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func allIsFree() bool {
	done, ok := process.lend(processBytes)
	if ok {
		done()
	}
	return ok
}

// inBubble runs a test on a false clock, and checks that it leaves nothing reserved.
func inBubble(t *testing.T, test func(*testing.T)) {
	synctest.Test(t, test)
	if !allIsFree() || !overdraft.TryAcquire(1) || len(admissions.byTicket) > 0 {
		t.Fatal("memory was not given back")
	}
	overdraft.Release(1)
}

// admitAll returns a request that holds the whole allowance.
func admitAll(t *testing.T) (_ mcp.Request, answered func()) {
	r, answered, err := Admit(httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", nil), processBytes, time.Second)
	must(t, err)
	t.Cleanup(answered)
	return &mcp.CallToolRequest{Extra: &mcp.RequestExtra{Header: r.Header}}, answered
}

func TestOnlyLargeArgumentsWaitForAFullAllowance(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		admitAll(t)
		ctx, release := Begin(t.Context(), nil)
		defer release()
		must(t, decode(ctx, objects(500)))
		must(t, decode(ctx, []byte(`{"a":"`+strings.Repeat("x", 60_000)+`"}`)))
		if err := decode(ctx, objects(1000)); !errors.Is(err, ErrBusy) {
			t.Errorf("got %v", err)
		}
	})
}

func TestARoundThatParsesAgainDoesNotWaitForItself(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		ctx, release := Begin(t.Context(), nil)
		defer release()
		must(t, decode(ctx, objects(60_000)))
		must(t, decode(ctx, objects(60_000)))
	})
}

func TestAResultDoesNotWaitForOtherCallsHandlers(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		admitAll(t)
		ctx, release := Begin(t.Context(), nil)
		defer release()
		_, done, err := DecodeResult(ctx, objects(30_000))
		must(t, err)
		defer done()
		validated, err := Borrow(ctx, 32<<20)
		must(t, err)
		validated()
		if _, _, err := DecodeResult(ctx, objects(50_000)); err == nil {
			t.Error("a result past the limit got memory")
		}
	})
}

// Each round holds a share, and borrows for its result and then for that result's schema.
func TestRoundsThatWantMoreAllGetItWithinTheBound(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		const mostBorrowed = maxResultBytes + 32<<20
		var inUse atomic.Int64
		use := func(bytes int64) {
			if total := inUse.Add(bytes); total > processBytes+mostBorrowed {
				t.Errorf("%d MiB are in use", total>>20)
			}
			time.Sleep(10 * time.Millisecond)
		}
		var rounds sync.WaitGroup
		random := rand.New(rand.NewPCG(1, 2))
		for range 200 {
			held, wanted := random.Int64N(24<<20), []int64{smallBytes + 1 + random.Int64N(15<<20), smallBytes + 1 + random.Int64N(31<<20)}
			rounds.Go(func() {
				share, err := process.Reserve(t.Context(), "", held, Patience)
				if err != nil {
					t.Error(err)
					return
				}
				defer share.Release()
				use(held)
				defer inUse.Add(-held)
				ctx, release := Begin(t.Context(), nil)
				defer release()
				for _, bytes := range wanted {
					done, err := Borrow(ctx, bytes)
					if err != nil {
						t.Error(err)
						return
					}
					defer done()
					use(bytes)
					defer inUse.Add(-bytes)
				}
			})
		}
		rounds.Wait()
	})
}

func TestAnAdmissionLastsUntilTheLastRound(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		req, _ := admitAll(t)
		for range 2 {
			ctx, release := Begin(t.Context(), req)
			must(t, decode(ctx, objects(1000)))
			release()
			if allIsFree() {
				t.Error("the SDK's copies are not counted while a person is asked")
			}
		}
		End(req)
		if !allIsFree() {
			t.Error("the share waits for the client to read")
		}
	})
}

func TestARoundKeepsItsShareWhenTheClientHasGone(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		req, answered := admitAll(t)
		_, release := Begin(t.Context(), req)
		defer release()
		answered()
		if allIsFree() {
			t.Error("a running call has no share")
		}
	})
}

func TestOnlyALiveTicketGivesAShare(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		spent, answered := admitAll(t)
		answered()
		live, _ := admitAll(t)
		for name, header := range map[string]http.Header{
			"guessed": {ticketHeader: {"1"}},
			"spent":   spent.GetExtra().Header,
			"echoed":  WithoutTicket(&http.Request{Header: live.GetExtra().Header}).Header,
		} {
			ctx, release := Begin(t.Context(), &mcp.CallToolRequest{Extra: &mcp.RequestExtra{Header: header}})
			if err := decode(ctx, objects(1000)); !errors.Is(err, ErrBusy) {
				t.Errorf("%s: got %v", name, err)
			}
			release()
		}
	})
}
