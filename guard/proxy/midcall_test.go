package proxy_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/proxy"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

var askName = &mcp.ElicitParams{Message: "Name?", RequestedSchema: nameForm}

func addTool(s *web, name string, run func(context.Context, *mcp.ServerSession) string) {
	mcp.AddTool(s.Server, &mcp.Tool{Name: name}, func(ctx context.Context, req *mcp.CallToolRequest, _ any) (*mcp.CallToolResult, any, error) {
		return textResult("%s", run(ctx, req.Session)), nil, nil
	})
}

func isBusy(result *mcp.CallToolResult) bool {
	refusal := guard.RefusalOf(result)
	return refusal != nil && refusal.Code == guard.CodeBusy
}

func TestCallWhoseResponseBrokeIsStillInFlight(t *testing.T) {
	t.Parallel()
	s := newWeb(t)
	var canceled atomic.Bool
	s.answer(func(w http.ResponseWriter, _ *http.Request, body string) bool {
		if strings.Contains(body, "notifications/cancelled") {
			canceled.Store(true)
		}
		if !strings.Contains(body, `"write"`) {
			return false
		}
		w.WriteHeader(http.StatusGatewayTimeout)
		return true
	})
	// Its question names no call, and so could be the broken one's.
	addTool(s, "aside", func(_ context.Context, session *mcp.ServerSession) string {
		answer, err := session.Elicit(t.Context(), askName)
		return fmt.Sprint(asJSON(answer), err)
	})
	p, asked := start(t, one(s.upstream), guard.For("write", guard.MaxConcurrent(1, nil))), &mcptest.Log{}
	ann, bob := mcptest.Connect(t, stateful, p.Server(), person("ann", asked)), mcptest.Connect(t, stateful, p.Server(), person("bob", asked))
	failsWith(t, ann.Call("write", `{}`), proxy.CodeFailed)
	eventually(t, "the server is told to stop", canceled.Load)
	contains(t, bob.OK("aside", `{}`), "decline")
	if result := bob.Call("write", `{}`); !isBusy(result) || asked.String() != "" {
		t.Errorf("bob got %s, and was asked %q", asJSON(result), asked)
	}
}

func TestCallKeepsItsSlotThroughManyQuestions(t *testing.T) {
	t.Parallel()
	s := newWeb(t)
	addTool(s, "interview", func(ctx context.Context, session *mcp.ServerSession) string {
		for range 12 {
			if _, err := session.Elicit(ctx, askName); err != nil {
				return err.Error()
			}
		}
		return "thanks"
	})
	p := start(t, one(s.upstream), guard.MaxConcurrent(1, nil))
	bob := mcptest.Connect(t, stateful, p.Server(), nil)
	ann := mcptest.Connect(t, stateful, p.Server(), &mcptest.Options{ClientOptions: mcp.ClientOptions{
		ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			if result, err := bob.Try("write", `{}`); err != nil || !isBusy(result) {
				t.Errorf("in the middle of ann's call, bob's got %s %v", asJSON(result), err)
			}
			return &mcp.ElicitResult{Action: "decline"}, nil
		},
	}})
	contains(t, ann.OK("interview", `{}`), "thanks")
	contains(t, bob.OK("counts", `{}`), "writes 0")
}

func TestWithdrawnQuestionIsTakenFromThePerson(t *testing.T) {
	t.Parallel()
	s := newWeb(t)
	shown, taken := make(chan struct{}), make(chan struct{})
	addTool(s, "impatient", func(ctx context.Context, session *mcp.ServerSession) string {
		ctx, cancel := context.WithCancel(ctx)
		go func() { <-shown; cancel() }()
		_, _ = session.Elicit(ctx, askName)
		<-taken
		return "went on"
	})
	c := mcptest.Connect(t, mcptest.Old, start(t, one(s.upstream)).Server(), &mcptest.Options{ClientOptions: mcp.ClientOptions{
		ElicitationHandler: func(ctx context.Context, _ *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			close(shown)
			defer close(taken)
			select {
			case <-ctx.Done():
			case <-time.After(30 * time.Second):
				t.Error("the question stayed open")
			}
			return nil, ctx.Err()
		},
	}})
	contains(t, c.OK("impatient", `{}`), "went on")
}

func TestLogLineOfACanceledCallDoesNotEscapeItsGuards(t *testing.T) {
	t.Parallel()
	logLine := func(data string) string {
		return `{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"error","data":"` + data + `"}}`
	}
	s, heard := newWeb(t), &mcptest.Log{}
	timedOut := make(chan struct{})
	s.answer(func(w http.ResponseWriter, _ *http.Request, body string) bool {
		if !strings.Contains(body, `"write"`) {
			return false
		}
		<-timedOut
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, "data: %s\n\ndata: %s\n\n", logLine("late secret"), `{"jsonrpc":"2.0","error":{"code":1,"message":"canceled"}}`)
		return true
	})
	p := startWith(t, proxy.Options{OneClient: true}, one(s.upstream), guard.For("write", censor, guard.MaxConcurrent(1, nil), guard.Timeout(time.Second)))
	c := mcptest.Connect(t, mcptest.Old, p.Server(), listener("ann", heard))
	failsWith(t, c.Call("write", `{}`), guard.CodeTimeout)
	s.intercept.Store(nil)
	close(timedOut)
	eventually(t, "the late reply frees the slot", func() bool { return !isBusy(c.Call("write", `{}`)) })
	eventually(t, "a line outside any call passes", func() bool {
		for session := range s.Sessions() {
			_ = session.Log(t.Context(), &mcp.LoggingMessageParams{Level: "error", Data: "idle"}) //nolint:staticcheck // deprecated, but must pass through
		}
		report(t, c, "a call")
		return strings.Contains(heard.String(), "idle")
	})
	lacks(t, heard.String(), "secret")
}
