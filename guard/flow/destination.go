package flow

import (
	"regexp"
	"strings"
	"unicode"
)

// A destination is one place that a call sends something to.
type destination struct {
	// text is how the call spells it.
	text string
	// key is equal for two destinations only if one receiver gets both.
	key string
	// scheme is "http" or "https" if key had to drop it.
	scheme string
}

var (
	// webLink matches only a plain host, so that no browser or HTTP client could
	// find another one in it. Any other link is known only letter for letter.
	webLink = regexp.MustCompile(`^(?:([Hh][Tt][Tt][Pp][Ss]?)://|//)?([\w-]+(?:\.[\w-]+)+(?::\d+)?)((?s)[/?#].*)?$`)
	// mailbox matches an address, alone or after a name. It leaves out what mail
	// systems read differently: quoted local parts, comments, groups and routes.
	mailbox = regexp.MustCompile(`^ *(?:(?:mailto:)?(` + address + `)|(` + displayName + `|"` + displayName + `") *<(` + address + `)>) *$`)
)

const (
	address     = `[\w.+'-]+@[\w-]+(?:\.[\w-]+)*`
	displayName = `[\pL\pM\pN .'-]*`
)

// readDestination reads one name, address or link.
func readDestination(text string) destination {
	if m := webLink.FindStringSubmatch(text); m != nil {
		// Paths keep their case: two short links may differ in nothing else.
		if m[3] == "/" {
			m[3] = ""
		}
		return destination{text, fold(m[2]) + m[3], fold(m[1])}
	}
	if strings.Contains(text, "://") {
		return destination{text: text, key: text}
	}
	if m := mailbox.FindStringSubmatch(text); m != nil && m[1] != "" {
		return destination{text: text, key: fold(m[1])}
	}
	return destination{text: text, key: fold(text)}
}

// readRecipients reads a declared value, which may be a list of mailboxes.
// Anything less plain than that is one destination, and is judged whole.
func readRecipients(value string) []destination {
	var found []destination
	for part := range strings.SplitSeq(strings.ReplaceAll(value, ";", ","), ",") {
		m := mailbox.FindStringSubmatch(part)
		if m == nil || linkStart.MatchString(m[2]) {
			return []destination{readDestination(value)}
		}
		found = append(found, readDestination(m[1]+m[3]))
		if len(found) > maxDestinations {
			break
		}
	}
	return found
}

// fold lowers the case of s. It leaves alone what only resembles a letter, such
// as the Kelvin sign, whose lower case is the Latin k.
func fold(s string) string {
	return strings.Map(func(r rune) rune {
		if lower := unicode.ToLower(r); unicode.ToUpper(lower) == r {
			return lower
		}
		return r
	}, s)
}
