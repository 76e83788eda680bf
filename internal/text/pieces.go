package text

// This file decides which characters a person may be shown as they are.

import (
	"iter"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Pieces splits s into runs, and says of each whether it can deceive: it does not
// show, or acts on the text around it. Tabs and line ends do not count, nor does what
// holds an emoji or a word together.
func Pieces(s string) iter.Seq2[string, bool] {
	return func(yield func(run string, deceives bool) bool) {
		start, wasDeceptive := 0, false
		for i := 0; i < len(s); {
			size, deceives := nextAt(s, i)
			if deceives != wasDeceptive && i > start {
				if !yield(s[start:i], wasDeceptive) {
					return
				}
				start = i
			}
			i, wasDeceptive = i+size, deceives
		}
		if start < len(s) {
			yield(s[start:], wasDeceptive)
		}
	}
}

const (
	nonJoiner, joiner     = '\u200c', '\u200d'
	textStyle, emojiStyle = '\ufe0e', '\ufe0f'
	keycap                = '\u20e3'
	blackFlag             = '\U0001f3f4'
)

// regionFlags are the only emoji made of tag characters, which otherwise spell hidden text.
var regionFlags = []string{flagOf("gbeng"), flagOf("gbsct"), flagOf("gbwls")}

func flagOf(region string) string {
	const tags, endOfTags = 0xe0000, "\U000e007f"
	return string(blackFlag) + strings.Map(func(r rune) rune { return tags + r }, region) + endOfTags
}

// nextAt judges the character at s[i], or the whole of a flag.
func nextAt(s string, i int) (size int, deceives bool) {
	if c := s[i]; c < utf8.RuneSelf {
		isSpacing := c == '\n' || c == '\t' || strings.HasPrefix(s[i:], "\r\n")
		return 1, (c < ' ' || c > '~') && !isSpacing
	}
	r, size := utf8.DecodeRuneInString(s[i:])
	before, _ := utf8.DecodeLastRuneInString(s[:i])
	after, _ := utf8.DecodeRuneInString(s[i+size:])
	switch r {
	case utf8.RuneError:
		return size, size == 1 // a byte that is not UTF-8
	case blackFlag:
		if n := slices.IndexFunc(regionFlags, func(flag string) bool { return strings.HasPrefix(s[i:], flag) }); n >= 0 {
			return len(regionFlags[n]), false
		}
	case textStyle, emojiStyle:
		isKeycap := after == keycap && strings.ContainsRune("0123456789#*", before)
		return size, !isEmoji(before) && !isKeycap
	case joiner, nonJoiner:
		joinsEmoji := r == joiner && (isEmoji(before) || before == emojiStyle) && isEmoji(after)
		joinsLetters := unicode.In(before, joiningScripts...) && unicode.In(after, joiningScripts...)
		return size, !joinsEmoji && !joinsLetters
	}
	return size, !shows(r)
}

// joiningScripts need the two joiners for ordinary spelling.
var joiningScripts = []*unicode.RangeTable{
	unicode.Arabic, unicode.Bengali, unicode.Devanagari, unicode.Gujarati, unicode.Gurmukhi, unicode.Kannada,
	unicode.Malayalam, unicode.Oriya, unicode.Sinhala, unicode.Tamil, unicode.Telugu,
}

// isEmoji takes the emoji's blocks whole, since they grow faster than Go's tables.
func isEmoji(r rune) bool {
	return r >= 0x1f300 && r <= 0x1faff || r != utf8.RuneError && unicode.Is(unicode.So, r) || strings.ContainsRune("‼⁉ℹ↔◻◼◽◾⤴⤵〰〽", r)
}

func shows(r rune) bool {
	const brailleBlank, sixthOfASpace, hairSpace, nullNotehead = '\u2800', '\u2006', '\u200a', '\U0001d159'
	switch r {
	case brailleBlank, sixthOfASpace, hairSpace, nullNotehead:
		return false
	}
	return (unicode.IsGraphic(r) || isEmoji(r)) && !unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector)
}

// Arrow stands between an old value and a new one.
const Arrow = "→"

// Isolated calls wrap on each side of the arrows in s, so that it can keep a side from
// reordering the other: between two Hebrew words, an arrow would point at the first.
func Isolated(s string, wrap func(side string) string) string {
	if !HasRightToLeft(s) {
		return wrap(s)
	}
	var b strings.Builder
	for {
		side, rest, found := strings.Cut(s, " "+Arrow+" ")
		b.WriteString(wrap(side))
		if !found {
			return b.String()
		}
		b.WriteString(" " + Arrow + " ")
		s = rest
	}
}

// HasRightToLeft reports whether s has a character from the blocks of such scripts.
func HasRightToLeft(s string) bool {
	return strings.ContainsFunc(s, func(r rune) bool {
		return r >= 0x590 && (r <= 0x8ff || r >= 0xfb1d && r <= 0xfdff || r >= 0xfe70 && r <= 0xfefc ||
			r >= 0x10800 && r <= 0x10fff || r >= 0x1e800 && r <= 0x1efff)
	})
}
