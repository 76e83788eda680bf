package garbage

import (
	"math"
	"runtime"
	"runtime/debug"
	"testing"
	"testing/synctest"
	"time"
)

var sink []byte

func TestOnlyABurstIsCollected(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // so that every collection is ours
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	for name, c := range map[string]struct {
		requests, size, garbage int
		limit                   int64
		want                    bool
	}{
		"a burst":             {4, 4 << 20, 2 * allowed, math.MaxInt64, true},
		"little garbage":      {4, 4 << 20, 1 << 20, math.MaxInt64, false},
		"one large request":   {1, 4 << 20, 2 * allowed, math.MaxInt64, false},
		"many small requests": {200, 100 << 10, 2 * allowed, math.MaxInt64, false},
		"a memory limit":      {4, 4 << 20, 2 * allowed, 1 << 40, false},
	} {
		debug.SetMemoryLimit(c.limit)
		sink = nil
		runtime.GC()
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		synctest.Test(t, func(*testing.T) {
			for range c.requests {
				defer Watch(c.size)()
			}
			sink = make([]byte, c.garbage)
			time.Sleep(3 * interval)
		})
		runtime.ReadMemStats(&after)
		if collected := after.NumGC > before.NumGC; collected != c.want {
			t.Errorf("%s: collected is %t", name, collected)
		}
	}
}
