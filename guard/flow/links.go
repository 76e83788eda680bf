package flow

import (
	"html"
	"regexp"
	"strings"
)

const (
	// hostLabel takes in all that is not ASCII, so that an invisible character
	// cannot split a host in two.
	hostLabel = `(?:[\w%-]|[^\x00-\x7f\pZ])+`
	hostDot   = `[.。．｡]`
)

// linkStart matches the start of what a browser, a mail program or a Markdown
// renderer would follow.
var linkStart = regexp.MustCompile(`(?i)` + strings.Join([]string{
	`[a-z][a-z0-9+.-]*:[/\\]{2}\S`,
	`\b(?:https?|ftp|wss?|mailto):[^\s"'),]`, // browsers add the slashes
	`\B/{2,}(?:[\w%\[@:]|[^\x00-\x7f\pZ])`,
	`[/\\]{2}` + hostLabel + hostDot + hostLabel,
	`www` + hostDot + hostLabel,
	`(?:` + hostLabel + hostDot + `)+(?:\pL` + hostLabel + `)\.?(?::\d*)?(?:/|[\\?]\w)`,
	`\d+(?:\.\d+){3}(?::\d*)?(?:/|\?\w)`,
}, "|"))

var markdownEscape = regexp.MustCompile(`\\([[:punct:]])`)

// appendLinksIn adds the links of a text, as it is written and as HTML or
// Markdown would show it. It stops once there are more than maxDestinations.
func appendLinksIn(found []destination, text string) []destination {
	text = strings.ReplaceAll(text, "&amp;", "&")
	found = appendLinksAsWritten(found, text)
	if shown := markdownEscape.ReplaceAllString(html.UnescapeString(text), "$1"); shown != text {
		found = appendLinksAsWritten(found, shown)
	}
	return found
}

func appendLinksAsWritten(found []destination, text string) []destination {
	for at := 0; at < len(text) && len(found) <= maxDestinations; {
		word := firstWord(text[at:])
		var match []int
		if mayHoldLink(word) {
			match = linkStart.FindStringIndex(word)
		}
		if match == nil {
			at += len(word) + 1
			continue
		}
		start := at + match[0]
		link := linkAt(text[:start], text[start:])
		found, at = append(found, readDestination(link)), start+max(len(link), match[1]-match[0])
	}
	return found
}

// firstWord returns what comes before the first blank. No match of linkStart has one.
func firstWord(text string) string {
	if end := strings.IndexAny(text, " \t\r\n"); end >= 0 {
		return text[:end]
	}
	return text
}

// mayHoldLink spares most words the search for linkStart, which is slow.
func mayHoldLink(word string) bool {
	return strings.ContainsAny(word, `:/\?`) || strings.Contains(strings.ToLower(word), "www")
}

// linkAt returns the link at the start of rest. Where readers disagree on its
// end it takes the longest reading, since a known link with more after it is
// unknown, while a link cut short could pass for a known one.
func linkAt(before, rest string) string {
	word, closer := firstWord(rest), closerAfter(before)
	end := strings.Index(rest, closer)
	switch {
	case closer == "" || end < 0:
	case end >= len(word) && closer != "<" && closer != "](":
		return rest[:end] // an attribute, or <…>, keeps its blanks
	case end < len(word) && endsMarkup(closer, word[end:]):
		return withoutPunctuation(word[:end])
	}
	return withoutPunctuation(word)
}

// closerAfter returns what ends the markup that a link begins in, if it does.
func closerAfter(before string) string {
	opening := strings.TrimRight(before, " \t\r\n")
	if opening == "" {
		return ""
	}
	last, earlier := opening[len(opening)-1:], strings.TrimRight(opening[:len(opening)-1], " \t\r\n")
	switch {
	case (last == `"` || last == "'") && strings.HasSuffix(earlier, "="):
		return last
	case last == "<":
		return ">"
	case last == ">" && opening == before:
		return "<"
	case last == "[" && opening == before:
		return "]("
	}
	return ""
}

// endsMarkup reports whether tail, which starts with closer, is no part of the
// link even to a reader that knows nothing of the markup.
func endsMarkup(closer, tail string) bool {
	if strings.Contains(tail, "@") {
		return false // all before it could be a user name
	}
	if closer == `"` || closer == "'" {
		return len(tail) == 1 || strings.HasPrefix(tail[1:], ">") || strings.HasPrefix(tail[1:], "/>")
	}
	return true
}

// withoutPunctuation drops what a sentence puts after a link, but no more than
// a sentence would: a longer run could carry data.
func withoutPunctuation(link string) string {
	const most = 4
	trimmed := strings.TrimRight(link, ".,;:!?)]}\"'*`")
	return link[:max(len(trimmed), len(link)-most)]
}
