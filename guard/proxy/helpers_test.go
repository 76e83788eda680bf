package proxy_test

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/proxy"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

var stateful = mcptest.Link{Transport: mcptest.Stateful, Protocol: mcptest.Old.Protocol}

// process is a server that the test binary plays: "sdk", or a fault of upstreamtest.Serve.
func process(kind string) proxy.Upstream {
	self, _ := os.Executable()
	return proxy.Upstream{Name: kind, Command: []string{self}, Env: map[string]string{"TEST_SERVER": kind, "GORACE": "atexit_sleep_ms=0"}}
}

// sdkUpstream is sdkServer behind a link.
func sdkUpstream(t *testing.T, link mcptest.Link) proxy.Upstream {
	u := process("sdk")
	if link.Transport != mcptest.Stdio {
		server := sdkServer()
		u = proxy.Upstream{Name: "sdk", URL: mcptest.Serve(t, link, func() *mcp.Server { return server }), Headers: map[string]string{"Authorization": "Bearer own"}}
	} else if link == mcptest.Old {
		u.Protocol = proxy.OldProtocol
	}
	return u
}

type running struct {
	*proxy.Proxy
	log *mcptest.Log
}

func start(t *testing.T, upstreams []proxy.Upstream, guards ...guard.Guard) running {
	return startWith(t, proxy.Options{}, upstreams, guards...)
}

func startWith(t *testing.T, opts proxy.Options, upstreams []proxy.Upstream, guards ...guard.Guard) running {
	t.Helper()
	log := &mcptest.Log{}
	opts.Logger = log.Logger()
	p, err := proxy.New(upstreams, &opts, append(guards, guard.Configure(guard.Options{Logger: opts.Logger}))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if _ = p.Close(); t.Failed() {
			t.Log(log)
		}
	})
	return running{p, log}
}

func one(u proxy.Upstream) []proxy.Upstream { return []proxy.Upstream{u} }

// eachPair runs test for both generations and transports of server, with both generations of client.
func eachPair(t *testing.T, test func(t *testing.T, server proxy.Upstream, client mcptest.Link)) {
	t.Parallel()
	for _, server := range []mcptest.Link{mcptest.Old, mcptest.New, stateful, mcptest.HTTP} {
		for _, client := range []mcptest.Link{stateful, mcptest.HTTP} {
			t.Run(fmt.Sprintf("server %v, client %v", server, client.Protocol), func(t *testing.T) {
				t.Parallel()
				test(t, sdkUpstream(t, server), client)
			})
		}
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never happened: %s", what)
		}
	}
}

func (p running) logged(t *testing.T, want string) {
	t.Helper()
	eventually(t, "the log says "+want, func() bool { return strings.Contains(p.log.String(), want) })
}

func contains(t *testing.T, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("%q is missing from %.2000s", want, got)
		}
	}
}

func lacks(t *testing.T, got string, unwanted ...string) {
	t.Helper()
	for _, text := range unwanted {
		if strings.Contains(got, text) {
			t.Errorf("%q is in %.2000s", text, got)
		}
	}
}

// person answers every question with a name, and writes the questions to asked.
func person(name string, asked *mcptest.Log) *mcptest.Options {
	return &mcptest.Options{Token: name, ClientOptions: mcp.ClientOptions{
		ElicitationHandler: func(_ context.Context, req *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			fmt.Fprintln(asked, req.Params.Message, req.Params.Meta)
			if !strings.HasPrefix(req.Params.Message, "The server") {
				return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"approve": true}}, nil
			}
			return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"name": name}}, nil
		},
	}}
}

// censor replaces a word in all that goes back.
var censor = guard.Results("censor", func(_ context.Context, _ *guard.Call, reply *guard.Reply) error {
	return reply.EditText(func(text string) string { return strings.ReplaceAll(text, "secret", "[cut]") })
})

// rawClient returns a function that sends a request of the new protocol and
// returns the reply's bytes, which the SDK's client would change.
func rawClient(t *testing.T, p running) func(method, params string) string {
	ours, theirs := net.Pipe()
	t.Cleanup(func() { _ = ours.Close() })
	if _, err := p.Server().Connect(t.Context(), &mcp.IOTransport{Reader: theirs, Writer: theirs}, nil); err != nil {
		t.Fatal(err)
	}
	replies, id := bufio.NewReader(ours), 0
	return func(method, params string) string {
		t.Helper()
		id++
		fmt.Fprintf(ours, `{"jsonrpc":"2.0","id":%d,"method":%q,"params":{%s"_meta":{%q:"2026-07-28",%q:{"elicitation":{}}}}}`+"\n",
			id, method, params, mcp.MetaKeyProtocolVersion, mcp.MetaKeyClientCapabilities)
		reply, err := replies.ReadString('\n')
		if err != nil {
			t.Fatal(err)
		}
		return reply
	}
}

// saying is the arguments that make upstreamtest.Serve answer with result.
func saying(result string) string {
	return asJSON(map[string]string{"line": `{"jsonrpc":"2.0","id":$ID,"result":` + result + `}`})
}

const hello = `{"content":[{"type":"text","text":"hello"}]}`
