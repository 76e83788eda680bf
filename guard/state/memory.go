package state

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard/internal/stores"
)

// Memory is the [Store] of a single process, and ends with it. The zero value is
// ready to use.
type Memory struct {
	confirm.MemoryStore

	mu       sync.Mutex
	limiters map[string]*memoryLimiter
	kinds    map[string]*expiring[[]byte]
	cache    expiring[struct{}]
}

// records returns the live records of a kind, grouped by caller.
func (m *Memory) records(kind string) *expiring[[]byte] {
	if m.kinds == nil {
		m.kinds = map[string]*expiring[[]byte]{}
	}
	if m.kinds[kind] == nil {
		m.kinds[kind] = &expiring[[]byte]{}
	}
	m.kinds[kind].dropExpired()
	return m.kinds[kind]
}

// Get implements [Records].
func (m *Memory) Get(_ context.Context, key Key) ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	value, _ := m.records(key.Kind).get(key.Caller, key.Name)
	return slices.Clone(value), nil
}

// Swap implements [Records].
func (m *Memory) Swap(_ context.Context, key Key, old, next []byte, ttl time.Duration) (bool, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	records := m.records(key.Kind)
	if current, _ := records.get(key.Caller, key.Name); !bytes.Equal(current, old) {
		return false, nil
	}
	size := stores.Size(key.Caller, key.Name, next)
	growth := size - stores.Size(key.Caller, key.Name, old)
	if !stores.HasRoom(records.groups[key.Caller].size, records.size, growth) {
		return false, ErrFull
	}
	records.remove(key.Caller, key.Name)
	if len(next) > 0 {
		records.add(&entry[[]byte]{group: key.Caller, name: key.Name, value: slices.Clone(next), size: size, expires: time.Now().Add(ttl)})
	}
	return true, nil
}

// List implements [Records].
func (m *Memory) List(_ context.Context, kind, caller string) ([]Record, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return sortedRecords(kind, m.records(kind).groups[caller].list()), nil
}

// ListAll implements [Records].
func (m *Memory) ListAll(_ context.Context, kind string) ([]Record, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return sortedRecords(kind, m.records(kind).byExpiry), nil
}

func sortedRecords(kind string, entries []*entry[[]byte]) (records []Record) {
	for _, e := range entries {
		records = append(records, Record{Key{kind, e.group, e.name}, slices.Clone(e.value), e.expires})
	}
	slices.SortFunc(records, func(a, b Record) int { return cmp.Or(cmp.Compare(a.Caller, b.Caller), cmp.Compare(a.Name, b.Name)) })
	return records
}

// maxCachedMembers bounds the cache over all callers.
const maxCachedMembers = 100_000

// Remember implements [Cache].
func (m *Memory) Remember(_ context.Context, kind, caller string, members []string, ttl time.Duration) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	set, expires := stores.Hash(kind, caller), time.Now().Add(ttl)
	for _, member := range stores.Fitting(members) {
		name := stores.Hash(member)
		m.cache.remove(set, name)
		m.cache.add(&entry[struct{}]{group: set, name: name, size: 1, expires: expires})
	}
	m.cache.dropExpired()
	m.cache.shrinkGroup(set, stores.MaxMembers)
	m.cache.dropWhile(func(*entry[struct{}]) bool { return m.cache.size > maxCachedMembers })
	return nil
}

// Recall implements [Cache].
func (m *Memory) Recall(_ context.Context, kind, caller string, members []string) ([]bool, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.cache.dropExpired()
	set, known := stores.Hash(kind, caller), make([]bool, len(members))
	for i, member := range members {
		_, known[i] = m.cache.get(set, stores.Hash(member))
	}
	return known, nil
}
