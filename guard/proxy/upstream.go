package proxy

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/mcpguard/mcpguard/internal/upstream"
)

// An Upstream is a server behind the proxy: a Command or a URL.
type Upstream struct {
	// Name is what logs and the server's questions call it.
	Name string

	// Command is a program that serves on stdio, and its arguments. It runs in
	// Dir, with Env and little else of the proxy's environment.
	Command []string
	Env     map[string]string
	Dir     string

	// URL is an endpoint of Streamable HTTP, or of the HTTP+SSE of 2024. It gets Headers, and none of a caller's.
	URL     string
	Headers map[string]string

	// Prefix goes before the names of its tools and prompts. A name belongs to the
	// servers with the longest prefix that it begins with, and no other can offer it.
	Prefix string
	// AllowSampling lets it use the client's model, and AllowRoots list the client's roots.
	AllowSampling, AllowRoots bool
	// Protocol chooses the generation for a server that speaks both.
	Protocol Protocol
	// StartTimeout is how long it may take to answer and list its tools. The default is two minutes.
	StartTimeout time.Duration
}

// A Protocol is a generation of MCP. The zero value is the only client's, under
// [Options.OneClient], and otherwise the new one.
type Protocol string

// The generations.
const (
	OldProtocol Protocol = "old" // 2025-11-25 and earlier
	NewProtocol Protocol = "new" // 2026-07-28
)

func validate(upstreams []Upstream) error {
	if len(upstreams) == 0 {
		return errors.New("there are no servers to guard")
	}
	names := map[string]bool{}
	for _, u := range upstreams {
		problem := ""
		switch endpoint, err := url.Parse(u.URL); {
		case u.Name == "" || names[u.Name]:
			problem = "each server needs a name of its own"
		case (len(u.Command) == 0) == (u.URL == ""):
			problem = "give either a command or a URL"
		case u.URL != "" && (err != nil || endpoint.Host == "" || endpoint.Scheme != "http" && endpoint.Scheme != "https"):
			problem = "the URL must start with http:// or https:// and a host"
		case u.StartTimeout < 0:
			problem = "the start timeout is negative"
		case u.Protocol != "" && u.Protocol != OldProtocol && u.Protocol != NewProtocol:
			problem = `the protocol must be "old" or "new"`
		}
		if problem != "" {
			return fmt.Errorf("server %q: %s", u.Name, problem)
		}
		names[u.Name] = true
	}
	return nil
}

// A backend is an Upstream at run time.
type backend struct {
	Upstream
	*upstream.Server
	logger  *slog.Logger
	listing atomic.Pointer[listing]
}

// conn returns nil while the server is down.
func (b *backend) conn() *upstream.Conn {
	if l := b.listing.Load(); l != nil {
		return l.conn
	}
	return nil
}

func (b *backend) awaitFirstAttempt(ctx context.Context) (ended bool) {
	select {
	case <-b.Tried():
	case <-ctx.Done():
	}
	select {
	case <-b.Tried():
		return true
	default:
		return false
	}
}
