package pattern

import (
	"fmt"
	"regexp/syntax"
	"strings"
	"sync"
	"unicode"

	"github.com/dlclark/regexp2/v2"
)

// isSet reports whether an escape stands for a set that Go may lack or read
// differently. Go's \s has only ASCII, and it has no \p{Emoji}.
func isSet(escape string) bool {
	return len(escape) > 1 && escape[0] == '\\' && strings.ContainsRune("sSpP", rune(escape[1]))
}

// listedSets holds what listSet returned. Only valid names get in, so it is bounded.
var listedSets sync.Map

// setMembers spells a set for the inside of a class.
func setMembers(escape string) (string, error) {
	switch escape {
	case `\s`:
		return `\t-\r\x{2028}-\x{2029}\x{feff}\p{Zs}`, nil
	case `\S`:
		return `\x00-\x08\x0e-\x1f!-\x9f\xa1-\x{167f}\x{1681}-\x{1fff}\x{200b}-\x{2027}\x{202a}-\x{202e}` +
			`\x{2030}-\x{205e}\x{2060}-\x{2fff}\x{3001}-\x{fefe}\x{ff00}-\x{10ffff}`, nil
	}
	if _, err := syntax.Parse(escape, syntax.Perl); err == nil {
		return escape, nil
	}
	if members, known := listedSets.Load(escape); known {
		return fmt.Sprint(members), nil
	}
	members, err := listSet(escape)
	if err != nil {
		return "", fmt.Errorf("unknown character class %q", escape)
	}
	listedSets.Store(escape, members)
	return members, nil
}

// listSet takes a Unicode property from regexp2, which has all of ECMAScript's,
// by finding its runs among all code points.
func listSet(escape string) (string, error) {
	runs, err := regexp2.Compile(escape+"+", regexp2.ECMAScript|regexp2.Unicode)
	if err != nil {
		return "", err
	}
	members := []byte(`\P{Any}`) // adds nothing, and keeps the class of an empty set well formed
	block := make([]rune, 1<<12)
	for first := rune(0); first < unicode.MaxRune; first += rune(len(block)) {
		for i := range block {
			block[i] = first + rune(i)
		}
		err := runs.FindRunesMatches(block, -1, func(run regexp2.MatchView) bool {
			start, length, _ := run.GroupRange(0)
			members = fmt.Appendf(members, "%s-%s", codePoint(block[start]), codePoint(block[start+length-1]))
			return true
		})
		if err != nil {
			return "", err
		}
	}
	return string(members), nil
}
