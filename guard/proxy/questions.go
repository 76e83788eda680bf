package proxy

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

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
	var question interface {
		mcp.InputRequest
		mcp.Params
	}
	switch {
	case method == upstream.MethodElicit:
		question = b.decodeElicitation(f)
	case method == upstream.MethodSample && b.AllowSampling:
		question = decodeSampling(f)
	case method == upstream.MethodRoots && b.AllowRoots:
		question = &mcp.ListRootsParams{}
	default:
		return nil, fmt.Errorf("%.100q is not allowed for this server", method)
	}
	f.rest = f.rest.Without("task") // tasks are not relayed
	meta := mcp.Meta{serverKey: b.Name}
	maps.Copy(meta, f.meta())
	question.SetMeta(meta)
	return question, d.err
}

func (b *backend) decodeElicitation(f *fields) *mcp.ElicitParams {
	question := &mcp.ElicitParams{Message: b.mark(f.text("message")), Mode: "form"}
	mode, url, id, form := f.text("mode"), f.text("url"), f.text("elicitationId"), f.take("requestedSchema")
	if mode == "url" {
		question.Mode, question.URL, question.ElicitationID = mode, url, id
	} else if form != nil {
		question.RequestedSchema = form
	}
	return question
}

// decodeSampling leaves the model's settings among the unknown fields. The SDK's
// type would lose a temperature of 0.
//
//nolint:staticcheck // sampling is deprecated, but servers still use it
func decodeSampling(f *fields) *mcp.CreateMessageWithToolsParams {
	var known rawjson.Object
	for _, key := range []string{"messages", "systemPrompt", "maxTokens", "tools", "toolChoice"} {
		if data := f.take(key); data != nil {
			known = known.With(key, data)
		}
	}
	question := &mcp.CreateMessageWithToolsParams{}
	f.note(json.Unmarshal(known.JSON(), question))
	if slices.Contains(question.Messages, nil) {
		f.note(errors.New("a message to sample from is null"))
	}
	return question
}

// mark keeps a server's question from passing for a guard's.
func (b *backend) mark(message string) string {
	return fmt.Sprintf("The server %q asks:\n%s", b.Name, message)
}

// markError marks the questions of an error that sends the person to a URL.
func (p *Proxy) markError(r *route, err *jsonrpc.Error) *jsonrpc.Error {
	if err.Code != mcp.CodeURLElicitationRequired {
		return err
	}
	var e encoder
	var questions []json.RawMessage
	data, _ := rawjson.Parse(err.Data)
	elicitations, _ := rawjson.Elements(data.Get("elicitations"))
	for _, params := range elicitations {
		if question, err := r.backend.decodeQuestion(upstream.MethodElicit, params); err == nil {
			p.visits.note(r, question)
			questions = append(questions, e.restore(e.marshal(question)).JSON())
		}
	}
	marked := data.With("elicitations", rawjson.Array(questions)).JSON()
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
func canAnswer(has *mcp.ClientCapabilities, question mcp.InputRequest) bool {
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
	case *mcp.CreateMessageWithToolsParams:
		usesTools := len(question.Tools) > 0 || question.ToolChoice != nil
		return has.Sampling != nil && (!usesTools || has.Sampling.Tools != nil)
	default:
		return false
	}
}
