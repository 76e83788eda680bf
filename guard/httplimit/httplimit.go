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
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/mcpguard/mcpguard/internal/json/strictjson"
)

const (
	smallBody = 16 << 10 // up to here, a request does not wait
	maxBody   = 4 << 20  // the SDK's default limit

	sharedMemory = 48 << 20
	waitingRoom  = 24 << 20  // for the bodies that are read and have no share yet
	maxMemory    = 100 << 20 // of one request; well above any that the guards admit by default
	maxWait      = 30 * time.Second

	copiesOfBody = 2 // that the SDK keeps while a call runs
)

// Handler has requests of more than 16 KiB share about 48 MiB, until next has
// answered them. A request waits 30 seconds for its share, and then gets status
// 503. One that would take more than 100 MiB to decode gets status 413. Put it
// behind authentication, so that strangers cannot use up the shares.
func Handler(next http.Handler) http.Handler {
	l := limiter{room: semaphore.NewWeighted(waitingRoom), shared: semaphore.NewWeighted(sharedMemory)}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength >= 0 && r.ContentLength <= smallBody {
			next.ServeHTTP(w, r)
			return
		}
		body, share, status := l.admit(w, r)
		if status != http.StatusOK {
			if status == http.StatusServiceUnavailable {
				w.Header().Set("Retry-After", "1")
			}
			http.Error(w, reasons[status], status)
			return
		}
		defer l.shared.Release(share)
		whole := *r
		whole.Body = io.NopCloser(io.MultiReader(bytes.NewReader(body), r.Body))
		next.ServeHTTP(w, &whole)
	})
}

var reasons = map[int]string{
	http.StatusBadRequest:            "The request could not be read.",
	http.StatusRequestEntityTooLarge: "The request holds too many objects and values; send fewer.",
	http.StatusServiceUnavailable:    "Too many large requests are running; retry when one has finished.",
}

type limiter struct{ room, shared *semaphore.Weighted }

// admit reads the body, up to one byte past maxBody, and waits for its share.
// A slow sender holds a place in the room, but no share.
func (l limiter) admit(w http.ResponseWriter, r *http.Request) (body []byte, share int64, status int) {
	start, err := io.ReadAll(io.LimitReader(r.Body, smallBody+1))
	if err != nil {
		return nil, 0, http.StatusBadRequest
	}
	if len(start) <= smallBody {
		return start, 0, http.StatusOK
	}
	length := int64(maxBody + 1)
	if r.ContentLength > 0 {
		length = min(length, r.ContentLength)
	}
	waiting, cancel := context.WithTimeout(r.Context(), maxWait)
	defer cancel()
	if l.room.Acquire(waiting, length) != nil {
		return nil, 0, http.StatusServiceUnavailable
	}
	defer l.room.Release(length)

	// A sender that stalls must give its place up. Not every writer has deadlines.
	connection := http.NewResponseController(w)
	_ = connection.SetReadDeadline(time.Now().Add(maxWait))
	buffer := bytes.NewBuffer(append(make([]byte, 0, length+bytes.MinRead), start...))
	if _, err := buffer.ReadFrom(io.LimitReader(r.Body, maxBody+1-int64(len(start)))); err != nil {
		return nil, 0, http.StatusBadRequest
	}
	_ = connection.SetReadDeadline(time.Time{})
	if body = buffer.Bytes(); r.ContentLength < 0 {
		body = bytes.Clone(body) // the buffer may be far larger than the share
	}

	memory := memoryFor(body)
	if memory > maxMemory {
		return nil, 0, http.StatusRequestEntityTooLarge
	}
	if share = min(memory, sharedMemory); l.shared.Acquire(waiting, share) != nil {
		return nil, 0, http.StatusServiceUnavailable
	}
	return body, share, http.StatusOK
}

func memoryFor(body []byte) int64 {
	if len(body) > maxBody {
		return sharedMemory // it runs alone, if the SDK's own limit lets it
	}
	return strictjson.MemoryOf(body) + copiesOfBody*int64(len(body))
}
