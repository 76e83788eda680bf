package httplimit_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"

	"github.com/mcpguard/mcpguard/guard/httplimit"
)

// Twenty large calls of one caller hang. What else is sent may or may not wait for them.
func TestLargeCallsHoldUpOnlyTheirOwnCallersCalls(t *testing.T) {
	pad := strings.Repeat("x", 4_000_000)
	for name, c := range map[string]struct {
		caller, body string
		waits        bool
	}{
		"another caller's call": {"bob", `{"method":"m","params":"` + pad + `"}`, false},
		"an answer":             {"ann", `{"jsonrpc":"2.0","id":1,"result":"` + pad + `"}`, false},
		"a call":                {"ann", `{"method":"m","params":"` + pad + `"}`, true},
		"a costly answer":       {"ann", `{"jsonrpc":"2.0","id":1,"result":` + objects(60_000) + `}`, true},
		"a call in disguise":    {"ann", `{"result":"` + pad + `","method":"m"}`, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			send := sender(t)
			var hanging sync.WaitGroup
			defer hanging.Wait()
			body := `"` + pad + `"`
			for range 20 {
				hanging.Go(func() { send("ann", "/hang", strings.NewReader(body)) })
			}
			synctest.Wait()
			began := time.Now()
			status := send(c.caller, "/", strings.NewReader(c.body))
			if waited := time.Since(began); (waited > 0) != c.waits || !c.waits && status != http.StatusOK {
				t.Errorf("%s: status %d after %v", name, status, waited)
			}
		})
	}
}

func TestAnAnswerThatStallsHoldsUpNoOtherCallers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		send := sender(t)
		start := `{"jsonrpc":"2.0","id":1,"result":"` + strings.Repeat("x", 20_000)
		never, end := io.Pipe()
		defer end.Close()
		go send("ann", "/", io.MultiReader(strings.NewReader(start), never))
		synctest.Wait()
		// Its length is unknown too.
		if status := send("bob", "/", io.MultiReader(strings.NewReader(start+`"}`))); status != http.StatusOK {
			t.Errorf("got status %d", status)
		}
	})
}

// sender returns a client of a handler at which a token is its caller's name, and /hang hangs.
func sender(t *testing.T) func(caller, path string, body io.Reader) (status int) {
	handler := auth.RequireBearerToken(func(_ context.Context, token string, _ *http.Request) (*auth.TokenInfo, error) {
		return &auth.TokenInfo{UserID: token}, nil
	}, &auth.RequireBearerTokenOptions{AllowMissingExpiration: true})(httplimit.Handler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/hang" {
			time.Sleep(time.Hour)
		}
	})))
	return func(caller, path string, body io.Reader) int {
		w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodPost, path, body)
		r.Header.Set("Authorization", "Bearer "+caller)
		handler.ServeHTTP(w, r)
		return w.Code
	}
}
