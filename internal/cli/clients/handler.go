package clients

import (
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard/httplimit"
	"github.com/mcpguard/mcpguard/internal/mcp/memory"
	"github.com/mcpguard/mcpguard/internal/mcp/wire"
)

const versionHeader = "Mcp-Protocol-Version"

type handler struct {
	sessions *sessions
	// Large requests wait for memory, so they must not take the places of small ones.
	small, large *quota
	unread       *quota
	// The SDK speaks the new protocol only without sessions, and on the old one it
	// can ask a person only within a session.
	stateless, stateful http.Handler
	limited             http.Handler
}

// Handler serves both protocol generations. Put it behind authentication. It adds
// middleware to server, so call it once, after the guards are installed.
func Handler(server *mcp.Server) http.Handler {
	get := func(*http.Request) *mcp.Server { return server }
	h := &handler{
		sessions: newSessions(),
		small:    newQuota("open requests", maxSmallRequests),
		large:    newQuota("large requests", maxLargeRequests),
		unread:   newQuota("unread replies", maxUnreadBytes),
		// checkHost takes the place of the SDK's protection.
		stateless: mcp.NewStreamableHTTPHandler(get, &mcp.StreamableHTTPOptions{DisableLocalhostProtection: true, Stateless: true, PropagateRequestCancellation: true}),
		stateful:  mcp.NewStreamableHTTPHandler(get, &mcp.StreamableHTTPOptions{DisableLocalhostProtection: true}),
	}
	h.limited = httplimit.Handler(http.HandlerFunc(h.byProtocol))
	server.AddReceivingMiddleware(newCalls().middleware, h.sessions.middleware)
	return h
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := checkHost(r); err != nil {
		http.Error(w, err.Error(), http.StatusForbidden)
		return
	}
	caller, places := memory.CallerOf(r.Context(), nil), h.small
	if r.ContentLength < 0 || r.ContentLength > memory.SmallBody {
		places = h.large
	}
	// A session has one stream at most, so those are bounded with the sessions.
	if r.Method != http.MethodGet || r.ContentLength != 0 {
		if !admit(w, places, caller, 1) {
			return
		}
		defer places.give(caller, 1)
	}
	if s := h.sessions.enter(r.Header.Get("Mcp-Session-Id"), caller); s != nil {
		defer h.sessions.leave(s)
		if r.Method == http.MethodDelete {
			s.cancel() // the SDK waits for the session's calls
		}
	}
	response, r := newResponse(w, r, caller, h.unread)
	defer response.end()
	h.limited.ServeHTTP(response, r)
}

func (h *handler) byProtocol(w http.ResponseWriter, r *http.Request) {
	// Each message of a batch takes as much as a request of its own.
	messages, r := countMessages(r)
	if further := int64(messages - 1); further > 0 {
		caller := memory.CallerOf(r.Context(), nil)
		if !admit(w, h.small, caller, further) {
			return
		}
		defer h.small.give(caller, further)
	}
	if r.Header.Get(versionHeader) >= wire.NewProtocol {
		h.stateless.ServeHTTP(w, r)
	} else {
		h.stateful.ServeHTTP(w, r)
	}
}

// admit takes places for a request, or refuses it.
func admit(w http.ResponseWriter, places *quota, caller string, count int64) bool {
	full := places.take(caller, count)
	if full == nil {
		return true
	}
	places.report(caller, full)
	status := http.StatusServiceUnavailable
	if full.own {
		status = http.StatusTooManyRequests
	}
	w.Header().Set("Retry-After", "1")
	http.Error(w, full.Error(), status)
	return false
}
