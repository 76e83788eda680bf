package audit

import (
	"bytes"
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"encoding"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"os"
)

// savedSpans keeps the unfinished span in the head file, for the other processes
// and for the next one after a crash or a rotation. It bears a MAC under the
// signing key, so nobody else can choose what gets signed.
//
// A span is saved before its last record is written. There are two slots, for
// odd and even records, so that the span before it stays until then.
type savedSpans struct{ macKey []byte }

const (
	firstSlotOffset = 128 // past the head, and the byte that Windows locks
	slotBytes       = 512
)

// A savedSpan is followed by the state of the span's hash, and the MAC.
type savedSpan struct{ Version, Last, Records, Unsigned, Adopted uint64 }

func newSavedSpans(key ed25519.PrivateKey) savedSpans {
	return savedSpans{savedSpans{key.Seed()}.mac([]byte("mcpguard audit span"))}
}

func (s savedSpans) mac(data []byte) []byte {
	mac := hmac.New(sha256.New, s.macKey)
	mac.Write(data)
	return mac.Sum(nil)
}

func (s savedSpans) store(file *os.File, sp span, last uint64) error {
	data, err := binary.Append(nil, binary.BigEndian, savedSpan{formatVersion, last, sp.records, sp.unsigned, sp.adopted})
	if err != nil {
		return err
	}
	data, err = sp.hash.(encoding.BinaryAppender).AppendBinary(data)
	if err != nil {
		return err
	}
	slot := bytes.Repeat([]byte(" "), slotBytes)
	hex.Encode(slot, append(data, s.mac(data)...))
	_, err = file.WriteAt(slot, firstSlotOffset+int64(last%2)*slotBytes)
	return err
}

// load returns the furthest genuine span that ends at or before the record
// head. last is 0 if there is none.
func (s savedSpans) load(file *os.File, head uint64) (sp span, last uint64, err error) {
	slots := make([]byte, 2*slotBytes)
	if _, err := file.ReadAt(slots, firstSlotOffset); err != nil && !errors.Is(err, io.EOF) {
		return span{}, 0, err
	}
	for _, slot := range [][]byte{slots[:slotBytes], slots[slotBytes:]} {
		if found, end := s.decode(slot); last < end && end <= head {
			sp, last = found, end
		}
	}
	return sp, last, nil
}

func (s savedSpans) decode(slot []byte) (sp span, last uint64) {
	data, err := hex.AppendDecode(nil, bytes.TrimSpace(slot))
	cut := len(data) - sha256.Size
	if err != nil || cut < 0 || !hmac.Equal(data[cut:], s.mac(data[:cut])) {
		return span{}, 0
	}
	var saved savedSpan
	n, err := binary.Decode(data[:cut], binary.BigEndian, &saved)
	sp = span{sha256.New(), saved.Records, saved.Unsigned, saved.Adopted}
	if err != nil || saved.Version != formatVersion || sp.hash.(encoding.BinaryUnmarshaler).UnmarshalBinary(data[n:cut]) != nil {
		return span{}, 0
	}
	return sp, saved.Last
}
