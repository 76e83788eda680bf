// Package httplimit bounds the memory that large requests take before they reach a guard.
//
// Over HTTP the SDK copies each body several times, and on protocol 2026-07-28 it
// also decodes a call's arguments, which can take 80 times their text. Guards run
// only after that, so the bound has to be in front of the SDK's handler.
package httplimit

import (
	"bytes"
	"context"
	"io"
	"math"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/mcpguard/mcpguard/internal/strictjson"
)

const (
	smallBody = 16 << 10 // up to here, a request does not wait
	maxBody   = 4 << 20  // the SDK's default limit

	sharedMemory = 48 << 20
	maxMemory    = 100 << 20 // of one request; well above any that the guards admit by default
	maxWait      = 30 * time.Second

	copiesOfBody = 2   // that the SDK keeps while a call runs
	worstGrowth  = 100 // from text to decoded values
)

// Handler has requests of more than 16 KiB share about 48 MiB, until next has
// answered them. A request waits 30 seconds for its share, and then gets status
// 503. One that would take more than 100 MiB to decode gets status 413. Put it
// behind authentication, so that strangers cannot use up the shares.
func Handler(next http.Handler) http.Handler {
	shared := semaphore.NewWeighted(sharedMemory)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength >= 0 && r.ContentLength <= smallBody {
			next.ServeHTTP(w, r)
			return
		}
		// The body is read before the wait, so that a slow sender holds no share.
		body, err := io.ReadAll(io.LimitReader(r.Body, maxBody+1))
		if err != nil {
			http.Error(w, "The request could not be read.", http.StatusBadRequest)
			return
		}
		memory := memoryFor(body)
		if memory > maxMemory {
			http.Error(w, "The request holds too many objects and values; send fewer.", http.StatusRequestEntityTooLarge)
			return
		}
		if share := min(memory, sharedMemory); share > 0 {
			waiting, cancel := context.WithTimeout(r.Context(), maxWait)
			defer cancel()
			if shared.Acquire(waiting, share) != nil {
				w.Header().Set("Retry-After", "1")
				http.Error(w, "Too many large requests are running; retry when one has finished.", http.StatusServiceUnavailable)
				return
			}
			defer shared.Release(share)
		}
		whole := *r
		whole.Body = io.NopCloser(io.MultiReader(bytes.NewReader(body), r.Body))
		next.ServeHTTP(w, &whole)
	})
}

func memoryFor(body []byte) int64 {
	switch {
	case len(body) <= smallBody:
		return 0
	case len(body) > maxBody:
		return sharedMemory // it runs alone, if the SDK's own limit lets it
	}
	size, err := strictjson.Measure(body, strictjson.Options{MaxDepth: math.MaxInt})
	if err != nil {
		return worstGrowth * int64(len(body))
	}
	return size.Memory() + copiesOfBody*int64(len(body))
}
