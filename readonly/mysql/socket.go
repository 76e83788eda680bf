package mysql

import (
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// A socket is a session's connection, as the driver sees it.
type socket struct {
	net.Conn
	// allowance is how much more may be read. The driver holds a whole row in
	// memory, and a query can make one of any size.
	allowance int
	// abandoned says that the driver has lost the connection to awaitHangUp.
	abandoned atomic.Bool
	reading   sync.Mutex
}

var errTooLarge = errors.New("the result is too large")

func (s *socket) Read(p []byte) (int, error) {
	s.reading.Lock()
	defer s.reading.Unlock()
	if s.abandoned.Load() {
		return 0, net.ErrClosed
	}
	if s.allowance <= 0 {
		return 0, errTooLarge
	}
	n, err := s.Conn.Read(p[:min(len(p), s.allowance)])
	s.allowance -= n
	return n, err
}

// Close leaves open a connection on which the driver was cut off in the middle
// of a result, since abandon follows.
func (s *socket) Close() error {
	if s.abandoned.Load() || s.allowance <= 0 {
		return nil
	}
	return s.Conn.Close()
}

// SyscallConn lets the driver see that an idle connection was closed.
func (s *socket) SyscallConn() (syscall.RawConn, error) { return s.Conn.(syscall.Conn).SyscallConn() }

// abandon fails the driver's present and future reads. awaitHangUp must follow.
func (s *socket) abandon() {
	s.abandoned.Store(true)
	_ = s.SetDeadline(time.Now())
}

// maxDiscard bounds what is read of a result that nobody wants. A server that is
// still sending by then stops at its next write.
const maxDiscard = 64 << 20

// awaitHangUp closes the sending half, and waits for the server to close the
// other. It does that only once the statement has really ended, which can be long
// after KILL QUERY: one call of a function such as LOCATE cannot be interrupted.
func (s *socket) awaitHangUp() {
	s.reading.Lock() // until the driver's read has met the deadline
	_ = s.SetReadDeadline(time.Time{})
	s.reading.Unlock()
	if half, ok := s.Conn.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil {
		_, _ = io.CopyN(io.Discard, s.Conn, maxDiscard)
	}
	s.Conn.Close()
}
