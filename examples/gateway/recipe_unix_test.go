//go:build unix

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.yaml.in/yaml/v3"

	"github.com/mcpguard/mcpguard/examples/internal/exampletest"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
	"github.com/mcpguard/mcpguard/internal/test/testdb"
)

type recipeProbe struct {
	HTTPGet struct{ Path, Port string } `yaml:"httpGet"`
}

type recipeContainer struct {
	Args  []string
	Ports []struct {
		Name   string
		Number int `yaml:"containerPort"`
	}
	Liveness  recipeProbe `yaml:"livenessProbe"`
	Readiness recipeProbe `yaml:"readinessProbe"`
}

func (c recipeContainer) flag(name string) string { return c.Args[slices.Index(c.Args, name)+1] }

// A recipe has the parts of all the documents in the manual's manifest.
type recipe struct {
	Data map[string]string
	Spec struct {
		Template struct {
			Spec struct {
				Grace      int `yaml:"terminationGracePeriodSeconds"`
				Containers []recipeContainer
			}
		}
	}
}

func readRecipe(t *testing.T) (r recipe) {
	page, err := os.ReadFile("../../docs/operations.md")
	must(t, err)
	documents := yaml.NewDecoder(strings.NewReader(regexp.MustCompile("(?s)```yaml(.*?)```").FindStringSubmatch(string(page))[1]))
	for err := documents.Decode(&r); !errors.Is(err, io.EOF); err = documents.Decode(&r) {
		must(t, err)
	}
	return r
}

func TestTheRecipesPartsAgree(t *testing.T) {
	pod := readRecipe(t).Spec.Template.Spec
	c, addresses := pod.Containers[0], map[string]string{}
	for _, port := range c.Ports {
		addresses[port.Name] = fmt.Sprint("0.0.0.0:", port.Number)
	}
	for port, flag := range map[string]string{"mcp": "--http", c.Liveness.HTTPGet.Port: "--admin", c.Readiness.HTTPGet.Port: "--admin"} {
		if addresses[port] != c.flag(flag) {
			t.Errorf("the port %s is %s, and %s is %s", port, addresses[port], flag, c.flag(flag))
		}
	}
	drain, err := time.ParseDuration(c.flag("--drain"))
	must(t, err)
	if time.Duration(pod.Grace)*time.Second < drain+3*time.Second {
		t.Errorf("a grace period of %d s cuts a drain of %v short", pod.Grace, drain)
	}
}

// A service is a client's way to the replicas. As in Kubernetes, it chooses one for each connection.
type service struct {
	token     string
	replica   atomic.Value // an address
	transport http.Transport
}

func (s *service) dial(ctx context.Context, network, _ string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, network, s.replica.Load().(string))
}

func (s *service) sendTo(log *exampletest.Log) {
	s.replica.Store(strings.TrimPrefix(log.URL("listening on"), "http://"))
}

func (s *service) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Header.Set("Authorization", "Bearer "+s.token)
	return s.transport.RoundTrip(req)
}

