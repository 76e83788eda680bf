// Package proxy presents other MCP servers, on stdio or HTTP and in
// any language, as one guarded server.
//
// [New] takes the servers and the guards that [guard.Protect] takes, and
// [Proxy.Server] is then served like any other. A client and a server may speak
// different protocol generations. The servers are not trusted: one that
// misbehaves loses only its own tools. docs/gateway.md states the limits.
package proxy

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/mcp/gosdk"
	"github.com/mcpguard/mcpguard/internal/mcp/host"
	"github.com/mcpguard/mcpguard/internal/mcp/setup"
	"github.com/mcpguard/mcpguard/internal/upstream"
)

// The codes that the proxy adds.
const (
	// CodeUnavailable is a refusal: the call did not reach its server.
	CodeUnavailable guard.Code = "upstream_unavailable"
	// CodeFailed is a failure: the server may have received the call, and gave no usable reply.
	CodeFailed guard.Code = "upstream_failed"
)

// Options configures [New].
type Options struct {
	// Logger hears of each server's state, faults and standard error. The default is slog.Default.
	Logger *slog.Logger
	// OneClient says that a single client will connect, as on stdio. The servers
	// then start with its first request. They learn its capabilities, speak its
	// protocol generation if they can, and on the old one may have its roots.
	OneClient bool
	// Capabilities, if set, are what the servers are told of clients that are not known
	// when they start. Some servers list other tools for other capabilities.
	Capabilities *mcp.ClientCapabilities
}

// A Proxy is some servers behind one set of guards.
type Proxy struct {
	options  Options
	backends []*backend
	server   *mcp.Server
	guards   *guard.Installation
	rules    host.Rules
	front    *front
	room     *upstream.Room

	ctx       context.Context
	stop      context.CancelFunc
	startOnce sync.Once
	startedAt time.Time
	tried     chan struct{} // closed once every server has started or failed to
	running   sync.WaitGroup

	rebuilding sync.Mutex
	catalog    atomic.Pointer[catalog]
	// seen is the host.Features that some client may have a list of.
	seen atomic.Uint32

	waiting       waitingCalls
	subscriptions subscriptions
	visits        visits
	only          onlyClient
}

// New starts the servers, and keeps them running until [Proxy.Close]. It does
// not wait for them. As with [guard.Protect], resources and prompts do not exist
// unless [guard.Resources] and [guard.Prompts] open them. To compare the guards with
// what the servers offer, call Check on [Proxy.Guards]. opts may be nil.
func New(upstreams []Upstream, opts *Options, guards ...guard.Guard) (*Proxy, error) {
	p := &Proxy{options: *cmp.Or(opts, &Options{}), tried: make(chan struct{}), only: newOnlyClient()}
	p.options.Logger = cmp.Or(p.options.Logger, slog.Default())
	if err := validate(upstreams); err != nil {
		return nil, err
	}
	for _, u := range upstreams {
		p.backends = append(p.backends, &backend{Upstream: u, Server: upstream.NewServer(), logger: p.options.Logger.With("server", u.Name)})
	}
	p.room = upstream.NewRoom()
	p.catalog.Store(&catalog{neverUp: p.backends})
	p.ctx, p.stop = context.WithCancel(context.Background())
	p.server = mcp.NewServer(&mcp.Implementation{Name: "mcpguard", Version: "1"}, p.serverOptions())
	p.front = &front{Host: gosdk.New(p.server), proxy: p}
	p.server.AddSendingMiddleware(p.front.sending)
	var err error
	p.guards, err = guard.Install(nil, setup.Of[guard.Guard](setup.On{Host: p.front}), guard.Chain(guards...))
	if err != nil {
		p.stop()
		return nil, err
	}
	if !p.options.OneClient {
		p.start()
	}
	return p, nil
}

//nolint:staticcheck // logging and roots are deprecated, but servers still use them
func (p *Proxy) serverOptions() *mcp.ServerOptions {
	return &mcp.ServerOptions{
		// Everything is declared, since a server that has it may come up later.
		Capabilities: &mcp.ServerCapabilities{
			Tools:       &mcp.ToolCapabilities{ListChanged: true},
			Prompts:     &mcp.PromptCapabilities{ListChanged: true},
			Resources:   &mcp.ResourceCapabilities{ListChanged: true, Subscribe: true},
			Completions: &mcp.CompletionCapabilities{},
			Logging:     &mcp.LoggingCapabilities{},
		},
		SubscribeHandler:        p.subscribe,
		UnsubscribeHandler:      p.unsubscribe,
		InitializedHandler:      func(_ context.Context, req *mcp.InitializedRequest) { p.initialized(req.Session) },
		RootsListChangedHandler: func(context.Context, *mcp.RootsListChangedRequest) { p.rootsChanged() },
	}
}

// Server returns the server that clients connect to. Add nothing to it.
func (p *Proxy) Server() *mcp.Server { return p.server }

// Guards returns the installed guards, to check or replace them.
func (p *Proxy) Guards() *guard.Installation { return p.guards }

// Close ends the servers' processes and connections. Calls in flight fail.
func (p *Proxy) Close() error {
	p.stop()
	p.startOnce.Do(func() { close(p.tried) })
	p.running.Wait()
	return p.guards.Close()
}
