package upstream

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"
)

// endpointPatience is how long a stream may take to name where messages go.
const endpointPatience = 10 * time.Second

// errNoEndpoint says that a URL is not one of the HTTP+SSE transport.
var errNoEndpoint = errors.New("no event stream names an endpoint")

// An sseLink is the HTTP+SSE transport of 2024: one stream holds all that the
// server says, and its first event names where to post.
type sseLink struct {
	remote
	endpoint string
}

func openSSE(ctx context.Context, c *Conn) error {
	l := &sseLink{remote: newRemote(c)}
	c.link = l
	named := make(chan string, 1)
	go func() {
		c.fail(fmt.Errorf("the event stream ended: %w", l.readStream(named)))
	}()
	select {
	case reference := <-named:
		return l.setEndpoint(reference)
	case <-c.ctx.Done():
	case <-ctx.Done():
	case <-time.After(endpointPatience):
	}
	return errNoEndpoint
}

func (l *sseLink) readStream(named chan<- string) error {
	ctx := l.conn.ctx
	resp, err := l.do(ctx, http.MethodGet, l.conn.config.URL, nil, http.Header{"Accept": {eventStream}})
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK || mediaType(resp) != eventStream {
		return errNoStream
	}
	receive, isNamed := l.receiverFor(nil), false
	return l.readEvents(ctx, resp.Body, &position{}, func(name string, data []byte) {
		if isNamed {
			receive(name, data)
		} else if name == "endpoint" {
			isNamed = true
			named <- string(data)
		}
	})
}

func (l *sseLink) setEndpoint(reference string) error {
	stream, err := url.Parse(l.conn.config.URL)
	if err != nil {
		return errors.New("the URL is malformed")
	}
	endpoint, err := stream.Parse(reference)
	if err != nil || !sameOrigin(endpoint, stream) {
		return errors.New("the server wants its messages at another origin, where the headers must not go")
	}
	l.endpoint = endpoint.String()
	return nil
}

func (l *sseLink) send(ctx context.Context, _ *Call, message []byte) error {
	resp, err := l.do(ctx, http.MethodPost, l.endpoint, message, nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusNotFound || resp.StatusCode == http.StatusGone {
		return l.loseSession()
	}
	return statusError(resp)
}

func (l *sseLink) close() { l.client.CloseIdleConnections() }
