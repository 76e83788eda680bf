package audit

import (
	"crypto/sha256"
	"errors"
	"strconv"
	"strings"
)

// A Head names a record, and through its hash all records before it. The zero
// Head is that of an empty log. As text it is "seq:hash".
type Head struct {
	Seq  uint64
	Hash string
}

const hashDigits = 2 * sha256.Size

func isHash(text string) bool {
	return len(text) == hashDigits && strings.Trim(text, "0123456789abcdef") == ""
}

func (h Head) String() string { return strconv.FormatUint(h.Seq, 10) + ":" + h.Hash }

// MarshalText implements encoding.TextMarshaler.
func (h Head) MarshalText() ([]byte, error) { return []byte(h.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler, so a Head suits flag.TextVar.
func (h *Head) UnmarshalText(text []byte) error {
	number, hash, found := strings.Cut(strings.ToLower(strings.Trim(string(text), byteOrderMark+" \t\r\n")), ":")
	seq, err := strconv.ParseUint(number, 10, 64)
	if !found || err != nil || seq == 0 && hash != "" || seq != 0 && !isHash(hash) {
		return errors.New("audit: a head is a record's number, a colon and 64 hexadecimal digits")
	}
	*h = Head{seq, hash}
	return nil
}
