package follow

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"
)

type fixture struct {
	*Follower[string]
	t     *testing.T
	path  string
	loads []string
}

func follow(t *testing.T) *fixture {
	f := &fixture{t: t, path: filepath.Join(t.TempDir(), "file")}
	f.write("old")
	f.Follower = File(f.path, Options{MaxBytes: 10}, func(content []byte, err error) string {
		if err != nil {
			content = []byte("error")
		}
		f.loads = append(f.loads, string(content))
		return string(content)
	})
	return f
}

func (f *fixture) write(content string) {
	if err := os.WriteFile(f.path, []byte(content), 0o600); err != nil {
		f.t.Error(err)
	}
}

func (f *fixture) use(span, every time.Duration) {
	for range span / every {
		time.Sleep(every)
		f.Current()
	}
}

func TestAnEditCountsWithinTwoSecondsAtAnyPaceOfUse(t *testing.T) {
	for _, every := range []time.Duration{10 * time.Millisecond, 400 * time.Millisecond, time.Second, 2 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			f := follow(t)
			f.write("new")
			f.use(2*time.Second, every)
			if err := os.Remove(f.path); err != nil {
				t.Fatal(err)
			}
			f.use(2*time.Second, every)
			f.write("far too long to read")
			f.use(time.Minute, every)
			if want := []string{"old", "new", "error", "far too lon"}; !slices.Equal(f.loads, want) {
				t.Errorf("used every %v: got %q, want %q", every, f.loads, want)
			}
		})
	}
}

func TestHalfAFileIsNeverLoaded(t *testing.T) {
	for _, idle := range []time.Duration{0, time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			f := follow(t)
			time.Sleep(idle)
			f.write("ha")
			time.AfterFunc(450*time.Millisecond, func() { f.write("half") })
			f.use(2*time.Second, 10*time.Millisecond)
			if slices.Contains(f.loads, "ha") || f.Current() != "half" {
				t.Errorf("after %v: loaded %q", idle, f.loads)
			}
		})
	}
}

func TestAFileThatKeepsChangingDoesNotKeepItsOldValue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := follow(t)
		go func() {
			for i := range 30 {
				f.write(strconv.Itoa(i))
				time.Sleep(99 * time.Millisecond)
			}
		}()
		f.use(2*time.Second, 10*time.Millisecond)
		f.use(3*time.Second, 10*time.Millisecond)
		if want := []string{"old", "error", "29"}; !slices.Equal(f.loads, want) {
			t.Errorf("got %q, want %q", f.loads, want)
		}
	})
}
