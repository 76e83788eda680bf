// Package upstream is the client side of the proxy: it speaks JSON-RPC to one
// MCP server, on stdio or HTTP and in either protocol generation,
// keeps the connection up and bounds everything that the server can send.
//
// It does not use the SDK's client, which rounds numbers, drops the fields that
// it does not know and gives up after one line of junk.
package upstream

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"
)

// The limits on a server. docs/gateway.md states them.
const (
	MaxMessageBytes  = 16 << 20
	MaxSubscriptions = 1000

	maxEventBytes  = 1 << 20 // of a notification or a question
	maxQueuedBytes = 4 << 20 // of those that wait for one call's client
	maxListBytes   = 8 << 20
	maxListPages   = 1000

	defaultStartTimeout = 2 * time.Minute
	listTimeout         = 30 * time.Second
)

// Config says how to reach a server: by Command or by URL.
type Config struct {
	Command []string
	Env     map[string]string
	Dir     string

	URL     string
	Headers map[string]string

	// StartTimeout covers the greeting and the first list of tools. Zero is the default.
	StartTimeout time.Duration

	// OneClient says that all calls come from one client.
	OneClient bool
	// Capabilities are declared to a server of the old protocol, once for all callers.
	Capabilities json.RawMessage
	// OldVersion is the one to ask such a server for. The default is the latest.
	OldVersion string
	// LogLevel returns the level to set there, or "" to leave the server its own.
	LogLevel func() string
	// PreferOld chooses the old protocol for a server that speaks both.
	PreferOld bool
	// Room is shared by all of a proxy's servers.
	Room *Room
	// Logger already names the server.
	Logger *slog.Logger

	// link, if a test sets it, takes the place of the process or the network.
	link func(*Conn) link
}

func (c Config) isRemote() bool { return c.URL != "" }

var (
	// ErrNotSent wraps the error of a request that the server cannot have acted on.
	ErrNotSent = errors.New("the request was not sent")
	// ErrTooLarge is the error of a request whose reply passed MaxMessageBytes.
	ErrTooLarge = fmt.Errorf("the server sent a message of more than %d MiB", MaxMessageBytes>>20)
)

func notSent(cause error) error { return fmt.Errorf("%w: %w", ErrNotSent, cause) }
