package guard

import (
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/schema"
)

// maxCachedSchemas bounds the caches of a server that keeps inventing tools.
const maxCachedSchemas = 4096

// A cache remembers what is costly to derive from a schema.
type cache[K comparable, V any] struct {
	mu      sync.RWMutex
	entries map[K]func() (V, error)
}

func (c *cache[K, V]) get(key K, derive func() (V, error)) (V, error) {
	c.mu.RLock()
	entry := c.entries[key]
	c.mu.RUnlock()
	if entry == nil {
		entry = sync.OnceValues(derive)
		c.mu.Lock()
		if c.entries == nil || len(c.entries) >= maxCachedSchemas {
			c.entries = map[K]func() (V, error){}
		}
		c.entries[key] = entry
		c.mu.Unlock()
	}
	return entry()
}

// A schemaCache keys by pointer: the SDK keeps one for as long as a tool is registered.
type schemaCache struct {
	cache[*mcp.Tool, *schema.Schema]
}

func (c *schemaCache) of(tool *mcp.Tool) (*schema.Schema, error) {
	if _, ok := tool.InputSchema.(standInSchema); ok {
		return anyArguments() // a stand-in is new for each request
	}
	return c.get(tool, func() (*schema.Schema, error) { return schema.Parse(tool.InputSchema) })
}
