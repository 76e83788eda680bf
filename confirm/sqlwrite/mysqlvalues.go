package sqlwrite

import (
	"encoding/hex"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

// This file carries MySQL's values. Its CAST turns nonsense into zero with no more
// than a warning, so numbers are converted here.

var (
	mysqlIntegers = engine.WordSet(`tinyint smallint mediumint int bigint bit year`)
	mysqlFloats   = engine.WordSet(`float double`)
	mysqlBlobs    = engine.WordSet(`binary varbinary tinyblob blob mediumblob longblob vector geometry point linestring polygon
		multipoint multilinestring multipolygon geometrycollection geomcollection`)
)

func (mysql) exact(c *column, name string) string {
	switch {
	case mysqlBlobs[c.family]:
		return "CAST(" + name + " AS BINARY)"
	case mysqlIntegers[c.family], c.family == "decimal": // the sum has no ZEROFILL
		return "CAST(" + name + " + 0 AS CHAR)"
	case mysqlFloats[c.family]: // a FLOAT prints only six digits
		return name + " * 1e0"
	case c.family == "timestamp": // a local time can mean two moments
		return "CAST(UNIX_TIMESTAMP(" + name + ") AS CHAR)"
	}
	return "CAST(" + name + " AS CHAR)"
}

func (mysql) decode(c *column, read any) value {
	v := valueOf(read)
	switch {
	case v.kind == null, mysqlFloats[c.family]:
	case mysqlBlobs[c.family]:
		v.kind = blob
	case mysqlIntegers[c.family]:
		v.kind = integer
	case c.family == "timestamp" && strings.Contains(v.text, "."):
		v = value{textual, strings.TrimSuffix(strings.TrimRight(v.text, "0"), ".")}
	default:
		v.kind = textual
	}
	return v
}

func (mysql) proposed(c *column, x expression) string {
	inner := "(" + x.text + ")"
	switch plain := x.literal || x.parameter != ""; {
	case mysqlBlobs[c.family]:
		return "CAST(" + inner + " AS BINARY)"
	case c.family == "decimal" && !plain: // a quotient has more digits than it prints
		return fmt.Sprintf("CAST(%s AS DECIMAL(65, %d))", inner, c.scale)
	case mysqlFloats[c.family] && !plain:
		return inner + " * 1e0"
	case mysqlIntegers[c.family], mysqlFloats[c.family], c.family == "decimal", c.family == "enum":
		return inner
	}
	return "CAST(" + inner + " AS CHAR)"
}

func (d mysql) convert(s *session, c *column, values []value) ([]value, error) {
	cast := map[string]string{
		"date": "DATE", "json": "JSON", "uuid": "UUID", "inet4": "INET4", "inet6": "INET6",
		"time": fmt.Sprintf("TIME(%d)", c.scale), "datetime": fmt.Sprintf("DATETIME(%d)", c.scale), "timestamp": fmt.Sprintf("DATETIME(%d)", c.scale),
	}[c.family]
	converted := make([]value, len(values))
	if cast == "" {
		for i, v := range values {
			converted[i] = assignInMySQL(c, v)
		}
	} else {
		var err error
		converted, err = s.evaluate(c, values, func(q *query, v value) string {
			// MySQL would convert a bare parameter by stricter rules than an assignment's.
			return d.exact(c, "CAST(CAST("+q.arg(v.text)+" AS CHAR) AS "+cast+")")
		})
		if err != nil {
			return nil, err
		}
	}
	for _, v := range converted {
		if v.kind == null || c.family == "timestamp" && v.text == "0" {
			return nil, errBadValue(c)
		}
	}
	return converted, nil
}

var plainNumber = regexp.MustCompile(`^[-+]?(\d{1,100}\.?\d{0,100}|\.\d{1,100})([eE][-+]?\d{1,3})?$`)

// assignInMySQL returns NULL for a value that the column does not take.
func assignInMySQL(c *column, v value) value {
	switch {
	case c.family == "bit" && (v.kind == blob || v.kind == textual):
		return value{integer, new(big.Int).SetBytes([]byte(v.text)).String()}
	case mysqlIntegers[c.family], mysqlFloats[c.family], c.family == "decimal":
		return assignNumber(c, v)
	case c.family == "enum" || c.family == "set":
		return assignLabels(c, v)
	case c.family == "binary" && len(v.text) <= c.size:
		return value{blob, v.text + strings.Repeat("\x00", c.size-len(v.text))}
	case mysqlBlobs[c.family]:
		return value{blob, v.text}
	case c.family == "char":
		v.text = strings.TrimRight(v.text, " ")
	}
	if utf8.RuneCountInString(v.text) > c.size {
		return value{}
	}
	return value{textual, v.text}
}

func assignNumber(c *column, v value) value {
	text := strings.TrimSpace(v.text)
	if !plainNumber.MatchString(text) {
		return value{}
	}
	f, err := strconv.ParseFloat(text, 64)
	if mysqlFloats[c.family] && strings.Contains(c.declared, ",") {
		whole, unit := math.Floor(f), math.Pow10(c.scale)
		f = whole + math.RoundToEven((f-whole)*unit)/unit
	}
	switch {
	case err != nil:
		return value{}
	case c.family == "float":
		return valueOf(float64(float32(f)))
	case c.family == "double":
		return valueOf(f)
	case v.kind == float && c.family != "decimal":
		text = strconv.FormatFloat(math.RoundToEven(f), 'f', 0, 64)
	}
	exact, _ := new(big.Rat).SetString(text) // it has matched plainNumber
	text = exact.FloatString(c.scale)
	if strings.Trim(text, "-0.") == "" {
		text = strings.TrimPrefix(text, "-")
	}
	if c.family == "decimal" {
		return value{textual, text}
	}
	return value{integer, text}
}

var quotedLabel = regexp.MustCompile(`'((?:[^']|'')*)'`)

// assignLabels spells and orders the labels of an ENUM or SET as its type does.
func assignLabels(c *column, v value) value {
	wanted := []string{v.text}
	if c.family == "set" {
		wanted = strings.FieldsFunc(v.text, func(r rune) bool { return r == ',' })
	}
	fold := func(label string) string { return label }
	if strings.HasSuffix(c.collation, "_ci") {
		fold = strings.ToLower
	}
	missing := map[string]bool{}
	for _, label := range wanted {
		missing[fold(label)] = true
	}
	var found []string
	for i, match := range quotedLabel.FindAllStringSubmatch(c.declared, -1) {
		label := strings.NewReplacer(`''`, `'`, `\\`, `\`).Replace(match[1])
		if v.kind == integer && v.text == strconv.Itoa(i+1) {
			return value{textual, label}
		}
		if v.kind != integer && missing[fold(label)] {
			delete(missing, fold(label))
			found = append(found, label)
		}
	}
	if len(missing) > 0 {
		return value{}
	}
	return value{textual, strings.Join(found, ",")}
}

// bind gives each value its column's type, or a key would be compared as a float.
func (mysql) bind(q *query, c *column, v value) string {
	switch {
	case v.kind == null:
		return "NULL"
	case v.kind == blob: // a parameter would be taken for text
		return "UNHEX(" + q.arg(hex.EncodeToString([]byte(v.text))) + ")"
	case c.family == "decimal":
		return fmt.Sprintf("CAST(%s AS DECIMAL(65, %d))", q.arg(v.text), c.scale)
	case c.family == "time":
		return "CAST(CAST(" + q.arg(v.text) + " AS CHAR) AS TIME(6))"
	case c.family == "timestamp" && v.text == "0":
		return "'0000-00-00 00:00:00'"
	case c.family == "timestamp":
		return "FROM_UNIXTIME(CAST(" + q.arg(v.text) + " AS DECIMAL(20, 6)))"
	}
	return q.arg(v.native())
}
