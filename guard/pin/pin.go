// Package pin keeps a server from changing what it tells the model.
//
// A tool's description is a prompt, and a server that you reviewed once can
// change it at any time. A [Lock] holds each tool's whole definition and the
// server's instructions, in a file that is reviewed like code. Under [Guard], a
// tool that differs from its pin, or has none, does not exist.
package pin

import (
	"cmp"
	"context"
	"crypto/sha256"
	"log/slog"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/file/follow"
	"github.com/mcpguard/mcpguard/internal/mcp/setup"
	"github.com/mcpguard/mcpguard/internal/text"
)

const guardName = "Pin"

// Options configures [Guard].
type Options struct {
	// Logger hears what differs, once for each definition. The default is slog.Default.
	Logger *slog.Logger
}

// Guard hides each tool that differs from its pin in the lock file at path, or
// has none, and withholds instructions that differ. The log and the call's audit
// record say what differs. An edit of the file takes effect within two seconds;
// while the file is missing or broken, nothing is pinned and so nothing exists.
//
// List it after an allowlist, so that tools which you never meant to offer are not
// reported, and before any view that edits definitions. opts may be nil.
func Guard(path string, opts *Options) guard.Guard {
	logger := cmp.Or(cmp.Or(opts, &Options{}).Logger, slog.Default())
	file := follow.File(path, follow.Options{MaxBytes: maxFileBytes, Immediate: true}, func(content []byte, err error) guard.Guard {
		lock := &Lock{}
		if err == nil {
			lock, err = parse(content)
		}
		if err != nil {
			logger.Error("no tool exists until the lock file can be read", "path", path, "error", err)
			lock = &Lock{}
		}
		c := &checker{lock: lock, logger: logger}
		return guard.Chain(guard.View(guardName, c.view), guard.Instructions(guardName, c.instructions))
	})
	return setup.WithoutConcerns(guard.Live(file.Current))
}

// maxRemembered bounds the memory for a server that keeps inventing definitions.
const maxRemembered = 50_000

// A checker compares with one state of the lock file.
type checker struct {
	lock   *Lock
	logger *slog.Logger

	mu sync.RWMutex
	// differences is keyed by pointer: a host keeps one for as long as a tool is unchanged.
	differences map[*mcp.Tool]string
	logged      map[[sha256.Size]byte]bool
}

func (c *checker) view(ctx context.Context, _ string, tool *mcp.Tool) (*mcp.Tool, error) {
	c.mu.RLock()
	difference, known := c.differences[tool]
	c.mu.RUnlock()
	if !known {
		live, err := definitionOf(tool)
		if err != nil {
			return nil, err
		}
		difference = text.Clip(strings.Join(diffTool(c.lock.tools[tool.Name], live), "; "), 2000)
		c.remember(tool, difference)
		if difference != "" {
			c.logOnce(ctx, "tool hidden until it is pinned again", tool.Name, difference)
		}
	}
	if difference == "" {
		return tool, nil
	}
	guard.Note(ctx, "pin", difference)
	return nil, nil
}

func (c *checker) remember(tool *mcp.Tool, difference string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// Each pointer keeps a definition alive, so hold little more than the lock has.
	if c.differences == nil || len(c.differences) >= min(2*len(c.lock.tools)+1000, maxRemembered) {
		c.differences = map[*mcp.Tool]string{}
	}
	c.differences[tool] = difference
}

func (c *checker) instructions(ctx context.Context, instructions string) string {
	if c.lock.covers(instructions) {
		return instructions
	}
	c.logOnce(ctx, "instructions withheld until they are pinned again", "", diffValues(strings.Join(c.lock.instructions, separator), instructions))
	return ""
}

func (c *checker) logOnce(ctx context.Context, message, tool, difference string) {
	key := sha256.Sum256([]byte(tool + "\x00" + difference))
	c.mu.Lock()
	again := c.logged[key]
	if c.logged == nil || len(c.logged) >= maxRemembered {
		c.logged = map[[sha256.Size]byte]bool{}
	}
	c.logged[key] = true
	c.mu.Unlock()
	if !again {
		c.logger.WarnContext(ctx, message, "guard", guardName, "tool", text.Clip(tool, 128), "difference", text.Clip(difference, 2000))
	}
}
