package main

import (
	"bufio"
	"context"
	"encoding/json"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mcpguard/mcpguard/examples/internal/exampletest"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

// Its tool "say" answers as it is told, and never if it is told nothing.
const oneSayer = `servers: {raw: {command: ["${SELF}", play, plain]}}` + "\ntools: {say: {}}\n"

func (s *site) peakUnder(gateway *exec.Cmd, megabytes float64) {
	s.Helper()
	peak := exampletest.MemoryMB(gateway, "VmHWM")
	if s.Logf("at most %.0f MB", peak); peak == 0 || peak > megabytes {
		s.Errorf("want under %.0f MB", megabytes)
	}
}

// onStdio starts a gateway, and initializes it.
func (s *site) onStdio() (gateway *exec.Cmd, in *json.Encoder, out *bufio.Reader) {
	gateway = s.log.Capture(s.command())
	stdin, err := gateway.StdinPipe()
	must(s, err)
	stdout, err := gateway.StdoutPipe()
	must(s, err)
	must(s, gateway.Start())
	s.Cleanup(func() {
		_ = gateway.Process.Kill()
		_ = gateway.Wait()
	})
	in, out = json.NewEncoder(stdin), bufio.NewReader(stdout)
	must(s, in.Encode(initializeBody("test")))
	_, err = out.ReadString('\n')
	must(s, err)
	return gateway, in, out
}

func TestClientsThatStopReadingHoldOneResult(t *testing.T) {
	t.Parallel()
	const stalled, size = 40, 15 << 20
	for _, link := range []mcptest.Link{stateful, mcptest.HTTP} {
		t.Run(link.Transport, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, oneSayer+twoCallers)
			gateway, url := s.listen()
			c := s.rawClient(url, ann)
			if link == stateful {
				c.initialize("test")
			}
			var calls sync.WaitGroup
			for id := range stalled {
				calls.Go(func() {
					response := c.send(t.Context(), callBody(id, "say", saying(size)))
					t.Cleanup(func() { _ = response.Body.Close() })
					if link == stateful {
						c.exchange(t.Context(), cancelBody(id)) // this ends the request's context, but not the write
					}
				})
			}
			calls.Wait()
			s.contains(s.log.String(), "a client may have stopped reading")

			other := s.rawClient(url, bob).exchange(t.Context(), callBody(1, "say", saying(size)))
			if len(other) < size {
				t.Errorf("another caller got %.300s", other)
			}
			s.peakUnder(gateway, 300)
		})
	}
	t.Run("stdio", func(t *testing.T) {
		t.Parallel()
		s := newSite(t, oneSayer)
		gateway, in, out := s.onStdio()
		for id := range stalled {
			must(t, in.Encode(callBody(id+1, "say", saying(size))))
		}
		s.eventually("the results are withheld", func() bool { return strings.Count(s.log.String(), "stopped reading") >= stalled/2 })
		for range stalled {
			_, err := out.ReadString('\n')
			must(t, err)
		}
		must(t, in.Encode(callBody(stalled+1, "say", saying(size))))
		if line, _ := out.ReadString('\n'); len(line) < size {
			t.Errorf("once it read again, the client got %.300s", line)
		}
		s.peakUnder(gateway, 300)
	})
}

func TestCallsThatHangAreBounded(t *testing.T) {
	t.Parallel()
	t.Run("stdio", func(t *testing.T) {
		t.Parallel()
		const sent, admitted = 30_000, 1024
		s := newSite(t, oneSayer)
		gateway, in, out := s.onStdio()
		go func() {
			for id := range sent {
				_ = in.Encode(callBody(id+1, "say", `{}`))
			}
		}()
		for range sent - admitted {
			if line, _ := out.ReadString('\n'); !strings.Contains(line, "too many calls in flight") {
				t.Fatalf("got %.300s", line)
			}
		}
		must(t, in.Encode(cancelBody(1)))
		must(t, in.Encode(callBody(sent+1, "say", saying(3))))
		line, _ := out.ReadString('\n')
		s.contains(line, `"xxx"`)
		s.peakUnder(gateway, 250)
	})
	t.Run("HTTP", func(t *testing.T) {
		t.Parallel()
		const sent, admitted = 700, 512
		s := newSite(t, oneSayer+twoCallers)
		gateway, url := s.listen()
		c := s.rawClient(url, ann)
		ctx, hangUp := context.WithCancel(t.Context())
		var calls sync.WaitGroup
		var refused atomic.Int64
		for id := range sent {
			calls.Go(func() {
				if strings.Contains(c.exchange(ctx, callBody(id, "say", `{}`)), "This caller has too many calls in flight") {
					refused.Add(1)
				}
			})
		}
		s.eventually("the rest is refused", func() bool { return refused.Load() == sent-admitted })
		s.contains(s.rawClient(url, bob).exchange(t.Context(), callBody(1, "say", saying(3))), `"xxx"`)
		hangUp()
		calls.Wait()
		s.peakUnder(gateway, 250)
	})
}

func TestSessionsWithLargeParametersAreBounded(t *testing.T) {
	t.Parallel()
	s := newSite(t, oneSayer)
	gateway, url := s.listen()
	c, name := s.rawClient(url, ""), strings.Repeat("n", 1<<20)
	for range 250 {
		s.contains(c.initialize(name), "serverInfo")
	}
	s.contains(c.exchange(t.Context(), callBody(1, "say", saying(3))), `"xxx"`)
	s.peakUnder(gateway, 250)
}
