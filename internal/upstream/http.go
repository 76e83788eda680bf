package upstream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/mcpguard/mcpguard/internal/mcp/wire"
)

// An httpLink is a Streamable HTTP endpoint.
type httpLink struct {
	conn    *Conn
	client  *http.Client
	session atomic.Pointer[string]
	// large is held while a response is read past largeBytes, so that parallel
	// calls cannot each fill a buffer of MaxMessageBytes.
	large chan struct{}
}

func newHTTPLink(c *Conn) *httpLink {
	return &httpLink{conn: c, large: make(chan struct{}, 2), client: &http.Client{
		Transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
			ForceAttemptHTTP2:   true,
			MaxIdleConnsPerHost: 32,
			// Node closes an idle connection after five seconds, and a call that
			// meets the closing one cannot be repeated.
			IdleConnTimeout:        4 * time.Second,
			MaxResponseHeaderBytes: 64 << 10,
		},
		// A redirect would repeat the call, and take the headers elsewhere.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

func (l *httpLink) do(ctx context.Context, method string, body []byte, extra http.Header) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, l.conn.config.URL, bytes.NewReader(body))
	if err != nil {
		return nil, notSent(errors.New("the URL is malformed"))
	}
	for name, value := range l.conn.config.Headers {
		req.Header.Set(name, value)
	}
	req.Header.Set("Accept", "application/json, text/event-stream")
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if version := l.conn.hello.Load().ProtocolVersion; version != "" {
		req.Header.Set("Mcp-Protocol-Version", version)
	}
	if session := l.session.Load(); session != nil {
		req.Header.Set("Mcp-Session-Id", *session)
	}
	maps.Copy(req.Header, extra)
	resp, err := l.client.Do(req)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err // the URL may hold a key
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		err = notSent(err)
	}
	return resp, err
}

func (call *Call) header() http.Header {
	if call == nil || !call.modern {
		return nil
	}
	header := http.Header{"Mcp-Protocol-Version": {wire.NewProtocol}, "Mcp-Method": {call.request.Method}}
	if name := call.request.Params.Text("name") + call.request.Params.Text("uri"); name != "" {
		header.Set("Mcp-Name", headerValue(name))
	}
	maps.Copy(header, call.request.Header)
	return header
}

func (l *httpLink) send(ctx context.Context, call *Call, message []byte) error {
	err := l.post(ctx, call, message)
	if err != nil && ctx.Err() == nil && call != nil && call.request.Owner != nil {
		// Reading the lists shows whether the server is still there.
		signal(l.conn.stale)
	}
	return err
}

func (l *httpLink) post(ctx context.Context, call *Call, message []byte) error {
	resp, err := l.do(ctx, http.MethodPost, message, call.header())
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusNotFound && l.session.Load() != nil {
		err := errors.New("the server has forgotten the session")
		if call != nil {
			call.end(nil, notSent(err))
		}
		l.conn.fail(err)
		return err
	}
	if call == nil {
		return statusError(resp)
	}
	if session := resp.Header.Get("Mcp-Session-Id"); session != "" && call.request.Method == methodInitialize {
		l.session.Store(&session)
	}
	switch kind := mediaType(resp); {
	case resp.StatusCode == http.StatusUnauthorized || resp.StatusCode == http.StatusForbidden:
		// About the proxy's own credentials, so not for the caller to read.
	case kind == "text/event-stream":
		return l.readCallStream(ctx, call, resp.Body)
	case kind == "application/json":
		if err := l.readJSON(ctx, call, resp.Body); err != nil || call.hasEnded() {
			return err
		}
	}
	if err := statusError(resp); err != nil {
		return err
	}
	return fmt.Errorf("the HTTP response, of type %q, holds no reply", mediaType(resp))
}

func (l *httpLink) readJSON(ctx context.Context, call *Call, body io.Reader) error {
	gate := &gatedReader{ctx: ctx, reader: body, slots: l.large}
	defer gate.release()
	data, err := io.ReadAll(io.LimitReader(gate, MaxMessageBytes+1))
	if err != nil {
		return err
	}
	if len(data) > MaxMessageBytes {
		return ErrTooLarge
	}
	l.conn.receive(data, call)
	return nil
}

func mediaType(resp *http.Response) string {
	kind, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type"))
	return kind
}

func statusError(resp *http.Response) error {
	switch status := fmt.Sprintf("HTTP status %d %s", resp.StatusCode, http.StatusText(resp.StatusCode)); resp.StatusCode / 100 {
	case 2:
		return nil
	case 3:
		return fmt.Errorf("%s; redirects are not followed, so give the final URL", status)
	default:
		return errors.New(status)
	}
}

func (l *httpLink) close() {
	if l.session.Load() != nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		if resp, err := l.do(ctx, http.MethodDelete, nil, nil); err == nil {
			_ = resp.Body.Close()
		}
	}
	l.client.CloseIdleConnections()
}

const largeBytes = 512 << 10

// A gatedReader takes a slot before it reads past largeBytes of one message.
type gatedReader struct {
	ctx    context.Context
	reader io.Reader
	slots  chan struct{}
	read   int
	held   bool
}

func (g *gatedReader) Read(p []byte) (int, error) {
	if g.read > largeBytes && !g.held {
		select {
		case g.slots <- struct{}{}:
			g.held = true
		case <-g.ctx.Done():
			return 0, context.Cause(g.ctx)
		}
	}
	n, err := g.reader.Read(p)
	g.read += n
	if g.read > MaxMessageBytes+largeBytes {
		return 0, ErrTooLarge
	}
	return n, err
}

// release marks the end of a message.
func (g *gatedReader) release() {
	if g.held {
		<-g.slots
	}
	g.read, g.held = 0, false
}
