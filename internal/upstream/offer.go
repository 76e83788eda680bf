package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/internal/mcp/host"
)

// An Offer is what a server lists, undecoded. It never changes.
type Offer struct {
	// Conn may have ended, while a remote server is being reached again.
	Conn         *Conn
	Instructions string
	// Items lacks the lists that have not been read on this connection.
	Items map[host.Kind][]json.RawMessage
	// HasResources says that the server may also have resources that it does not list.
	HasResources bool
}

// A Change says which list has been read, and why. The zero value says that the server is down.
type Change struct {
	Kind host.Kind
	// Announced says that the server told of a change, and not in a flood.
	Announced bool
	// Requested says that it was read only for a client, which gets it as its answer.
	Requested bool
}

// Offer returns what the server lists, or why it is down.
func (s *Server) Offer() (*Offer, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.offer, s.down
}

func (s *Server) publishList(conn *Conn, items []json.RawMessage, change Change) {
	s.publishing.Lock()
	defer s.publishing.Unlock()
	h := conn.hello.Load()
	offer := &Offer{Conn: conn, Instructions: h.Instructions, HasResources: h.declares(host.ResourcesFeature), Items: map[host.Kind][]json.RawMessage{}}
	s.mu.Lock()
	if s.offer != nil && s.offer.Conn == conn {
		maps.Copy(offer.Items, s.offer.Items)
	}
	offer.Items[change.Kind] = items
	s.offer, s.down = offer, nil
	if change.Kind == host.Tools.Kind {
		s.lastGood = time.Now()
	}
	s.mu.Unlock()
	conn.hooks.Changed(change)
}

func (s *Server) publishDown(hooks Hooks, cause error) {
	s.publishing.Lock()
	defer s.publishing.Unlock()
	s.mu.Lock()
	s.offer, s.down = nil, cause
	s.mu.Unlock()
	hooks.Changed(Change{})
}

// isPassing reports whether a fault has lasted less than faultGrace.
func (s *Server) isPassing() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.offer != nil && time.Since(s.lastGood) < faultGrace
}

// serve keeps the offer current until the connection or ctx ends, and returns why that was.
func (s *Server) serve(ctx context.Context, conn *Conn) error {
	defer context.AfterFunc(ctx, func() {
		conn.flush()
		conn.fail(errors.New("the proxy is closing"))
	})()
	var followers sync.WaitGroup
	for kind, f := range conn.followers {
		report := s.toolsReport(conn)
		if kind != host.Tools.Kind {
			report = s.otherReport(f)
			// Early, so that the names are known to be this server's even if it goes down.
			f.ask(inDoubt)
		}
		followers.Go(func() { f.run(report) })
	}
	for sleep(conn.open, pollEvery) {
		conn.probe()
		s.retrySubscriptions(conn)
	}
	followers.Wait()
	return context.Cause(conn.open)
}

// maxListRetries ends the retries of a list of resources or prompts, until it is needed again.
const maxListRetries = 5

func (s *Server) otherReport(f *follower) listReport {
	var retry backoff
	failures := 0
	return func(items []json.RawMessage, change Change, err error) time.Duration {
		if err == nil {
			retry, failures = backoff{}, 0
			s.publishList(f.conn, items, change)
			return 0
		}
		f.conn.log.warn("could not read a list, so it stays as it was", []byte(err.Error()))
		failures++
		if failures > maxListRetries {
			return min(RetryAfter(err), longestWait)
		}
		f.ask(inDoubt)
		return retry.after(0, err)
	}
}

// toolsReport also ends a connection whose server hangs, or has failed for too long.
func (s *Server) toolsReport(conn *Conn) listReport {
	var retry backoff
	return func(tools []json.RawMessage, change Change, err error) time.Duration {
		if err == nil {
			retry = backoff{}
			s.publishList(conn, tools, change)
			return 0
		}
		if s.isLost(conn, err) {
			conn.retire(err)
			return 0
		}
		conn.log.warn("keeping the earlier tools", []byte(err.Error()))
		conn.probe()
		return retry.after(0, err)
	}
}

// isLost judges a failure to read the tools.
func (s *Server) isLost(conn *Conn, err error) bool {
	silent := errors.Is(err, errListTimeout)
	switch {
	case hasStatus(err, http.StatusTooManyRequests):
		return false // it is there, and a new session would only add to its load
	case silent && !conn.hangs():
		return false
	case silent && !conn.config.isRemote():
		return true
	}
	return !s.isPassing()
}
