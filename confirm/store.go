package confirm

import (
	"container/list"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/internal/mcp/approver"
)

// A Store keeps single-use tickets between a question and its answer. Losing a
// ticket is safe, since it approves nothing; handing one out twice is not.
type Store interface {
	// Put keeps value under the caller's key for ttl, replacing any earlier
	// value. Past 128 tickets of one caller it drops that caller's oldest.
	Put(ctx context.Context, caller, key string, value []byte, ttl time.Duration) error
	// Take removes and returns a ticket that has not expired. Of any number of
	// concurrent calls, at most one gets it.
	Take(ctx context.Context, caller, key string) (value []byte, ok bool, err error)
}

// maxTickets bounds a MemoryStore over all callers.
const maxTickets = 100_000

// A MemoryStore is the [Store] of a single process. The zero value is ready to
// use. Past 100,000 tickets in all it drops the oldest.
type MemoryStore struct {
	mu       sync.Mutex
	byAge    list.List                  // of *ticket, oldest first
	byCaller map[string][]*list.Element // oldest first
}

type ticket struct {
	caller, key string
	value       []byte
	expires     time.Time
}

func ticketAt(e *list.Element) *ticket { return e.Value.(*ticket) }

// Put implements [Store].
func (s *MemoryStore) Put(_ context.Context, caller, key string, value []byte, ttl time.Duration) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	s.remove(caller, key)
	if own := s.byCaller[caller]; len(own) >= approver.MaxPending {
		s.remove(caller, ticketAt(own[0]).key)
	}
	for s.byAge.Len() > 0 {
		oldest := ticketAt(s.byAge.Front())
		if s.byAge.Len() < maxTickets && now.Before(oldest.expires) {
			break
		}
		s.remove(oldest.caller, oldest.key)
	}
	if s.byCaller == nil {
		s.byCaller = map[string][]*list.Element{}
	}
	e := s.byAge.PushBack(&ticket{caller, key, slices.Clone(value), now.Add(ttl)})
	s.byCaller[caller] = append(s.byCaller[caller], e)
	return nil
}

// Take implements [Store].
func (s *MemoryStore) Take(_ context.Context, caller, key string) (value []byte, ok bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.remove(caller, key)
	if t == nil || !time.Now().Before(t.expires) {
		return nil, false, nil
	}
	return t.value, true, nil
}

func (s *MemoryStore) remove(caller, key string) *ticket {
	own := s.byCaller[caller]
	i := slices.IndexFunc(own, func(e *list.Element) bool { return ticketAt(e).key == key })
	if i < 0 {
		return nil
	}
	t := s.byAge.Remove(own[i]).(*ticket)
	if len(own) == 1 {
		delete(s.byCaller, caller)
	} else {
		s.byCaller[caller] = slices.Delete(own, i, i+1)
	}
	return t
}
