package strictjson

import (
	"bytes"
	"context"
	"encoding/json"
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

// DecodeResult returns structured content as a client reads it, with numbers as
// json.Number. Its memory stays reserved until release is called.
func DecodeResult(ctx context.Context, content any) (value any, release func(), err error) {
	data, err := json.Marshal(content)
	if err != nil {
		return nil, nil, err
	}
	if release, err = ReserveForResult(ctx, MemoryOf(data)); err != nil {
		return nil, nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		release()
		return nil, nil, err
	}
	return value, release, nil
}
