package sqlwrite

import (
	"encoding/hex"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

// This file spells values for a person.

var (
	plainName = regexp.MustCompile(`^[\pL\pN_]+$`)
	address   = regexp.MustCompile(`^(?:` + engine.EmailPattern + `)$`)
)

// masked shows a value that did not come through the read policy as that would.
// A hash is not worth its salt here, and is redacted.
func masked(c *column, v value, mask engine.Mask, whole bool) string {
	if mask == engine.Clear || !v.given() {
		return literal(c, v, whole)
	}
	shown, runes := engine.Redacted, []rune(v.text)
	switch {
	case v.kind == blob || c.family == "timestamp":
	case mask == engine.Email && address.MatchString(v.text):
		shown = string(runes[0]) + "***" + v.text[strings.IndexByte(v.text, '@'):]
	case mask == engine.Partial && len(runes) <= 4:
		shown = strings.Repeat("*", len(runes))
	case mask == engine.Partial:
		shown = string(runes[:2]) + "***" + string(runes[len(runes)-2:])
	}
	return quoted(shown)
}

// maxShownBlob is the size past which a blob that is not being written is described.
const maxShownBlob = 64

var numericFamilies = engine.WordSet(`int2out int4out int8out numeric_out float4out float8out boolout decimal`)

// literal spells a value much as SQL does. Text stands in quotes, so that it cannot
// pass for another column or row.
func literal(c *column, v value, whole bool) string {
	switch {
	case v.kind == null:
		return "NULL"
	case v.kind == byDefault:
		return "(the default)"
	case v.kind == blob && len(v.text) > maxShownBlob && !whole:
		return fmt.Sprintf("(%d bytes)", len(v.text))
	case v.kind == blob, !utf8.ValidString(v.text):
		return "x'" + hex.EncodeToString([]byte(v.text)) + "'"
	case v.kind == float:
		return spellFloat(c, v.native().(float64))
	case v.kind != textual, numericFamilies[c.family]:
		return v.text
	case c.family == "timestamp" && v.text != "0":
		return quoted(inUTC(v) + " UTC")
	}
	return quoted(v.text)
}

// spellFloat follows MySQL and SQLite, but gives all the digits that tell two values
// apart. PostgreSQL sends its own spelling.
func spellFloat(c *column, f float64) string {
	bits, smallest := 64, 1e-4
	if mysqlFloats[c.family] {
		smallest = 1e-15
	}
	if c.family == "float" {
		bits = 32
	}
	format := byte('f')
	if size := math.Abs(f); size >= 1e15 || size < smallest && f != 0 {
		format = 'e'
	}
	digits, exponent, hasExponent := strings.Cut(strconv.FormatFloat(f, format, -1, bits), "e")
	switch {
	case math.IsInf(f, 0):
		return strings.TrimPrefix(digits, "+")
	case mysqlFloats[c.family]:
		exponent = strings.TrimPrefix(exponent, "+")
	case !strings.Contains(digits, "."):
		digits += ".0"
	}
	if hasExponent {
		return digits + "e" + exponent
	}
	return digits
}

// inUTC spells one of MySQL's timestamps.
func inUTC(v value) string {
	seconds, fraction, _ := strings.Cut(v.text, ".")
	n, _ := strconv.ParseInt(seconds, 10, 64) // the server has printed it
	return strings.TrimSuffix(time.Unix(n, 0).UTC().Format(time.DateTime)+"."+fraction, ".")
}

func quoted(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
