package guard

import (
	"fmt"
	"reflect"
	"runtime/debug"
)

// safely runs code that is not the core's. Neither that code nor a look at the
// error it returns can end the process.
func safely(step func() error) (err error) {
	defer catchPanic(&err)
	err = step()
	if mistake := findNilPointer(err); mistake != nil {
		return mistake
	}
	return err
}

// catchPanic, deferred, turns a panic into an error for the log.
func catchPanic(err *error) {
	if p := recover(); p != nil {
		*err = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
	}
}

// findNilPointer reports an error that is or wraps a nil pointer, as one is that
// comes from a function which returns *Refusal. Its methods would panic.
func findNilPointer(err error) error {
	if v := reflect.ValueOf(err); v.Kind() == reflect.Pointer && v.IsNil() {
		return fmt.Errorf("a nil %T was returned as an error; return a plain nil", err)
	}
	switch wrapper := err.(type) { //nolint:errorlint // errors.As would call the nil pointer's methods
	case interface{ Unwrap() error }:
		return findNilPointer(wrapper.Unwrap())
	case interface{ Unwrap() []error }:
		for _, wrapped := range wrapper.Unwrap() {
			if mistake := findNilPointer(wrapped); mistake != nil {
				return mistake
			}
		}
	}
	return nil
}
