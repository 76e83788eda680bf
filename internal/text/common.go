package text

import (
	"strings"
	"unicode/utf8"
)

// Common returns how many bytes two texts share at their start and at their end. Neither
// part ends within a character, nor within a word of ordinary length.
func Common(a, b string) (start, end int) {
	const longestWord, spaces = 30, " \t\n"
	limit := min(len(a), len(b))
	for start < limit && a[start] == b[start] {
		start++
	}
	for start > 0 && start < len(a) && !utf8.RuneStart(a[start]) {
		start--
	}
	if space := strings.LastIndexAny(a[:start], spaces); start-space <= longestWord {
		start = space + 1
	}
	for end < limit-start && a[len(a)-1-end] == b[len(b)-1-end] {
		end++
	}
	for end > 0 && !utf8.RuneStart(a[len(a)-end]) {
		end--
	}
	if space := strings.IndexAny(a[len(a)-end:], spaces); space >= 0 && space <= longestWord {
		end -= space
	}
	return start, end
}
