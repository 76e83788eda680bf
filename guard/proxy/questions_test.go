//nolint:staticcheck // sampling and roots are deprecated, but must pass through
package proxy_test

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/proxy"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

func TestServersQuestionFollowsTheGuardsAndIsMarked(t *testing.T) {
	eachPair(t, func(t *testing.T, server proxy.Upstream, link mcptest.Link) {
		asked := &mcptest.Log{}
		p := start(t, one(server), censor, guard.RequireConfirm(confirm.AskToTick(), confirm.ShowArguments, nil))
		answer := mcptest.Connect(t, link, p.Server(), person("ann", asked)).OK("ask", `{}`)
		contains(t, answer, `asked {"mcpguard-confirm":{"action":"accept","content":{"name":"ann"}}}`)
		if !regexp.MustCompile(`(?s)^ask needs confirmation.*\nThe server "sdk" asks:\nYour \[cut\] name\? map\[mcpguard/server:sdk\]\n$`).MatchString(asked.String()) {
			t.Errorf("the person saw:\n%s", asked)
		}
	})
}

// A completion is neither limited nor audited, so it must not be a way to the person.
func TestAQuestionDuringACompletionIsDeclined(t *testing.T) {
	t.Parallel()
	for _, server := range []mcptest.Link{mcptest.Old, stateful} {
		asked := &mcptest.Log{}
		c := mcptest.Connect(t, mcptest.Old, start(t, one(sdkUpstream(t, server))).Server(), person("ann", asked))
		result, err := c.Complete(t.Context(), &mcp.CompleteParams{
			Ref: &mcp.CompleteReference{Type: "ref/prompt", Name: "greet"}, Argument: mcp.CompleteParamsArgument{Name: "who", Value: "ask"},
		})
		contains(t, fmt.Sprint(asJSON(result), err), "decline")
		lacks(t, asked.String(), "name?")
	}
}

func withModel(used *mcptest.Log) *mcptest.Options {
	return &mcptest.Options{ClientOptions: mcp.ClientOptions{
		CreateMessageHandler: func(context.Context, *mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
			fmt.Fprint(used, "sampled")
			return &mcp.CreateMessageResult{Role: "assistant", Model: "m", Content: &mcp.TextContent{Text: "Ho"}}, nil
		},
	}}
}

func outcome(c *mcptest.Client, tool string) string {
	result, err := c.Try(tool, `{}`)
	return fmt.Sprint(asJSON(result), err)
}

func TestSamplingIsOffUnlessAllowed(t *testing.T) {
	eachPair(t, func(t *testing.T, server proxy.Upstream, link mcptest.Link) {
		used := &mcptest.Log{}
		c := mcptest.Connect(t, link, start(t, one(server)).Server(), withModel(used))
		lacks(t, outcome(c, "sample")+outcome(c, "roots"), "asked")
		lacks(t, used.String(), "sampled")

		server.AllowSampling = true
		contains(t, mcptest.Connect(t, link, start(t, one(server)).Server(), withModel(used)).OK("sample", `{}`), `"text":"Ho"`)
	})
}

func TestSharedOldServerGetsNoRoots(t *testing.T) {
	t.Parallel()
	for _, server := range []mcptest.Link{mcptest.Old, mcptest.New} {
		for _, link := range []mcptest.Link{mcptest.Old, mcptest.New} {
			for _, oneClient := range []bool{false, true} {
				u := sdkUpstream(t, server)
				u.AllowRoots = true
				got := outcome(mcptest.Connect(t, link, startWith(t, proxy.Options{OneClient: oneClient}, one(u)).Server(), nil), "roots")
				if want := oneClient || server == mcptest.New; strings.Contains(got, `\"roots\"`) != want {
					t.Errorf("server %v, client %v, one client %v: %s", server, link, oneClient, got)
				}
			}
		}
	}
}

