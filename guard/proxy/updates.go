package proxy

// A server may report an update to something below the URI that was subscribed to,
// such as a file in a folder. The SDK finds subscribers only by the exact URI, so an
// update travels under that one, and gets its own back just before it is written.

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/mcp/host"
)

const (
	methodUpdated = "notifications/resources/updated"
	updateKey     = "mcpguard/update"

	// Past these limits, an update is reported as one of the subscribed URI.
	maxPendingUpdates = 100
	maxUpdatedURI     = 4 << 10
)

type update struct {
	from *backend
	uri  string
}

// covers reports whether uri is the subscribed one or lies below it.
func covers(subscribed, uri string) bool {
	rest, found := strings.CutPrefix(uri, subscribed)
	if !found || subscribed == "" {
		return false
	}
	return rest == "" || strings.HasSuffix(subscribed, "/") || strings.ContainsAny(rest[:1], "/?#")
}

// resourceUpdated passes on an update, if that server holds a subscription that covers it.
func (p *Proxy) resourceUpdated(from *backend, uri string) {
	s := &p.subscriptions
	s.mu.Lock()
	defer s.mu.Unlock()
	for sh, held := range s.counts {
		if sh.backend != from {
			continue
		}
		for subscribed := range held {
			if covers(subscribed, uri) {
				p.queueUpdate(subscribed, update{from, uri})
			}
		}
	}
}

// queueUpdate needs the mutex.
func (p *Proxy) queueUpdate(subscribed string, u update) {
	s := &p.subscriptions
	queue, sending := s.pending[subscribed]
	if len(queue) >= maxPendingUpdates || len(u.uri) > maxUpdatedURI {
		u.uri = subscribed
	}
	if !slices.Contains(queue, u) {
		s.pending[subscribed] = append(queue, u)
	}
	if !sending {
		go p.sendUpdates(subscribed)
	}
}

func (p *Proxy) sendUpdates(subscribed string) {
	for {
		u, ok := shift(&p.subscriptions.mu, p.subscriptions.pending, subscribed)
		if !ok {
			return
		}
		params := &mcp.ResourceUpdatedNotificationParams{URI: subscribed, Meta: mcp.Meta{updateKey: u}}
		_ = p.server.ResourceUpdated(p.ctx, params) // it logs its own errors
	}
}

// shift takes the first of a queue. A key is in the map for as long as a goroutine
// empties its queue, so one that is found empty is removed.
func shift[K comparable, V any](mu *sync.Mutex, queues map[K][]V, key K) (first V, ok bool) {
	mu.Lock()
	defer mu.Unlock()
	queue := queues[key]
	if len(queue) == 0 {
		delete(queues, key)
		return first, false
	}
	queues[key] = queue[1:]
	return queue[0], true
}

// sendUpdate writes an update to one subscriber, if that may know of the resource.
func (f *front) sendUpdate(ctx context.Context, req mcp.Request) error {
	session, _ := req.GetSession().(*mcp.ServerSession)
	params, _ := req.GetParams().(*mcp.ResourceUpdatedNotificationParams)
	if session == nil || params == nil {
		return nil
	}
	u, _ := params.Meta[updateKey].(update)
	sub := f.proxy.subscriptions.closest(session, params.URI, u)
	if sub == nil {
		return nil
	}
	seen := f.asListed(sub, session, u.uri)
	if seen == "" {
		return nil
	}
	if seen != u.uri {
		u.uri = params.URI // a guard would edit it, and the result would name nothing
	}
	restored := &mcp.ResourceUpdatedNotificationParams{URI: u.uri, Meta: maps.Clone(params.Meta)}
	delete(restored.Meta, updateKey)
	_, err := f.send(ctx, methodUpdated, &mcp.ServerRequest[mcp.Params]{Session: session, Params: restored})
	return err
}

// closest returns a session's subscription to a URI, unless the update is another
// server's, or a closer subscription of the session brings it too.
func (s *subscriptions) closest(session *mcp.ServerSession, subscribed string, u update) *subscription {
	s.mu.Lock()
	defer s.mu.Unlock()
	held := s.bySession[session]
	if held[subscribed] == nil || held[subscribed].backend != u.from {
		return nil
	}
	for other, sub := range held {
		if len(other) > len(subscribed) && sub.backend == u.from && covers(other, u.uri) {
			return nil
		}
	}
	return held[subscribed]
}

// asListed returns a URI as the guards now in force would list it to a subscriber, or "" if they hide it.
func (f *front) asListed(sub *subscription, session *mcp.ServerSession, uri string) string {
	req := &mcp.ListResourcesRequest{Session: session, Extra: sub.extra, Params: &mcp.ListResourcesParams{Meta: sub.meta}}
	ctx := context.WithValue(sub.ctx, exchangeKey{}, &exchange{request: sub.ctx, client: req, updated: uri})
	result, err := f.guards(ctx, host.ListResources, req)
	if err != nil || len(host.Resources.Items(result)) != 1 {
		return ""
	}
	return host.Resources.Items(result)[0].URI
}
