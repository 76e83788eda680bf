package guard

import (
	"sync"
	"weak"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/json/schema"
)

// A server may keep inventing tools, so a cache starts afresh once its schemas add
// up to this much text. Ten thousand ordinary ones fit.
const (
	maxCachedBytes = 8 << 20
	entryBytes     = 256
)

// A cache remembers what is costly to derive from a schema.
type cache[K comparable, V any] struct {
	mu      sync.RWMutex
	entries map[K]func() (V, error)
	bytes   int
}

func (c *cache[K, V]) get(key K, derive func() (V, error)) (V, error) {
	c.mu.RLock()
	entry := c.entries[key]
	c.mu.RUnlock()
	if entry == nil {
		entry = sync.OnceValues(derive)
		c.mu.Lock()
		if c.entries == nil || c.bytes >= maxCachedBytes {
			c.entries, c.bytes = map[K]func() (V, error){}, 0
		}
		c.entries[key] = entry
		c.bytes += entryBytes
		c.mu.Unlock()
	}
	return entry()
}

// charge counts the schema that a new entry holds.
func (c *cache[K, V]) charge(s *schema.Schema) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.bytes += len(s.Text)
}

// A toolKey stands for one definition, since a host keeps one pointer for as long
// as a tool is unchanged. It is weak so that a replaced definition can be freed.
type toolKey = weak.Pointer[mcp.Tool]

type schemaCache struct {
	cache[toolKey, *schema.Schema]
}

func (c *schemaCache) of(tool *mcp.Tool) (*schema.Schema, error) {
	if _, ok := tool.InputSchema.(standInSchema); ok {
		return anyArguments() // a stand-in is new for each request
	}
	return c.get(weak.Make(tool), func() (*schema.Schema, error) {
		s, err := schema.Parse(tool.InputSchema)
		if err == nil {
			c.charge(s)
		}
		return s, err
	})
}
