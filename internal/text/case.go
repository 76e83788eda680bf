package text

import (
	"strings"
	"unicode"
)

// Lower joins only letters that are each other's upper and lower case. It is for
// comparisons that widen what is allowed, where the Kelvin sign must not pass for a K.
func Lower(s string) string {
	return strings.Map(func(r rune) rune {
		if small := unicode.ToLower(r); unicode.ToUpper(small) == r {
			return small
		}
		return r
	}, s)
}
