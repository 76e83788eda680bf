package postgres

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/mcpguard/mcpguard/readonly"
	"github.com/mcpguard/mcpguard/readonly/internal/sqlconn"
)

var (
	errOverBudget = errors.New("the row is past the byte cap")
	errBadArray   = errors.New("the text is no array")
)

// A decoder turns the server's text for a row into the types that
// engine.Request.Row takes. Most types stay text, which is exact.
type decoder struct {
	elementTypes map[uint32]uint32
	// budget is what is left of the byte cap. An array takes many times its text
	// in memory, so decoding stops once the result's JSON is sure to be too large.
	budget int
}

func (d *decoder) row(fields []pgconn.FieldDescription, texts [][]byte, values []any) error {
	clear(values)
	for i, text := range texts {
		if text == nil {
			continue
		}
		var err error
		values[i], err = d.value(fields[i].DataTypeOID, string(text))
		if errors.Is(err, errOverBudget) {
			return sqlconn.ErrRowTooLarge()
		} else if err != nil {
			return sqlconn.Errorf(readonly.CodeDatabase, "A value of column %d could not be read. Cast it to text.", i+1)
		}
	}
	return nil
}

func (d *decoder) value(typ uint32, text string) (any, error) {
	switch typ {
	case pgtype.TextOID, pgtype.VarcharOID, pgtype.NumericOID:
		return text, nil
	case pgtype.BoolOID:
		return text == "t", nil
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.OIDOID:
		return strconv.ParseInt(text, 10, 64)
	case pgtype.Float4OID, pgtype.Float8OID:
		return strconv.ParseFloat(text, 64)
	case pgtype.ByteaOID:
		return hex.DecodeString(strings.TrimPrefix(text, `\x`))
	case pgtype.JSONOID, pgtype.JSONBOID:
		return json.RawMessage(text), nil
	}
	element, ok := d.elementTypes[typ]
	if !ok {
		return text, nil
	}
	if strings.HasPrefix(text, "[") { // bounds, as in [0:1]={…}
		_, text, _ = strings.Cut(text, "=")
	}
	array, _, err := d.item(element, text)
	return array, err
}

// item decodes the element or the array in braces that starts text.
func (d *decoder) item(typ uint32, text string) (value any, rest string, err error) {
	// In JSON, each takes a character and then a comma or a bracket.
	d.budget -= 2
	if d.budget < 0 {
		return nil, "", errOverBudget
	}
	switch {
	case strings.HasPrefix(text, "{}"):
		return []any{}, text[2:], nil
	case strings.HasPrefix(text, "{"):
		return d.list(typ, text)
	case strings.HasPrefix(text, `"`):
		text, rest = unquoteElement(text)
	default:
		end := strings.IndexAny(text, ",}")
		if end < 0 {
			return nil, "", errBadArray
		}
		text, rest = text[:end], text[end:]
		if text == "NULL" {
			return nil, rest, nil
		}
	}
	value, err = d.value(typ, text)
	return value, rest, err
}

func (d *decoder) list(typ uint32, text string) (value any, rest string, err error) {
	var items []any
	for text != "" && text[0] != '}' {
		value, text, err = d.item(typ, text[1:])
		if err != nil {
			return nil, "", err
		}
		items = append(items, value)
	}
	if text == "" {
		return nil, "", errBadArray
	}
	return items, text[1:], nil
}

// unquoteElement reads the element in double quotes that starts text.
func unquoteElement(text string) (element, rest string) {
	var b strings.Builder
	for i := 1; i < len(text); i++ {
		if text[i] == '"' {
			return b.String(), text[i+1:]
		}
		if text[i] == '\\' && i+1 < len(text) {
			i++
		}
		b.WriteByte(text[i])
	}
	return b.String(), ""
}
