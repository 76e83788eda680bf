package upstream

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"mime"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
)

// A remote makes the HTTP requests of one connection, on either transport.
type remote struct {
	conn   *Conn
	client *http.Client
	// large is held while a response is read past largeBytes, so that parallel
	// calls cannot each fill a buffer of MaxMessageBytes.
	large chan struct{}
}

func newRemote(c *Conn) remote {
	return remote{conn: c, large: make(chan struct{}, 2), client: &http.Client{
		Transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
			TLSHandshakeTimeout: 10 * time.Second,
			ForceAttemptHTTP2:   true,
			// All calls share one HTTP/2 connection, so a dead one must be noticed.
			HTTP2:               &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
			MaxIdleConnsPerHost: 32,
			// Node closes an idle connection after five seconds, and a call that
			// meets the closing one cannot be repeated.
			IdleConnTimeout:        4 * time.Second,
			MaxResponseHeaderBytes: 64 << 10,
		},
		CheckRedirect: checkRedirect,
	}}
}

// checkRedirect follows what keeps the request as it is and the headers where they
// are, as from /mcp to /mcp/.
func checkRedirect(next *http.Request, via []*http.Request) error {
	status := next.Response.StatusCode
	keepsRequest := status == http.StatusTemporaryRedirect || status == http.StatusPermanentRedirect
	if !keepsRequest || !sameOrigin(next.URL, via[0].URL) || len(via) > 3 {
		return http.ErrUseLastResponse
	}
	return nil
}

func sameOrigin(a, b *url.URL) bool {
	return a.Scheme == b.Scheme && strings.EqualFold(a.Hostname(), b.Hostname()) && portOf(a) == portOf(b)
}

func portOf(u *url.URL) string {
	switch {
	case u.Port() != "":
		return u.Port()
	case u.Scheme == "https":
		return "443"
	}
	return "80"
}

func (r remote) do(ctx context.Context, method, address string, body []byte, extra http.Header) (*http.Response, error) {
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	req, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, notSent(errors.New("the URL is malformed"))
	}
	for name, value := range r.conn.config.Headers {
		req.Header.Set(name, value)
	}
	if host := req.Header.Get("Host"); host != "" {
		req.Host = host // net/http ignores it among the headers
	}
	req.Header.Set("Accept", "application/json, text/event-stream")
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if version := r.conn.hello.Load().ProtocolVersion; version != "" {
		req.Header.Set("Mcp-Protocol-Version", version)
	}
	maps.Copy(req.Header, extra)
	resp, err := r.client.Do(req)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err // the URL may hold a key
	}
	op, isOp := errors.AsType[*net.OpError](err)
	if err != nil && (!connected.Load() || isOp && op.Op == "dial") {
		err = notSent(err)
	}
	return resp, err
}

const eventStream = "text/event-stream"

func mediaType(resp *http.Response) string {
	kind, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type"))
	return kind
}

var errSessionLost = errors.New("the server has forgotten the session")

// loseSession retires the connection, and returns the error of the request that found out.
func (r remote) loseSession() error {
	r.conn.retire(errSessionLost)
	return notSent(errSessionLost)
}
