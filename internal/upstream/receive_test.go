package upstream

import (
	"log/slog"
	"testing"
)

func TestALogLineOnTheEventStreamIsOnlyForAnOnlyClient(t *testing.T) {
	for _, oneClient := range []bool{false, true} {
		c := newConn(Config{OneClient: oneClient, Logger: slog.New(slog.DiscardHandler)}, Hooks{})
		c.link = &httpLink{}
		call := &Call{conn: c, id: 1, request: Request{Owner: "bob"}, wake: make(chan struct{}, 1)}
		c.calls[call.id] = call
		// It may be of another caller's call, whose reply has overtaken it.
		c.receive([]byte(`{"jsonrpc":"2.0","method":"notifications/message","params":{"data":1}}`), nil)
		if got := len(call.queue) == 1; got != oneClient {
			t.Errorf("one client: %v, and the call got %v", oneClient, call.queue)
		}
	}
}
