package sqlwrite

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A value is what a column holds, exactly. Two values of one column are equal if
// and only if the database stores the same for both.
type value struct {
	kind valueKind
	// text is a blob's bytes, and for all else the database's own spelling.
	text string
}

// A valueKind is also the letter that starts a value in the journal.
type valueKind byte

const (
	null    valueKind = 0
	textual valueKind = 't'
	integer valueKind = 'i'
	float   valueKind = 'f'
	blob    valueKind = 'b'
	// byDefault leaves the value to the database.
	byDefault valueKind = 'd'
	// unchanged leaves a column of one row out of an UPDATE.
	unchanged valueKind = 'u'
	// These two occur only in the journal: NULL, and text that is not UTF-8.
	storedNull, storedBytes = 'n', 'x'
)

// valueOf takes what a driver or an engine has read.
func valueOf(read any) value {
	switch v := read.(type) {
	case nil:
		return value{}
	case string:
		return value{textual, v}
	case []byte:
		return value{blob, string(v)}
	case int64, uint64:
		return value{integer, fmt.Sprint(v)}
	case float64:
		return value{float, strconv.FormatFloat(v, 'g', -1, 64)}
	}
	return value{textual, fmt.Sprint(read)}
}

// native returns the value as a driver takes it.
func (v value) native() any {
	switch v.kind {
	case integer:
		if n, err := strconv.ParseInt(v.text, 10, 64); err == nil {
			return n
		}
		if n, err := strconv.ParseUint(v.text, 10, 64); err == nil {
			return n
		}
	case float:
		if f, err := strconv.ParseFloat(v.text, 64); err == nil {
			return f
		}
	case blob:
		return append([]byte{}, v.text...)
	case null, byDefault, unchanged:
		return nil
	case textual:
	}
	return v.text
}

// given reports whether the value is neither NULL nor left to the database.
func (v value) given() bool { return v.kind != null && v.kind != byDefault }

func (v value) MarshalText() ([]byte, error) {
	switch {
	case v.kind == null:
		return []byte{storedNull}, nil
	case v.kind == blob:
		return base64.StdEncoding.AppendEncode([]byte{byte(blob), ':'}, []byte(v.text)), nil
	case !utf8.ValidString(v.text):
		return base64.StdEncoding.AppendEncode([]byte{storedBytes, ':'}, []byte(v.text)), nil
	}
	return append([]byte{byte(v.kind), ':'}, v.text...), nil
}

func (v *value) UnmarshalText(stored []byte) error {
	letter, text, _ := strings.Cut(string(stored), ":")
	if len(letter) != 1 {
		return errors.New("a value has no type")
	}
	switch kind := valueKind(letter[0]); kind {
	case storedNull:
		*v = value{}
	case textual, integer, float, byDefault, unchanged:
		*v = value{kind, text}
	case blob, storedBytes:
		decoded, err := base64.StdEncoding.DecodeString(text)
		*v = (value{textual, string(decoded)})
		if kind == blob {
			v.kind = blob
		}
		return err
	default:
		return errors.New("a value has an unknown type")
	}
	return nil
}

// identity returns a string that no other list of values has.
func identity(values []value) string {
	var b []byte
	for _, v := range values {
		b = strconv.AppendInt(append(b, byte(v.kind)), int64(len(v.text)), 10)
		b = append(append(b, ':'), v.text...)
	}
	return string(b)
}

// compareValues orders two lists of the same columns, whole numbers by their size.
func compareValues(x, y []value) int {
	digits := func(v value) int {
		if strings.Trim(v.text, "0123456789") != "" {
			return math.MaxInt
		}
		return len(v.text)
	}
	return slices.CompareFunc(x, y, func(x, y value) int {
		return cmp.Or(cmp.Compare(digits(x), digits(y)), strings.Compare(x.text, y.text), cmp.Compare(x.kind, y.kind))
	})
}

// rowDigest is stored in the journal, so it must never change.
func rowDigest(values []value) string { return digest(identity(values)) }

func digest(parts ...string) string {
	h := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(h, "%d:%s", len(part), part)
	}
	return hex.EncodeToString(h.Sum(nil))
}

// pick returns the values that a whole row has in these columns.
func pick(row []value, columns []*column) []value {
	picked := make([]value, len(columns))
	for i, c := range columns {
		picked[i] = row[c.index]
	}
	return picked
}
