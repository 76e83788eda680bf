package serve

import (
	"os"
	"runtime/debug"
)

// defaultMemory keeps a burst of large requests under 300 MB. The guards bound
// what is in use, but without a limit Go lets garbage grow as large again.
const defaultMemory = 200 << 20

// LimitMemory gives Go's heap a soft limit in place of the one that [Main] set,
// unless GOMEMLIMIT does. math.MaxInt64 is no limit.
func LimitMemory(bytes int64) {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(bytes)
	}
}
