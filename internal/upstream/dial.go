package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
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
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout, fmt.Errorf("no answer within %v", startTimeout))
	defer cancel()
	for {
		c := newConn(config, hooks)
		if !c.isStdio() {
			c.link = newHTTPLink(c)
		} else if err := startProcess(c); err != nil {
			return nil, err
		}
		err := c.greet(ctx)
		if err == nil {
			return c, nil
		}
		exited := c.isStdio() && c.ctx.Err() != nil
		c.close()
		if !exited || config.PreferOld {
			return nil, err
		}
		// Some old servers exit when their first message is not initialize.
		config.PreferOld = true
	}
}

func (c *Conn) greet(ctx context.Context) error {
	var discovery *Call
	discover := func(ctx context.Context) bool {
		if discovery == nil {
			discovery = c.start(Request{Method: methodDiscover}, true)
		}
		return c.discovered(ctx, discovery)
	}
	if !c.config.PreferOld {
		patience := discoverPatience
		if !c.isStdio() {
			patience = startTimeout
		}
		early, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		if discover(early) {
			return nil
		}
	}
	h, err := c.initialize(ctx)
	// A server that was only slow to start has answered both by now, or is about to.
	_, refused := errors.AsType[*jsonrpc.Error](err)
	patience := 100 * time.Millisecond
	if err != nil && (refused || !c.isStdio()) {
		patience = discoverPatience
	}
	if err != nil || discovery != nil {
		late, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		if discover(late) {
			return nil
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %s", methodInitialize, excerpt([]byte(err.Error())))
	}
	c.hello.Store(h)
	if err := c.link.send(ctx, nil, notification("notifications/initialized", nil)); err != nil {
		return fmt.Errorf("notifications/initialized: %w", err)
	}
	if h.Capabilities.Logging != nil { //nolint:staticcheck // deprecated, but servers still log
		// Each client's own level is applied on the way out. A server that
		// refuses keeps its default.
		brief, cancel := context.WithTimeout(ctx, discoverPatience)
		defer cancel()
		_, _ = c.Do(brief, Request{Method: "logging/setLevel", Params: rawjson.Object{{Key: "level", Value: rawjson.Quote("debug")}}})
	}
	return nil
}

// discovered waits for the answer to server/discover, and adopts the new
// protocol if it offers that.
func (c *Conn) discovered(ctx context.Context, discovery *Call) bool {
	if discovery.ctx.Err() != nil {
		return false
	}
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
	params := rawjson.Object{}.With("protocolVersion", rawjson.Quote(oldProtocol)).With("capabilities", c.config.Capabilities).With("clientInfo", clientInfo)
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
