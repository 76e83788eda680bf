package guard

import "sync"

// A server may keep inventing tools, so a cache starts afresh once its definitions
// add up to this much text. Ten thousand ordinary ones fit.
const (
	maxCachedBytes = 8 << 20
	entryBytes     = 256
)

// A cache remembers what is costly to derive from a tool's definition.
type cache[K comparable, V any] struct {
	mu      sync.RWMutex
	entries map[K]V
	bytes   int
}

func (c *cache[K, V]) get(key K) (value V, ok bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	value, ok = c.entries[key]
	return value, ok
}

// put takes the size of the text that the entry keeps alive.
func (c *cache[K, V]) put(key K, value V, size int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries == nil || c.bytes >= maxCachedBytes {
		c.entries, c.bytes = map[K]V{}, 0
	}
	c.entries[key] = value
	c.bytes += entryBytes + size
}
