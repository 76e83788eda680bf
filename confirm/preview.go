package confirm

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/mcpguard/mcpguard/internal/mcp/approver"
	"github.com/mcpguard/mcpguard/internal/text"
)

// A Preview says what a call would do. An approval holds for one preview: if
// any field has changed by the time the answer arrives, the question is asked again.
type Preview struct {
	// Summary is one line, such as "Delete order 7".
	Summary string
	// Details is the place for text from arguments or rows.
	Details []Detail
	// Version identifies the state that was previewed, such as a row version.
	// It is not shown. The handler gets it from guard.ApprovedFrom, to make its
	// write conditional.
	Version string
	// Skip lets a harmless case run without confirmation.
	Skip bool
}

// A Detail is one labelled value of a Preview. The label is shown unquoted, so it
// must be the server's own text.
type Detail struct {
	Label string
	Value string
}

const (
	maxDetails     = approver.MaxDetails
	maxLineLength  = approver.MaxLineLength
	maxLabelLength = 100
)

// String renders the preview with one line for the summary and one for each
// detail. Values are quoted, and nothing in any field can break a line, move a
// cursor or reverse the text. Cuts in overlong text are marked.
func (p Preview) String() string {
	var b strings.Builder
	b.WriteString(text.OneLine(text.Clip(p.Summary, maxLineLength)))
	for _, d := range p.Details[:min(len(p.Details), maxDetails)] {
		fmt.Fprintf(&b, "\n  %s: %s", text.OneLine(text.Clip(d.Label, maxLabelLength)), quote(text.Clip(d.Value, maxLineLength)))
	}
	if more := len(p.Details) - maxDetails; more > 0 {
		fmt.Fprintf(&b, "\n  …and %d more", more)
	}
	return b.String()
}

// quote uses backquotes where they spare the reader escapes, as in JSON or SQL.
func quote(value string) string {
	if strings.Contains(value, `"`) && strconv.CanBackquote(value) && text.OneLine(value) == value {
		return "`" + value + "`"
	}
	return strconv.Quote(value)
}
