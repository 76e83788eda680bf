package proxy

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/json/rawjson"
	"github.com/mcpguard/mcpguard/internal/upstream"
)

const (
	// serverKey names, in a question's _meta, the server that asks.
	serverKey = "mcpguard/server"
	// guardsPrefix starts the ids of the guards' own questions. A server's id
	// that starts the same way gets escapePrefix before it.
	guardsPrefix = "mcpguard"
	escapePrefix = "upstream:"
	maxQuestions = 32 // in one round
)

// decodeQuestions takes the input requests of a result.
func (b *backend) decodeQuestions(f *fields) mcp.InputRequestMap {
	data := f.take("inputRequests")
	if data == nil {
		return nil
	}
	asked := f.object(data).rest
	if len(asked) > maxQuestions {
		f.note(fmt.Errorf("it asks more than %d questions at once", maxQuestions))
		return nil
	}
	questions := mcp.InputRequestMap{}
	for _, m := range asked {
		if strings.HasPrefix(m.Key, guardsPrefix) || strings.HasPrefix(m.Key, escapePrefix) {
			m.Key = escapePrefix + m.Key
		}
		request := f.object(m.Value)
		question, err := b.decodeQuestion(request.text("method"), request.take("params"))
		f.note(err)
		questions[m.Key] = question
	}
	return questions
}

// decodeQuestion returns a question that the server may ask, marked as its own.
//
//nolint:staticcheck // sampling and roots are deprecated, but servers still use them
func (b *backend) decodeQuestion(method string, params json.RawMessage) (mcp.InputRequest, error) {
	if params == nil {
		params = json.RawMessage(`{}`)
	}
	d := &decoder{}
	f := d.object(params)
	meta := mcp.Meta{serverKey: b.Name}
	for key, value := range d.object(params).knownMeta() {
		meta[key] = value
	}
	switch {
	case method == upstream.MethodElicit:
		question := &mcp.ElicitParams{Meta: meta, Message: b.mark(f.text("message")), Mode: "form"}
		if f.text("mode") == "url" {
			question.Mode, question.URL, question.ElicitationID = "url", f.text("url"), f.text("elicitationId")
		} else if schema := f.take("requestedSchema"); schema != nil {
			question.RequestedSchema = schema
		}
		return question, d.err
	case method == upstream.MethodSample && b.AllowSampling:
		question := &mcp.CreateMessageWithToolsParams{}
		d.note(json.Unmarshal(params, question))
		for _, message := range question.Messages {
			if message == nil {
				d.note(fmt.Errorf("a message of %s is null", method))
			}
		}
		question.Meta = meta
		return question, d.err
	case method == upstream.MethodRoots && b.AllowRoots:
		return &mcp.ListRootsParams{Meta: meta}, d.err
	}
	return nil, fmt.Errorf("%.100q is not allowed for this server", method)
}

// mark keeps a server's question from passing for a guard's.
func (b *backend) mark(message string) string {
	return fmt.Sprintf("The server %q asks:\n%s", b.Name, message)
}

// markError marks the questions of an error that sends the person to a URL.
func (b *backend) markError(err *jsonrpc.Error) *jsonrpc.Error {
	if err.Code != mcp.CodeURLElicitationRequired {
		return err
	}
	questions := []mcp.InputRequest{}
	data, _ := rawjson.Parse(err.Data)
	elicitations, _ := rawjson.Elements(data.Get("elicitations"))
	for _, params := range elicitations {
		if question, err := b.decodeQuestion(upstream.MethodElicit, params); err == nil {
			questions = append(questions, question)
		}
	}
	marked, _ := json.Marshal(map[string][]mcp.InputRequest{"elicitations": questions})
	return &jsonrpc.Error{Code: err.Code, Message: err.Message, Data: marked}
}

// answersForServer leaves out the answers to the guards' own questions.
func answersForServer(answers mcp.InputResponseMap) mcp.InputResponseMap {
	passed := mcp.InputResponseMap{}
	for id, answer := range answers {
		if !strings.HasPrefix(id, guardsPrefix) {
			passed[strings.TrimPrefix(id, escapePrefix)] = answer
		}
	}
	return passed
}

// canAnswer reports whether the client declared what a question needs.
//
//nolint:staticcheck // sampling and roots are deprecated, but servers still use them
func (r *route) canAnswer(question mcp.InputRequest) bool {
	has := r.capabilities
	if has == nil {
		return false
	}
	switch question := question.(type) {
	case *mcp.ElicitParams:
		if question.Mode == "url" {
			return has.Elicitation != nil && has.Elicitation.URL != nil
		}
		return has.Elicitation != nil && (has.Elicitation.Form != nil || has.Elicitation.URL == nil)
	case *mcp.ListRootsParams:
		return has.RootsV2 != nil
	default:
		return has.Sampling != nil
	}
}

// hasRoots reports whether a session of the old protocol can be asked for roots.
//
//nolint:staticcheck // roots are deprecated, but servers still use them
func hasRoots(session *mcp.ServerSession) bool {
	init := session.InitializeParams()
	return init != nil && init.Capabilities != nil && init.Capabilities.RootsV2 != nil
}

// relayRoots answers a server of the old protocol with the only client's roots.
// Such servers ask as they start, outside any call.
func (p *Proxy) relayRoots(conn *upstream.Conn, question upstream.Event) {
	session := p.rootsSession.Load()
	if session == nil {
		conn.Decline(question, "the client has offered no roots so far")
		return
	}
	select {
	case p.askingRoots <- struct{}{}:
	default:
		conn.Decline(question, "too many requests for roots are open")
		return
	}
	go func() {
		defer func() { <-p.askingRoots }()
		ctx, cancel := context.WithTimeout(p.ctx, time.Minute)
		defer cancel()
		roots, err := session.ListRoots(ctx, nil) //nolint:staticcheck // deprecated, but servers still use it
		if err != nil {
			conn.Decline(question, "the client gave no roots")
			return
		}
		answer, _ := json.Marshal(roots) // it was decoded from JSON
		conn.Answer(question, answer)
	}()
}

// rootsChanged has the servers ask for the only client's roots, now that it can answer.
func (p *Proxy) rootsChanged(session *mcp.ServerSession) {
	if !p.options.OneClient || !hasRoots(session) {
		return
	}
	p.rootsSession.Store(session)
	for _, b := range p.backends {
		if offer, _ := b.Offer(); offer != nil && b.AllowRoots {
			offer.Conn.RootsChanged()
		}
	}
}
