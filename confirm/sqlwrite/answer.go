package sqlwrite

import (
	"encoding/hex"
	"encoding/json"
	"math"
	"strconv"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

// An answer is what a tool returns for a write or an undo.
type answer struct {
	ID       string `json:"id"`
	RowCount int    `json:"row_count"`
	// Keys are those of an INSERT's rows, in its order.
	Keys         []map[string]any `json:"keys,omitempty"`
	Irreversible bool             `json:"irreversible,omitempty"`
}

func (c *change) answer(id string) answer {
	out := answer{ID: id, RowCount: c.rowCount(), Irreversible: c.irreversible != ""}
	if p := c.own(); p.op == Insert && c.undoes == nil {
		for _, r := range p.rows {
			key := map[string]any{}
			for i, col := range p.key {
				key[col.name] = asJSON(col, r.primary[i])
			}
			out.Keys = append(out.Keys, key)
		}
	}
	return out
}

// asJSON gives a value the type that it has in the result of a query.
func asJSON(c *column, v value) any {
	switch {
	case v.kind == integer, strings.HasPrefix(c.family, "int") && numericFamilies[c.family]:
		if n, err := strconv.ParseInt(v.text, 10, 64); err == nil && -engine.MaxExactInt <= n && n <= engine.MaxExactInt {
			return n
		}
	case v.kind == float, strings.HasPrefix(c.family, "float") && numericFamilies[c.family]:
		if f, err := strconv.ParseFloat(v.text, 64); err == nil && !math.IsInf(f, 0) && !math.IsNaN(f) {
			return json.Number(v.text)
		}
	case v.kind == blob:
		return []byte(v.text)
	case c.family == "byteaout":
		if decoded, err := hex.DecodeString(strings.TrimPrefix(v.text, `\x`)); err == nil {
			return decoded
		}
	case c.family == "boolout":
		return v.text == "true"
	case c.family == "timestamp":
		return inUTC(v) + "+00:00"
	}
	return v.text
}
