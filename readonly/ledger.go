package readonly

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

// A ledger keeps what callers are running and what they have spent. It holds
// nothing of a caller who is idle and whose counts have run out.
type ledger struct {
	mu       sync.Mutex
	running  int
	accounts map[string]*account
	// waiters are woken, in the order in which they came, when a query ends.
	waiters []*waiter
	swept   time.Time
}

// maxAccounts bounds the ledger. Counts are never dropped to make room.
const maxAccounts = 200_000

type account struct {
	running int
	// reserving says that a query holds what is left of the account's bytes.
	reserving bool
	spent     map[counter][]spending
}

type unit string

const (
	queryUnit  unit = "queries"
	byteUnit   unit = "bytes"
	lookupUnit unit = "lookups"
)

type counter struct {
	unit  unit
	table engine.Name
}

// A spending is what a counter took within a sixtieth of its period.
type spending struct {
	first, last time.Time
	amount      int64
	period      time.Duration
}

func (s spending) expired(now time.Time) bool { return now.Sub(s.last) >= s.period }

// A charge is one limit on a query. The amount of bytes is known only afterwards.
type charge struct {
	counter
	rate   Rate
	amount int64
	// shown is the table that the query names, which may be a view or a partition.
	shown string
}

type waiter struct {
	// try takes what is waited for, if it is free. It runs under the ledger's lock.
	try  func() bool
	done chan struct{}
}

// await returns once try has succeeded, or with false if ctx ends first.
func (l *ledger) await(ctx context.Context, try func() bool) bool {
	l.mu.Lock()
	if try() {
		l.mu.Unlock()
		return true
	}
	w := &waiter{try, make(chan struct{})}
	l.waiters = append(l.waiters, w)
	l.mu.Unlock()
	select {
	case <-w.done:
		return true
	case <-ctx.Done():
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.Index(l.waiters, w)
	if i >= 0 {
		l.waiters = slices.Delete(l.waiters, i, i+1)
	}
	return i < 0
}

// release applies change to an account, and lets waiters try again.
func (l *ledger) release(id string, change func(*account)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.account(id)
	change(a)
	if a.idle() {
		delete(l.accounts, id)
	}
	l.waiters = slices.DeleteFunc(l.waiters, func(w *waiter) bool {
		ok := w.try()
		if ok {
			close(w.done)
		}
		return ok
	})
}

func (a *account) idle() bool { return a.running == 0 && !a.reserving && len(a.spent) == 0 }

func (l *ledger) account(id string) *account {
	if l.accounts == nil {
		l.accounts = map[string]*account{}
	}
	if l.accounts[id] == nil {
		l.accounts[id] = &account{}
	}
	return l.accounts[id]
}

// enter waits for one of slots places, of which one caller among several gets half.
func (l *ledger) enter(ctx context.Context, caller *Caller, slots int) (leave func(), err error) {
	share := slots
	if caller.ID != "" && !caller.Alone {
		share = max(slots/2, 1)
	}
	if !l.await(ctx, func() bool {
		if l.running >= slots || l.account(caller.ID).running >= share {
			return false
		}
		l.running++
		l.account(caller.ID).running++
		return true
	}) {
		return nil, errTooMany()
	}
	return func() { l.release(caller.ID, func(a *account) { l.running, a.running = l.running-1, a.running-1 }) }, nil
}

func errTooMany() error {
	return errorf(CodeLimit, "Too many queries are running. Try again in a moment.")
}

// reserve spends all of charges or none. It returns how many bytes the reply may
// have, and holds them until settle is told how many it had.
func (l *ledger) reserve(ctx context.Context, id string, charges []charge) (bytes int64, settle func(used int64), err error) {
	byteCharges := slices.DeleteFunc(slices.Clone(charges), func(c charge) bool { return c.unit != byteUnit })
	holds := len(byteCharges) > 0
	if !l.await(ctx, func() bool {
		a := l.account(id)
		if holds && a.reserving {
			return false
		}
		bytes, err = l.spend(a, charges)
		if err == nil && holds {
			a.reserving = true
		}
		return true
	}) {
		return 0, nil, errTooMany()
	}
	return bytes, func(used int64) {
		if holds {
			l.release(id, func(a *account) {
				a.reserving = false
				a.record(byteCharges, func(charge) int64 { return used })
			})
		}
	}, err
}

func (l *ledger) spend(a *account, charges []charge) (bytes int64, err error) {
	now := time.Now()
	if now.Sub(l.swept) > time.Minute {
		l.swept = now
		maps.DeleteFunc(l.accounts, func(_ string, a *account) bool {
			maps.DeleteFunc(a.spent, func(_ counter, s []spending) bool { return s[len(s)-1].expired(now) })
			return a.idle()
		})
	}
	if len(a.spent) == 0 && len(l.accounts) > maxAccounts {
		return 0, errorf(CodeLimit, "The server is keeping count for too many callers. Try again later.")
	}
	bytes = math.MaxInt64
	for _, c := range charges {
		left, wait := c.rate.Count, time.Duration(0)
		for _, s := range slices.Backward(a.spent[c.counter]) {
			if remaining := c.rate.Per - now.Sub(s.last); remaining > 0 {
				left -= s.amount
				if left < max(c.amount, 1) && wait == 0 {
					wait = remaining
				}
			}
		}
		if left < max(c.amount, 1) {
			return 0, c.refusal(wait)
		}
		if c.unit == byteUnit {
			bytes = min(bytes, left)
		}
	}
	a.record(charges, func(c charge) int64 { return c.amount })
	return bytes, nil
}

// record adds to each counter once, and keeps it for the longest of its periods.
func (a *account) record(charges []charge, amount func(charge) int64) {
	now, longest := time.Now(), map[counter]charge{}
	for _, c := range charges {
		if amount(c) > 0 && c.rate.Per > longest[c.counter].rate.Per {
			longest[c.counter] = c
		}
	}
	for key, c := range longest {
		if a.spent == nil {
			a.spent = map[counter][]spending{}
		}
		spent := slices.DeleteFunc(a.spent[key], func(s spending) bool { return s.expired(now) })
		if len(spent) == 0 || now.Sub(spent[len(spent)-1].first) > c.rate.Per/60 {
			spent = append(spent, spending{first: now})
		}
		last := &spent[len(spent)-1]
		last.last, last.amount, last.period = now, last.amount+amount(c), max(last.period, c.rate.Per)
		a.spent[key] = spent
	}
}

func (c charge) refusal(wait time.Duration) error {
	subject := "on " + c.shown
	if c.unit == lookupUnit {
		subject = "on masked columns"
	}
	advice := "Ask for less."
	if wait > 0 {
		advice = fmt.Sprintf("Try again in %v.", wait.Truncate(time.Second)+time.Second)
	}
	return errorf(CodeLimit, "The caller's limit of %d %s in %v %s is used up. %s", c.rate.Count, c.unit, c.rate.Per, subject, advice)
}
