package redisstore

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
)

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

func newDialer(options *redis.Options, named []string, caFile string, closed *atomic.Bool) (dialFunc, error) {
	plain := &net.Dialer{Timeout: max(cmp.Or(options.DialTimeout, 5*time.Second), 0)}
	if options.TLSConfig != nil {
		return tlsDialer(plain, options.TLSConfig.Clone(), named, caFile)
	}
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := plain.DialContext(ctx, network, address)
		if raw, ok := conn.(syscall.Conn); ok {
			return &closableConn{Conn: conn, raw: raw, clientClosed: closed}, nil
		}
		return conn, err
	}, nil
}

// A closableConn lets a client close while a server hangs. go-redis first peeks at each
// socket, which lifts the deadline of a read that is under way and then waits for that read.
// If a reply has just come, it also races the command for the buffer.
type closableConn struct {
	net.Conn
	raw          syscall.Conn
	reading      atomic.Bool
	clientClosed *atomic.Bool
}

func (c *closableConn) Read(p []byte) (int, error) {
	c.reading.Store(true)
	defer c.reading.Store(false)
	return c.Conn.Read(p)
}

func (c *closableConn) SyscallConn() (syscall.RawConn, error) {
	if c.reading.Load() || c.clientClosed.Load() {
		return nil, errors.New("the connection may be in use")
	}
	return c.raw.SyscallConn()
}

// tlsDialer wants a certificate for the host that it dials, or for one that the URL names.
// Clusters and sentinels often give out IP addresses, while the certificate has only a name.
func tlsDialer(plain *net.Dialer, shared *tls.Config, named []string, caFile string) (dialFunc, error) {
	if caFile != "" {
		certificates, err := os.ReadFile(caFile)
		if err != nil {
			return nil, err
		}
		shared.RootCAs = x509.NewCertPool()
		if !shared.RootCAs.AppendCertsFromPEM(bytes.TrimPrefix(certificates, []byte("\ufeff"))) {
			return nil, fmt.Errorf("%s holds no certificate in PEM", caFile)
		}
	}
	dialAs := func(ctx context.Context, network, address, name string) (net.Conn, error) {
		config := shared.Clone()
		config.ServerName = name
		return (&tls.Dialer{NetDialer: plain, Config: config}).DialContext(ctx, network, address)
	}
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dialAs(ctx, network, address, hostOf(address))
		if mismatch, ok := errors.AsType[x509.HostnameError](err); ok {
			for _, other := range named {
				if mismatch.Certificate.VerifyHostname(hostOf(other)) == nil {
					return dialAs(ctx, network, address, hostOf(other))
				}
			}
		}
		return conn, err
	}, nil
}

func hostOf(address string) string {
	host, _, _ := net.SplitHostPort(address) // the dial reports an address without a port
	return host
}
