// Package follow keeps a value in step with the file that it is made from.
//
// It compares content, which misses no kind of edit, as modification times and
// directory watches do. It runs nothing in the background and needs no closing:
// the file is read when the value is asked for.
package follow

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"
)

const (
	readEvery = 250 * time.Millisecond
	// Two reads must be this far apart to show that the writer has finished.
	settleTime = 500 * time.Millisecond
	// An old value is served for this long after the file last matched it.
	maxStale = 1500 * time.Millisecond
)

var errUnsettled = errors.New("the file keeps changing")

// Options configures [File].
type Options struct {
	// MaxBytes is the size of the largest file. load gets one byte more of a
	// larger one, so that it can say so in its own words.
	MaxBytes int64
	// Immediate takes an edit at the first read. It suits JSON, where half a
	// file is a broken file. Half a YAML file can be valid, and allow more.
	Immediate bool
}

// A Follower holds the value of a file. It is safe for concurrent use.
type Follower[T any] struct {
	path string
	opts Options
	load func([]byte, error) T

	served atomic.Pointer[served[T]]

	// lock guards the rest. It is a channel because its holder may sleep, and
	// testing/synctest cannot advance time past a wait for a mutex.
	lock    chan struct{}
	loaded  reading // what the value was made from, and when the file last matched
	pending reading // an edit that was seen once
}

type served[T any] struct {
	value T
	until time.Time
}

type reading struct {
	content []byte
	err     error
	at      time.Time
}

func (r reading) equal(other reading) bool {
	return !other.at.IsZero() && bytes.Equal(r.content, other.content) && fmt.Sprint(r.err) == fmt.Sprint(other.err)
}

// File follows the file at path. It calls load now, and once for each edit, with
// the content or with the reason that there is none. Calls never overlap.
func File[T any](path string, opts Options, load func(content []byte, err error) T) *Follower[T] {
	f := &Follower[T]{path: path, opts: opts, load: load, lock: make(chan struct{}, 1)}
	f.accept(f.read())
	return f
}

// Current returns the value, which is less than two seconds behind the file. It
// is cheap, but the first call after a pause waits half a second if it finds an edit.
func (f *Follower[T]) Current() T {
	if s := f.served.Load(); time.Now().Before(s.until) {
		return s.value
	}
	f.lock <- struct{}{}
	defer func() { <-f.lock }()
	if !time.Now().Before(f.served.Load().until) {
		f.refresh()
	}
	return f.served.Load().value
}

func (f *Follower[T]) refresh() {
	now := f.read()
	if now.equal(f.loaded) || f.opts.Immediate {
		f.accept(now)
		return
	}
	if !now.equal(f.pending) {
		f.pending = now
	}
	switch wait := settleTime - now.at.Sub(f.pending.at); {
	case wait <= 0:
		f.accept(now)
	case now.at.Sub(f.loaded.at) < maxStale:
		f.serve(f.served.Load().value)
	default:
		time.Sleep(wait)
		now = f.read()
		if !now.equal(f.pending) {
			now.content, now.err = nil, errUnsettled
		}
		f.accept(now)
	}
}

func (f *Follower[T]) accept(r reading) {
	if r.equal(f.loaded) {
		f.serve(f.served.Load().value)
	} else {
		f.serve(f.load(r.content, r.err))
	}
	f.loaded, f.pending = r, reading{}
}

func (f *Follower[T]) serve(value T) {
	f.served.Store(&served[T]{value, time.Now().Add(readEvery)})
}

func (f *Follower[T]) read() reading {
	content, err := Read(f.path, f.opts.MaxBytes)
	return reading{content, err, time.Now()}
}

// Read returns at most maxBytes+1 bytes of a regular file.
func Read(path string, maxBytes int64) ([]byte, error) {
	// Opening a pipe would block every call.
	if info, err := os.Stat(path); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, errors.New("not a regular file")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxBytes+1))
}
