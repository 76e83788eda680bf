package clients

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A parent is the client at the other end of a Pipe.
type parent struct {
	*site
	in     io.Writer
	out    *bufio.Reader
	gaveUp chan struct{}
}

func onPipe(t *testing.T, test func(*parent)) { onPipeOf(t, "2025-11-25", test) }

func onPipeOf(t *testing.T, protocol string, test func(*parent)) {
	synctest.Test(t, func(t *testing.T) {
		serverIn, clientOut := io.Pipe()
		clientIn, serverOut := io.Pipe()
		defer clientIn.Close()
		defer clientOut.Close()
		p := &parent{&site{T: t, workshop: newWorkshop()}, clientOut, bufio.NewReader(clientIn), make(chan struct{})}
		if _, err := p.Connect(t.Context(), &Pipe{In: serverIn, Out: serverOut, GiveUp: func() { close(p.gaveUp) }}, nil); err != nil {
			t.Fatal(err)
		}
		p.send(request(0, "initialize", `{"protocolVersion":"`+protocol+`","capabilities":{"elicitation":{}},"clientInfo":{"name":"test","version":"1"}}`))
		p.contains(p.receive(), "serverInfo")
		test(p)
	})
}

func (p *parent) send(line string) { _, _ = fmt.Fprintln(p.in, line) }

func (p *parent) receive() string {
	line, _ := p.out.ReadString('\n')
	return line
}

func TestAFullPipeRefusesCallsAndTakesAnswers(t *testing.T) {
	onPipe(t, func(p *parent) {
		p.send(work(1, job{Ask: true}, ""))
		p.contains(p.receive(), "elicitation/create")
		began := time.Now()
		go func() {
			for id := 2; id <= maxPipeCalls+50; id++ {
				p.send(work(id, job{Seconds: 1e6}, ""))
			}
		}()
		for range 50 {
			p.contains(p.receive(), "too many calls in flight")
		}
		p.equal(time.Since(began), pipeWait)
		p.equal(p.running.Load(), maxPipeCalls)

		p.send(request(0, "ping", "{}"))
		p.contains(p.receive(), `"result"`)
		p.send(`{"jsonrpc":"2.0","id":1,"result":{"action":"accept"}}`)
		p.contains(p.receive(), "done")
		p.send(work(1, job{Seconds: 1e6}, ""))
		time.Sleep(pipeWait)
		p.send(cancellation(2))
		p.send(work(0, job{}, ""))
		p.contains(p.receive(), "done")
	})
}

func TestABurstOfQuickCallsIsOnlySlowedDown(t *testing.T) {
	onPipe(t, func(p *parent) {
		go func() {
			for id := range 3 * maxPipeCalls {
				p.send(work(id, job{Seconds: 1}, ""))
			}
		}()
		for range 3 * maxPipeCalls {
			p.contains(p.receive(), "done")
		}
	})
}

func TestLargeCallsThatHangAreBoundedByTheirSize(t *testing.T) {
	onPipe(t, func(p *parent) {
		for id := range 5 {
			p.send(work(id, job{Seconds: 1e6}, `,"_meta":{"pad":"`+strings.Repeat("p", 10<<20)+`"}`))
		}
		p.contains(p.receive(), `"id":4,"error"`)
		p.send(work(5, job{}, ""))
		p.contains(p.receive(), "done")
	})
}

func TestAParentThatStopsReadingIsGivenUp(t *testing.T) {
	onPipe(t, func(p *parent) {
		p.send(work(1, job{Bytes: 1 << 20}, ""))
		time.Sleep(pipePatience - time.Second)
		p.send(cancellation(1))
		synctest.Wait()
		p.equal(p.places.Load(), 1)
		p.contains(p.receive(), "done")
		synctest.Wait()
		p.equal(p.places.Load(), 0)

		began := time.Now()
		p.send(work(2, job{Bytes: 1 << 20}, ""))
		<-p.gaveUp
		p.equal(time.Since(began), pipePatience)
	})
}

func TestACallThatTheClientCanceledGetsNoReply(t *testing.T) {
	onPipe(t, func(p *parent) {
		p.send(work(1, job{Seconds: 1e6}, ""))
		p.send(cancellation(1))
		p.send(cancellation(2)) // of no call, so it must not cost a later one its reply
		synctest.Wait()
		p.equal(p.running.Load(), 0)
		for _, id := range []int{2, 1} {
			p.send(work(id, job{}, ""))
			p.contains(p.receive(), fmt.Sprintf(`"id":%d,"result"`, id))
		}
	})
}

func batchOf(messages ...string) string { return "[" + strings.Join(messages, ",") + "]" }

func TestABatchHoldsItsPlacesUntilItIsWritten(t *testing.T) {
	onPipeOf(t, "2025-03-26", func(p *parent) {
		for range 2 {
			p.send(batchOf(work(1, job{Bytes: 1 << 20}, ""), work(2, job{Seconds: 5}, ""), work(3, job{Seconds: 1e6}, ""), cancellation(3)))
			time.Sleep(time.Second)
			p.equal(p.places.Load(), 1)
			var replies []struct{ ID int }
			p.equal(json.Unmarshal([]byte(p.receive()), &replies), nil)
			p.equal(replies, "[{1} {2}]")
			synctest.Wait()
			p.equal(p.places.Load(), 0)
		}
	})
}

func TestABatchIsRefusedWhereTheProtocolHasNone(t *testing.T) {
	onPipe(t, func(p *parent) {
		p.send(batchOf(work(1, job{}, ""), work(2, job{}, "")))
		p.equal(strings.Count(p.receive(), "its own line"), 2)
		p.send(work(1, job{}, ""))
		p.contains(p.receive(), "done")
	})
}

func TestInputThatIsNoMessageEndsTheSession(t *testing.T) {
	for input, want := range map[string]string{
		"[]":    "empty batch",
		"hello": "invalid character",
		`"` + strings.Repeat("x", mcp.DefaultMaxLineLength): "longer than 16 MiB",
	} {
		pipe := &Pipe{In: io.NopCloser(strings.NewReader(input)), Out: io.Discard}
		if err := newWorkshop().Run(t.Context(), pipe); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20s: got %v", input, err)
		}
	}
}
