package serve

import (
	"os"
	"runtime/debug"
)

// defaultMemory keeps a burst of large requests under 300 MB. The guards bound
// what is in use, but without a limit Go lets garbage grow as large again.
const defaultMemory = 200 << 20

// limitMemory gives Go's heap a soft limit, unless GOMEMLIMIT does.
func limitMemory() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(defaultMemory)
	}
}
