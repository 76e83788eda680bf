package main

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/mcpguard/mcpguard/examples/internal/exampletest"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
	"github.com/mcpguard/mcpguard/internal/test/testdb"
)

// serveOnStdio starts a gateway with flags, and connects to it.
func (s *site) serveOnStdio(flags ...string) *mcptest.Client {
	cmd := s.log.Capture(s.command(flags...))
	return mcptest.Dial(s, mcptest.New, &mcp.CommandTransport{Command: cmd}, nil)
}

// serveBeside starts a gateway with flags and a log of its own.
func (s *site) serveBeside(flags ...string) (*exec.Cmd, *exampletest.Log) {
	log := exampletest.NewLog(s)
	cmd := log.Capture(s.command(flags...))
	must(s, cmd.Start())
	s.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return cmd, log
}

func (s *site) allJSON(log string) {
	s.Helper()
	s.contains(log, "}\n")
	for line := range strings.Lines(log) {
		if !strings.HasPrefix(line, "{") || !json.Valid([]byte(line)) {
			s.Errorf("not JSON: %.300s", line)
		}
	}
}

func TestMetrics(t *testing.T) {
	t.Parallel()
	s := newSite(t, oneOffice+"tools: {read: {}, refund: {when: args.cents < 100}}")
	c := s.serveOnStdio("--admin", ":0")
	c.OK("read", `{}`)
	c.Call("refund", `{"cents":500}`)
	for i := range 20 {
		c.Unknown(fmt.Sprint("invented", i))
	}
	c.Unknown("post")

	s.contains(s.log.AdminURL(), "http://127.0.0.1:")
	page := strings.TrimPrefix(exampletest.Get(s.log.AdminURL()+"/metrics"), "200 ") + "\n"
	problems, err := promlint.New(strings.NewReader(page)).Lint()
	must(t, err)
	s.equal(fmt.Sprint(problems), "[]")
	s.contains(page,
		`mcpguard_calls_total{gen_ai_tool_name="read",mcpguard_outcome="ok"} 1`,
		`mcpguard_refusals_total{gen_ai_tool_name="refund",mcpguard_code="`,
		`mcpguard_refusals_total{mcpguard_code="unknown_tool",`,
		`mcp_server_operation_duration_seconds_count{`, "go_goroutines ")
	s.equal(strings.Count(page, "mcpguard_calls_total{"), 4)
	s.equal(strings.Contains(page, "invented") || strings.Contains(page, `"post"`), false)
}

func TestNotReadyWhileAFileIsBroken(t *testing.T) {
	t.Parallel()
	s := newSite(t, oneOffice+"pins: tools.lock\ntools: {read: {rate: 100/minute}}")
	s.run(0, "pin")
	c := s.serveOnStdio("--admin", ":0")
	admin := s.log.AdminURL()
	for _, name := range []string{"mcpguard.yaml", "tools.lock"} {
		sound := s.read(name)
		exampletest.AwaitPage(t, admin+"/readyz", "200 ok")
		s.write(name, "{half")
		exampletest.AwaitPage(t, admin+"/readyz", "503 not ready: the policy is broken")
		s.equal(exampletest.Get(admin+"/healthz"), "200 ok")
		s.write(name, sound)
	}
	exampletest.AwaitPage(t, admin+"/readyz", "200 ok")
	s.eventually("the tool is back", func() bool { return c.Names() == "read" })
	c.OK("read", `{}`)
	if runtime.GOOS != "windows" {
		must(t, os.Remove(filepath.Join(s.dir, "mcpguard.yaml.state.db")))
		exampletest.AwaitPage(t, admin+"/readyz", "503 not ready: the state is unreachable")
	}
}

// deadRedis returns an address that hangs up on all.
func deadRedis(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = conn.Close()
		}
	}()
	return listener.Addr().String()
}

func TestNotReadyWithoutRedis(t *testing.T) {
	t.Parallel()
	s := newSite(t, oneOffice+"state: redis://:a-test-password@"+deadRedis(t)+"\ntools: {read: {rate: 100/minute}}")
	s.serveOnStdio("--admin", ":0", "--log-format", "json", "--log-level", "debug")
	s.equal(exampletest.Get(s.log.AdminURL()+"/readyz"), "503 not ready: the state is unreachable")
	s.eventually("the log says why", func() bool { return strings.Contains(s.log.String(), `the state is unreachable","error":`) })
	s.equal(strings.Contains(s.log.String(), "a-test-password"), false)
	s.allJSON(s.log.String())
}

func TestARedisThatMayEvictIsReadyOnlyForRates(t *testing.T) {
	t.Parallel()
	addr := testdb.Redis(t, "--maxmemory", "100mb", "--maxmemory-policy", "allkeys-lru").Addr()
	for rule, want := range map[string]string{"private: true": "503 not ready: the state is unreachable", "rate: 100/minute": "200 ok"} {
		s := newSite(t, oneOffice+"state: redis://"+addr+"\ntools: {read: {"+rule+"}}")
		c := s.serveOnStdio("--admin", ":0")
		exampletest.AwaitPage(t, s.log.AdminURL()+"/readyz", want)
		s.equal(c.Call("read", `{}`).IsError, want != "200 ok")
	}
}

func TestNotReadyWithoutOneNodeOfACluster(t *testing.T) {
	t.Parallel()
	nodes := testdb.RedisSetup{}.Cluster(t, 2, 0)
	s := newSite(t, oneOffice+"state: redis://"+nodes[0].Addr()+"\ntools: {read: {rate: 100/minute}}")
	s.serveOnStdio("--admin", ":0")
	exampletest.AwaitPage(t, s.log.AdminURL()+"/readyz", "200 ok")
	nodes[1].Crash()
	exampletest.AwaitPage(t, s.log.AdminURL()+"/readyz", "503 not ready: the state is unreachable")
}

func TestReadyOnceEachServerWasTried(t *testing.T) {
	t.Parallel()
	slow := newSite(t, `servers: {slow: {command: ["${SELF}", play, idle]}}`+"\ntools: {}")
	_, log := slow.serveBeside("--http", ":0", "--admin", ":0")
	slow.equal(exampletest.Get(log.AdminURL()+"/readyz"), "503 not ready: the servers are starting")

	down := newSite(t, "servers: {gone: {command: [no-such-server]}}\ntools: {}")
	_, log = down.serveBeside("--http", ":0", "--admin", ":0")
	exampletest.AwaitPage(t, log.AdminURL()+"/readyz", "200 ok")
}

func TestFaultsInTheFlagsAreLoggedAsAsked(t *testing.T) {
	t.Parallel()
	s := newSite(t, oneOffice+"tools: {}")
	s.write("text", "no certificate")
	for flags, want := range map[string]string{
		"--admin 127.0.0.1:x":                      "--admin: ",
		"--drain -1s":                              "--drain is negative",
		"--http :0 --tls-cert text":                "go together",
		"--tls-cert text --tls-key text":           "needs --http",
		"--http :0 --tls-cert text --tls-key gone": "--tls-cert: text is not in the PEM format",
		"chekc": "unknown command",
	} {
		log := s.run(1, append(strings.Fields(flags), "--log-format", "JSON")...)
		s.contains(log, want)
		s.allJSON(log)
		s.equal(strings.Contains(log, "listening"), false)
	}
	s.equal(s.run(0, "--help"), "")
	s.contains(s.run(0, "version"), "gateway ", runtime.Version())
}
