package flow

import (
	"errors"
	"net/url"
	"regexp"
	"strings"

	"github.com/mcpguard/mcpguard/internal/text"
)

// A pattern is one entry of Options.Known.
type pattern struct {
	scheme string
	key    *regexp.Regexp
	exact  bool // it has no star
}

// What a star stands for in each kind of component. None has a character at
// which a receiver would split a list, or start another host.
const (
	inLocalPart = `[\w.+'-]+`
	inHost      = `[\w-]+`
	inPath      = `[\w.~+=%-]+`
	beneath     = `(?:/[\w.~+=%/-]*)?(?:[?#][\w.~+=%/&#-]*)?`
)

func parsePattern(source string) (pattern, error) {
	rest, below := strings.CutSuffix(text.Lower(source), "/**")
	switch {
	case rest == "" || strings.TrimSpace(source) != source || text.OneLine(source) != source:
		return pattern{}, errors.New("it is empty, or has outer blanks or invisible characters")
	case strings.Contains(rest, "**"):
		return pattern{}, errors.New(`"**" can only be the last component, as in "https://example.com/**"`)
	}
	// A letter stands in for the star, so that the pattern is read as a destination would be.
	d := readDestination(strings.ReplaceAll(rest, "*", "x"))
	if d.scheme != "" {
		rest = strings.TrimPrefix(rest, d.scheme+"://")
	}
	if len(rest) > len(d.key) {
		rest = strings.TrimSuffix(strings.TrimPrefix(strings.TrimPrefix(rest, "mailto:"), "//"), "/")
	}
	var expression strings.Builder
	for at := 0; ; {
		literal, _, starred := strings.Cut(rest[at:], "*")
		expression.WriteString(regexp.QuoteMeta(literal))
		at += len(literal)
		if !starred {
			break
		}
		expression.WriteString(star(rest[:at], rest[at:]))
		at++
	}
	if below {
		expression.WriteString(beneath)
	}
	key, err := regexp.Compile("^" + expression.String() + "$")
	return pattern{d.scheme, key, !strings.Contains(source, "*")}, err
}

// star returns the expression for a star between before and after.
func star(before, after string) string {
	switch {
	case strings.Contains(strings.Replace(before, "://", "", 1), "/"):
		return inPath
	case strings.Contains(after, "@"):
		return inLocalPart
	}
	return inHost
}

func (p pattern) matches(d destination) bool {
	if p.scheme != "" && d.scheme != "" && p.scheme != d.scheme || !p.key.MatchString(text.Lower(d.key)) {
		return false
	}
	return p.exact || staysPut(d.key)
}

// staysPut reports whether a destination leads where it seems to. ".." climbs
// out of a known path, and a link in a query may be where the page redirects.
func staysPut(key string) bool {
	path, query, _ := strings.Cut(strings.ReplaceAll(key, "#", "?"), "?")
	for component := range strings.SplitSeq(path, "/") {
		plain, err := url.PathUnescape(component)
		if err != nil || strings.ContainsAny(plain, `/\%;`) || plain != "" && strings.Trim(plain, ". \t\r\n\x00") == "" {
			return false
		}
	}
	plain, err := url.QueryUnescape(query)
	return err == nil && !strings.Contains(plain, "%") && !linkStart.MatchString(plain)
}
