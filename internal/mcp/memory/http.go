package memory

import (
	"crypto/rand"
	"net/http"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// SmallBody is the size up to which an HTTP request waits for no memory.
const SmallBody = 16 << 10

// ticketHeader leads from an HTTP request to its rounds. The context cannot: in a
// session a handler gets that of initialize, and on SSE that of the stream, so one
// request's share would cover all later ones.
//
// On the go-sdk's SSE transport no header reaches a handler. A request is answered
// there as soon as it is queued, which ends its admission, and its round reserves
// a share as on stdio.
const ticketHeader = "Mcpguard-Memory-Ticket"

// An admission is the share of an HTTP request. It was measured on the whole body,
// so it covers every round of that request, and every call of a batch.
type admission struct {
	ticket string // random, so a client cannot name one
	share  *Share

	// The mutex of admissions guards the rest.
	rounds   int // that are running, which they may after the client has gone
	answered bool
}

var admissions = struct {
	sync.Mutex
	byTicket map[string]*admission
}{byTicket: map[string]*admission{}}

// Admit reserves a share for an HTTP request before the SDK reads it, and returns
// the request to hand on. Call answered once that has been served.
func Admit(r *http.Request, bytes int64, patience time.Duration) (_ *http.Request, answered func(), err error) {
	share, err := process.Reserve(r.Context(), CallerOf(r.Context(), nil), bytes, patience)
	if err != nil {
		return nil, nil, err
	}
	a := &admission{ticket: rand.Text(), share: share}
	r = r.Clone(r.Context())
	r.Header.Set(ticketHeader, a.ticket)

	admissions.Lock()
	defer admissions.Unlock()
	admissions.byTicket[a.ticket] = a
	return r, func() { end(a.ticket) }, nil
}

// WithoutTicket drops a ticket that the client sent, which it could have from a
// tool that echoes headers.
func WithoutTicket(r *http.Request) *http.Request {
	if len(r.Header.Values(ticketHeader)) == 0 {
		return r
	}
	r = r.Clone(r.Context())
	r.Header.Del(ticketHeader)
	return r
}

// End says that a request has had its last round. Its share then does not wait
// for the client to read the reply.
func End(req mcp.Request) {
	if ticket := ticketOf(req); ticket != "" {
		end(ticket)
	}
}

func ticketOf(req mcp.Request) string {
	if req == nil || req.GetExtra() == nil {
		return ""
	}
	return req.GetExtra().Header.Get(ticketHeader)
}

// join counts a round of req as running. It returns nil if req holds no share.
func join(req mcp.Request) *admission {
	ticket := ticketOf(req)
	if ticket == "" {
		return nil
	}
	admissions.Lock()
	defer admissions.Unlock()
	a := admissions.byTicket[ticket]
	if a != nil {
		a.rounds++
	}
	return a
}

func (a *admission) leave() {
	admissions.Lock()
	defer admissions.Unlock()
	a.rounds--
	a.releaseIfUnused()
}

func end(ticket string) {
	admissions.Lock()
	defer admissions.Unlock()
	if a := admissions.byTicket[ticket]; a != nil {
		a.answered = true
		a.releaseIfUnused()
	}
}

func (a *admission) releaseIfUnused() {
	if a.answered && a.rounds == 0 {
		delete(admissions.byTicket, a.ticket)
		a.share.Release()
	}
}