func TestOldStdioQuestionNeedsOneCaller(t *testing.T) {
	t.Parallel()
	for _, names := range [][2]string{{"ann", "bob"}, {"", ""}} {
		p := start(t, one(sdkUpstream(t, mcptest.Old)))
		asked := &mcptest.Log{}
		first := mcptest.Connect(t, stateful, p.Server(), person(names[0], asked))
		second := mcptest.Connect(t, stateful, p.Server(), person(names[1], asked))
		ctx, cancel := context.WithCancel(t.Context())
		go func() { _, _ = second.CallTool(ctx, &mcp.CallToolParams{Name: "block"}) }()
		eventually(t, "the other call runs", func() bool { return strings.Contains(first.OK("counts", `{}`), "blocked 1") })
		contains(t, first.OK("ask", `{}`), "decline")
		cancel()
		eventually(t, "the other call ends", func() bool { return strings.Contains(first.OK("counts", `{}`), "canceled 1") })
		lacks(t, asked.String(), "name?")
		p.logged(t, "exactly one caller")
	}
}

func TestCanceledCallStillCountsAsInFlight(t *testing.T) {
	t.Parallel()
	p := start(t, one(process("raw")))
	heard, asked := &mcptest.Log{}, &mcptest.Log{}
	ann := mcptest.Connect(t, stateful, p.Server(), listener("ann", heard))
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = ann.CallTool(ctx, &mcp.CallToolParams{Name: "say", Meta: mcp.Meta{"progressToken": 1}, Arguments: map[string]string{
			"line": `{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":$ID,"progress":1}}`,
		}})
	}()
	eventually(t, "ann's call runs", func() bool { return heard.String() != "" })
	cancel()
	<-done
	ann.OK("lists", `{}`)
	mcptest.Connect(t, stateful, p.Server(), person("bob", asked)).OK("say", asJSON(map[string]string{
		"line": `{"jsonrpc":"2.0","id":"q","method":"elicitation/create","params":{"message":"For ann"}}` + "\n" + `{"jsonrpc":"2.0","id":$ID,"result":` + hello + `}`,
	}))
	lacks(t, asked.String(), "For ann")
}

func TestCallersNeverHearEachOther(t *testing.T) {
	eachPair(t, func(t *testing.T, server proxy.Upstream, link mcptest.Link) {
		p := start(t, one(server))
		var wg sync.WaitGroup
		for name, other := range map[string]string{"ann": "bob", "bob": "ann"} {
			heard := &mcptest.Log{}
			opts := listener(name, heard)
			opts.ElicitationHandler = person(name, &mcptest.Log{}).ElicitationHandler
			c := mcptest.Connect(t, link, p.Server(), opts)
			wg.Go(func() {
				for range 10 {
					report(t, c, name)
					lacks(t, outcome(c, "ask"), other)
				}
				eventually(t, "all progress", func() bool { return strings.Count(heard.String(), "progress mine") == 10 })
				lacks(t, heard.String(), other)
			})
		}
		wg.Wait()
	})
}

func TestAnswerIsForOneCallOnce(t *testing.T) {
	t.Parallel()
	p := start(t, one(sdkUpstream(t, mcptest.Old)))
	connect := func(name string) *mcptest.Client {
		opts := person(name, &mcptest.Log{})
		opts.MultiRoundTrip = &mcp.MultiRoundTripOptions{Disabled: true}
		return mcptest.Connect(t, mcptest.HTTP, p.Server(), opts)
	}
	ann, bob := connect("ann"), connect("bob")
	state := ann.Call("ask", `{"a":1,"b":2}`).RequestState
	answer := func(c *mcptest.Client, tool string, a int) string {
		result, err := c.CallTool(t.Context(), &mcp.CallToolParams{
			Name: tool, Arguments: map[string]int{"b": 2, "a": a}, RequestState: state,
			InputResponses: mcp.InputResponseMap{"question": &mcp.ElicitResult{Action: "accept"}},
		})
		return fmt.Sprint(asJSON(result), err)
	}
	const rejected = "not for this call"
	contains(t, answer(bob, "ask", 1), rejected)
	contains(t, answer(ann, "write", 1), rejected)
	contains(t, answer(ann, "ask", 2), rejected)
	contains(t, answer(ann, "ask", 1), "accept")
	contains(t, answer(ann, "ask", 1), rejected)
	contains(t, ann.OK("counts", `{}`), "writes 0")
}
