// Package mcptest connects the SDK's real client to a server, over every
// transport and protocol version, for guardtest and this module's own tests.
package mcptest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A Link is a transport and a protocol version.
type Link struct{ Transport, Protocol string }

// The transports. Stdio is the SDK's stdio framing over pipes.
const (
	Stdio     = "stdio"
	Stateful  = "stateful"
	Stateless = "stateless"
)

// One link for each protocol generation, and one with bearer tokens.
var (
	Old  = Link{Stdio, "2025-11-25"}
	New  = Link{Stdio, "2026-07-28"}
	HTTP = Link{Stateless, New.Protocol}
)

// Links is every combination that the SDK serves.
var Links = []Link{
	{Stdio, "2025-06-18"}, Old, New,
	{Stateful, "2025-06-18"}, {Stateful, Old.Protocol},
	{Stateless, "2025-06-18"}, {Stateless, Old.Protocol}, HTTP,
}

// CanAsk reports whether a question can reach the client over the link.
func (l Link) CanAsk() bool { return l.Transport != Stateless || l.Protocol == New.Protocol }

// Each runs test as a subtest for every link.
func Each(t *testing.T, test func(*testing.T, Link)) {
	for _, link := range Links {
		t.Run(link.Transport+"/"+link.Protocol, func(t *testing.T) { test(t, link) })
	}
}

// NewServer returns a server with no tools.
func NewServer(opts *mcp.ServerOptions) *mcp.Server {
	return mcp.NewServer(&mcp.Implementation{Name: "test", Version: "1"}, opts)
}

// Options describes a client.
type Options struct {
	mcp.ClientOptions
	// Token is sent over HTTP as a bearer token: "subject" or "subject:scope,scope".
	Token string
	// Info, if set, is what the server that Connect starts makes of Token.
	Info *auth.TokenInfo
	// Header is sent with every HTTP request.
	Header http.Header
}

// verifier accepts any token, or with Info only this client's.
func (o *Options) verifier() auth.TokenVerifier {
	return func(_ context.Context, token string, _ *http.Request) (*auth.TokenInfo, error) {
		subject, scopes, _ := strings.Cut(token, ":")
		info := auth.TokenInfo{UserID: subject, Scopes: strings.Split(scopes, ",")}
		if o != nil && o.Info != nil {
			if token != o.Token {
				return nil, auth.ErrInvalidToken
			}
			info = *o.Info
		}
		info.Expiration = time.Now().Add(time.Hour)
		return &info, nil
	}
}

// A Client is a session that ends with its test.
type Client struct {
	*mcp.ClientSession
	tb testing.TB
}

// Connect returns a client of server. opts may be nil.
func Connect(tb testing.TB, link Link, server *mcp.Server, opts *Options) *Client {
	tb.Helper()
	if link.Transport != Stdio {
		return Dial(tb, link, HTTPTransport(serve(tb, link, func() *mcp.Server { return server }, opts), opts), opts)
	}
	serverIn, clientOut := io.Pipe()
	clientIn, serverOut := io.Pipe()
	session, err := server.Connect(context.Background(), &mcp.IOTransport{Reader: serverIn, Writer: serverOut}, nil)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = session.Close() })
	return Dial(tb, link, &mcp.IOTransport{Reader: clientIn, Writer: clientOut}, opts)
}

// Serve serves HTTP on loopback, accepting any bearer token or none, and returns the URL.
func Serve(tb testing.TB, link Link, server func() *mcp.Server) string {
	return serve(tb, link, server, nil)
}

func serve(tb testing.TB, link Link, server func() *mcp.Server, opts *Options) string {
	open := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server() },
		&mcp.StreamableHTTPOptions{Stateless: link.Transport == Stateless})
	verified := auth.RequireBearerToken(opts.verifier(), nil)(open)
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "" || opts != nil && opts.Token == "" {
			open.ServeHTTP(w, r)
		} else {
			verified.ServeHTTP(w, r)
		}
	}))
	tb.Cleanup(s.Close)
	return s.URL
}

// HTTPTransport returns a transport to url that sends the token and headers of opts, if any.
func HTTPTransport(url string, opts *Options) mcp.Transport {
	transport := &mcp.StreamableClientTransport{Endpoint: url}
	if opts != nil {
		transport.HTTPClient = &http.Client{Transport: credentials{opts.Token, opts.Header}}
	}
	return transport
}

type credentials struct {
	token  string
	header http.Header
}

func (c credentials) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	for name, values := range c.header {
		r.Header[http.CanonicalHeaderKey(name)] = values
	}
	if c.token != "" {
		r.Header.Set("Authorization", "Bearer "+c.token)
	}
	return http.DefaultTransport.RoundTrip(r)
}

// Dial connects over transport, and checks that the link's protocol was agreed.
func Dial(tb testing.TB, link Link, transport mcp.Transport, opts *Options) *Client {
	tb.Helper()
	if opts == nil {
		opts = &Options{}
	}
	client := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, &opts.ClientOptions)
	session, err := client.Connect(context.Background(), transport, &mcp.ClientSessionOptions{ProtocolVersion: link.Protocol})
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = session.Close() })
	if got := session.InitializeResult().ProtocolVersion; got != link.Protocol {
		tb.Fatalf("agreed on protocol %s, want %s", got, link.Protocol)
	}
	return &Client{session, tb}
}

// Try calls a tool with arguments exactly as they are written.
func (c *Client) Try(tool, arguments string) (*mcp.CallToolResult, error) {
	return c.CallTool(c.tb.Context(), &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)})
}

// Call is Try, and fails the test on a protocol error.
func (c *Client) Call(tool, arguments string) *mcp.CallToolResult {
	c.tb.Helper()
	result, err := c.Try(tool, arguments)
	if err != nil {
		c.tb.Fatalf("%s %.200s: %v", tool, arguments, err)
	}
	return result
}

// OK is Call, and also fails the test on a tool error. It returns the text.
func (c *Client) OK(tool, arguments string) string {
	c.tb.Helper()
	result := c.Call(tool, arguments)
	if result.IsError || result.NeedsInput() {
		c.tb.Fatalf("%s %.200s did not succeed: %s", tool, arguments, Text(result))
	}
	return Text(result)
}

// Unknown fails the test unless calling the tool gives the unknown-tool error.
func (c *Client) Unknown(tool string) {
	c.tb.Helper()
	_, err := c.Try(tool, `{}`)
	if !IsUnknown(err, tool) {
		c.tb.Fatalf("%s: got %v, want the error of an unknown tool", tool, err)
	}
}

// IsUnknown reports whether err is exactly the error for a tool that never existed.
func IsUnknown(err error, tool string) bool {
	e, ok := errors.AsType[*jsonrpc.Error](err)
	return ok && e.Code == jsonrpc.CodeInvalidParams && e.Message == "unknown tool "+strconv.Quote(tool) && e.Data == nil
}

// Names lists the tools, joined by spaces.
func (c *Client) Names() string {
	c.tb.Helper()
	var names []string
	for tool, err := range c.Tools(c.tb.Context(), nil) {
		if err != nil {
			c.tb.Fatal(err)
		}
		names = append(names, tool.Name)
	}
	return strings.Join(names, " ")
}

// Text joins the text of a result.
func Text(result *mcp.CallToolResult) string {
	var b strings.Builder
	for _, content := range result.Content {
		if text, ok := content.(*mcp.TextContent); ok {
			b.WriteString(text.Text)
		}
	}
	return b.String()
}

// A Log collects what is written to it, from any goroutine.
type Log struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// Logger returns a logger that writes to l.
func (l *Log) Logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }
