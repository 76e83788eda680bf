package confirm

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpguard/mcpguard/internal/json/rawjson"
	"github.com/mcpguard/mcpguard/internal/mcp/approver"
)

// ShowArguments is a preview function for any tool: it lists the call's
// arguments. One that looks up what they refer to tells the person more.
//
// Short arguments come first, and a nested value has a label such as edits[0].path.
// A prompt shows up to 100,000 characters of arguments whole. Of a larger call it
// shortens the longest values, and counts what it leaves out.
func ShowArguments(_ context.Context, arguments map[string]json.RawMessage) (Preview, error) {
	return show(arguments, 100_000)
}

// ShowLongArguments is like [ShowArguments], but a prompt shortens a call from 10,000
// characters on. The person then approves text that they have not read, which suits
// a file's content better than a command or a query.
func ShowLongArguments(_ context.Context, arguments map[string]json.RawMessage) (Preview, error) {
	return show(arguments, 10_000)
}

const (
	// maxLeaves bounds the details of one call, each of which costs a label. Past it an argument stays JSON.
	maxLeaves = 10_000
	shortLine = 100
	// fewItems can be counted at a glance.
	fewItems = 3
)

func show(arguments map[string]json.RawMessage, wholeUpTo int) (Preview, error) {
	values, size := map[string]any{}, 0
	for name, raw := range arguments {
		if name == "confirm" && (string(raw) == "true" || string(raw) == "false") {
			continue // the answer is no part of the question
		}
		var value any
		dec := json.NewDecoder(bytes.NewReader(raw))
		dec.UseNumber()
		if err := dec.Decode(&value); err != nil {
			return Preview{}, err
		}
		values[name] = value
	}
	var list detailList
	for _, name := range shortFirst(values) {
		first := len(list)
		if value := values[name]; first+leaves(value) > maxLeaves {
			list.addJSON(label(name), value)
		} else {
			list.add(label(name), value, false)
		}
		for _, d := range list[first:] {
			d.shape.others = len(list) - first - 1
			size += length(d.Label) + length(d.Value)
		}
	}
	for _, d := range list {
		d.shape.whole = size <= wholeUpTo
	}
	return Preview{Summary: approver.StockSummary, Details: list}, nil
}

// shortFirst sorts keys by name, but for those whose values take more than a few words.
func shortFirst(object map[string]any) []string {
	const fewWords = 40
	var short, long []string
	sizes := map[string]int{}
	for _, key := range slices.Sorted(maps.Keys(object)) {
		sizes[key] = sizeUpTo(object[key], 2)
		if sizes[key] <= fewWords && isShort(object[key]) {
			short = append(short, key)
		} else {
			long = append(long, key)
		}
	}
	slices.SortStableFunc(long, func(a, b string) int { return cmp.Compare(sizes[a], sizes[b]) })
	return append(short, long...)
}

// sizeUpTo measures only so many levels, or deep nesting would be measured again at each.
func sizeUpTo(value any, levels int) (size int) {
	if text, ok := value.(string); ok {
		return len(text)
	}
	if levels >= 0 {
		for _, member := range members(value) {
			size += sizeUpTo(member, levels-1)
		}
	}
	return size + 1
}

func members(value any) []any {
	if object, ok := value.(map[string]any); ok {
		return slices.Collect(maps.Values(object))
	}
	items, _ := value.([]any)
	return items
}

// leaves returns about how many details a value takes.
func leaves(value any) (count int) {
	if items, ok := value.([]any); ok && isFlat(items) {
		return 1
	}
	for _, member := range members(value) {
		count += leaves(member)
	}
	return max(count, 1)
}

// isShort reports whether a value reads well on one line.
func isShort(value any) bool {
	switch v := value.(type) {
	case string:
		return length(v) <= shortLine && !strings.Contains(v, "\n")
	case map[string]any:
		return len(v) == 0
	case []any:
		return len(v) < shortLine && isFlat(v) && length(asJSON(v)) <= shortLine
	}
	return true
}

// isFlat reports whether each item of an array is one line.
func isFlat(items []any) bool {
	return !slices.ContainsFunc(items, func(item any) bool {
		text, _ := item.(string)
		return len(members(item)) > 0 || strings.Contains(text, "\n")
	})
}

// plainName matches what cannot pass for the server's own words.
var plainName = regexp.MustCompile(`^[\w-]+$`)

func label(key string) string {
	if plainName.MatchString(key) {
		return key
	}
	return strconv.Quote(key)
}

type detailList []Detail

func (l *detailList) add(path string, value any, nested bool) {
	switch v := value.(type) {
	case string:
		if nested {
			v = asItem(v)
		}
		*l = append(*l, Text(path, v))
	case map[string]any:
		l.addObject(path, v)
	case []any:
		l.addArray(path, v)
	default:
		l.addJSON(path, v)
	}
}

func (l *detailList) addObject(path string, object map[string]any) {
	keys := shortFirst(object)
	// A long key would be repeated in the label of all that is below it.
	isTooLong := func(key string) bool { return len(path)+len(label(key)) >= maxLabelLength }
	if len(keys) == 0 || slices.ContainsFunc(keys, isTooLong) {
		l.addJSON(path, object)
		return
	}
	for _, key := range keys {
		l.add(path+"."+label(key), object[key], true)
	}
}

func (l *detailList) addArray(path string, array []any) {
	switch {
	case isShort(array), len(path) >= maxLabelLength:
		l.addJSON(path, array)
	case isFlat(array):
		items := make([]string, len(array))
		for i, item := range array {
			items[i] = asItem(item)
		}
		*l = append(*l, List(path, items...))
	default:
		if len(array) > fewItems {
			l.addJSON(path+" (items)", len(array))
		}
		for i, item := range array {
			l.add(fmt.Sprintf("%s[%d]", path, i), item, true)
		}
	}
}

func (l *detailList) addJSON(path string, value any) { *l = append(*l, Text(path, asJSON(value))) }

// asItem returns a nested string as its text. "true", "false" and "null" keep their quotes,
// since a tool may take the text "false" for true.
func asItem(value any) string {
	text, isText := value.(string)
	if isText && text != "true" && text != "false" && text != "null" {
		return text
	}
	return asJSON(value)
}

func asJSON(value any) string {
	data, _ := rawjson.Marshal(value) // it was decoded from JSON
	return string(data)
}
