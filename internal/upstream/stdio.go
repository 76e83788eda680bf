package upstream

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/mcpguard/mcpguard/internal/upstream/child"
)

// A stdioLink is a child process.
type stdioLink struct {
	conn    *Conn
	process *child.Process
	writing chan struct{} // held while a line is written
}

var errExited = errors.New("the process ended")

func startProcess(_ context.Context, c *Conn) error {
	process, err := child.Start(c.config.Command, c.config.Env, c.config.Dir)
	if err != nil {
		return err
	}
	l := &stdioLink{conn: c, process: process, writing: make(chan struct{}, 1)}
	c.link = l
	go l.readMessages()
	go l.readStderr()
	return nil
}

func (l *stdioLink) send(ctx context.Context, _ *Call, message []byte) error {
	// Arguments keep their bytes, so they may hold line breaks. In valid JSON
	// those stand only between tokens.
	for _, lineBreak := range []byte("\r\n") {
		if bytes.IndexByte(message, lineBreak) >= 0 {
			message = bytes.ReplaceAll(message, []byte{lineBreak}, []byte{' '})
		}
	}
	select {
	case l.writing <- struct{}{}:
		defer func() { <-l.writing }()
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		return notSent(context.Cause(ctx))
	}
	if _, err := l.process.Stdin.Write(append(message, '\n')); err != nil {
		l.exited(err)
		return context.Cause(l.conn.ctx)
	}
	return nil
}

func (l *stdioLink) readMessages() {
	reader := bufio.NewReaderSize(l.process.Stdout, 64<<10)
	for {
		line, whole, err := readLine(reader, MaxMessageBytes)
		switch {
		case err != nil:
			l.exited(err)
			return
		case whole:
			l.conn.receive(line, nil)
		default:
			l.conn.log.warn(ErrTooLarge.Error(), nil)
			l.failOversized(line)
		}
	}
}

// failOversized ends the call that a skipped line answered: if that is unknown, all.
func (l *stdioLink) failOversized(ends []byte) {
	if call := l.conn.guessCall(ends); call != nil {
		call.end(nil, ErrTooLarge)
	} else if bytes.HasPrefix(ends, []byte("{")) && !bytes.Contains(ends, []byte(`"method"`)) {
		for _, call := range l.conn.inFlight() {
			call.end(nil, ErrTooLarge)
		}
	}
}

func (l *stdioLink) exited(cause error) {
	if errors.Is(cause, ErrTooLarge) {
		l.conn.fail(cause)
	}
	l.conn.fail(fmt.Errorf("%w: %w", errExited, cmp.Or(l.process.Stop(), errors.New("exit status 0"))))
}

func (l *stdioLink) readStderr() {
	// Its own allowance, so that chatter cannot crowd out a warning.
	log := &throttledLog{logger: l.conn.config.Logger}
	for reader := bufio.NewReader(l.process.Stderr); ; {
		line, _, err := readLine(reader, 4<<10)
		if err != nil && !errors.Is(err, ErrTooLarge) {
			return
		}
		if len(line) > 0 {
			log.write(slog.LevelInfo, "stderr", line)
		}
	}
}

func (l *stdioLink) close() { _ = l.process.Stop() }
