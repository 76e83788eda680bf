package upstream

import "time"

const (
	firstRetry = 500 * time.Millisecond
	lastRetry  = 30 * time.Second
	// longestWait bounds what a server's Retry-After can put off.
	longestWait = 5 * time.Minute
	// What worked for this long starts the back-off afresh.
	stableAfter = 5 * time.Second
)

// A backoff spaces out attempts. The zero value is ready to use.
type backoff struct{ delay time.Duration }

// after returns the wait after an attempt that worked for a while, and then failed with err.
func (b *backoff) after(worked time.Duration, err error) time.Duration {
	if worked >= stableAfter {
		b.delay = 0
	}
	b.delay = min(max(2*b.delay, firstRetry), lastRetry)
	return max(b.delay, min(RetryAfter(err), longestWait))
}
