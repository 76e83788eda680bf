// Package auditpath tells the names of standard error from those of an audit log's file.
package auditpath

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Stderr stands for standard error, on every system.
const Stderr = "/dev/stderr"

// IsStderr reports whether path names standard error. It fails for a name of standard
// output. A relative path starts at dir.
func IsStderr(path, dir string) (bool, error) {
	switch strings.ToLower(path) {
	case Stderr, "/dev/fd/2", "/proc/self/fd/2":
		return true, nil
	case "stderr":
		// Whoever has kept a log under that name must not find that it has silently stopped.
		if _, err := os.Stat(HeadOf(filepath.Join(dir, path))); err == nil {
			return false, fmt.Errorf("means standard error, but an audit log of that name is here; write ./%s for the file, or %s", path, Stderr)
		}
		return true, nil
	case "stdout", "-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1":
		return false, errors.New("means standard output, which carries the protocol; write stderr, or put ./ before a file's name")
	}
	return false, nil
}

// HeadOf returns the path of the file in which a log's writers keep its head. It is a
// dot file, so that patterns for the log's files miss it.
func HeadOf(path string) string {
	dir, name := filepath.Split(path)
	return dir + "." + name + ".head"
}
