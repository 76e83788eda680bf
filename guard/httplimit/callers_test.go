package httplimit_test

import (
	"context"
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
		"a call in disguise":    {"ann", `{"result":"` + pad + `","method":"m"}`, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			handler := auth.RequireBearerToken(func(_ context.Context, token string, _ *http.Request) (*auth.TokenInfo, error) {
				return &auth.TokenInfo{UserID: token}, nil
			}, &auth.RequireBearerTokenOptions{AllowMissingExpiration: true})(httplimit.Handler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/hang" {
					time.Sleep(time.Hour)
				}
			})))
			send := func(caller, path, body string) (status int) {
				w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodPost, path, strings.NewReader(body))
				r.Header.Set("Authorization", "Bearer "+caller)
				handler.ServeHTTP(w, r)
				return w.Code
			}
			var hanging sync.WaitGroup
			defer hanging.Wait()
			body := `"` + pad + `"`
			for range 20 {
				hanging.Go(func() { send("ann", "/hang", body) })
			}
			synctest.Wait()
			began := time.Now()
			status := send(c.caller, "/", c.body)
			if waited := time.Since(began); (waited > 0) != c.waits || !c.waits && status != http.StatusOK {
				t.Errorf("%s: status %d after %v", name, status, waited)
			}
		})
	}
}
