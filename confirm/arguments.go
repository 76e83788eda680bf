package confirm

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpguard/mcpguard/internal/json/rawjson"
	"github.com/mcpguard/mcpguard/internal/mcp/approver"
	"github.com/mcpguard/mcpguard/internal/text"
)

// ShowArguments is a preview function for any tool: it lists the call's
// arguments. One that looks up what they refer to tells the person more.
//
// A nested value gets a line of its own, labelled like edits[0].path, while
// there is room; otherwise its argument is shown as JSON. ShowArguments refuses
// a call that it cannot show whole in 50 lines of 10,000 characters.
func ShowArguments(_ context.Context, arguments map[string]json.RawMessage) (Preview, error) {
	return show(arguments, false)
}

// ShowLongArguments is like [ShowArguments], but shows a string of more than
// 10,000 characters, such as a file's content, by its size, its SHA-256 and its
// first and last lines. The person then approves text that they have not read,
// so it does not suit a command or a query. All other values are shown whole, or
// the call is refused.
func ShowLongArguments(_ context.Context, arguments map[string]json.RawMessage) (Preview, error) {
	return show(arguments, true)
}

var errTooLong = fmt.Errorf("%w (at most %d, with %d characters in a name and %d in a value)", approver.ErrTooLong, maxDetails, maxLabelLength, maxLineLength)

// linesForConcerns are not spent on readability, since guards add lines of their own.
const linesForConcerns = 15

func show(arguments map[string]json.RawMessage, abridge bool) (Preview, error) {
	// An argument has up to two forms: a line for each nested value, and one line of
	// JSON. Each argument first gets room for its shortest form.
	type forms struct{ shortest, readable []Detail }
	var all []forms
	preview, room := Preview{Summary: "Run with these arguments"}, maxDetails
	for _, name := range slices.Sorted(maps.Keys(arguments)) {
		raw := string(arguments[name])
		if name == "confirm" && (raw == "true" || raw == "false") {
			continue // the answer is no part of the question
		}
		var value any
		dec := json.NewDecoder(strings.NewReader(raw))
		dec.UseNumber()
		if err := dec.Decode(&value); err != nil {
			return Preview{}, err
		}
		var f forms
		if list := (detailList{abridge: abridge}); list.add(label(name), value, false) {
			f = forms{list.details, list.details}
			if list.abridged {
				preview.Summary = "Run with these arguments, of which the long ones are shown only in part"
			}
		}
		if list := (detailList{}); len(f.readable) != 1 && list.addLine(label(name), raw) {
			f.shortest = list.details
		}
		room -= len(f.shortest)
		if f.shortest == nil || room < 0 {
			return Preview{}, errTooLong
		}
		all = append(all, f)
	}
	for _, f := range all {
		if extra := len(f.readable) - len(f.shortest); f.readable != nil && extra <= room-linesForConcerns {
			f.shortest, room = f.readable, room-extra
		}
		preview.Details = append(preview.Details, f.shortest...)
	}
	return preview, nil
}

// plainName matches what cannot pass for the server's own words.
var plainName = regexp.MustCompile(`^[\w-]+$`)

func label(key string) string {
	if plainName.MatchString(key) {
		return key
	}
	return strconv.Quote(key)
}

// A detailList holds one argument's lines. Its methods return false if they do not fit.
type detailList struct {
	details           []Detail
	abridge, abridged bool
}

func (l *detailList) add(path string, value any, nested bool) bool {
	switch v := value.(type) {
	case string:
		if l.abridge && !fits(v, maxLineLength) {
			return l.addAbridged(path, v)
		}
		// A nested "false" keeps the quotes that tell it from false, as it does in JSON.
		if !nested || !json.Valid([]byte(v)) {
			return l.addLine(path, v)
		}
	case map[string]any:
		if len(v) > 0 {
			return !slices.ContainsFunc(slices.Sorted(maps.Keys(v)), func(key string) bool { return !l.add(path+"."+label(key), v[key], true) })
		}
	case []any:
		if !isShortList(v) {
			for i, item := range v {
				if !l.add(fmt.Sprintf("%s[%d]", path, i), item, true) {
					return false
				}
			}
			return true
		}
	}
	return l.addLine(path, asJSON(value))
}

func (l *detailList) addLine(label, value string) bool {
	l.details = append(l.details, Detail{Label: label, Value: value})
	return len(l.details) <= maxDetails && fits(label, maxLabelLength) && fits(value, maxLineLength)
}

// Each end of a long string is shown up to the first of these bounds.
const (
	linesAtEachEnd      = 5
	charactersAtEachEnd = 500
)

func (l *detailList) addAbridged(path, value string) bool {
	l.abridged = true
	// A character has at most four bytes, so these hold all that is shown.
	start, end := []rune(value[:4*charactersAtEachEnd]), []rune(value[len(value)-4*charactersAtEachEnd:])
	first := slices.Collect(strings.Lines(string(start[:charactersAtEachEnd])))
	last := slices.Collect(strings.Lines(string(end[len(end)-charactersAtEachEnd:])))
	lines := strings.Count(strings.TrimSuffix(value, "\n"), "\n") + 1
	return l.addLine(path+" (size)", fmt.Sprintf("%d bytes, %d line(s)", len(value), lines)) &&
		l.addLine(path+" (SHA-256)", fmt.Sprintf("%x", sha256.Sum256([]byte(value)))) &&
		l.addLine(path+" (first lines)", strings.Join(first[:min(len(first), linesAtEachEnd)], "")) &&
		l.addLine(path+" (last lines)", strings.Join(last[max(0, len(last)-linesAtEachEnd):], ""))
}

func fits(s string, limit int) bool { return text.Clip(s, limit) == s }

// isShortList reports whether an array reads well on one line.
func isShortList(items []any) bool {
	const shortLine = 100
	return len(items) < shortLine && !slices.ContainsFunc(items, func(item any) bool {
		_, isObject := item.(map[string]any)
		_, isArray := item.([]any)
		return isObject || isArray
	}) && fits(asJSON(items), shortLine)
}

func asJSON(value any) string {
	data, _ := rawjson.Marshal(value) // it was decoded from JSON
	return string(data)
}
