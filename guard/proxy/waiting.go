package proxy

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/mcp/host"
	"github.com/mcpguard/mcpguard/internal/upstream"
)

// A server of the old protocol asks in the middle of a call. The proxy turns
// that into the new protocol's form: the round ends with the question, and the
// call stays open until the next round brings the answer. So the guards see
// every question, and clients of both generations can answer it.
const (
	waitingPrefix = "mcpguard-waiting-"
	questionID    = "question"

	answerTimeout       = 5 * time.Minute
	maxWaiting          = 1000
	maxWaitingPerCaller = 100
)

// A waitingCall is open at its server, which waits for an answer.
type waitingCall struct {
	state    string
	caller   string
	request  [sha256.Size]byte
	conn     *upstream.Conn
	call     *upstream.Call
	question upstream.Event
	expiry   *time.Timer
	// running ends when the call is resumed, or is over at its server.
	running context.Context
	over    context.CancelFunc
	// refusal is the error that the client gave in place of an answer.
	refusal atomic.Pointer[jsonrpc.Error]
}

type waitingCalls struct {
	mu      sync.Mutex
	byState map[string]*waitingCall
}

// holdForAnswer returns the result that carries a question to the client. If
// there is none, the question is dealt with and the call goes on.
func (p *Proxy) holdForAnswer(ctx context.Context, r *route, conn *upstream.Conn, call *upstream.Call, event upstream.Event) mcp.Result {
	question, err := p.questionFor(r, event)
	if err != nil {
		conn.Decline(event, err.Error())
		return nil
	}
	if event.Method == upstream.MethodRoots && !isModern(r.client) {
		p.relayRoots(conn, event)
		return nil
	}
	event.Body = nil
	w := &waitingCall{state: waitingPrefix + rand.Text(), caller: r.Caller, request: r.digest(), conn: conn, call: call, question: event}
	w.running, w.over = context.WithCancel(context.Background())
	added := p.waiting.add(w)
	if !added {
		conn.Decline(event, "too many questions are open")
		return nil
	}
	exchangeOf(ctx).waiting.Store(w)
	noteRunning(ctx, w.running)
	p.visits.note(r, question)
	questions := mcp.InputRequestMap{questionID: question}
	switch r.Method {
	case host.ReadResource:
		return &mcp.ReadResourceResult{InputRequests: questions, RequestState: w.state}
	case host.GetPrompt:
		return &mcp.GetPromptResult{InputRequests: questions, RequestState: w.state}
	}
	return &mcp.CallToolResult{InputRequests: questions, RequestState: w.state}
}

// questionFor returns a server's question, or why the client must not get it.
func (p *Proxy) questionFor(r *route, event upstream.Event) (mcp.InputRequest, error) {
	question, err := r.backend.decodeQuestion(event.Method, event.Body)
	switch {
	case err != nil:
		return nil, err
	case r.Method == host.Complete:
		// A completion is neither limited nor audited, so it must not be a way to the person.
		return nil, errors.New("nobody can be asked during a completion")
	case event.Method == upstream.MethodRoots && !p.options.OneClient:
		return nil, errors.New("callers share this connection, so it gets no roots")
	case !canAnswer(r.capabilities, question):
		return nil, errors.New("the client cannot answer it")
	}
	return question, nil
}

// digest identifies the request, however its JSON is spaced and ordered. The
// guards judge each round, so a later one must be the call that is running.
func (r *route) digest() [sha256.Size]byte {
	var params any
	decoder := json.NewDecoder(bytes.NewReader(r.Params.JSON()))
	decoder.UseNumber()
	_ = decoder.Decode(&params) // built from valid JSON
	canonical, _ := json.Marshal([]any{r.backend.Name, r.Method, params})
	return sha256.Sum256(canonical)
}

func (ws *waitingCalls) add(w *waitingCall) bool {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	own := 0
	for _, other := range ws.byState {
		if other.caller == w.caller {
			own++
		}
	}
	if own == maxWaitingPerCaller || len(ws.byState) == maxWaiting {
		return false
	}
	if ws.byState == nil {
		ws.byState = map[string]*waitingCall{}
	}
	ws.byState[w.state] = w
	w.expiry = time.AfterFunc(answerTimeout, func() { ws.abandon(w) })
	return true
}

// take removes the call with a state, if it is the one that is meant.
func (ws *waitingCalls) take(state, caller string, request [sha256.Size]byte) *waitingCall {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	w := ws.byState[state]
	if w == nil || w.caller != caller || w.request != request {
		return nil
	}
	w.expiry.Stop()
	delete(ws.byState, state)
	return w
}

// abandon cancels a call that is still waiting.
func (ws *waitingCalls) abandon(w *waitingCall) {
	stillWaiting := ws.take(w.state, w.caller, w.request) != nil
	if !stillWaiting {
		return
	}
	w.conn.Decline(w.question, "no answer came")
	if lingering := w.call.Close(); lingering != nil {
		context.AfterFunc(lingering, w.over)
	} else {
		w.over()
	}
}

// resume delivers the answer that r brings.
func (ws *waitingCalls) resume(r *route) (*upstream.Conn, *upstream.Call, error) {
	w := ws.take(r.state, r.Caller, r.digest())
	if w == nil {
		return nil, nil, &guard.Failure{Code: CodeFailed, Message: "The server's question has expired, was answered already or is not for this call." + mayHaveHappened}
	}
	w.over()
	if answer, err := json.Marshal(r.answers[questionID]); err == nil && r.answers[questionID] != nil {
		w.conn.Answer(w.question, answer)
	} else if refusal := w.refusal.Load(); refusal != nil {
		w.conn.Refuse(w.question, refusal)
	} else {
		w.conn.Decline(w.question, "the client sent no answer")
	}
	return w.conn, w.call, nil
}
