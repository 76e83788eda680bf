package clients

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/auth"
)

func TestWithoutATokenAProxysRemoteClientsAreRefused(t *testing.T) {
	site := httptest.NewServer(Handler(newWorkshop().Server))
	defer site.Close()
	for header, served := range map[string]bool{
		"X-Forwarded-For: 203.0.113.7":               false,
		"X-Forwarded-For: 127.0.0.1, 203.0.113.7":    false,
		"X-Real-IP: 2001:db8::7":                     false,
		`Forwarded: proto=https;For="[2001:db8::7]"`: false,
		"Forwarded: for=127.0.0.1, for=unknown":      false,
		"X-Forwarded-For: ::1, ::ffff:127.0.0.1":     true,
		`Forwarded: for="[::1]:4711";host=localhost`: true,
	} {
		r, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, site.URL, strings.NewReader(request(1, "ping", "{}")))
		r.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"*/*"}}
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Set(name, value)
		response, err := site.Client().Do(r)
		if err != nil {
			t.Fatal(err)
		}
		_ = response.Body.Close()
		if (response.StatusCode == http.StatusOK) != served {
			t.Errorf("%s: got status %d", header, response.StatusCode)
		}
	}
}

func TestWhichHostsAndOriginsAreServed(t *testing.T) {
	open := Handler(newWorkshop().Server)
	verified := auth.RequireBearerToken(func(context.Context, string, *http.Request) (*auth.TokenInfo, error) {
		return &auth.TokenInfo{UserID: "ann"}, nil
	}, &auth.RequireBearerTokenOptions{AllowMissingExpiration: true})(open)
	urls := map[bool]string{}
	for withCallers, handler := range map[bool]http.Handler{false: open, true: verified} {
		site := httptest.NewUnstartedServer(nil)
		site.Config = NewServer(handler)
		site.Start()
		t.Cleanup(site.Close)
		urls[withCallers] = site.URL
	}
	for _, c := range []struct {
		callers                  bool
		host, origin, from, want string
	}{
		{host: "LocalHost:1", want: `"result"`},
		{host: "[::1]:1", want: `"result"`},
		{host: "mcp.example.com", want: "add callers"},
		{host: "localhost.example.com", origin: "http://localhost.example.com", from: "same-origin", want: "add callers"},
		{host: "localhost", origin: "http://localhost:3000", want: "cross-origin"},
		{callers: true, host: "mcp.example.com", want: `"result"`},
		{callers: true, host: "mcp.example.com", origin: "https://mcp.example.com:8443", want: `"result"`},
		{callers: true, host: "127.0.0.1:1", origin: "https://mcp.example.com", from: "same-origin", want: `"result"`},
		{callers: true, host: "127.0.0.1:1", origin: "https://mcp.example.com", want: "must pass on the Host"},
		{callers: true, host: "mcp.example.com", origin: "https://mcp.example.com:8443", from: "same-site", want: "cross-origin"},
		{callers: true, host: "mcp.example.com", origin: "https://example.org", want: "cross-origin"},
		{callers: true, host: "mcp.example.com", origin: "null", want: "cross-origin"},
	} {
		r, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, urls[c.callers], strings.NewReader(request(1, "ping", "{}")))
		r.Host = c.host
		r.Header = http.Header{
			"Content-Type": {"application/json"}, "Accept": {"*/*"}, "Origin": {c.origin}, "Sec-Fetch-Site": {c.from},
			"Authorization": {"Bearer token"}, // which counts only where it is verified
		}
		response, err := http.DefaultClient.Do(r)
		if err != nil {
			t.Fatal(err)
		}
		if got := (incoming{ReadCloser: response.Body}).text(); !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %s", c, got)
		}
		_ = response.Body.Close()
	}
}
