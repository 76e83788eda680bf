package confirm

// This file keeps a value from acting on the plain text around it.

import (
	"strconv"
	"strings"

	"github.com/mcpguard/mcpguard/internal/text"
)

var (
	lineEnds = strings.NewReplacer("\n", `\n`, "\r", `\r`)
	inQuotes = strings.NewReplacer("\n", `\n`, "\r", `\r`, "\t", `\t`, `"`, `\"`, `\`, `\\`)
)

// oneLine spells out line ends and the characters that can deceive.
func oneLine(s string) string { return isolate(escape(s, lineEnds)) }

// quote spells a value as Go does, with backquotes where they spare the reader escapes, as in JSON or SQL.
func quote(value string) string {
	if strings.Contains(value, `"`) && strconv.CanBackquote(value) && escape(value, lineEnds) == value {
		return "`" + isolate(value) + "`"
	}
	return `"` + isolate(escape(value, inQuotes)) + `"`
}

func escape(s string, alsoReplace *strings.Replacer) string {
	var b strings.Builder
	for run, deceives := range text.Pieces(s) {
		if deceives {
			b.WriteString(strings.Trim(strconv.QuoteToASCII(run), `"`))
		} else {
			b.WriteString(alsoReplace.Replace(run))
		}
	}
	return b.String()
}

// isolate keeps right-to-left text from changing places with its neighbours.
func isolate(s string) string {
	const leftToRightIsolate, popIsolate = "\u2066", "\u2069"
	return text.Isolated(s, func(side string) string {
		if !text.HasRightToLeft(side) {
			return side
		}
		return leftToRightIsolate + side + popIsolate
	})
}
