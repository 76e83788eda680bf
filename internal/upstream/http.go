package upstream

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"sync/atomic"
	"time"
)

// An httpLink is a Streamable HTTP endpoint.
type httpLink struct {
	remote
	session atomic.Pointer[string]
}

func openStreamable(_ context.Context, c *Conn) error {
	c.link = &httpLink{remote: newRemote(c)}
	return nil
}

// request is do within the session.
func (l *httpLink) request(ctx context.Context, method string, body []byte, extra http.Header) (*http.Response, error) {
	if session := l.session.Load(); session != nil {
		header := http.Header{"Mcp-Session-Id": {*session}}
		maps.Copy(header, extra)
		extra = header
	}
	return l.do(ctx, method, l.conn.config.URL, body, extra)
}

func (l *httpLink) send(ctx context.Context, call *Call, message []byte) error {
	var header http.Header
	if call != nil {
		header = call.header
	}
	resp, err := l.request(ctx, http.MethodPost, message, header)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return l.readRejection(ctx, call, resp)
	}
	if call == nil {
		return nil
	}
	if session := resp.Header.Get("Mcp-Session-Id"); session != "" && call.request.Method == methodInitialize {
		l.session.Store(&session)
	}
	switch mediaType(resp) {
	case eventStream:
		return l.readCallStream(ctx, call, resp.Body)
	case "application/json":
		if err := l.readJSON(ctx, call, resp.Body); err != nil || call.hasEnded() {
			return err
		}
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

// readRejection takes a response whose status is no success. It returns nil if
// that holds the call's own reply, as the new protocol's errors do.
func (l *httpLink) readRejection(ctx context.Context, call *Call, resp *http.Response) error {
	status := statusError(resp)
	if hasStatus(status, http.StatusTooManyRequests) || RetryAfter(status) > 0 {
		return status
	}
	if call != nil && mediaType(resp) == eventStream {
		_ = l.readEvents(ctx, resp.Body, &position{}, l.receiverFor(call)) // the status says more
		return status
	}
	body, _ := io.ReadAll(io.LimitReader(resp.Body, largeBytes)) // likewise
	hasSession := l.session.Load() != nil
	switch {
	case hasSession && l.forgotSession(ctx, resp.StatusCode, body):
		return l.loseSession()
	case hasStatus(status, http.StatusUnauthorized, http.StatusForbidden):
		return status // the body is about the proxy's own credentials
	case call != nil && isReplyTo(call, body):
		l.conn.receive(body, call)
		return nil
	case hasSession && resp.StatusCode == http.StatusNotFound:
		// Not wrapped: the session is alive, so this may be the tool's own answer.
		return fmt.Errorf("%s: %s", status.Error(), excerpt(body))
	case len(body) == 0 || mediaType(resp) == "text/html":
		return status
	}
	return fmt.Errorf("%w: %s", status, excerpt(body))
}

func isReplyTo(call *Call, body []byte) bool {
	var reply struct {
		JSONRPC string
		ID      json.RawMessage
	}
	return json.Unmarshal(body, &reply) == nil && reply.JSONRPC == "2.0" && bytes.Equal(reply.ID, call.wireID())
}

// forgotSession reports whether a rejection is about the session, and not about the
// request. The specification has 404 for that, but many servers use another status.
func (l *httpLink) forgotSession(ctx context.Context, status int, body []byte) bool {
	switch status {
	case http.StatusNotFound, http.StatusBadRequest, http.StatusGone, http.StatusUnprocessableEntity:
		return l.rejectsPing(ctx, status)
	case http.StatusUnauthorized:
		return bytes.Contains(bytes.ToLower(body), []byte("session")) && l.rejectsPing(ctx, status)
	}
	return false
}

// rejectsPing reports whether the simplest request of the session gets that status too.
func (l *httpLink) rejectsPing(ctx context.Context, status int) bool {
	if errors.Is(context.Cause(l.conn.open), errSessionLost) {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	resp, err := l.request(ctx, http.MethodPost, ping(), nil)
	if err != nil {
		return false
	}
	_ = resp.Body.Close()
	return resp.StatusCode == status
}

func (l *httpLink) close() {
	if l.session.Load() != nil && !errors.Is(context.Cause(l.conn.open), errSessionLost) {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		if resp, err := l.request(ctx, http.MethodDelete, nil, nil); err == nil {
			_ = resp.Body.Close()
		}
	}
	l.client.CloseIdleConnections()
}
