package flow

import (
	"iter"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/mcpguard/mcpguard/internal/text"
)

// continuesAddress reports whether r can be part of an address, a link or a name like "acme/site".
func continuesAddress(r rune) bool {
	if r <= unicode.MaxASCII {
		return r > ' ' && !strings.ContainsRune("\"(),;<>[]{}|`\x7f", r)
	}
	return !unicode.IsSpace(r) && !unicode.In(r, unicode.Ps, unicode.Pe, unicode.Pi, unicode.Pf) && !strings.ContainsRune("，、；", r)
}

// labelled matches "Email:ann@example.com". A colon can continue a link, but no mail address.
var labelled = regexp.MustCompile(`^[\w-]+:` + address + `$`)

// words yields each word of s with its offset. Quotes and emphasis around it and
// the punctuation of a sentence after it are no part of a word.
func words(s string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		at := 0
		for run := range strings.FieldsFuncSeq(s, func(r rune) bool { return !continuesAddress(r) }) {
			word := strings.TrimRight(strings.TrimLeft(run, "'*"), ".:!?'*。")
			at += strings.Index(s[at:], run)
			start := at + strings.Index(run, word)
			if word != "" && !yield(start, word) {
				return
			}
			if label, rest, ok := strings.Cut(word, ":"); ok && labelled.MatchString(word) && !yield(start+len(label)+1, rest) {
				return
			}
			at += len(run)
		}
	}
}

// A request is the user's own text, in which destinations may stand as whole words.
type request struct {
	keys         map[string]bool // of single words
	folded       string
	starts, ends []int // of the words in folded, ascending
}

func readRequest(said string) request {
	r := request{keys: map[string]bool{}, folded: text.Lower(said)}
	for _, word := range words(said) {
		r.keys[readDestination(word).key] = true
	}
	for at, word := range words(r.folded) {
		r.starts, r.ends = append(r.starts, at), append(r.ends, at+len(word))
	}
	return r
}

// names reports whether d is a word of the request, or a run of its words such as "Hotel du Parc".
func (r request) names(d destination) bool {
	if r.keys[d.key] {
		return true
	}
	if !strings.ContainsFunc(d.key, func(r rune) bool { return !continuesAddress(r) }) {
		return false
	}
	for _, start := range r.starts {
		if _, atWordEnd := slices.BinarySearch(r.ends, start+len(d.key)); atWordEnd && strings.HasPrefix(r.folded[start:], d.key) {
			return true
		}
	}
	return false
}
