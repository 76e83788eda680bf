package httplimit_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpguard/mcpguard/guard/httplimit"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

func objects(n int) string { return "[" + strings.Repeat(`{"":0},`, n) + "0]" }

// echo answers with the body, after a pause.
func echo(pause time.Duration) http.Handler {
	return httplimit.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(pause)
		_, _ = io.Copy(w, r.Body)
	}))
}

// post sends a body of unknown length.
func post(t *testing.T, handler http.Handler, body string) (status int) {
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", io.MultiReader(strings.NewReader(body))))
	if reached := w.Body.String() == body; reached != (w.Code == http.StatusOK) {
		t.Errorf("status %d with %.80q", w.Code, w.Body)
	}
	return w.Code
}

func TestOnlyWhatIsTooCostlyToDecodeIsRefused(t *testing.T) {
	for name, c := range map[string]struct {
		body string
		want int
	}{
		"as many objects as guards admit": {objects(125_000), http.StatusOK},
		"braces in a string":              {`"` + strings.Repeat("{a:1,", 800_000) + `"`, http.StatusOK},
		"past the SDK's default limit":    {`"` + strings.Repeat("x", 5<<20) + `"`, http.StatusOK},
		"too many objects":                {objects(500_000), http.StatusRequestEntityTooLarge},
		"the same, after half a pair":     {`["\ud800",` + objects(500_000) + "]", http.StatusRequestEntityTooLarge},
	} {
		if got := post(t, echo(0), c.body); got != c.want {
			t.Errorf("%s: got status %d", name, got)
		}
	}
}

func TestLargeRequestsTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const pause = 20 * time.Second
		handler, statuses, began := echo(pause), make(chan int, 3), time.Now()
		var wg sync.WaitGroup
		for range 3 {
			wg.Go(func() { statuses <- post(t, handler, objects(100_000)) })
		}
		synctest.Wait()
		post(t, handler, "{}")
		if time.Since(began) != pause {
			t.Error("a small request waited")
		}
		wg.Wait()
		for _, want := range []int{http.StatusOK, http.StatusServiceUnavailable, http.StatusOK} {
			if got := <-statuses; got != want {
				t.Errorf("got status %d, want %d", got, want)
			}
		}
	})
}

// A tally counts the bytes that are written to it.
type tally struct{ atomic.Int64 }

func (c *tally) Write(p []byte) (int, error) {
	c.Add(int64(len(p)))
	return len(p), nil
}

func TestRequestsThatWaitAreNotAllRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handler, text := echo(time.Second), strings.Repeat("x", 4<<20)
		var wg sync.WaitGroup
		var read tally
		for range 20 {
			wg.Go(func() {
				w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", io.TeeReader(strings.NewReader(text), &read))
				r.ContentLength = int64(len(text))
				handler.ServeHTTP(w, r)
				if w.Body.String() != text {
					t.Errorf("status %d with %d bytes", w.Code, w.Body.Len())
				}
			})
		}
		synctest.Wait()
		if held := read.Load(); held > 50<<20 {
			t.Errorf("%d MiB are held at once", held>>20)
		}
		wg.Wait()
	})
}

func TestAClientsTicketIsDropped(t *testing.T) {
	const header = "Mcpguard-Memory-Ticket"
	handler := httplimit.Handler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if slices.Contains(r.Header.Values(header), "mine") {
			t.Errorf("it came through with %d bytes", r.ContentLength)
		}
	}))
	for _, body := range []string{"{}", objects(10_000)} {
		r := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", strings.NewReader(body))
		r.Header[header] = []string{"", "mine"}
		handler.ServeHTTP(httptest.NewRecorder(), r)
	}
}

// send announces a body of 4 MiB, and sends only its first bytes.
func send(t *testing.T, to *mcptest.Pipes, bytes int) net.Conn {
	client, _ := to.Dial(t.Context(), "", "")
	t.Cleanup(func() { _ = client.Close() })
	go func() {
		_, _ = fmt.Fprintf(client, "POST / HTTP/1.1\r\nHost: test\r\nContent-Length: %d\r\n\r\n%s", 4<<20, strings.Repeat("x", bytes))
	}()
	return client
}

func TestStalledSendersGiveUpTheirPlaces(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		listener, server, began := mcptest.NewPipes(), &http.Server{Handler: echo(0)}, time.Now()
		go func() { _ = server.Serve(listener) }()
		defer server.Close()
		for range 12 { // these take every place
			stalled := send(t, listener, 32<<10)
			go func() { _, _ = io.Copy(io.Discard, stalled) }()
		}
		time.Sleep(10 * time.Second)

		response, err := http.ReadResponse(bufio.NewReader(send(t, listener, 4<<20)), nil)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		if echoed, _ := io.Copy(io.Discard, response.Body); echoed != 4<<20 || time.Since(began) != 30*time.Second {
			t.Errorf("status %d with %d bytes after %v", response.StatusCode, echoed, time.Since(began))
		}
		time.Sleep(time.Second) // net/http lingers before it closes a connection with an unread body
	})
}
