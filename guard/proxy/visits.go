package proxy

import (
	"context"
	"encoding/json"
	"slices"
	"sync"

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
	// done has the ids that a session is yet to hear of, while it is being told.
	done map[*mcp.ServerSession][]string
}

// note remembers a question if it is a visit. The oldest make room.
func (vs *visits) note(r *route, question mcp.InputRequest) {
	params, ok := question.(*mcp.ElicitParams)
	if !ok || params.ElicitationID == "" || len(params.ElicitationID) > maxVisitIDBytes || isModern(r.client) {
		return
	}
	vs.mu.Lock()
	defer vs.mu.Unlock()
	v := visit{backend: r.backend, id: params.ElicitationID, caller: r.Caller, session: r.session}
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

// visitCompleted tells the sessions that a server sent on that visit.
func (p *Proxy) visitCompleted(from *backend, params json.RawMessage) {
	fields, _ := rawjson.Parse(params)
	vs, id := &p.visits, fields.Text("elicitationId")
	isDone := func(v visit) bool { return v.backend == from && v.id == id }
	vs.mu.Lock()
	defer vs.mu.Unlock()
	if vs.done == nil {
		vs.done = map[*mcp.ServerSession][]string{}
	}
	for _, v := range vs.open {
		if !isDone(v) {
			continue
		}
		queue, telling := vs.done[v.session]
		vs.done[v.session] = append(queue, id)
		if !telling {
			go vs.tell(p.ctx, v.session)
		}
	}
	vs.open = slices.DeleteFunc(vs.open, isDone)
}

func (vs *visits) tell(ctx context.Context, session *mcp.ServerSession) {
	for {
		id, ok := shift(&vs.mu, vs.done, session)
		if !ok {
			return
		}
		_ = session.NotifyElicitationComplete(ctx, &mcp.ElicitationCompleteParams{ElicitationID: id}) // the client may have left
	}
}
