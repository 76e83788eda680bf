package exampletest

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"
)

// eventually waits until try reports that it is done, and fails with what it last saw.
func eventually(tb testing.TB, try func() (saw string, done bool)) {
	tb.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		saw, done := try()
		if done {
			return
		}
		if time.Now().After(deadline) {
			tb.Fatalf("gave up waiting, with:\n%.3000s", saw)
		}
	}
}

// URL waits for the first URL that follows some words in the log, of either format.
func (l *Log) URL(words string) string {
	l.tb.Helper()
	pattern := regexp.MustCompile(words + ` (https?://[^\s"]+)[\n"]`)
	eventually(l.tb, func() (string, bool) { return l.String(), pattern.MatchString(l.String()) })
	return pattern.FindStringSubmatch(l.String())[1]
}

// AdminURL waits for the address of --admin.
func (l *Log) AdminURL() string { return l.URL("metrics are at") }

// Get returns a page's status and text, as in "200 ok", or else the error.
func Get(url string) string {
	response, err := http.Get(url)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(response.StatusCode, " ", strings.TrimSpace(string(body)))
}

// AwaitPage waits until [Get] returns want.
func AwaitPage(tb testing.TB, url, want string) {
	tb.Helper()
	eventually(tb, func() (string, bool) {
		got := Get(url)
		return fmt.Sprintf("%s, not %s", got, want), got == want
	})
}

// AuditRecords returns the lines of a log that are audit records.
func (l *Log) AuditRecords() string {
	return strings.Join(regexp.MustCompile(`(?m)^\{"v":.*\n`).FindAllString(l.String(), -1), "")
}

// AwaitRecord waits until an audit record in the log holds text.
func (l *Log) AwaitRecord(text string) {
	l.tb.Helper()
	eventually(l.tb, func() (string, bool) {
		records := l.AuditRecords()
		return records, strings.Contains(records, text)
	})
}
