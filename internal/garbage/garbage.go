// Package garbage keeps a burst of large requests from doubling the heap.
//
// The SDK holds two copies of every request while it runs, and Go lets garbage
// grow as large as all that is live. Twelve requests of 4 MB and their decoded
// arguments would so take over 400 MB. This package collects sooner during such a
// burst. It changes none of the runtime's settings, and does nothing in a process
// that has a memory limit (GOMEMLIMIT), which does the same job better.
package garbage

import (
	"math"
	"runtime"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"
)

const (
	largeRequest = 256 << 10
	burst        = 12 << 20 // of large requests that run at once
	allowed      = 32 << 20 // of garbage during a burst
	// In a larger heap, a burst is the smaller part and a collection is costly.
	largeHeap = 256 << 20
	interval  = 10 * time.Millisecond
)

var (
	running    atomic.Int64 // bytes
	collecting sync.Mutex
)

// Watch counts a request of size bytes as running until done is called.
func Watch(size int) (done func()) {
	if size < largeRequest || hasMemoryLimit() {
		return func() {}
	}
	running.Add(int64(size))
	stop := make(chan struct{})
	go func() {
		for {
			if running.Load() >= burst {
				collectIfDue()
			}
			select {
			case <-stop:
				return
			case <-time.After(interval):
			}
		}
	}()
	return func() {
		close(stop)
		running.Add(-int64(size))
	}
}

func hasMemoryLimit() bool {
	limit := []metrics.Sample{{Name: "/gc/gomemlimit:bytes"}}
	metrics.Read(limit)
	return limit[0].Value.Uint64() != math.MaxInt64
}

func collectIfDue() {
	if !collecting.TryLock() {
		return
	}
	defer collecting.Unlock()
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(samples)
	if live, all := samples[0].Value.Uint64(), samples[1].Value.Uint64(); live < largeHeap && all > live+allowed {
		runtime.GC()
	}
}
