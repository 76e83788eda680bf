package upstream

import (
	"context"
	"fmt"
	"maps"
	"slices"
)

func (s *Server) renewSubscriptions(ctx context.Context) error {
	return s.watcher.follow(ctx, slices.Sorted(maps.Keys(s.subscribers)))
}

// Subscribe asks for a resource's updates, also after a reconnect, until a
// matching Unsubscribe. The server must have been up.
func (s *Server) Subscribe(ctx context.Context, uri string) error {
	s.subscribing.Lock()
	if s.subscribers[uri] == 0 && len(s.subscribers) == MaxSubscriptions {
		s.subscribing.Unlock()
		return fmt.Errorf("the server has %d subscriptions already", MaxSubscriptions)
	}
	s.subscribers[uri]++
	err := s.renewSubscriptions(ctx)
	inForce := slices.Contains(s.watcher.uris, uri)
	s.subscribing.Unlock()
	if inForce {
		return nil // the error may be about another URI
	}
	s.Unsubscribe(ctx, uri)
	return err
}

// Unsubscribe undoes one Subscribe.
func (s *Server) Unsubscribe(ctx context.Context, uri string) {
	s.subscribing.Lock()
	defer s.subscribing.Unlock()
	s.subscribers[uri]--
	if s.subscribers[uri] <= 0 {
		delete(s.subscribers, uri)
	}
	_ = s.renewSubscriptions(ctx) // updates that still come reach nobody
}

// watch has a new connection announce changes to the lists, and to the subscribed resources.
func (s *Server) watch(ctx context.Context, conn *Conn) {
	s.subscribing.Lock()
	defer s.subscribing.Unlock()
	s.watcher = conn.watch(ctx)
	if err := s.renewSubscriptions(ctx); err != nil {
		conn.log.warn("could not renew a subscription", []byte(err.Error()))
	}
}

// retrySubscriptions asks again for those that could not be renewed.
func (s *Server) retrySubscriptions(conn *Conn) {
	s.subscribing.Lock()
	defer s.subscribing.Unlock()
	_ = s.renewSubscriptions(conn.open) // the first failure was logged
}
