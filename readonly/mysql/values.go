package mysql

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

// decode turns what the driver read into the value that a result holds. Times
// and decimals stay the text that the server sent.
func decode(value any, columnType string) any {
	switch v := value.(type) {
	case float32: // widening would turn 0.1 into 0.10000000149011612
		f, _ := strconv.ParseFloat(strconv.FormatFloat(float64(v), 'g', -1, 32), 64)
		return f
	case []byte:
		switch columnType {
		case "BINARY", "VARBINARY", "TINYBLOB", "BLOB", "MEDIUMBLOB", "LONGBLOB", "GEOMETRY", "VECTOR":
			return v
		case "BIT":
			var n uint64
			for _, b := range v {
				n = n<<8 | uint64(b)
			}
			return n
		case "JSON":
			if json.Valid(v) {
				return json.RawMessage(v)
			}
		}
		return string(v)
	}
	return value
}

// literal writes a value as one token, under the sql_mode and character set that
// every session is given. A prepared statement's parameter would cost two more
// round trips, and a variable would not take the collation of a column.
func literal(v engine.Value) string {
	switch v.Kind {
	case engine.Null:
		return "NULL"
	case engine.Boolean:
		return strconv.FormatBool(v.Text == "true")
	case engine.Integer, engine.Decimal:
		if digits := strings.TrimPrefix(v.Text, "-"); digits != "" && number.FindString(digits) == digits {
			return v.Text
		}
	case engine.Text:
	}
	return quoteString(v.Text)
}
