package proxy

import (
	"context"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/text"
	"github.com/mcpguard/mcpguard/internal/upstream"
)

// Of a server's subscriptions, one of several callers can have a quarter.
const maxSubscriptionsPerCaller = upstream.MaxSubscriptions / 4

// subscriptions records which server holds each session's subscriptions. The
// SDK keeps its own record, by which an update reaches only its subscribers.
type subscriptions struct {
	mu        sync.Mutex
	bySession map[*mcp.ServerSession]map[string]*subscription
	// counts has the sessions that hold each URI, by share.
	counts map[share]map[string]int
	// pending has the updates that wait to be sent, for each subscribed URI whose
	// updates are being sent. That merges a flood.
	pending map[string][]update
}

// A share is one caller's part of one server.
type share struct {
	backend *backend
	caller  string
}

type subscription struct {
	share
	// What the guards need in order to judge the subscriber again.
	ctx   context.Context
	extra *mcp.RequestExtra
	meta  mcp.Meta
}

func (p *Proxy) subscribe(ctx context.Context, req *mcp.SubscribeRequest) error {
	uri, s := req.Params.URI, &p.subscriptions
	p.awaitResources(ctx)
	b, err := p.catalog.Load().resourceOwner(uri)
	if err != nil {
		return err
	}
	// On the new protocol req is made up by the SDK, and lacks the token.
	client := exchangeOf(ctx).client
	sub := &subscription{share: share{b, callerOf(ctx, client)}, ctx: context.WithoutCancel(ctx), extra: client.GetExtra(), meta: metaOf(client)}
	if !s.count(sub.share, uri, p.options.OneClient) {
		return &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: "This caller has too many subscriptions; end one first."}
	}
	if err := b.Subscribe(ctx, uri); err != nil {
		s.uncount(sub.share, uri)
		b.logger.ErrorContext(ctx, "subscription failed", "error", text.Clip(err.Error(), 500))
		return &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "The server did not accept the subscription."}
	}
	s.mu.Lock()
	if s.bySession[req.Session] == nil {
		s.bySession[req.Session] = map[string]*subscription{}
		go p.unsubscribeAtEnd(req.Session)
	}
	earlier := s.bySession[req.Session][uri]
	s.bySession[req.Session][uri] = sub
	s.mu.Unlock()
	p.end(earlier, uri)
	return nil
}

// count reports whether a share has room for a URI, and then counts it.
func (s *subscriptions) count(sh share, uri string, unlimited bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.counts == nil {
		s.bySession, s.counts, s.pending = map[*mcp.ServerSession]map[string]*subscription{}, map[share]map[string]int{}, map[string][]update{}
	}
	if s.counts[sh] == nil {
		s.counts[sh] = map[string]int{}
	}
	held := s.counts[sh]
	if held[uri] == 0 && len(held) >= maxSubscriptionsPerCaller && !unlimited {
		return false
	}
	held[uri]++
	return true
}

func (s *subscriptions) uncount(sh share, uri string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	held := s.counts[sh]
	held[uri]--
	if held[uri] == 0 {
		delete(held, uri)
	}
	if len(held) == 0 {
		delete(s.counts, sh)
	}
}

// end undoes a subscription, which may be nil.
func (p *Proxy) end(sub *subscription, uri string) {
	if sub != nil {
		p.subscriptions.uncount(sub.share, uri)
		// Not a request's context: on the new protocol its end is what unsubscribes.
		sub.backend.Unsubscribe(p.ctx, uri)
	}
}

func (p *Proxy) unsubscribe(_ context.Context, req *mcp.UnsubscribeRequest) error {
	s := &p.subscriptions
	s.mu.Lock()
	sub := s.bySession[req.Session][req.Params.URI]
	delete(s.bySession[req.Session], req.Params.URI)
	s.mu.Unlock()
	p.end(sub, req.Params.URI)
	return nil
}

func (p *Proxy) unsubscribeAtEnd(session *mcp.ServerSession) {
	_ = session.Wait()
	s := &p.subscriptions
	s.mu.Lock()
	left := s.bySession[session]
	delete(s.bySession, session)
	s.mu.Unlock()
	for uri, sub := range left {
		p.end(sub, uri)
	}
}
