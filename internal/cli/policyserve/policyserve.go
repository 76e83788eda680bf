// Package policyserve runs a program's server as its flags and its policy file say:
// for the file's callers, and with the inbox's page and the probes beside it.
package policyserve

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/policyfile"
	"github.com/mcpguard/mcpguard/internal/cli"
	"github.com/mcpguard/mcpguard/internal/cli/admin"
	"github.com/mcpguard/mcpguard/internal/cli/serve"
	"github.com/mcpguard/mcpguard/internal/file/policyops"
)

// A Service serves one server.
type Service struct {
	flags   Flags
	options serve.Options
	admin   *admin.Admin // nil without --admin
}

// New checks the flags and reads the certificate. It opens no port.
func New(flags Flags) (_ *Service, err error) {
	if err := flags.check(); err != nil {
		return nil, err
	}
	s := &Service{flags: flags, options: serve.Options{Drain: flags.drain}}
	if flags.tlsCert != "" {
		s.options.TLS, err = followCertificate(flags.tlsCert, flags.tlsKey)
		if err != nil {
			return nil, err
		}
	}
	if flags.admin != "" {
		s.admin, err = admin.New()
		if err != nil {
			return nil, err
		}
	}
	return s, nil
}

// Observers returns the guards to install before the server's own.
func (s *Service) Observers() []guard.Guard {
	if s.admin == nil {
		return nil
	}
	return []guard.Guard{s.admin.Observer()}
}

// Run is [serve.Run] under a policy file, which may be nil. Unless the file has
// callers, --http must be a loopback address: any other is refused before a port
// is opened. checks are the program's own conditions of readiness. Install the guards first.
func (s *Service) Run(ctx context.Context, server *mcp.Server, file *policyfile.File, checks ...admin.Check) error {
	if file != nil && s.flags.tlsKey != "" {
		if err := policyops.Of(file).GuardTLSKey(s.flags.tlsKey); err != nil {
			return err
		}
	}
	run := func() error { return s.options.Stdio(ctx, server) }
	if s.flags.HTTP != "" {
		// This port opens first, so that nothing is told "ready" before it can connect.
		listener, handler, err := s.listen(server, file)
		if err != nil {
			return err
		}
		defer listener.Close()
		run = func() error { return s.options.HTTP(ctx, listener, handler, server) }
	}
	if file != nil && file.InboxAddress() != "" {
		stop, err := StartInbox(ctx, file)
		if err != nil {
			return err
		}
		defer stop()
	}
	if s.admin != nil {
		listener, err := serve.Listen(s.flags.admin)
		if err != nil {
			return fmt.Errorf("--admin: %w", err)
		}
		defer servePage("probes and metrics are", listener, s.admin.Handler(ctx, append(checksOf(file), checks...))).Close()
	}
	return run()
}

func (s *Service) listen(server *mcp.Server, file *policyfile.File) (net.Listener, http.Handler, error) {
	addr, err := serve.Resolve(s.flags.HTTP)
	if err != nil {
		return nil, nil, fmt.Errorf("--http: %w", err)
	}
	handler, err := authenticate(file, addr, serve.Handler(server))
	if err != nil {
		return nil, nil, err
	}
	listener, err := serve.Listen(addr.String()) // a second lookup of the name could give another address
	if err != nil {
		return nil, nil, fmt.Errorf("--http: %w", err)
	}
	return listener, handler, nil
}

func authenticate(file *policyfile.File, addr *net.TCPAddr, next http.Handler) (http.Handler, error) {
	if file != nil {
		return file.Authenticate(addr, next)
	}
	if !addr.IP.IsLoopback() {
		return nil, fmt.Errorf("anyone could connect to %s; name a policy file with callers, or listen on a loopback address", addr)
	}
	return next, nil
}

func checksOf(file *policyfile.File) []admin.Check {
	if file == nil {
		return nil
	}
	ops := policyops.Of(file)
	return []admin.Check{
		{Cause: "the policy is broken", Try: func(context.Context) error { return ops.Broken() }},
		{Cause: "the state is unreachable", Try: ops.ProbeState},
	}
}

// servePage serves beside the MCP server, until Close.
func servePage(what string, listener net.Listener, handler http.Handler) *http.Server {
	slog.Info(what + " at http://" + listener.Addr().String())
	page := &http.Server{
		Handler: handler, ErrorLog: cli.Warnings(),
		ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute,
	}
	go func() { _ = page.Serve(listener) }()
	return page
}
