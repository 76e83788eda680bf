// Package serve runs an example server on stdio or Streamable HTTP.
package serve

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/cli/clients"
)

// Main calls run with a context that ends on SIGTERM or an interrupt, and exits
// with its error. After a signal the process ends within three seconds of its drain,
// whatever run does, and a second signal ends it at once. The heap gets a soft limit.
func Main(run func(context.Context) error) {
	limitMemory()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	err := run(withExitDeadline(ctx))
	if err == nil || errors.Is(err, context.Canceled) {
		return
	}
	slog.Error(err.Error())
	if own, ok := errors.AsType[statusError](err); ok {
		os.Exit(own.ExitStatus())
	}
	os.Exit(1)
}

// A statusError ends the program with a status of its own.
type statusError interface {
	error
	ExitStatus() int
}

// ParseFlags is flag.Parse, but ends the program on a word that is no flag: a
// file name without its -db would otherwise be ignored, with the flags after it.
func ParseFlags() {
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "unexpected argument %q\n", flag.Arg(0))
		flag.Usage()
		os.Exit(2)
	}
}

// Options say how a server is served.
type Options struct {
	// Drain is how long calls get to finish once the context has ended.
	Drain time.Duration
	// TLS is nil for plain HTTP.
	TLS *tls.Config
}

var defaults = Options{Drain: DefaultDrain}

// Run serves on stdio, or over HTTP if addr is not empty. When ctx ends, calls
// under way get two seconds to finish and are then canceled. Run returns once
// each has had its reply. Install the guards first.
func Run(ctx context.Context, server *mcp.Server, addr string) error {
	if addr != "" {
		return HTTP(ctx, Handler(server), addr, server)
	}
	return defaults.Stdio(ctx, server)
}

// Handler serves both protocol generations, within limits for each caller. Call it
// once for a server, after the guards are installed.
func Handler(server *mcp.Server) http.Handler { return clients.Handler(server) }

// Stdio is [Run] on stdio, with these options.
func (o Options) Stdio(ctx context.Context, server *mcp.Server) error {
	return o.run(ctx, server, stdio())
}

func (o Options) run(ctx context.Context, server *mcp.Server, transport mcp.Transport) error {
	o.moveExitDeadline(ctx)
	requests := track(server)
	// The SDK drops every reply once the context of its Run has ended.
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	defer context.AfterFunc(ctx, func() {
		requests.drain(o.Drain)
		stop()
	})()
	return server.Run(serving, transport)
}

// Resolve takes an address without a host to mean loopback.
func Resolve(addr string) (*net.TCPAddr, error) {
	if !strings.Contains(addr, ":") {
		addr = ":" + addr
	}
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, err
	}
	return net.ResolveTCPAddr("tcp", net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port))
}

// Listen listens on an address as [Resolve] reads it.
func Listen(addr string) (net.Listener, error) {
	resolved, err := Resolve(addr)
	if err != nil {
		return nil, err
	}
	return net.Listen("tcp", resolved.String())
}

// HTTP serves handler on addr until ctx ends, and then ends the calls of the servers
// behind it as [Run] does.
func HTTP(ctx context.Context, handler http.Handler, addr string, servers ...*mcp.Server) error {
	listener, err := Listen(addr)
	if err != nil {
		return err
	}
	return defaults.HTTP(ctx, listener, handler, servers...)
}

// HTTP is the function [HTTP] on a listener, with these options.
func (o Options) HTTP(ctx context.Context, listener net.Listener, handler http.Handler, servers ...*mcp.Server) error {
	o.moveExitDeadline(ctx)
	scheme := "http"
	if o.TLS != nil {
		scheme, listener = "https", tls.NewListener(listener, o.TLS)
	}
	slog.Info("listening on " + scheme + "://" + listener.Addr().String())
	streaming, endStreams := context.WithCancel(context.WithoutCancel(ctx))
	defer endStreams()
	s := clients.NewServer(sendClientsOn(ctx, streamsWithin(streaming, handler)))
	s.ErrorLog = slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn)
	defer s.Close()
	requests := track(servers...)
	failed := make(chan error, 1)
	go func() { failed <- s.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}

	linger := o.linger()
	if linger > 0 {
		slog.Info("draining", "new_calls_for", linger.String(), "at_most", o.Drain.String())
		time.Sleep(linger)
		s.SetKeepAlivesEnabled(false) // closes the idle connections, whose next call would be turned away
	}
	// The listener stays open meanwhile, for the answers to open questions.
	requests.drain(o.Drain - linger)
	endStreams()
	// A subscription of the new protocol is a session without an id.
	closeSessions(servers, func(session *mcp.ServerSession) bool { return session.ID() == "" })
	flushing, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushWithin)
	defer cancel()
	_ = s.Shutdown(flushing) // what is still open then is no call, and is cut off
	// Not sooner: a client that gets a 404 drops the replies that it has yet to read.
	closeSessions(servers, func(*mcp.ServerSession) bool { return true })
	return nil
}
