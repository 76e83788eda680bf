// Package policyserve runs an example server as its policy file says: for the
// file's callers, and with the inbox's page beside it.
package policyserve

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/pflag"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/policyfile"
	"github.com/mcpguard/mcpguard/internal/cli"
	"github.com/mcpguard/mcpguard/internal/cli/serve"
)

// Flags are the serve command's flags in both programs.
type Flags struct {
	// HTTP is the address to serve at, or "" for stdio.
	HTTP string
}

// Add adds the flags to a command's.
func (f *Flags) Add(flags *pflag.FlagSet) {
	flags.Var(cli.NotEmpty(&f.HTTP), "http", "serve on HTTP at `ADDR`, not on stdio; :8080 means loopback")
}

// A Service serves one server as the flags say.
type Service struct{ flags Flags }

// New checks the flags.
func New(flags Flags) (*Service, error) { return &Service{flags}, nil }

// Observers returns the guards to install before the server's own.
func (s *Service) Observers() []guard.Guard { return nil }

// Run is [serve.Run] under a policy file, which may be nil. Unless the file has
// callers, addr must be a loopback address: any other is refused before a port
// is opened. Install the guards first.
func (s *Service) Run(ctx context.Context, server *mcp.Server, file *policyfile.File) error {
	addr := s.flags.HTTP
	var handler http.Handler
	if addr != "" {
		resolved, err := serve.Resolve(addr)
		if err != nil {
			return err
		}
		handler, err = authenticate(file, resolved, serve.Handler(server))
		if err != nil {
			return err
		}
		addr = resolved.String() // a second lookup could give another address
	}
	if file != nil && file.InboxAddress() != "" {
		page, err := serveInbox(file)
		if err != nil {
			return fmt.Errorf("inbox.listen: %w", err)
		}
		defer page.Close()
	}
	if addr == "" {
		return serve.Run(ctx, server, "")
	}
	return serve.HTTP(ctx, handler, addr, server)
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

func serveInbox(file *policyfile.File) (*http.Server, error) {
	listener, err := serve.Listen(file.InboxAddress())
	if err != nil {
		return nil, err
	}
	slog.Info("the inbox is at http://" + listener.Addr().String())
	page := &http.Server{Handler: file.InboxHandler(), ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = page.Serve(listener) }() // until Close
	return page, nil
}
