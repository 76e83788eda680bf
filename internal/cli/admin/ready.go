package admin

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"
)

const (
	// answerWithin is under the one second that Kubernetes gives a probe by default.
	answerWithin = 900 * time.Millisecond
	// tryWithin is longer, so that the log gets a slow failure's own cause.
	tryWithin = 5 * time.Second
	// A result stands for this long, so a flood of probes costs the state nothing.
	freshFor = 250 * time.Millisecond
)

// A Check is one condition of readiness.
type Check struct {
	// Cause is all that a probe is told of a failure, since anyone may ask. The error goes to the log.
	Cause string
	Try   func(context.Context) error
}

type readiness struct {
	serving context.Context
	checks  []*checker
}

func newReadiness(serving context.Context, checks []Check) readiness {
	r := readiness{serving: serving}
	for _, check := range checks {
		r.checks = append(r.checks, &checker{Check: check})
	}
	return r
}

func (r readiness) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if causes := r.causes(req.Context()); len(causes) > 0 {
		http.Error(w, "not ready: "+strings.Join(causes, "; "), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

func (r readiness) causes(ctx context.Context) (causes []string) {
	if r.serving.Err() != nil {
		return []string{"draining"}
	}
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	var attempts []*attempt
	for _, c := range r.checks {
		attempts = append(attempts, c.start())
	}
	for i, a := range attempts {
		if !a.passes(ctx) {
			causes = append(causes, r.checks[i].Cause)
		}
	}
	return causes
}

// A checker runs one attempt at a time, so those that hang do not pile up.
type checker struct {
	Check

	mu     sync.Mutex
	latest *attempt
}

type attempt struct {
	done  chan struct{} // closed once the rest is set
	err   error
	ended time.Time
}

// start returns the attempt that is under way or fresh, or else a new one.
func (c *checker) start() *attempt {
	c.mu.Lock()
	defer c.mu.Unlock()
	last := c.latest
	if last != nil && (!last.isDone() || time.Since(last.ended) < freshFor) {
		return last
	}
	c.latest = &attempt{done: make(chan struct{})}
	go c.run(c.latest, last != nil && last.err != nil)
	return c.latest
}

func (c *checker) run(a *attempt, wasFailing bool) {
	defer close(a.done)
	ctx, cancel := context.WithTimeout(context.Background(), tryWithin)
	defer cancel()
	a.err = c.Try(ctx)
	a.ended = time.Now()
	switch {
	case a.err != nil && !wasFailing:
		slog.Warn("not ready: "+c.Cause, "error", a.err)
	case a.err == nil && wasFailing:
		slog.Info("a check of readiness passes again", "was", c.Cause)
	}
}

func (a *attempt) isDone() bool {
	select {
	case <-a.done:
		return true
	default:
		return false
	}
}

func (a *attempt) passes(ctx context.Context) bool {
	select {
	case <-a.done:
	case <-ctx.Done():
	}
	return a.isDone() && a.err == nil
}
