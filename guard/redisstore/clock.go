package redisstore

import (
	"context"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/guard/internal/stores"
)

// stepLifetime outlasts the tickets from before a step. When it ends, those from after it are void.
const stepLifetime = 30 * 24 * time.Hour

// The key holds the time at which a replica last found that a server's clock had gone back.
// It has scripts of its own because it lies in another cluster slot than the tickets.
var (
	getStep = newScript(`return redis.call('GET', KEYS[1]) or ''`)
	setStep = newScript(`return redis.call('SET', KEYS[1], integer(now), 'PX', ARGV[1])`)
)

// lastStepBack returns a text that changes whenever a clock has gone back,
// which would make tickets last longer. It is empty if that has not happened.
func (s *Store) lastStepBack(ctx context.Context) (string, error) {
	return replyAs[string](s.run(ctx, getStep, []string{s.key("clock-v1")}))
}

func (s *Store) noteStepBack(ctx context.Context) error {
	_, err := s.run(ctx, setStep, []string{s.key("clock-v1")}, stepLifetime.Milliseconds())
	return err
}

// maxClocks is more than a cluster has nodes. Each restart of one adds a clock.
const maxClocks = 4096

// clocks follows each Redis process by itself, since those of a cluster need not agree.
type clocks struct {
	mu        sync.Mutex
	byProcess map[string]*stores.ClockWitness
}

func (c *clocks) of(process string) *stores.ClockWitness {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byProcess[process] == nil {
		if c.byProcess == nil || len(c.byProcess) >= maxClocks {
			c.byProcess = map[string]*stores.ClockWitness{}
		}
		c.byProcess[process] = &stores.ClockWitness{}
	}
	return c.byProcess[process]
}
