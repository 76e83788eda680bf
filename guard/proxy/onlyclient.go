//nolint:staticcheck // roots and logging are deprecated, but servers still use them
package proxy

// A server of the old protocol also speaks outside any call. This file passes that
// on where there is only one client that it can be for.

import (
	"context"
	"encoding/json"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/upstream"
)

const (
	methodSetLevel = "logging/setLevel"

	maxOpenRoots    = 64
	maxQueuedLogs   = 64
	maxStrayLogSize = 64 << 10
)

// An onlyClient is the one of [Options.OneClient], if it speaks the old protocol.
type onlyClient struct {
	isOld       bool // set before the servers start
	session     atomic.Pointer[mcp.ServerSession]
	initialized chan struct{} // closed once session is set
	level       atomic.Pointer[mcp.LoggingLevel]
	logs        chan json.RawMessage
	askingRoots chan struct{}
}

func newOnlyClient() onlyClient {
	return onlyClient{initialized: make(chan struct{}), logs: make(chan json.RawMessage, maxQueuedLogs), askingRoots: make(chan struct{}, maxOpenRoots)}
}

func (p *Proxy) initialized(session *mcp.ServerSession) {
	if !p.options.OneClient {
		return
	}
	isFirst := p.only.session.CompareAndSwap(nil, session)
	if isFirst {
		close(p.only.initialized)
		go p.relayLogs(session)
	}
}

func (c *onlyClient) queueLog(event upstream.Event) {
	if len(event.Body) > maxStrayLogSize {
		return
	}
	select {
	case c.logs <- event.Body:
	default:
	}
}

func (p *Proxy) relayLogs(session *mcp.ServerSession) {
	for {
		select {
		case params := <-p.only.logs:
			sendLog(p.ctx, session, new(decoder).object(params))
		case <-p.ctx.Done():
			return
		}
	}
}

// logLevel returns the level for a server of the old protocol, or "" for its own.
func (p *Proxy) logLevel() string {
	if !p.only.isOld {
		return "debug" // each client's own level is applied on the way out
	}
	if level := p.only.level.Load(); level != nil {
		return string(*level)
	}
	return ""
}

func (p *Proxy) levelChanged(ctx context.Context, req mcp.Request) {
	params, ok := req.GetParams().(*mcp.SetLoggingLevelParams)
	if !ok || params == nil || !p.options.OneClient {
		return
	}
	p.only.level.Store(&params.Level)
	var told sync.WaitGroup
	for _, b := range p.backends {
		if conn := b.conn(); conn != nil {
			told.Go(func() { conn.SetLogLevel(ctx) })
		}
	}
	told.Wait()
}

// relayRoots answers a server with the only client's roots. Servers ask as they
// start, which is before the client has its own answer to initialize.
func (p *Proxy) relayRoots(conn *upstream.Conn, question upstream.Event) {
	select {
	case p.only.askingRoots <- struct{}{}:
	default:
		conn.Decline(question, "too many requests for roots are open")
		return
	}
	go func() {
		defer func() { <-p.only.askingRoots }()
		roots := p.askForRoots()
		if roots == nil {
			conn.Decline(question, "the client gave no roots")
			return
		}
		answer, _ := json.Marshal(roots) // it was decoded from JSON
		conn.Answer(question, answer)
	}()
}

// askForRoots returns nil if there are none to be had.
func (p *Proxy) askForRoots() *mcp.ListRootsResult {
	if !p.only.isOld {
		return nil
	}
	ctx, cancel := context.WithTimeout(p.ctx, time.Minute)
	defer cancel()
	select {
	case <-p.only.initialized:
	case <-ctx.Done():
		return nil
	}
	session := p.only.session.Load()
	if params := session.InitializeParams(); params == nil || !canAnswer(params.Capabilities, &mcp.ListRootsParams{}) {
		return nil
	}
	roots, err := session.ListRoots(ctx, nil)
	if err != nil {
		return nil
	}
	return roots
}

// rootsChanged has the servers ask for the only client's roots again.
func (p *Proxy) rootsChanged() {
	for _, b := range p.backends {
		if conn := b.conn(); conn != nil && b.AllowRoots && p.options.OneClient {
			conn.RootsChanged()
		}
	}
}
