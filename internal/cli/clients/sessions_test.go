package clients

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"
)

func TestASessionLivesWhileItsStreamIsOpen(t *testing.T) {
	onEachHTTP(t, func(s *site) {
		connected, abandoned := s.session("ann"), s.session("ann")
		hangUp := connected.listen()
		time.Sleep(3 * idleLimit)
		s.contains(connected.work(1, job{}), "done")
		s.contains(abandoned.work(1, job{}), "session not found")

		hangUp()
		time.Sleep(idleLimit - time.Second)
		s.equal(s.sessionCount(), 1)
		time.Sleep(time.Second)
		s.equal(s.sessionCount(), 0)
	})
}

func TestASessionLivesWhileItsClientWaitsForACall(t *testing.T) {
	onHTTP(t, func(s *site) {
		p := s.session("")
		s.contains(p.work(1, job{Seconds: 2 * 3600}), "done")

		ctx, hangUp := context.WithCancel(s.Context())
		p.hang(ctx, 1)
		hangUp()
		time.Sleep(idleLimit - time.Second)
		s.equal(s.running.Load(), 1)
		time.Sleep(time.Second)
		s.equal(s.sessionCount(), 0)
		s.equal(s.running.Load(), 0)
	})
}

func TestOnlyItsOwnCallerEndsASession(t *testing.T) {
	onHTTP(t, func(s *site) {
		ann, bob := s.session("ann"), s.newPeer("bob")
		ann.hang(s.Context(), 1)
		bob.header.Set("Mcp-Session-Id", ann.header.Get("Mcp-Session-Id"))
		s.equal(bob.send(s.Context(), http.MethodDelete, "").status, http.StatusForbidden)
		s.equal(s.sessionCount(), 1)
		s.equal(s.running.Load(), 1)
		s.equal(ann.send(s.Context(), http.MethodDelete, "").status, http.StatusNoContent)
		s.equal(s.running.Load(), 0)
	})
}

func TestANewSessionTakesThePlaceOfTheCallersOldestIdleOne(t *testing.T) {
	onHTTP(t, func(s *site) {
		others, connected, oldest := s.session("bob"), s.session("ann"), s.session("ann")
		connected.listen()
		time.Sleep(time.Second)
		for range 511 {
			s.session("ann")
		}
		s.equal(s.sessionCount(), 1+512)
		s.contains(oldest.work(1, job{}), "session not found")
		s.contains(connected.work(1, job{}), "done")
		s.contains(others.work(1, job{}), "done")
	})
}

// A name of 3 MiB counts as 6, so a caller has room for two such sessions, and all callers for ten.
func TestSessionsAreBoundedByWhatTheyKeep(t *testing.T) {
	onHTTP(t, func(s *site) {
		name := strings.Repeat("n", 3<<20)
		var hangUp func()
		for i := range 10 {
			p, reply := s.initialize(fmt.Sprint("caller", i/2), name)
			s.contains(reply, "serverInfo")
			hangUp = p.listen()
		}
		_, reply := s.initialize("caller0", name)
		s.contains(reply, "This caller has too many sessions")
		_, reply = s.initialize("late", name)
		s.contains(reply, "The server has too many sessions")
		s.equal(s.sessionCount(), 10)

		hangUp()
		time.Sleep(time.Second)
		_, reply = s.initialize("late", name)
		s.contains(reply, "serverInfo")
		s.equal(s.sessionCount(), 10)
	})
}

func TestSubscriptionsCountTowardsTheirSession(t *testing.T) {
	onHTTP(t, func(s *site) {
		p := s.session("ann")
		uri := func(i int) string { return fmt.Sprintf(`{"uri":"a:%d%s"}`, i, strings.Repeat("u", 3<<20)) }
		for _, i := range []int{1, 2, 2} {
			s.contains(p.post(request(1, "resources/subscribe", uri(i))), `"result"`)
		}
		s.contains(p.post(request(1, "resources/subscribe", uri(3))), "subscribe to less")
		s.contains(p.post(request(1, "resources/unsubscribe", uri(1))), `"result"`)
		s.contains(p.post(request(1, "resources/subscribe", uri(3))), `"result"`)
		s.contains(p.post(request(1, "resources/subscribe", "null")), "params")
	})
}
