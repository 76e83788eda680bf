package proxy

// This file starts the servers, and says how long a request waits for them and their lists.

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/mcp/host"
	"github.com/mcpguard/mcpguard/internal/upstream"
)

// The waits count from when a server was started or asked, so a slow one holds up
// requests only once. What it has to offer after that is announced.
const (
	// greetingPatience is for the servers' instructions. Clients give up on initialize early.
	greetingPatience = 2 * time.Second
	// listPatience is longer, since some clients list only once.
	listPatience = 8 * time.Second
	// changePatience is for tools whose change has been announced.
	changePatience = 3 * time.Second

	// routingAge is how old a list may be that says which server has a resource or a prompt.
	routingAge = 30 * time.Second
)

// startFor starts the servers with the only client's first request.
func (p *Proxy) startFor(req mcp.Request) {
	p.startOnce.Do(func() { p.run(profileOf(req)) })
}

func (p *Proxy) start() {
	p.startOnce.Do(func() { p.run(profile{capabilities: cmp.Or(p.options.Capabilities, anyClient.capabilities)}) })
}

func (p *Proxy) run(client profile) {
	p.startedAt, p.only.isOld = time.Now(), client.isOld
	for _, b := range p.backends {
		p.running.Go(func() { b.Run(p.ctx, p.configOf(b, client), p.hooksOf(b)) })
	}
	p.running.Go(func() {
		defer close(p.tried)
		patience, cancel := context.WithTimeout(p.ctx, listPatience)
		defer cancel()
		for _, b := range p.backends {
			tried := b.awaitFirstAttempt(patience)
			if !tried && p.ctx.Err() == nil {
				_, cause := b.Offer()
				b.logger.Warn("serving without a server that is slow to start", "error", cause)
			}
		}
		for _, b := range p.backends {
			b.awaitFirstAttempt(p.ctx)
		}
	})
}

func (p *Proxy) configOf(b *backend, client profile) upstream.Config {
	return upstream.Config{
		Command: b.Command, Env: b.Env, Dir: b.Dir, URL: b.URL, Headers: b.Headers, StartTimeout: b.StartTimeout,
		OneClient: p.options.OneClient, Room: p.room, Logger: b.logger,
		// A server keeps roots for the whole connection, so one caller's would hold for all.
		Capabilities: b.allowed(client.capabilities, b.AllowRoots && p.options.OneClient),
		PreferOld:    b.Protocol == OldProtocol || b.Protocol == "" && client.isOld,
		OldVersion:   client.oldVersion,
		LogLevel:     p.logLevel,
	}
}

func (p *Proxy) hooksOf(b *backend) upstream.Hooks {
	hooks := upstream.Hooks{
		Changed:   func(change upstream.Change) { p.refresh(b, change) },
		Wanted:    p.rules.Shows,
		Updated:   func(uri string) { p.resourceUpdated(b, uri) },
		Completed: func(params json.RawMessage) { p.visitCompleted(b, params) },
	}
	if p.options.OneClient {
		hooks.Log = p.only.queueLog
	}
	if p.options.OneClient && b.AllowRoots {
		hooks.Roots = p.relayRoots
	}
	return hooks
}

// awaitStart waits for the servers, until patience has passed since they were started.
func (p *Proxy) awaitStart(ctx context.Context, patience time.Duration) {
	select {
	case <-p.tried:
		return
	default:
	}
	select {
	case <-p.tried:
	case <-time.After(patience - time.Since(p.startedAt)):
	case <-ctx.Done():
	}
}

// awaitTools waits for the tools that are on their way.
func (p *Proxy) awaitTools(ctx context.Context) {
	p.awaitStart(ctx, listPatience)
	for _, b := range p.backends {
		if conn := b.conn(); conn != nil {
			conn.AwaitTools(ctx, changePatience)
		}
	}
}

// awaitLists waits for resources, templates or prompts that are no older than maxAge.
func (p *Proxy) awaitLists(ctx context.Context, maxAge time.Duration, kinds ...host.Kind) {
	p.awaitStart(ctx, listPatience)
	p.readLists(ctx, maxAge, listPatience, kinds)
}

// readAllLists is for a review of the servers, which needs all that they have.
func (p *Proxy) readAllLists(ctx context.Context) {
	const untilDone = time.Hour // a reading has its own limit
	p.readLists(ctx, routingAge, untilDone, []host.Kind{host.Prompts.Kind, host.Resources.Kind, host.Templates.Kind})
}

func (p *Proxy) readLists(ctx context.Context, maxAge, patience time.Duration, kinds []host.Kind) {
	var waits []func(context.Context, time.Duration)
	for _, b := range p.backends {
		conn := b.conn()
		if conn == nil {
			continue
		}
		for _, kind := range kinds {
			waits = append(waits, conn.Refresh(kind, maxAge))
		}
	}
	for _, wait := range waits {
		wait(ctx, patience)
	}
}

// listed returns what the servers offer in a list now.
func (p *Proxy) listed(ctx context.Context, kind host.Kind) []*item {
	switch {
	case kind == host.Tools.Kind:
		p.awaitTools(ctx)
	case p.rules.Shows(kind):
		p.awaitLists(ctx, 0, kind)
	default:
		return nil
	}
	p.seen.Or(uint32(kind.Feature))
	return p.catalog.Load().offered(kind)
}

// awaitRouting waits for the lists that say where a request goes. A tool has been looked up already.
func (p *Proxy) awaitRouting(ctx context.Context, req mcp.Request) {
	switch req := req.(type) {
	case *mcp.GetPromptRequest:
		p.awaitLists(ctx, routingAge, host.Prompts.Kind)
	case *mcp.ReadResourceRequest:
		p.awaitResources(ctx)
	case *mcp.CompleteRequest:
		if req.Params.Ref != nil && req.Params.Ref.Type == "ref/prompt" {
			p.awaitLists(ctx, routingAge, host.Prompts.Kind)
		} else {
			p.awaitResources(ctx)
		}
	}
}

func (p *Proxy) awaitResources(ctx context.Context) {
	p.awaitStart(ctx, listPatience)
	if !p.catalog.Load().oneHasResources() {
		p.awaitLists(ctx, routingAge, host.Resources.Kind, host.Templates.Kind)
	}
}
