package mcptest

import (
	"context"
	"net"
)

// Pipes is a listener in memory, since a socket would keep synctest's clock from moving.
type Pipes struct {
	conns  chan net.Conn
	closed <-chan struct{}
	close  func()
}

// NewPipes returns a listener that is open.
func NewPipes() *Pipes {
	open, cancel := context.WithCancel(context.Background())
	return &Pipes{conns: make(chan net.Conn), closed: open.Done(), close: cancel}
}

// Accept waits for a Dial.
func (p *Pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-p.conns:
		return conn, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

// Close leaves the accepted connections open.
func (p *Pipes) Close() error {
	p.close()
	return nil
}

// Addr names nothing.
func (p *Pipes) Addr() net.Addr { return &net.UnixAddr{} }

// Dial is for the DialContext of an http.Transport.
func (p *Pipes) Dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case p.conns <- server:
		return client, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}
