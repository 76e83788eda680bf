package proxy

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/json/rawjson"
)

const (
	maxVisits          = 1000
	maxVisitsPerCaller = 100
	maxVisitIDBytes    = 1 << 10
)

// A visit is a question that sent a person to a URL. A server of the old protocol may
// say later that it is done, which is for that client alone to hear.
type visit struct {
	backend *backend
	id      string
	caller  string
	session *mcp.ServerSession
}

type visits struct {
	mu   sync.Mutex
	open []visit // oldest first
}

// note remembers a question if it is a visit. The oldest make room.
func (vs *visits) note(r *route, question mcp.InputRequest) {
	params, ok := question.(*mcp.ElicitParams)
	if !ok || params.ElicitationID == "" || len(params.ElicitationID) > maxVisitIDBytes || isModern(r.client) {
		return
	}
	vs.mu.Lock()
	defer vs.mu.Unlock()
	v := visit{backend: r.backend, id: params.ElicitationID, caller: r.caller, session: r.session}
	if slices.Contains(vs.open, v) {
		return
	}
	var own []int
	for i, other := range vs.open {
		if other.caller == v.caller {
			own = append(own, i)
		}
	}
	if len(own) == maxVisitsPerCaller {
		vs.open = slices.Delete(vs.open, own[0], own[0]+1)
	} else if len(vs.open) == maxVisits {
		vs.open = slices.Delete(vs.open, 0, 1)
	}
	vs.open = append(vs.open, v)
}

// take removes a server's visits with an id, and returns their sessions.
func (vs *visits) take(from *backend, id string) (sessions []*mcp.ServerSession) {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	vs.open = slices.DeleteFunc(vs.open, func(v visit) bool {
		done := v.backend == from && v.id == id
		if done {
			sessions = append(sessions, v.session)
		}
		return done
	})
	return sessions
}

func (p *Proxy) visitCompleted(from *backend, params json.RawMessage) {
	fields, _ := rawjson.Parse(params)
	id := fields.Text("elicitationId")
	for _, session := range p.visits.take(from, id) {
		go func() {
			ctx, cancel := context.WithTimeout(p.ctx, 10*time.Second)
			defer cancel()
			_ = session.NotifyElicitationComplete(ctx, &mcp.ElicitationCompleteParams{ElicitationID: id}) // the client may have left
		}()
	}
}
