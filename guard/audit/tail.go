package audit

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
)

// A tail is what a writer must know of a file's end to go on from there.
type tail struct {
	size     int64
	last     Head   // the file's last record; zero if it has none
	torn     string // the digest of the torn lines after it
	openLine bool   // the last line lacks its line ending
}

// readTail reads no more than the last few lines, however long the file is.
func readTail(file io.ReaderAt, size int64, s sealer) (tail, error) {
	for _, window := range []int64{4 << 10, 4 * maxLineBytes} {
		offset := max(0, size-window)
		data := make([]byte, size-offset)
		if _, err := file.ReadAt(data, offset); err != nil {
			return tail{}, err
		}
		if offset == 0 {
			data = bytes.TrimPrefix(data, []byte(byteOrderMark))
		} else {
			_, data, _ = bytes.Cut(data, []byte("\n"))
		}
		t, err := parseTail(data, s)
		t.size = size
		if err != nil || offset == 0 || t.last.Seq != 0 {
			return t, err
		}
	}
	return tail{}, errors.New("there is no audit record near the end of the file")
}

func parseTail(data []byte, s sealer) (tail, error) {
	t := tail{openLine: len(data) > 0 && data[len(data)-1] != '\n'}
	var lines [][]byte
	for line := range bytes.Lines(data) {
		lines = append(lines, trimLineEnding(line))
	}
	firstTorn := 0
	for i, line := range slices.Backward(lines) {
		l, sum, err := s.check(line)
		if errors.Is(err, errTorn) {
			continue
		}
		if err != nil {
			return t, fmt.Errorf("cannot go on from the last line: %w; rename the file to begin a new one", err)
		}
		t.last, firstTorn = Head{l.Seq, sum}, i+1
		break
	}
	var torn tornLines
	for _, line := range lines[firstTorn:] {
		torn.add(line)
	}
	t.torn = torn.digest()
	return t, nil
}
