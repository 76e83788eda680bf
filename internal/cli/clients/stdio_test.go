package clients

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// A parent is the client at the other end of a Pipe.
type parent struct {
	*site
	in     io.Writer
	out    *bufio.Reader
	gaveUp chan struct{}
}

func onPipe(t *testing.T, test func(*parent)) {
	synctest.Test(t, func(t *testing.T) {
		serverIn, clientOut := io.Pipe()
		clientIn, serverOut := io.Pipe()
		defer clientIn.Close()
		defer clientOut.Close()
		p := &parent{&site{T: t, workshop: newWorkshop()}, clientOut, bufio.NewReader(clientIn), make(chan struct{})}
		if _, err := p.Connect(t.Context(), &Pipe{In: serverIn, Out: serverOut, GiveUp: func() { close(p.gaveUp) }}, nil); err != nil {
			t.Fatal(err)
		}
		p.send(request(0, "initialize", `{"protocolVersion":"2025-11-25","capabilities":{"elicitation":{}},"clientInfo":{"name":"test","version":"1"}}`))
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
		p.send(cancellation(2))
		p.contains(p.receive(), "canceled")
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
