// Package pending lets a writer that holds records back have them written when
// the log is closed, without a second method on the log's public interface.
package pending

import (
	"errors"
	"sync"
)

// A Flusher writes what it has held back.
type Flusher interface{ Flush() error }

// A Set is embedded in a log. Its zero value is empty.
type Set struct{ flushers sync.Map }

func (s *Set) set() *Set { return s }

// Of returns the Set that log embeds, or one that nothing flushes.
func Of(log any) *Set {
	if holder, ok := log.(interface{ set() *Set }); ok {
		return holder.set()
	}
	return &Set{}
}

// Add and the rest are functions, as methods would be promoted to the log's API.
func Add(s *Set, f Flusher) { s.flushers.Store(f, nil) }

// Remove undoes Add.
func Remove(s *Set, f Flusher) { s.flushers.Delete(f) }

// Flush flushes every member.
func Flush(s *Set) (err error) {
	for f := range s.flushers.Range {
		err = errors.Join(err, f.(Flusher).Flush())
	}
	return err
}
