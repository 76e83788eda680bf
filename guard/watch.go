package guard

import (
	"context"
	"slices"
	"sync"
	"time"
)

const watchEvery = 250 * time.Millisecond

// A version tells one state of the guards from another that may list other tools.
type version struct {
	plan     *plan
	revision uint64 // grows whenever a list of names changes
}

func (in *Installation) version() version {
	v := version{plan: in.planner.current()}
	for _, names := range v.plan.names {
		if names.revision != nil {
			v.revision += names.revision()
		}
	}
	return v
}

// A watcher is the goroutine that tells clients of a new version.
type watcher struct {
	mu      sync.Mutex
	running bool
	closed  bool
	stop    chan struct{}
	done    sync.WaitGroup
}

// watch announces changes for as long as there are clients to tell.
func (in *Installation) watch() {
	p := in.planner.current()
	listCanChange := slices.ContainsFunc(p.names, func(names *toolNames) bool { return names.revision != nil })
	if len(p.lives) == 0 && !listCanChange {
		return
	}
	w := &in.watcher
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.running || w.closed {
		return
	}
	w.running = true
	announced := in.version()
	w.done.Go(func() {
		ticker := time.NewTicker(watchEvery)
		defer ticker.Stop()
		for in.keepWatching() {
			if now := in.version(); now != announced {
				announced = now
				in.host.Announce()
				// This logs a mistyped name while whoever made the edit is looking.
				in.reviewNamesOnce(context.Background())
			}
			select {
			case <-ticker.C:
			case <-w.stop:
			}
		}
	})
}

func (in *Installation) keepWatching() bool {
	w := &in.watcher
	w.mu.Lock()
	defer w.mu.Unlock()
	w.running = !w.closed && in.host.Connected()
	return w.running
}

func (w *watcher) close() {
	w.mu.Lock()
	if !w.closed {
		w.closed = true
		close(w.stop)
	}
	w.mu.Unlock()
	w.done.Wait()
}
