package clients

import (
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpguard/mcpguard/internal/mcp/delivery"
)

const (
	// The only client gets what clients without a token get on HTTP.
	maxPipeCalls = maxCalls / 2
	// maxPipeBytes bounds the parameters of its calls in flight.
	maxPipeBytes = 48 << 20
	// pipeWait is how long after the last call began, ended or was canceled another waits for a place.
	pipeWait = 2 * time.Second
)

// pipeCalls counts a call on stdio from when it is read until its reply is written.
type pipeCalls struct {
	out   *delivery.Writer
	ended chan struct{} // gets a signal when a call does

	mu      sync.Mutex
	running map[jsonrpc.ID]*pipeCall
	count   int // also those whose reply is being written
	bytes   int
	moved   time.Time
}

type pipeCall struct {
	answer   *answer
	canceled bool
}

// An answer collects the replies to the calls of one line.
type answer struct {
	line
	missing int
	replies []*delivery.Reply
	bytes   int // of the calls' parameters
}

func newPipeCalls(out *delivery.Writer) *pipeCalls {
	return &pipeCalls{out: out, ended: make(chan struct{}, 1), running: map[jsonrpc.ID]*pipeCall{}}
}

// admit takes all calls of a line or none. It waits as long as calls keep ending,
// so a burst of quick ones is only slowed down.
func (cs *pipeCalls) admit(calls []*jsonrpc.Request, isBatch bool) bool {
	for {
		admitted, patience := cs.tryAdmit(calls, isBatch)
		if admitted || patience <= 0 {
			return admitted
		}
		select {
		case <-cs.ended:
		case <-time.After(patience):
		}
	}
}

func (cs *pipeCalls) tryAdmit(calls []*jsonrpc.Request, isBatch bool) (admitted bool, patience time.Duration) {
	// A ping must show that the process is alive. A few are enough for that.
	limit, bytes := maxPipeCalls+8, 0
	for _, req := range calls {
		bytes += len(req.Params)
		if req.Method != "ping" {
			limit = maxPipeCalls
		}
	}
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.count+len(calls) > limit || cs.bytes+bytes > maxPipeBytes {
		return false, pipeWait - time.Since(cs.moved)
	}
	a := &answer{line: line{isBatch: isBatch}}
	for _, req := range calls {
		if cs.running[req.ID] != nil {
			continue // the SDK drops it
		}
		cs.running[req.ID] = &pipeCall{answer: a}
		reply, extra := delivery.Open(cs.out)
		req.Extra = extra
		a.replies = append(a.replies, reply)
		a.bytes += len(req.Params)
	}
	a.missing = len(a.replies)
	cs.count += len(a.replies)
	cs.bytes += a.bytes
	cs.moved = time.Now()
	return true, 0
}

// cancel keeps a call's reply from the client, which has forgotten the id and would report an error.
func (cs *pipeCalls) cancel(id jsonrpc.ID) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if call := cs.running[id]; call != nil {
		call.canceled = true
		cs.moved = time.Now() // so the next call waits for this one's place
	}
}

// collect returns the answer that response completes, or nil. Call end once that is written.
func (cs *pipeCalls) collect(response *jsonrpc.Response) *answer {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	call := cs.running[response.ID]
	if call == nil {
		return &answer{line: line{messages: []jsonrpc.Message{response}}}
	}
	delete(cs.running, response.ID) // the client may use the id again as soon as it has the reply
	a := call.answer
	if !call.canceled {
		a.messages = append(a.messages, response)
	}
	a.missing--
	if a.missing > 0 {
		return nil
	}
	return a
}

func (cs *pipeCalls) end(a *answer) {
	for _, reply := range a.replies {
		reply.End()
	}
	cs.mu.Lock()
	cs.count -= len(a.replies)
	cs.bytes -= a.bytes
	cs.moved = time.Now()
	cs.mu.Unlock()
	select {
	case cs.ended <- struct{}{}:
	default:
	}
}
