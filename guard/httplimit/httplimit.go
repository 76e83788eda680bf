// Package httplimit bounds the memory that large requests take before they reach a guard.
//
// Over HTTP the SDK copies each body several times, and on protocol 2026-07-28 it
// also decodes a call's arguments, which can take 80 times their text. Guards run
// only after that, so the bound has to be in front of the SDK's handler.
package httplimit

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/mcpguard/mcpguard/internal/mcp/memory"
)

const (
	smallBody = memory.SmallBody
	maxBody   = 4 << 20 // the SDK's default limit

	allBodies  = 48 << 20
	allAnswers = 2 * (maxBody + 1) // so one of unknown length leaves room for another caller's
	maxMemory  = 100 << 20         // of one request; well above any that the guards admit by default
	// maxAnswerMemory is what an answer may take without a share: the longest text, or an image.
	maxAnswerMemory = 3 * maxBody
	maxWait         = 30 * time.Second
)

var errTooCostly = errors.New("the body is too costly to decode")

// Handler makes a request of more than 16 KiB wait for its share of the 48 MiB
// that a process's large requests have. The guards behind it use that share. After
// 30 seconds of waiting a request gets status 503, and one that would take more
// than 100 MiB to decode gets status 413. Put it behind authentication, so that
// strangers cannot use up the shares, and no caller all of them.
func Handler(next http.Handler) http.Handler {
	return &limiter{next: next, bodies: memory.NewAllowance(allBodies), answers: memory.NewAllowance(allAnswers)}
}

type limiter struct {
	next http.Handler
	// bodies counts each large body until it is answered. So a client that is slow
	// to send or to read holds a place here, but no share.
	bodies *memory.Allowance
	// answers does the same for the answers to a server's questions. They must not
	// wait behind calls, which may be waiting for them.
	answers *memory.Allowance
}

// admittedKey marks a request that an enclosing Handler has admitted.
type admittedKey struct{}

func (l *limiter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Context().Value(admittedKey{}) != nil {
		l.next.ServeHTTP(w, r) // a second share would wait for the first
		return
	}
	r = memory.WithoutTicket(r)
	if r.ContentLength >= 0 && r.ContentLength <= smallBody {
		l.next.ServeHTTP(w, r)
		return
	}
	start, err := io.ReadAll(io.LimitReader(r.Body, smallBody+1))
	switch {
	case err != nil:
		refuse(w, err)
	case len(start) <= smallBody:
		l.next.ServeHTTP(w, withBody(r, start))
	default:
		l.serveLarge(w, r, start)
	}
}

// serveLarge serves a request of whose body start has been read.
func (l *limiter) serveLarge(w http.ResponseWriter, r *http.Request, start []byte) {
	deadline := time.Now().Add(maxWait)
	places := l.bodies
	if beginsAsAnswer(start) {
		places = l.answers
	}
	// A server's ReadTimeout must not count the time that the body is kept waiting.
	_ = http.NewResponseController(w).SetReadDeadline(deadline.Add(maxWait))
	place, err := places.Reserve(r.Context(), memory.CallerOf(r.Context(), nil), bytesToRead(r), maxWait)
	if err != nil {
		refuse(w, err)
		return
	}
	defer place.Release()
	body, err := receive(w, r, start)
	if err != nil {
		refuse(w, err)
		return
	}
	place.ShrinkTo(int64(len(body)))

	needed := memoryFor(body)
	if needed > maxMemory {
		refuse(w, errTooCostly)
		return
	}
	r = r.WithContext(context.WithValue(r.Context(), admittedKey{}, true))
	if places == l.answers && needed <= maxAnswerMemory && !hasMethod(body) {
		l.next.ServeHTTP(w, withBody(r, body))
		return
	}
	admitted, answered, err := memory.Admit(r, needed, time.Until(deadline))
	if err != nil {
		refuse(w, err)
		return
	}
	defer answered()
	l.next.ServeHTTP(w, withBody(admitted, body))
}

// bytesToRead goes one past maxBody, which shows that a body is longer.
func bytesToRead(r *http.Request) int64 {
	if r.ContentLength < 0 {
		return maxBody + 1
	}
	return min(r.ContentLength, maxBody+1)
}

// receive returns the body, as far as bytesToRead.
func receive(w http.ResponseWriter, r *http.Request, start []byte) ([]byte, error) {
	// A sender that stalls must give its place up. Not every writer has deadlines.
	connection := http.NewResponseController(w)
	_ = connection.SetReadDeadline(time.Now().Add(maxWait))
	buffer := bytes.NewBuffer(make([]byte, 0, bytesToRead(r)+bytes.MinRead))
	buffer.Write(start)
	if _, err := buffer.ReadFrom(io.LimitReader(r.Body, maxBody+1-int64(len(start)))); err != nil {
		return nil, err
	}
	_ = connection.SetReadDeadline(time.Time{})
	if r.ContentLength < 0 {
		return bytes.Clone(buffer.Bytes()), nil // the buffer may be far larger
	}
	return buffer.Bytes(), nil
}

func memoryFor(body []byte) int64 {
	if len(body) > maxBody {
		return maxMemory // it runs alone, if the SDK's own limit lets it
	}
	return memory.ForBody(body)
}

// withBody returns a copy of r whose body begins again with what was read of it.
func withBody(r *http.Request, read []byte) *http.Request {
	whole := *r
	whole.Body = io.NopCloser(io.MultiReader(bytes.NewReader(read), r.Body))
	return &whole
}

func refuse(w http.ResponseWriter, cause error) {
	switch {
	case errors.Is(cause, memory.ErrBusy):
		w.Header().Set("Retry-After", "1")
		http.Error(w, "Too many large requests are running; retry when one has finished.", http.StatusServiceUnavailable)
	case errors.Is(cause, errTooCostly):
		http.Error(w, "The request holds too many objects and values; send fewer.", http.StatusRequestEntityTooLarge)
	default:
		http.Error(w, "The request could not be read.", http.StatusBadRequest)
	}
}
