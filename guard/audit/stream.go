package audit

// This file is the part of a File that writes to standard error. That cannot be read
// back or shared, so the chain is in memory alone, and each process begins its own.

import (
	"errors"
	"io"

	"github.com/mcpguard/mcpguard/internal/file/auditpath"
)

func (f *File) openStream(stream io.Writer) error {
	if f.sync {
		return errors.New("only a file can be synced")
	}
	f.stream, f.log.path, f.tail = stream, auditpath.Stderr, tail{}
	return nil
}

// writeToStream makes one Write of the line. An os.File lets no other come between
// its bytes, so a logger on the same one does not break it.
func (f *File) writeToStream() error {
	n, err := f.stream.Write(f.line)
	if err != nil && n > 0 {
		f.tail.openLine = true
	}
	return err
}
