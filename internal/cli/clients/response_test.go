package clients

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/mcp/delivery"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

func TestSilentCallsAndStreamsSendKeepAlives(t *testing.T) {
	onEachHTTP(t, func(s *site) {
		old, modern := s.session(""), s.modern("")
		for _, open := range []func() incoming{
			func() incoming { return old.send(s.Context(), http.MethodPost, work(1, job{Seconds: 100}, "")) },
			func() incoming {
				return modern.send(s.Context(), http.MethodPost, work(1, job{Seconds: 100}, modern.meta))
			},
			func() incoming { return old.send(s.Context(), http.MethodGet, "") },
		} {
			began, stream := time.Now(), open()
			s.equal(stream.header.Get("Content-Type")+" "+stream.header.Get("X-Accel-Buffering"), "text/event-stream no")
			lines, last := bufio.NewScanner(stream), began
			for time.Since(began) < 100*time.Second && lines.Scan() {
				if time.Since(last) > keepAliveEvery {
					s.Errorf("silent for %v", time.Since(last))
				}
				last = time.Now()
			}
			if time.Since(began) < 100*time.Second {
				s.Errorf("it ended after %v", time.Since(began))
			}
			_ = stream.Close()
		}
	})
}

// The SDK gives this error status 400, for which it is too late after a keep-alive.
func TestTheSDKsClientGetsWhatFollowsAKeepAlive(t *testing.T) {
	onEachHTTP(t, func(s *site) {
		for _, link := range []mcptest.Link{{Transport: mcptest.Stateful, Protocol: mcptest.Old.Protocol}, mcptest.HTTP} {
			c := mcptest.Dial(s.T, link, &mcp.StreamableClientTransport{Endpoint: "http://localhost/", HTTPClient: &http.Client{Transport: s.transport}}, nil)
			s.equal(c.OK("work", `{"Seconds":100}`), "done")
			if _, err := c.Try("work", `{"Seconds":100,"Fail":true}`); err == nil || !strings.Contains(err.Error(), "no good") {
				s.Errorf("got %v", err)
			}
		}
		p := s.modern("")
		s.equal(p.send(s.Context(), http.MethodPost, work(1, job{Fail: true}, p.meta)).status, http.StatusBadRequest)
	})
}

func TestAPlaceIsHeldUntilTheClientHasRead(t *testing.T) {
	const size = 6 << 20 // more than the window of the HTTP/2 client
	onEachHTTP(t, func(s *site) {
		for _, p := range []*peer{s.session(""), s.modern("")} {
			stalled := p.send(s.Context(), http.MethodPost, work(1, job{Bytes: size}, p.meta))
			p.post(cancellation(1))
			time.Sleep(10 * time.Second)
			s.equal(s.places.Load(), 1)
			if len(stalled.text()) < size {
				s.Error("a client that paused lost its result")
			}
			synctest.Wait()
			s.equal(s.places.Load(), 0)
		}
	})
}

func TestOnlyAClientThatStopsReadingIsCutOff(t *testing.T) {
	const size = 6 << 20
	onEachHTTP(t, func(s *site) {
		p := s.modern("")
		slow, received := p.send(s.Context(), http.MethodPost, work(1, job{Bytes: size}, p.meta)), int64(0)
		for n := int64(1); n > 0; received += n {
			time.Sleep(10 * time.Second)
			n, _ = io.CopyN(io.Discard, slow, 1<<20)
		}
		if received < size {
			s.Errorf("a slow client got %d bytes", received)
		}
		for _, p := range []*peer{s.session(""), p} {
			stalled := p.send(s.Context(), http.MethodPost, work(1, job{Bytes: size}, p.meta))
			time.Sleep(writePatience - time.Second)
			s.equal(s.places.Load(), 1)
			time.Sleep(2 * time.Second)
			s.equal(s.places.Load(), 0)
			if len(stalled.text()) >= size {
				s.Error("it was not cut off")
			}
		}
	})
}

func TestUnreadRepliesPastACallersPartAreNotKeptLong(t *testing.T) {
	onHTTP(t, func(s *site) {
		for _, caller := range []string{"ann", "ann", "ann", "ann", "bob"} {
			p := s.modern(caller)
			p.send(s.Context(), http.MethodPost, work(1, job{Bytes: 8 << 20}, p.meta))
		}
		s.equal(s.places.Load(), 5)
		time.Sleep(shortPatience + time.Second)
		s.equal(s.places.Load(), 3)
	})
}

// A deafConn stops reading after that many bytes.
type deafConn struct {
	net.Conn
	left   int
	closed <-chan struct{}
}

func (c *deafConn) Read(p []byte) (int, error) {
	if c.left <= 0 {
		<-c.closed
		return 0, io.EOF
	}
	n, err := c.Conn.Read(p)
	c.left -= n
	return n, err
}

func TestACutOffWorksWhenTheWholeConnectionHasStalled(t *testing.T) {
	onEachHTTP(t, func(s *site) {
		s.transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			conn, err := s.listener.Dial(ctx, "", "")
			return &deafConn{conn, 100_000, s.Context().Done()}, err
		}
		p := s.modern("ann")
		p.send(s.Context(), http.MethodPost, work(1, job{Bytes: 1 << 20}, p.meta))
		synctest.Wait()
		s.equal(s.places.Load(), 1)
		for _, client := range delivery.Holders {
			client.CutOff()
		}
		time.Sleep(2 * time.Second)
		s.equal(s.places.Load(), 0)
	})
}
