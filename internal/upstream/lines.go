package upstream

import (
	"bufio"
	"bytes"
	"errors"
	"io"
)

const (
	// maxSkippedBytes ends the connection of a server whose line never does.
	maxSkippedBytes = 1 << 30
	// edgeBytes is how much is kept of each end of a line that is too long.
	edgeBytes = 256
)

// readLine returns the next line without its ending. Of a line longer than limit
// it returns only both ends, joined, and whole is false.
func readLine(r *bufio.Reader, limit int) (line []byte, whole bool, err error) {
	var chunks [][]byte
	var ends []byte
	for size := 0; size <= maxSkippedBytes; {
		chunk, err := r.ReadSlice('\n')
		size += len(chunk)
		if size <= limit {
			chunks = append(chunks, bytes.Clone(chunk))
		} else {
			if ends == nil {
				chunks = append(chunks, chunk)
				ends = append(ends, chunks[0][:min(edgeBytes, len(chunks[0]))]...)
				chunks = nil
			}
			ends = append(ends, chunk[max(0, len(chunk)-edgeBytes):]...)
			if len(ends) > 2*edgeBytes {
				ends = append(ends[:edgeBytes], ends[len(ends)-edgeBytes:]...)
			}
		}
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
		case err != nil && (size == 0 || !errors.Is(err, io.EOF)):
			return nil, false, err
		case ends != nil:
			return bytes.TrimRight(ends, "\r\n"), false, nil
		default:
			return bytes.TrimRight(bytes.Join(chunks, nil), "\r\n"), true, nil
		}
	}
	return nil, false, ErrTooLarge
}
