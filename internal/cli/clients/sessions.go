package clients

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/mcp/delivery"
	"github.com/mcpguard/mcpguard/internal/mcp/memory"
)

const (
	// idleLimit ends a session that has had no open HTTP request for this long.
	idleLimit = 30 * time.Minute
	// sessionBytes is what a session counts as at least. It covers ordinary parameters.
	sessionBytes = 32 << 10
	// keptBytes is the bookkeeping for one thing that a session keeps.
	keptBytes = 512
)

var errTooLargeToKeep = &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "The session would have to keep more than one caller's sessions may; send smaller parameters, or subscribe to less."}

// sessions decides how long the sessions of the old protocol live. The SDK's own
// timer does not count an open stream as a sign of life.
type sessions struct {
	bytes *quota

	mu   sync.Mutex
	byID map[string]*session
}

type session struct {
	sdk    *mcp.ServerSession
	caller string
	// ctx ends with the session, and cancels its calls.
	ctx    context.Context
	cancel context.CancelFunc

	// The mutex of sessions guards the rest.
	requests  int // over HTTP, that are open
	calls     int
	idleSince time.Time
	expiry    *time.Timer
	kept      map[string]int64 // the size of what the SDK keeps of the client's requests
	keptTotal int64
	charged   int64
}

func newSessions() *sessions {
	return &sessions{bytes: newQuota("sessions in use", maxSessionBytes), byID: map[string]*session{}}
}

func (ss *sessions) middleware(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		sdk, ok := req.GetSession().(*mcp.ServerSession)
		if !ok || sdk.ID() == "" {
			return next(ctx, method, req)
		}
		if method == methodInitialize && sdk.InitializeParams() == nil {
			ss.add(sdk, memory.CallerOf(ctx, req), delivery.Of(req))
		}
		s := ss.beginCall(sdk.ID())
		if s == nil {
			if sdk.InitializeParams() == nil {
				return next(ctx, method, req) // the SDK closes it after this request
			}
			return nil, &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "The session has ended, and nothing was done; start a new one."}
		}
		defer ss.endCall(s)
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(s.ctx, cancel)()

		key, size := keptOf(method, req.GetParams())
		if key == "" || method == methodInitialize && sdk.InitializeParams() != nil {
			return next(ctx, method, req)
		}
		// Until it is known whether the SDK takes the new one, the larger of the two counts.
		before := ss.sizeOf(s, key)
		if err := ss.keep(s, key, max(size, before)); err != nil {
			return nil, err
		}
		result, err := next(ctx, method, req)
		if err != nil {
			size = before
		}
		_ = ss.keep(s, key, size) // no more than it has
		return result, err
	}
}

// keptOf returns what the SDK keeps of a request until the session ends. A later
// request with the same key takes its place.
func keptOf(method string, params mcp.Params) (key string, size int64) {
	switch params := params.(type) {
	case *mcp.SubscribeParams:
		return "resource " + params.URI, keptBytes + 2*int64(len(params.URI))
	case *mcp.UnsubscribeParams:
		return "resource " + params.URI, 0
	}
	if method != methodInitialize && method != "notifications/initialized" && method != "logging/setLevel" {
		return "", 0
	}
	text, _ := json.Marshal(params) // it was decoded from JSON
	return method, keptBytes + memory.ForBody(text)
}

// add registers a session during the request that starts it.
func (ss *sessions) add(sdk *mcp.ServerSession, caller string, reply *delivery.Reply) {
	s := &session{sdk: sdk, caller: caller, requests: 1, kept: map[string]int64{}}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	ss.mu.Lock()
	if ss.byID[sdk.ID()] != nil { // a batch tries again
		ss.mu.Unlock()
		return
	}
	ss.byID[sdk.ID()] = s
	s.expiry = time.AfterFunc(idleLimit, func() { ss.expire(s) })
	ss.mu.Unlock()
	reply.AtEnd(func() { ss.leave(s) })
	go func() {
		_ = sdk.Wait()
		ss.mu.Lock()
		defer ss.mu.Unlock()
		ss.remove(s)
	}()
}

// enter counts an HTTP request as open until leave. It returns nil unless the
// session is that caller's, and the SDK then has the answer.
func (ss *sessions) enter(id, caller string) *session {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	s := ss.byID[id]
	if s == nil || s.caller != "" && s.caller != caller {
		return nil
	}
	s.requests++
	return s
}

func (ss *sessions) leave(s *session) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	s.requests--
	if s.requests == 0 && ss.isLive(s) {
		s.idleSince = time.Now()
		s.expiry.Reset(idleLimit)
	}
}

func (ss *sessions) beginCall(id string) *session {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	s := ss.byID[id]
	if s != nil {
		s.calls++
	}
	return s
}

func (ss *sessions) endCall(s *session) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	s.calls--
}

func (ss *sessions) expire(s *session) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if s.requests == 0 && time.Since(s.idleSince) >= idleLimit {
		ss.close(s)
	}
}

func (ss *sessions) sizeOf(s *session, key string) int64 {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	return s.kept[key]
}

// keep charges a session for what it keeps under key. To make room it ends idle
// sessions, since many clients never send DELETE.
func (ss *sessions) keep(s *session, key string, size int64) error {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if !ss.isLive(s) {
		return nil
	}
	total := s.keptTotal - s.kept[key] + size
	charge := max(total, sessionBytes)
	if charge > ss.bytes.partOf(s.caller) {
		return errTooLargeToKeep
	}
	if charge <= s.charged {
		ss.bytes.give(s.caller, s.charged-charge)
	} else if full := ss.takeOrEvict(s.caller, charge-s.charged); full != nil {
		ss.bytes.report(s.caller, full)
		return full.forSDK()
	}
	s.kept[key], s.keptTotal, s.charged = size, total, charge
	if size == 0 {
		delete(s.kept, key)
	}
	return nil
}

// The mutex is held in the methods below.

func (ss *sessions) takeOrEvict(caller string, bytes int64) *fullError {
	for {
		full := ss.bytes.take(caller, bytes)
		if full == nil {
			return nil
		}
		victim := ss.leastNeeded(caller, full.own)
		if victim == nil {
			return full
		}
		ss.close(victim)
	}
}

// leastNeeded returns the longest idle session of the caller that holds the most.
// Nobody loses one to a caller that has more.
func (ss *sessions) leastNeeded(caller string, onlyOwn bool) (victim *session) {
	most := ss.bytes.heldBy(caller)
	for _, s := range ss.byID {
		if s.requests > 0 || s.calls > 0 || onlyOwn && s.caller != caller {
			continue
		}
		held := ss.bytes.heldBy(s.caller)
		if held > most || held == most && (victim == nil || s.idleSince.Before(victim.idleSince)) {
			victim, most = s, held
		}
	}
	return victim
}

func (ss *sessions) isLive(s *session) bool { return ss.byID[s.sdk.ID()] == s }

func (ss *sessions) close(s *session) {
	ss.remove(s)
	go func() { _ = s.sdk.Close() }() // it waits for the calls that remove has canceled
}

func (ss *sessions) remove(s *session) {
	if ss.isLive(s) {
		delete(ss.byID, s.sdk.ID())
		ss.bytes.give(s.caller, s.charged)
		s.expiry.Stop()
		s.cancel()
	}
}
