package strictjson

import (
	"context"
	"errors"
	"math"

	"golang.org/x/sync/semaphore"
)

const (
	resultMemory = 16 << 20
	worstGrowth  = 100 // from text to decoded values
)

var decodedResults = semaphore.NewWeighted(resultMemory)

// MemoryOf estimates [Size.Memory] of any text, and assumes the worst of one that Measure refuses.
func MemoryOf(data []byte) int64 {
	size, err := Measure(data, Options{MaxDepth: math.MaxInt})
	if err != nil {
		return worstGrowth * int64(len(data))
	}
	return size.Memory()
}

// ReserveForResult waits for that much of the memory that a process's guards
// share for decoding results. A tool chooses its result's shape, and tiny objects
// take fifty times their text.
func ReserveForResult(ctx context.Context, memory int64) (release func(), err error) {
	if memory > resultMemory {
		return nil, errors.New("the result holds too many objects and values to read")
	}
	if err := decodedResults.Acquire(ctx, memory); err != nil {
		return nil, err
	}
	return func() { decodedResults.Release(memory) }, nil
}
