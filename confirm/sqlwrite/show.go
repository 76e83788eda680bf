package sqlwrite

import (
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/internal/mcp/approver"
	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/readonly"
)

// This file puts a change before a person. It leaves out no row, and cuts no value
// that is to be written.

const (
	// maxRowDetails leaves room in a question for other guards' concerns.
	maxRowDetails = approver.MaxDetails - 10
	rowSeparator  = "  |  "
	// maxShownBlob is the size past which a blob that is not being written is described.
	maxShownBlob = 64
)

func (c *change) show() (confirm.Preview, error) {
	p := confirm.Preview{Summary: c.summary(), Version: digest(c.selection(), c.fixedValues())}
	lines := make([]string, len(c.rows))
	for i, r := range c.rows {
		lines[i] = c.showRow(r)
	}
	// Each row gets a detail of its own if they are few, and else they fill each detail.
	p.Details = pack(lines, 1)
	if len(p.Details) > maxRowDetails {
		p.Details = pack(lines, len(lines))
	}
	if len(p.Details) > maxRowDetails {
		return p, refuse(readonly.CodeLimit, "This write is too long to show a person whole. Write fewer or smaller rows at a time.")
	}
	if c.rules.AllowTriggers {
		p.Details = append(p.Details, confirm.Detail{Label: "Triggers", Value: "may do more than is shown here, and an undo does not take that back"})
	}
	return p, nil
}

func (c *change) summary() string {
	count := fmt.Sprint(len(c.rows), " rows")
	if len(c.rows) == 1 {
		count = "1 row"
	}
	verbs := map[Operation]string{Insert: "Insert %s into %s", Update: "Update %s of %s", Delete: "Delete %s from %s"}
	if c.undoes == nil {
		return fmt.Sprintf(verbs[c.op], count, c.Table)
	}
	verbs[Insert] = "Restore %s of %s"
	return fmt.Sprintf(verbs[c.op]+", to undo the write %s", count, c.Table, c.undoes.id)
}

// pack puts at most perDetail rows into one detail, and spreads a longer row over several.
func pack(lines []string, perDetail int) (details []confirm.Detail) {
	for first := 0; first < len(lines); {
		end, size := first+1, len(lines[first])
		for end < len(lines) && end-first < perDetail && size+len(rowSeparator)+len(lines[end]) <= approver.MaxLineLength {
			end, size = end+1, size+len(rowSeparator)+len(lines[end])
		}
		label := fmt.Sprint("Row ", end)
		if end > first+1 {
			label = fmt.Sprintf("Rows %d to %d", first+1, end)
		}
		for text, suffix := strings.Join(lines[first:end], rowSeparator), ""; text != ""; suffix = ", continued" {
			cut := min(len(text), approver.MaxLineLength)
			for cut < len(text) && !utf8.RuneStart(text[cut]) {
				cut--
			}
			details, text = append(details, confirm.Detail{Label: label + suffix, Value: text[:cut]}), text[cut:]
		}
		first = end
	}
	return details
}

func (c *change) showRow(r row) string {
	var parts []string
	for _, col := range c.visibleColumns() {
		mask, i := c.maskOn(col), slices.Index(c.set, col)
		// Whether a trigger changed a masked value is part of that value.
		if c.undoes != nil && mask != engine.Clear && slices.Contains(c.undoes.content.Incidental, col.name) {
			i = -1
		}
		var states []string
		if shown, ok := r.masked[col.name]; ok {
			states = append(states, literal(&column{}, shown, false))
		} else if r.before != nil {
			states = append(states, masked(col, r.before[col.index], mask, false))
		}
		switch {
		case i >= 0:
			states = append(states, masked(col, r.values[i], mask, c.undoes == nil))
		case c.op == Insert, c.op == Update && (col.onUpdate || col.generated):
			states = append(states, "(set by the database)")
		}
		name := col.name
		if !plainName.MatchString(name) {
			name = `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
		}
		parts = append(parts, name+" = "+strings.Join(states, " → "))
	}
	return strings.Join(parts, ", ")
}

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
	case v.kind == float && c.family == "float":
		return fmt.Sprint(float32(v.native().(float64)))
	case v.kind != textual, numericFamilies[c.family]:
		return v.text
	case c.family == "timestamp" && v.text != "0":
		seconds, fraction, _ := strings.Cut(v.text, ".")
		n, _ := strconv.ParseInt(seconds, 10, 64) // the server has printed it
		return quoted(strings.TrimSuffix(time.Unix(n, 0).UTC().Format(time.DateTime)+"."+fraction, ".") + " UTC")
	}
	return quoted(v.text)
}

func quoted(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
