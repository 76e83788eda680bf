package proxy

import (
	"encoding/json"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestOneServerCannotEndAVisitToAnother(t *testing.T) {
	p := &Proxy{ctx: t.Context()}
	p.visits.open = []visit{{backend: &backend{}, id: "v", session: &mcp.ServerSession{}}}
	// As if the session were being told of another, so that nothing is sent.
	p.visits.done = map[*mcp.ServerSession][]string{p.visits.open[0].session: nil}
	for _, c := range []struct {
		from *backend
		open int
	}{{&backend{}, 1}, {p.visits.open[0].backend, 0}} {
		p.visitCompleted(c.from, json.RawMessage(`{"elicitationId":"v"}`))
		if len(p.visits.open) != c.open {
			t.Fatalf("%d visits are open, want %d", len(p.visits.open), c.open)
		}
	}
}

// A URI can change its server between the subscriptions of two sessions.
func TestAnUpdateCountsOnlyFromTheSubscriptionsServer(t *testing.T) {
	session, own := &mcp.ServerSession{}, &subscription{share: share{backend: &backend{}}}
	s := subscriptions{bySession: map[*mcp.ServerSession]map[string]*subscription{session: {"test://doc": own}}}
	for from, want := range map[*backend]*subscription{own.backend: own, {}: nil} {
		if got := s.closest(session, "test://doc", update{from, "test://doc"}); got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}