func TestARollingUpdateUnderTheRecipeLosesNoCall(t *testing.T) {
	t.Parallel()
	r, s, orders := readRecipe(t), newSite(t, ""), mcptest.NewServer(nil)
	arrived, release := make(chan struct{}), make(chan struct{})
	mcp.AddTool(orders, &mcp.Tool{Name: "read"}, func(ctx context.Context, _ *mcp.CallToolRequest, in map[string]bool) (*mcp.CallToolResult, any, error) {
		if in["slow"] {
			close(arrived)
			select {
			case <-release:
			case <-ctx.Done():
			}
		}
		return &mcp.CallToolResult{}, nil, nil
	})
	upstream := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return orders }, nil))
	t.Cleanup(upstream.Close)
	way := &service{token: rand.Text()}
	way.transport.DialContext, way.transport.MaxIdleConnsPerHost = way.dial, 1
	s.env = append(s.env, "ORDERS_URL="+upstream.URL, "REDIS_URL=redis://"+testdb.Redis(t).Addr(), "AGENT_TOKEN="+way.token, "AUDIT_KEY="+rand.Text()+rand.Text())
	s.write("mcpguard.yaml", r.Data["mcpguard.yaml"])
	container := r.Spec.Template.Spec.Containers[0]
	start := func() (*exec.Cmd, *exampletest.Log) {
		onLoopback := regexp.MustCompile(`0\.0\.0\.0:\d+`).ReplaceAllString(strings.Join(container.Args, " "), "127.0.0.1:0")
		cmd, log := s.serveBeside(strings.Fields(onLoopback)...)
		exampletest.AwaitPage(t, log.AdminURL()+container.Readiness.HTTPGet.Path, "200 ok")
		return cmd, log
	}
	old, oldLog := start()
	_, newLog := start()

	way.sendTo(oldLog)
	c := mcptest.Dial(t, mcptest.HTTP, &mcp.StreamableClientTransport{Endpoint: oldLog.URL("listening on"), HTTPClient: &http.Client{Transport: way}}, nil)
	slow := make(chan struct{})
	go func() {
		defer close(slow)
		c.OK("read", `{"slow":true}`)
	}()
	<-arrived
	must(t, old.Process.Signal(syscall.SIGTERM))
	exampletest.AwaitPage(t, oldLog.AdminURL()+container.Readiness.HTTPGet.Path, "503 not ready: draining")
	s.equal(exampletest.Get(oldLog.AdminURL()+container.Liveness.HTTPGet.Path), "200 ok")
	c.OK("read", `{}`) // before the service has learned of it
	way.sendTo(newLog)
	c.OK("read", `{}`) // perhaps on the one idle connection
	c.OK("read", `{}`)
	s.contains(newLog.AuditRecords(), `"phase":"end"`)
	close(release)
	<-slow
	must(t, old.Wait())
	c.OK("read", `{}`)

	for _, log := range []*exampletest.Log{oldLog, newLog} {
		s.allJSON(log.String())
		s.write("kept", log.AuditRecords())
		s.run(0, "verify-audit", "kept")
	}
	s.equal(strings.Count(oldLog.AuditRecords()+newLog.AuditRecords(), `"phase":"end"`), 5)
}

// The drain is longer than the program's life after a signal is by default.
func TestTheExitWaitsForTheDrain(t *testing.T) {
	t.Parallel()
	s := newSite(t, oneOffice+"audit: stderr\ntools: {block: {}}")
	cmd, log := s.serveBeside("--http", ":0", "--drain", "5s")
	c := mcptest.Dial(t, mcptest.HTTP, mcptest.HTTPTransport(log.URL("listening on"), nil), nil)
	go func() { _, _ = c.Try("block", `{}`) }()
	s.eventually("the call runs", func() bool { return s.read("ledger") != "" })
	must(t, cmd.Process.Signal(syscall.SIGTERM))
	must(t, cmd.Wait())
	s.contains(log.AuditRecords(), `"phase":"end"`)
}

func TestTheDockerfilesBuildTheirPrograms(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"gateway", "dbserver"} {
		dockerfile, err := os.ReadFile(filepath.Join("..", name, "Dockerfile"))
		must(t, err)
		step := regexp.MustCompile(`(?m)^RUN (.*go build.*)`).FindStringSubmatch(string(dockerfile))[1]
		// With -trimpath every package would be compiled afresh.
		step = strings.NewReplacer("/out/", `"$OUT"/`, " -trimpath", "").Replace(step)
		cmd := exec.Command("sh", "-c", step+` && "$OUT"/`+name+" version")
		cmd.Dir, cmd.Env = "../..", append(os.Environ(), "OUT="+t.TempDir(), "VERSION=v1.2.3")
		if output, err := cmd.CombinedOutput(); err != nil || !strings.HasPrefix(string(output), name+" v1.2.3 ") {
			t.Errorf("%s: %v\n%s", step, err, output)
		}
	}
}
