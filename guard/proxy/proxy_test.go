//nolint:staticcheck // sampling, roots and logging are deprecated, but must pass through
package proxy_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/allowlist"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/proxy"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

func TestGuardsStandBeforeTheServer(t *testing.T) {
	eachPair(t, func(t *testing.T, server proxy.Upstream, link mcptest.Link) {
		server.Prefix = "x_"
		p := start(t, one(server), guard.Allowlist(allowlist.Of("x_write", "x_counts", "x_regional")), guard.For("x_write", guard.RateLimit(guard.PerMinute(1), nil)))
		c := mcptest.Connect(t, link, p.Server(), nil)
		contains(t, c.InitializeResult().Instructions, "Be kind.")
		if got := c.Names(); got != "x_counts x_regional x_write" {
			t.Errorf("listed %s", got)
		}
		c.Unknown("x_echo")
		c.Unknown("write")
		c.OK("x_write", `{}`)
		if r := guard.RefusalOf(c.Call("x_write", `{}`)); r == nil || r.Code != guard.CodeRateLimited {
			t.Errorf("the second write got %v", r)
		}
		contains(t, c.OK("x_counts", `{}`), "writes 1,")
		contains(t, c.OK("x_regional", `{"region":"Zürich"}`), "routed")
	})
}

func TestResourcesPromptsAndCompletionsPass(t *testing.T) {
	eachPair(t, func(t *testing.T, server proxy.Upstream, link mcptest.Link) {
		server.Prefix = "x_"
		c := mcptest.Connect(t, link, start(t, one(server), guard.Resources(censor), guard.Prompts()).Server(), person("ann", &mcptest.Log{}))
		got := func(result any, err error) string { return fmt.Sprint(asJSON(result), err) }
		ctx := t.Context()
		contains(t, got(c.ListResources(ctx, nil)), `"test://doc"`)
		contains(t, got(c.ListResourceTemplates(ctx, nil)), `"test://item/{id}"`)
		contains(t, got(c.ListPrompts(ctx, nil)), `"x_greet"`)
		contains(t, got(c.ReadResource(ctx, &mcp.ReadResourceParams{URI: "test://item/7"})), "[cut] of test://item/7")
		contains(t, got(c.ReadResource(ctx, &mcp.ReadResourceParams{URI: "test://none"})), "not found")
		contains(t, got(c.GetPrompt(ctx, &mcp.GetPromptParams{Name: "x_greet", Arguments: map[string]string{"who": "Bo"}})), "Hello Bo")
		contains(t, got(c.GetPrompt(ctx, &mcp.GetPromptParams{Name: "x_greet"})), "Hello ann")
		contains(t, got(c.GetPrompt(ctx, &mcp.GetPromptParams{Name: "greet"})), "unknown prompt")
		contains(t, got(c.Complete(ctx, &mcp.CompleteParams{
			Ref: &mcp.CompleteReference{Type: "ref/prompt", Name: "x_greet"}, Argument: mcp.CompleteParamsArgument{Name: "who", Value: "B"},
		})), `["greetB"]`)
	})
}

// listener writes every notification to heard.
func listener(name string, heard *mcptest.Log) *mcptest.Options {
	return &mcptest.Options{Token: name, ClientOptions: mcp.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, req *mcp.ProgressNotificationClientRequest) {
			fmt.Fprintln(heard, "progress", req.Params.ProgressToken, req.Params.Progress, req.Params.Total, req.Params.Message)
		},
		LoggingMessageHandler: func(_ context.Context, req *mcp.LoggingMessageRequest) { fmt.Fprintln(heard, req.Params.Data) },
	}}
}

func report(t *testing.T, c *mcptest.Client, word string) {
	meta := mcp.Meta{"progressToken": "mine"}
	if c.InitializeResult().ProtocolVersion == mcptest.New.Protocol {
		meta[mcp.MetaKeyLogLevel] = "info"
	} else if err := c.SetLoggingLevel(t.Context(), &mcp.SetLoggingLevelParams{Level: "info"}); err != nil {
		t.Error(err)
	}
	if _, err := c.CallTool(t.Context(), &mcp.CallToolParams{Name: "report", Arguments: map[string]string{"of": word}, Meta: meta}); err != nil {
		t.Error(err)
	}
}

func TestProgressAndLogsPassTheResultGuards(t *testing.T) {
	eachPair(t, func(t *testing.T, server proxy.Upstream, link mcptest.Link) {
		heard := &mcptest.Log{}
		report(t, mcptest.Connect(t, link, start(t, one(server), censor).Server(), listener("ann", heard)), "secret")
		eventually(t, "two notifications", func() bool { return strings.Count(heard.String(), "\n") == 2 })
		contains(t, heard.String(), `progress mine 1 2 {"of":"[cut]"}`, `log {"of":"[cut]"}`)
	})
}

