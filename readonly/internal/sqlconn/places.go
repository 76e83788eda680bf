package sqlconn

import (
	"context"
	"sync"
)

// places counts a pool's connections together with the statements that closed
// ones left running, which database/sql has forgotten.
type places struct {
	// size is asked each time, since a program may change it on the *sql.DB.
	size func() int

	mu                       sync.Mutex
	open, lingering, waiting int
	// freed is closed when a place is given back.
	freed chan struct{}
}

func (p *places) take(ctx context.Context) error {
	size := p.size()
	p.mu.Lock()
	defer p.mu.Unlock()
	for size > 0 && p.lingering > 0 && p.open+p.lingering >= size {
		if err := ctx.Err(); err != nil {
			return err
		}
		if p.freed == nil {
			p.freed = make(chan struct{})
		}
		freed := p.freed
		p.waiting++
		p.mu.Unlock()
		select {
		case <-freed:
		case <-ctx.Done():
		}
		p.mu.Lock()
		p.waiting--
	}
	p.open++
	return nil
}

// release gives a place back once ended is closed, or now if it is nil.
func (p *places) release(ended <-chan struct{}) {
	if ended == nil {
		p.add(-1, 0)
		return
	}
	p.add(-1, 1)
	go func() {
		<-ended
		p.add(0, -1)
	}()
}

func (p *places) add(open, lingering int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.open, p.lingering = p.open+open, p.lingering+lingering
	if p.freed != nil {
		close(p.freed)
		p.freed = nil
	}
}

func (p *places) wanted() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.waiting > 0
}
