package upstream

import (
	"context"
	"io"
)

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
