package upstream

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"
)

// A StatusError is an HTTP response that holds no reply. It is an [ErrNotSent] if
// the status says that the request was turned away.
type StatusError struct {
	Status int
	// RetryAfter is the wait that the server asked for, or zero.
	RetryAfter time.Duration
}

// statusError returns nil for a success.
func statusError(resp *http.Response) error {
	if resp.StatusCode/100 == 2 {
		return nil
	}
	return &StatusError{Status: resp.StatusCode, RetryAfter: parseRetryAfter(resp.Header.Get("Retry-After"))}
}

func parseRetryAfter(header string) time.Duration {
	const longest = 24 * time.Hour
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		return min(time.Duration(seconds)*time.Second, longest)
	}
	if date, err := http.ParseTime(header); err == nil {
		return min(max(time.Until(date), 0), longest)
	}
	return 0
}

func (e *StatusError) Error() string {
	status := fmt.Sprintf("HTTP status %d %s", e.Status, http.StatusText(e.Status))
	if e.Status/100 == 3 {
		return status + "; only a 307 or 308 within the same origin is followed, so give the final URL"
	}
	return status
}

// Is reports whether the server cannot have acted.
func (e *StatusError) Is(target error) bool {
	if target != ErrNotSent {
		return false
	}
	switch e.Status {
	case http.StatusMovedPermanently, http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		return true
	case http.StatusServiceUnavailable:
		// Proxies also give a bare 503 when their connection breaks in the middle of a call.
		return e.RetryAfter > 0
	}
	return slices.Contains(turnedAway, e.Status)
}

var turnedAway = []int{
	http.StatusBadRequest, http.StatusUnauthorized, http.StatusPaymentRequired, http.StatusForbidden, http.StatusNotFound,
	http.StatusMethodNotAllowed, http.StatusNotAcceptable, http.StatusProxyAuthRequired, http.StatusGone,
	http.StatusRequestEntityTooLarge, http.StatusRequestURITooLong, http.StatusUnsupportedMediaType,
	http.StatusMisdirectedRequest, http.StatusTooManyRequests, http.StatusRequestHeaderFieldsTooLarge,
}

func hasStatus(err error, statuses ...int) bool {
	e, ok := errors.AsType[*StatusError](err)
	return ok && slices.Contains(statuses, e.Status)
}

// RetryAfter returns the wait that a server asked for with an error, or zero.
func RetryAfter(err error) time.Duration {
	if e, ok := errors.AsType[*StatusError](err); ok {
		return e.RetryAfter
	}
	return 0
}
