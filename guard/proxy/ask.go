package proxy

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/json/rawjson"
	"github.com/mcpguard/mcpguard/internal/upstream"
)

// Ask puts questions to a client of the old protocol. A server's own go as they are:
// the SDK would judge the answer by its idea of a form, and fill in defaults.
func (f *front) Ask(ctx context.Context, req *mcp.CallToolRequest, questions mcp.InputRequestMap) (mcp.InputResponseMap, error) {
	if !areServers(questions) || req.Session == nil {
		return f.Host.Ask(ctx, req, questions)
	}
	if waiting := exchangeOf(ctx).waiting.Load(); waiting != nil && questions[questionID] != nil {
		return f.askInMidCall(ctx, req, waiting, questions[questionID])
	}
	answers := mcp.InputResponseMap{}
	for id, question := range questions {
		answer, err := f.askOne(ctx, req, question)
		if err != nil {
			return nil, fmt.Errorf("input request %q: %w", id, err)
		}
		answers[id] = answer
	}
	return answers, nil
}

// askInMidCall is for a server that is still in its call. That goes on without an
// answer if the client gives an error, or the server withdraws the question.
func (f *front) askInMidCall(ctx context.Context, req *mcp.CallToolRequest, w *waitingCall, question mcp.InputRequest) (mcp.InputResponseMap, error) {
	asking, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(w.question.Open, cancel)()
	answer, err := f.askOne(asking, req, question)
	refusal, refused := errors.AsType[*jsonrpc.Error](err)
	switch {
	case err == nil:
		return mcp.InputResponseMap{questionID: answer}, nil
	case refused || w.question.IsWithdrawn():
		w.refusal.Store(refusal)
		return mcp.InputResponseMap{}, nil
	}
	return nil, err
}

func areServers(questions mcp.InputRequestMap) bool {
	for _, question := range questions {
		params, ok := question.(mcp.Params)
		if !ok || params.GetMeta()[serverKey] == nil {
			return false
		}
	}
	return len(questions) > 0
}

func (f *front) askOne(ctx context.Context, req *mcp.CallToolRequest, question mcp.InputRequest) (mcp.InputResponse, error) {
	if !canAnswer(req.ClientCapabilities(), question) {
		return nil, errors.New("the client has not declared what the server's question needs")
	}
	var e encoder
	params := &rawParams{fields: e.restore(e.marshal(question))}
	if e.err != nil {
		return nil, e.err
	}
	method := upstream.MethodSample
	switch question := question.(type) {
	case *mcp.ListRootsParams: //nolint:staticcheck // deprecated, but servers still use it
		method = upstream.MethodRoots
	case *mcp.ElicitParams:
		method = upstream.MethodElicit
		if question.Mode == "url" && params.fields.Get("elicitationId") == nil {
			// The old protocol requires an id, and the new one has none.
			params.fields = params.fields.With("elicitationId", rawjson.Quote(rand.Text()))
		}
	}
	result, err := f.send(ctx, method, &mcp.ServerRequest[mcp.Params]{Session: req.Session, Params: params, Extra: req.Extra})
	if err != nil {
		return nil, err
	}
	answer, ok := result.(mcp.InputResponse)
	if !ok {
		return nil, fmt.Errorf("the answer to %s is of type %T", method, result)
	}
	return answer, nil
}

// rawParams go out as their fields.
type rawParams struct {
	mcp.ParamsBase
	fields rawjson.Object
}

func (p *rawParams) MarshalJSON() ([]byte, error) { return p.fields.JSON(), nil }
