package state

import (
	"container/heap"
	"maps"
	"slices"
	"time"
)

// An expiring is a map of named values in groups, which knows the size of each
// group and which value expires next. The zero value is empty.
type expiring[V any] struct {
	groups   map[string]group[V]
	byExpiry expiryHeap[V]
	size     int
}

type group[V any] struct {
	entries map[string]*entry[V]
	size    int
}

type entry[V any] struct {
	group, name string
	value       V
	size        int
	expires     time.Time
	heapIndex   int
}

func (g group[V]) list() []*entry[V] { return slices.Collect(maps.Values(g.entries)) }

func (x *expiring[V]) get(group, name string) (value V, ok bool) {
	if e := x.groups[group].entries[name]; e != nil {
		return e.value, true
	}
	return value, false
}

// add takes an entry whose name is not yet in its group.
func (x *expiring[V]) add(e *entry[V]) {
	if x.groups == nil {
		x.groups = map[string]group[V]{}
	}
	g := x.groups[e.group]
	if g.entries == nil {
		g.entries = map[string]*entry[V]{}
	}
	g.entries[e.name] = e
	g.size += e.size
	x.groups[e.group] = g
	x.size += e.size
	heap.Push(&x.byExpiry, e)
}

func (x *expiring[V]) remove(group, name string) {
	g := x.groups[group]
	e := g.entries[name]
	if e == nil {
		return
	}
	heap.Remove(&x.byExpiry, e.heapIndex)
	x.size -= e.size
	g.size -= e.size
	delete(g.entries, name)
	x.groups[group] = g
	if len(g.entries) == 0 {
		delete(x.groups, group)
	}
}

// dropWhile removes entries in the order in which they expire.
func (x *expiring[V]) dropWhile(unwanted func(*entry[V]) bool) {
	for len(x.byExpiry) > 0 && unwanted(x.byExpiry[0]) {
		x.remove(x.byExpiry[0].group, x.byExpiry[0].name)
	}
}

func (x *expiring[V]) dropExpired() {
	now := time.Now()
	x.dropWhile(func(e *entry[V]) bool { return !e.expires.After(now) })
}

// shrinkGroup removes the entries that expire first, until count are left.
func (x *expiring[V]) shrinkGroup(group string, count int) {
	if len(x.groups[group].entries) <= count {
		return
	}
	entries := x.groups[group].list()
	slices.SortFunc(entries, func(a, b *entry[V]) int { return b.expires.Compare(a.expires) })
	for _, e := range entries[count:] {
		x.remove(group, e.name)
	}
}

// An expiryHeap is a [heap.Interface].
type expiryHeap[V any] []*entry[V]

func (h expiryHeap[V]) Len() int           { return len(h) }
func (h expiryHeap[V]) Less(i, j int) bool { return h[i].expires.Before(h[j].expires) }

func (h expiryHeap[V]) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].heapIndex, h[j].heapIndex = i, j
}

func (h *expiryHeap[V]) Push(x any) {
	e := x.(*entry[V])
	e.heapIndex = len(*h)
	*h = append(*h, e)
}

func (h *expiryHeap[V]) Pop() any {
	last := len(*h) - 1
	e := (*h)[last]
	*h = slices.Delete(*h, last, last+1)
	return e
}
