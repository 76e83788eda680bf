package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/json/rawjson"
)

// ackPatience is how long a subscription may take to be in force.
const ackPatience = 2 * time.Second

// A watcher keeps one connection subscribed to list changes and to resources.
// One goroutine at a time may use it.
type watcher struct {
	conn *Conn
	uris []string
	stop func() // ends the new protocol's subscription
}

func (c *Conn) watch(ctx context.Context) *watcher {
	w := &watcher{conn: c}
	if c.Modern() {
		w.listen(ctx)
	} else if l, ok := c.link.(*httpLink); ok {
		go l.listen()
		w.awaitAck(ctx)
	}
	return w
}

func (w *watcher) awaitAck(ctx context.Context) {
	select {
	case <-w.conn.acked:
	case <-time.After(ackPatience):
	case <-ctx.Done():
	}
}

// follow makes uris the subscribed resources, as far as the server accepts them.
func (w *watcher) follow(ctx context.Context, uris []string) error {
	before := w.uris
	if slices.Equal(before, uris) {
		return nil
	}
	if w.conn.Modern() {
		w.uris = uris
		w.listen(ctx)
		w.conn.doubtLists() // a change may have fallen between the two subscriptions
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	send := func(method, uri string) error {
		_, err := w.conn.Do(ctx, Request{Method: method, Params: rawjson.Object{{Key: "uri", Value: rawjson.Quote(uri)}}})
		return err
	}
	for _, uri := range before {
		if _, wanted := slices.BinarySearch(uris, uri); !wanted {
			_ = send("resources/unsubscribe", uri) // updates that still come reach nobody
		}
	}
	var errs []error
	w.uris = nil
	for _, uri := range uris {
		if _, had := slices.BinarySearch(before, uri); !had {
			if err := send("resources/subscribe", uri); err != nil {
				errs = append(errs, err)
				continue
			}
		}
		w.uris = append(w.uris, uri)
	}
	return errors.Join(errs...)
}

// listen replaces the subscription. There is only ever one, since the Go SDK
// keeps one for each connection and drops it when any of them ends.
func (w *watcher) listen(ctx context.Context) {
	c := w.conn
	if w.stop != nil {
		w.stop()
		// A cancellation has no reply to wait for.
		sleep(ctx, 100*time.Millisecond)
	}
	select {
	case <-c.acked:
	default:
	}
	wanted, _ := json.Marshal(mcp.NotificationSubscriptions{
		ToolsListChanged: true, PromptsListChanged: true, ResourcesListChanged: true, ResourceSubscriptions: w.uris,
	})
	request := Request{Method: "subscriptions/listen", Params: rawjson.Object{{Key: "notifications", Value: wanted}}}
	listening, stop := context.WithCancel(c.open)
	w.stop = stop
	go func() {
		var retry backoff
		for {
			began := time.Now()
			_, err := c.Do(listening, request)
			if listening.Err() != nil {
				return
			}
			signal(c.acked)
			if _, refused := errors.AsType[*jsonrpc.Error](err); refused || err == nil {
				// The server has nothing to announce, or is shutting down.
				sleep(listening, pollEvery)
			} else if sleep(listening, retry.after(time.Since(began), err)) {
				c.doubtLists()
			}
		}
	}()
	w.awaitAck(ctx)
}
