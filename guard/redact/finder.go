package redact

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// A finder turns its detectors' matches into edits, and sees through JSON escapes.
type finder struct {
	detectors []Detector
	// anchored is set if a detector may judge a whole text, as a pattern with ^ does.
	// The values of a JSON text must then be shown to it one by one.
	anchored bool
	// labels is set if a value may be a secret because of its key.
	labels bool
}

// An edit puts a replacement in the place of a match.
type edit struct {
	Match
	replacement string
	// tooMany is set in the only edit of a text with more than maxMatches.
	tooMany bool
}

// maxMatches bounds the memory of a search, in which a match takes many times its
// text. A detector may stop once it is past this, so such a list is never complete.
const maxMatches = 50_000

// wholeText is the edit of a text with too many matches, of which the first is of kind.
func wholeText(text, kind string) []edit {
	replacement := placeholder(kind)
	if isJSON(text) {
		replacement = strconv.Quote(replacement)
	}
	return []edit{{Match: Match{0, len(text), kind}, replacement: replacement, tooMany: true}}
}

// maxDepth is how many layers of escapes are decoded. Without a bound, a text that
// loses a few bytes with each layer would take quadratic time.
const maxDepth = 4

// edits returns what to change in text, in order and without overlaps. key is the
// text's key if it is a JSON value, and depth counts the layers decoded so far.
func (f *finder) edits(text, key string, depth int) []edit {
	if f.labels && isLabelledSecret(key, text) {
		return editsOf([]Match{{0, len(text), awsSecretKind}})
	}
	matches := f.matches(text, depth)
	if len(matches) > maxMatches {
		return wholeText(text, matches[0].Kind)
	}
	if (len(matches) > 0 || f.anchored) && depth < maxDepth && isJSON(text) {
		return f.jsonEdits(text, matches, depth)
	}
	return editsOf(merge(matches))
}

// matches searches the text as it is, and each line with escapes also decoded. So
// it finds what is in a piece of JSON that is cut short, or quoted in a log.
func (f *finder) matches(text string, depth int) (matches []Match) {
	for _, d := range f.detectors {
		matches = append(matches, d.Detect(text)...)
	}
	for from := 0; depth < maxDepth && len(matches) <= maxMatches; {
		backslash := strings.IndexByte(text[from:], '\\')
		if backslash < 0 {
			break
		}
		start := from + strings.LastIndexByte(text[from:from+backslash], '\n') + 1
		line, _, _ := strings.Cut(text[start:], "\n")
		if decoded := unescape(line); len(decoded) < len(line) {
			inner := f.matches(decoded, depth+1)
			if len(inner) > maxMatches {
				return inner // merged, they could pass for a complete list
			}
			source := cursor{escaped: line}
			for _, m := range merge(inner) {
				matches = append(matches, Match{start + source.seek(m.Start), start + source.seek(m.End), m.Kind})
			}
		}
		from = start + len(line)
	}
	return matches
}

// merge sorts matches and joins those that overlap, under the kind of the first.
func merge(matches []Match) (merged []Match) {
	// A token that serves as a password is named as the token.
	rank := func(m Match) int { return slices.Index([]string{urlPasswordKind}, m.Kind) }
	slices.SortStableFunc(matches, func(a, b Match) int { return cmp.Or(a.Start-b.Start, rank(a)-rank(b)) })
	for _, m := range matches {
		switch last := len(merged) - 1; {
		case m.Start == m.End:
		case last >= 0 && m.Start < merged[last].End:
			merged[last].End = max(merged[last].End, m.End)
		default:
			merged = append(merged, m)
		}
	}
	return merged
}

func editsOf(matches []Match) (edits []edit) {
	for _, m := range matches {
		edits = append(edits, edit{Match: m, replacement: placeholder(m.Kind)})
	}
	return edits
}

func apply(text string, edits []edit) string {
	if len(edits) == 0 {
		return text
	}
	var edited strings.Builder
	edited.Grow(len(text))
	copied := 0
	for _, e := range edits {
		edited.WriteString(text[copied:e.Start])
		edited.WriteString(e.replacement)
		copied = e.End
	}
	edited.WriteString(text[copied:])
	return edited.String()
}
