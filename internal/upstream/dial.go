package upstream

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/json/rawjson"
	"github.com/mcpguard/mcpguard/internal/mcp/wire"
)

const (
	methodInitialize = "initialize"
	methodDiscover   = "server/discover"
	oldProtocol      = "2025-11-25"
	// discoverPatience is how long server/discover goes unanswered before
	// initialize follows it. Some old servers ignore what they do not know.
	discoverPatience = 2 * time.Second
)

// A hello is the result of initialize or server/discover.
type hello struct {
	ProtocolVersion   string                 `json:"protocolVersion"`
	SupportedVersions []string               `json:"supportedVersions"`
	Capabilities      mcp.ServerCapabilities `json:"capabilities"`
	Instructions      string                 `json:"instructions"`
}

// dial connects and agrees on a protocol.
func dial(ctx context.Context, config Config, hooks Hooks) (*Conn, error) {
	if config.isRemote() {
		return dialRemote(ctx, config, hooks)
	}
	c, err := connect(ctx, config, hooks, startProcess)
	if errors.Is(err, errExited) && !config.PreferOld {
		// Some old servers exit when their first message is not initialize.
		config.PreferOld = true
		return connect(ctx, config, hooks, startProcess)
	}
	return c, err
}

// dialRemote falls back on the transport of 2024 as the specification says.
func dialRemote(ctx context.Context, config Config, hooks Hooks) (*Conn, error) {
	c, err := connect(ctx, config, hooks, openStreamable)
	if !hasStatus(err, http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed) {
		return c, err
	}
	config.PreferOld = true
	c, sseErr := connect(ctx, config, hooks, openSSE)
	if errors.Is(sseErr, errNoEndpoint) {
		return nil, err
	}
	if sseErr != nil {
		return nil, fmt.Errorf("on the HTTP+SSE transport of 2024: %w", sseErr)
	}
	return c, nil
}

// connect greets a server over the link that open gives the connection.
func connect(ctx context.Context, config Config, hooks Hooks, open func(context.Context, *Conn) error) (*Conn, error) {
	c := newConn(config, hooks)
	if config.link != nil {
		c.link = config.link(c)
	} else if err := open(ctx, c); err != nil {
		c.cancel(err)
		return nil, err
	}
	if err := c.greet(ctx); err != nil {
		if cause := context.Cause(c.ctx); errors.Is(cause, errExited) {
			err = failedAt(methodInitialize, cause)
		}
		c.close()
		return nil, err
	}
	return c, nil
}

// greet tries the preferred protocol first, and then the other.
func (c *Conn) greet(ctx context.Context) error {
	var discovery *Call
	if !c.config.PreferOld {
		patience := discoverPatience
		if c.config.isRemote() {
			patience = listTimeout // HTTP has a response for every request
		}
		discovery = c.discover()
		if c.discovered(ctx, discovery, patience) {
			return nil
		}
	}
	h, err := c.initialize(ctx)
	if err == nil {
		// A server that was only slow to start has answered both by now, or is about to.
		if discovery != nil && c.discovered(ctx, discovery, 100*time.Millisecond) {
			return nil
		}
		return c.adoptOld(ctx, h)
	}
	if discovery == nil {
		discovery = c.discover()
	}
	if c.discovered(ctx, discovery, discoverPatience) {
		return nil
	}
	return failedAt(methodInitialize, err)
}

func (c *Conn) adoptOld(ctx context.Context, h *hello) error {
	c.hello.Store(h)
	if err := c.link.send(ctx, nil, notification("notifications/initialized", nil)); err != nil {
		return fmt.Errorf("notifications/initialized: %w", err)
	}
	c.SetLogLevel(ctx)
	return nil
}

func (c *Conn) discover() *Call { return c.start(Request{Method: methodDiscover}, true) }

// discovered waits for the answer to server/discover, and adopts the new
// protocol if it offers that.
func (c *Conn) discovered(ctx context.Context, discovery *Call, patience time.Duration) bool {
	if discovery.ctx.Err() != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	event, err := discovery.Next(ctx)
	if err != nil {
		return false
	}
	discovery.stop()
	var h hello
	if event.Err != nil || json.Unmarshal(event.Body, &h) != nil || !slices.Contains(h.SupportedVersions, wire.NewProtocol) {
		return false
	}
	h.ProtocolVersion = wire.NewProtocol
	c.hello.Store(&h)
	return true
}

func (c *Conn) initialize(ctx context.Context) (*hello, error) {
	params := rawjson.Object{}.With("protocolVersion", rawjson.Quote(cmp.Or(c.config.OldVersion, oldProtocol))).With("capabilities", c.config.Capabilities).With("clientInfo", clientInfo)
	result, err := c.Do(ctx, Request{Method: methodInitialize, Params: params})
	if err != nil {
		return nil, err
	}
	var h hello
	if err := json.Unmarshal(result, &h); err != nil {
		return nil, err
	}
	if h.ProtocolVersion >= wire.NewProtocol || !slices.Contains(mcp.SupportedProtocolVersions(), h.ProtocolVersion) {
		return nil, fmt.Errorf("the protocol version %q is not supported", h.ProtocolVersion)
	}
	return &h, nil
}
