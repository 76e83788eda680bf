package upstream

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
	"strings"
	"testing"
)

// A checkedLink fails the test if the connection sends anything but JSON.
type checkedLink struct{ bad chan []byte }

func (l checkedLink) send(_ context.Context, _ *Call, message []byte) error {
	if !json.Valid(message) {
		select {
		case l.bad <- message:
		default:
		}
	}
	return nil
}

func (checkedLink) close() {}

// FuzzServerMessages feeds a server's output to a connection on which two
// callers each have a call. Both calls end, with valid JSON or an error, and
// neither gets a question or a log line while the other is in flight.
func FuzzServerMessages(f *testing.F) {
	for _, seed := range []string{
		`{"jsonrpc":"2.0","id":1,"result":{"a":[1,"\"]"]}}`,
		`{"jsonrpc":"2.0","id":"2","error":{"code":1,"message":"m"}}`,
		`{"jsonrpc":"2.0","id":"q","method":"elicitation/create","params":{}}`,
		`{"jsonrpc":"2.0","method":"notifications/message","params":{"data":1}}` + "\r\n" + `{"jsonrpc":"2.0","id":7,"method":"ping"}`,
		`{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":2}}`,
		`{"jsonrpc":"2.0","method":"notifications/elicitation/complete","params":{}}`,
		"junk\n\uFEFF" + `{"result":NaN,"jsonrpc":"2.0","id":1}`,
		`{"jsonrpc":"2.0","id":1,"result":"` + strings.Repeat("x", 2000) + `"}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, output []byte) {
		c := newConn(Config{Room: NewRoom(), Logger: slog.New(slog.DiscardHandler)}, Hooks{Updated: func(string) {}, Completed: func(json.RawMessage) {}})
		link := checkedLink{make(chan []byte, 1)}
		c.link = link
		calls := []*Call{c.Start(Request{Method: "a", Owner: "ann", Progress: true}), c.Start(Request{Method: "b", Owner: "bob", Progress: true})}
		for reader := bufio.NewReaderSize(bytes.NewReader(output), 2*edgeBytes); ; {
			line, whole, err := readLine(reader, 1000)
			if err != nil || calls[0].hasEnded() || calls[1].hasEnded() {
				break
			}
			if whole {
				c.receive(line, nil)
			} else {
				(&stdioLink{conn: c}).failOversized(line)
			}
		}
		c.close()
		for _, call := range calls {
			for event := (Event{Method: "start"}); event.Method != ""; {
				event, _ = call.Next(t.Context())
				if event.Method != "" && event.Method != MethodProgress || event.Err == nil && !json.Valid(event.Body) {
					t.Fatalf("%s got %s %s", call.request.Owner, event.Method, event.Body)
				}
			}
		}
		if len(link.bad) > 0 {
			t.Errorf("sent %s", <-link.bad)
		}
	})
}
