package upstream

import (
	"crypto/rand"
	"time"

	"github.com/mcpguard/mcpguard/internal/json/rawjson"
)

const (
	// probeAfter is how long a server may stay silent after a cancellation before
	// it is asked for its tools, to see whether it is still there.
	probeAfter = 2 * time.Second
	// maxStarving is how long a server may stay silent once a call has been given up.
	maxStarving = 10 * time.Minute
)

// A silence is the time since a server's last reply or progress. The connection's
// mutex guards it.
type silence struct {
	// givenUp is the oldest call that its caller gave up in that time, or 0.
	givenUp int64
	since   time.Time // when the first was
	// starves says that more than one was.
	starves bool
}

// heard ends the silence. Log lines do not: another thread may write those.
func (c *Conn) heard() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.silence = silence{}
}

// noteGivenUp needs the mutex.
func (c *Conn) noteGivenUp(call *Call) {
	if c.silence.givenUp != 0 {
		c.silence.givenUp, c.silence.starves = min(c.silence.givenUp, call.id), true
		return
	}
	c.silence = silence{givenUp: call.id, since: time.Now()}
	// A server that has dropped the call says nothing of it. Its answer to this, ahead of
	// any later call, shows that it is not stuck there. An error will do as well.
	if !c.config.isRemote() {
		c.post(ping())
	}
	time.AfterFunc(probeAfter, func() {
		c.mu.Lock()
		silent := c.silence.givenUp != 0
		c.mu.Unlock()
		if silent {
			c.probe()
		}
	})
}

// hangs reports whether a server that has not answered for its tools is stuck. Some do
// one thing at a time. A restart would lose that work, so such a server is left to
// finish a call that is still awaited, and one that was given up but holds up no other.
func (c *Conn) hangs() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.silence
	if s.givenUp != 0 && time.Since(s.since) >= maxStarving {
		return true
	}
	for _, call := range c.calls {
		awaited := call.request.Owner != nil && !call.canceled
		if awaited && (s.givenUp == 0 || call.id < s.givenUp) {
			return false // it may be the one that is being worked on
		}
		s.starves = s.starves || awaited
	}
	return s.givenUp == 0 || s.starves
}

// ping returns a request whose reply no call waits for.
func ping() []byte {
	return envelope.With("id", rawjson.Quote("ping-"+rand.Text())).With("method", rawjson.Quote("ping")).JSON()
}
