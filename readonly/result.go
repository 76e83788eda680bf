package readonly

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

// A Result is the answer to a query.
type Result struct {
	// Columns may hold a name more than once.
	Columns []string `json:"columns"`
	// Rows holds values that JSON carries exactly: nil, bool, int64, float64,
	// string, json.RawMessage, and []any for an array. Integers past 2^53,
	// decimals, times, UUIDs, NaN and the infinities are strings. Blobs, and text
	// that is not UTF-8, are strings in base64.
	Rows     [][]any `json:"rows"`
	RowCount int     `json:"row_count"`
	// Truncated says that the cap on rows or bytes left rows out.
	Truncated bool `json:"truncated"`
	// Notices say where a mask, or a value that the server changed, may have made
	// the answer differ from the true one.
	Notices []string `json:"notices,omitempty"`
}

// A collector builds a Result within the caps.
type collector struct {
	result            Result
	maxRows, maxBytes int
	// bytes counts all that was offered, and kept the rows that were taken.
	bytes, kept int
	tooDeep     bool
}

// maxJSONDepth leaves room for the message around a value, within the 1000 levels
// that the SDK decodes.
const maxJSONDepth = 900

func (c *collector) add(values []any) bool {
	if c.result.Truncated || len(c.result.Rows) == c.maxRows {
		c.result.Truncated = true
		return false
	}
	row := c.encodeAll(values)
	c.bytes++
	if c.bytes > c.maxBytes || c.tooDeep {
		c.result.Truncated = true
		return false
	}
	c.result.Rows, c.kept = append(c.result.Rows, row), c.bytes
	return true
}

func (c *collector) finish(columns []string) (*Result, error) {
	r := &c.result
	if c.tooDeep {
		return nil, errorf(CodeLimit, "A JSON value nests more than %d levels deep. Select a part of it, or cast it to text.", maxJSONDepth)
	}
	if r.Truncated && len(r.Rows) == 0 && c.maxRows > 0 {
		return nil, errorf(CodeLimit, "The first row alone is larger than %d bytes. Select fewer columns or shorter values.", c.maxBytes)
	}
	r.Columns, r.RowCount = append([]string{}, columns...), len(r.Rows)
	if r.Rows == nil {
		r.Rows = [][]any{}
	}
	return r, nil
}

func (c *collector) encodeAll(values []any) []any {
	out := make([]any, len(values))
	c.bytes += 1 + max(len(values), 1)
	for i, v := range values {
		if c.bytes > c.maxBytes {
			break
		}
		out[i] = c.encode(v)
	}
	return out
}

// encode returns the value for a Result, and counts its size as JSON.
func (c *collector) encode(value any) any {
	var digits [32]byte
	switch v := value.(type) {
	case nil:
		c.bytes += len("null")
	case bool:
		c.bytes += len(strconv.FormatBool(v))
	case int64:
		if v > engine.MaxExactInt || v < -engine.MaxExactInt {
			return c.encode(strconv.FormatInt(v, 10))
		}
		c.bytes += len(strconv.AppendInt(digits[:0], v, 10))
	case uint64:
		if v > engine.MaxExactInt {
			return c.encode(strconv.FormatUint(v, 10))
		}
		return c.encode(int64(v))
	case float64:
		switch {
		case math.IsNaN(v):
			return c.encode("NaN")
		case math.IsInf(v, 1):
			return c.encode("Infinity")
		case math.IsInf(v, -1):
			return c.encode("-Infinity")
		}
		format := byte('f')
		if abs := math.Abs(v); abs != 0 && (abs < 1e-6 || abs >= 1e21) {
			format = 'e'
		}
		c.bytes += len(strconv.AppendFloat(digits[:0], v, format, -1, 64))
	case string:
		if c.overflows(len(v)) {
			return nil
		}
		if !utf8.ValidString(v) {
			return c.encode([]byte(v))
		}
		c.bytes += len(`""`) + len(v) + escapeBytes(v)
	case []byte:
		if c.overflows(len(v)) {
			return nil
		}
		return c.encode(base64.StdEncoding.EncodeToString(v))
	case json.RawMessage:
		if c.overflows(len(v)) {
			return nil
		}
		c.bytes, c.tooDeep = c.bytes+len(v), c.tooDeep || jsonDepth(v) > maxJSONDepth
		return slices.Clone(v)
	case []any:
		return c.encodeAll(v)
	default:
		return c.encode(fmt.Sprint(v))
	}
	return value
}

// overflows saves copying a value that cannot fit, and counts it.
func (c *collector) overflows(size int) bool {
	if c.bytes+size <= c.maxBytes {
		return false
	}
	c.bytes += size
	return true
}

func jsonDepth(text []byte) (deepest int) {
	depth, inString := 0, false
	for i := 0; i < len(text); i++ {
		switch b := text[i]; {
		case inString && b == '\\':
			i++
		case b == '"':
			inString = !inString
		case inString:
		case b == '[' || b == '{':
			depth++
			deepest = max(deepest, depth)
		case b == ']' || b == '}':
			depth--
		}
	}
	return deepest
}

// escapeBytes is what encoding/json's escapes add to the length of s.
func escapeBytes(s string) (n int) {
	for _, r := range s {
		switch {
		case r == '"', r == '\\', r == '\n', r == '\r', r == '\t':
			n++
		case r < ' ', r == '<', r == '>', r == '&':
			n += 5
		case r == '\u2028', r == '\u2029':
			n += 3
		}
	}
	return n
}