func TestCancellationReachesTheServer(t *testing.T) {
	t.Parallel()
	// The SDK's stateless handler lets a call run on after its client hangs up.
	for _, server := range []mcptest.Link{mcptest.Old, mcptest.New, stateful} {
		for _, link := range []mcptest.Link{mcptest.Old, mcptest.New} {
			c := mcptest.Connect(t, link, start(t, one(sdkUpstream(t, server))).Server(), nil)
			ctx, cancel := context.WithCancel(t.Context())
			go func() { _, _ = c.CallTool(ctx, &mcp.CallToolParams{Name: "block"}) }()
			eventually(t, "the call runs", func() bool { return strings.HasSuffix(c.OK("counts", `{}`), "blocked 1, canceled 0") })
			cancel()
			eventually(t, "the call is canceled", func() bool { return strings.HasSuffix(c.OK("counts", `{}`), "canceled 1") })
		}
	}
}

func TestChangesReachClients(t *testing.T) {
	eachPair(t, func(t *testing.T, server proxy.Upstream, link mcptest.Link) {
		p := start(t, one(server))
		var changes, updates, strayUpdates atomic.Int64
		c := mcptest.Connect(t, link, p.Server(), &mcptest.Options{ClientOptions: mcp.ClientOptions{
			ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { changes.Add(1) },
			ResourceUpdatedHandler: func(context.Context, *mcp.ResourceUpdatedNotificationRequest) { updates.Add(1) },
		}})
		mcptest.Connect(t, link, p.Server(), &mcptest.Options{ClientOptions: mcp.ClientOptions{
			ResourceUpdatedHandler: func(context.Context, *mcp.ResourceUpdatedNotificationRequest) { strayUpdates.Add(1) },
		}})
		if err := c.Subscribe(t.Context(), &mcp.SubscribeParams{URI: "test://doc"}); err != nil {
			t.Fatal(err)
		}
		eventually(t, "an update", func() bool { c.OK("touch", `{}`); return updates.Load() > 0 })
		c.OK("grow", `{}`)
		eventually(t, "a list change", func() bool { return changes.Load() > 0 })
		contains(t, c.Names(), "grown")
		heard := changes.Load()
		c.OK("grow", `{}`)
		eventually(t, "an announcement that changes nothing", func() bool { return changes.Load() > heard })
		if strayUpdates.Load() > 0 {
			t.Error("a client that did not subscribe got an update")
		}
	})
}

func TestServerGetsNeitherTokenNorTask(t *testing.T) {
	eachPair(t, func(t *testing.T, server proxy.Upstream, link mcptest.Link) {
		c := mcptest.Connect(t, link, start(t, one(server)).Server(), &mcptest.Options{Token: "ann"})
		result, err := c.CallTool(t.Context(), &mcp.CallToolParams{Name: "seen", Meta: mcp.Meta{"mcpguard/task": map[string]string{"text": "private"}, "traceparent": "00-1"}})
		if err != nil {
			t.Fatal(err)
		}
		contains(t, mcptest.Text(result), `"traceparent":"00-1"`, fmt.Sprintf(",%v]", server.URL != ""))
		lacks(t, mcptest.Text(result), "private", "mcpguard/")
	})
}

func TestChildGetsOnlyTheListedEnvironment(t *testing.T) {
	t.Setenv("PROXY_PASSWORD", "hunter2")
	env := mcptest.Connect(t, mcptest.New, start(t, one(process("sdk"))).Server(), nil).OK("env", `{}`)
	contains(t, env, "TEST_SERVER=sdk", "PATH=")
	lacks(t, env, "hunter2")
}

func TestOneClientChoosesTheGeneration(t *testing.T) {
	t.Parallel()
	for _, link := range []mcptest.Link{mcptest.Old, mcptest.New} {
		p := startWith(t, proxy.Options{OneClient: true}, one(process("sdk")))
		contains(t, mcptest.Connect(t, link, p.Server(), nil).OK("protocol", `{}`), link.Protocol)
	}
}

func TestOneNameTwiceIsNoChoice(t *testing.T) {
	t.Parallel()
	first, second := process("first"), process("second")
	first.Env["TEST_TOOLS"] = `,{"name":"own","inputSchema":{"type":"object"}}`
	p := start(t, []proxy.Upstream{first, second})
	c := mcptest.Connect(t, mcptest.New, p.Server(), nil)
	if got := c.Names(); got != "own" {
		t.Errorf("listed %s", got)
	}
	c.Unknown("say")
	definitions, err := p.Definitions(t.Context())
	contains(t, fmt.Sprint(definitions.LeftOut, err), `the tool "say" is offered twice, by the servers "first" and "second"`)
	p.logged(t, "offered twice")
}

func TestFaultyUpstreamsAreRefused(t *testing.T) {
	for want, upstreams := range map[string][]proxy.Upstream{
		"no servers":             nil,
		"a name of its own":      {process("a"), process("a")},
		"either a command or":    {{Name: "a"}},
		"must start with http":   {{Name: "a", URL: "localhost:80/?key=hunter2"}},
		`must be "old" or "new"`: {{Name: "a", Command: []string{"a"}, Protocol: "2"}},
	} {
		_, err := proxy.New(upstreams, nil)
		contains(t, fmt.Sprint(err), want)
		lacks(t, fmt.Sprint(err), "hunter2")
	}
}
