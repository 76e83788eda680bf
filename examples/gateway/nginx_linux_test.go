package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/test/mcptest"
	"github.com/mcpguard/mcpguard/internal/test/testenv"
)

// Apart from its files, this nginx has its defaults: it buffers, and speaks HTTP/1.0 to the gateway.
const nginxConf = `daemon off; master_process off; pid nginx.pid;
events {}
http {
	access_log off;
	client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
	server {
		listen %s;
		location / { proxy_pass %s; %s }
	}
}`

const (
	publicHost = "proxy_set_header Host $host;"
	publicURL  = "http://mcp.example.com:8443/mcp"
)

// behindNginx returns a transport that reaches the gateway through nginx, whatever host a URL names.
func (s *site) behindNginx(gateway, directives string) http.RoundTripper {
	s.Helper()
	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(s, err)
	addr := free.Addr().String()
	must(s, free.Close())
	s.write("nginx.conf", fmt.Sprintf(nginxConf, addr, gateway, directives))
	nginx := s.log.Capture(exec.Command(testenv.Program(s, "nginx"), "-e", "stderr", "-p", s.dir, "-c", filepath.Join(s.dir, "nginx.conf")))
	nginx.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(s, nginx.Start())
	s.Cleanup(func() {
		_ = nginx.Process.Kill()
		_ = nginx.Wait()
	})
	s.eventually("nginx listens", func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
	return &http.Transport{DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, addr)
	}}
}

func TestACallIsConfirmedThroughNginx(t *testing.T) {
	t.Parallel()
	for name, directives := range map[string]string{"its defaults": "", "the public Host": publicHost} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, oneOffice+twoCallers+"tools: {refund: {confirm: true}}")
			_, url := s.listen()
			through := &http.Client{Timeout: 30 * time.Second, Transport: signedIn{ann, s.behindNginx(url, directives)}}
			for i, link := range []mcptest.Link{stateful, mcptest.HTTP} {
				c := mcptest.Dial(t, link, &mcp.StreamableClientTransport{Endpoint: publicURL, HTTPClient: through}, &mcptest.Options{ClientOptions: mcp.ClientOptions{
					ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
						s.equal(strings.Count(s.read("ledger"), "refund"), i)
						return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"approve": true}}, nil
					},
				}})
				s.equal(c.OK("refund", `{"cents":5}`), `{"cents":5}`)
				s.equal(strings.Count(s.read("ledger"), "refund"), i+1)
			}
		})
	}
}

func TestWithoutCallersThePublicHostIsRefused(t *testing.T) {
	t.Parallel()
	s := newSite(t, oneOffice+"tools: {read: {}}")
	_, url := s.listen()
	c := &rawClient{site: s, url: publicURL, transport: s.behindNginx(url, publicHost)}
	response := c.send(t.Context(), callBody(1, "read", `{}`))
	defer response.Body.Close()
	s.equal(response.StatusCode, http.StatusForbidden)
	s.contains(bodyOf(response), `the Host "mcp.example.com"`, "add callers")
	s.equal(s.read("ledger"), "")
}
