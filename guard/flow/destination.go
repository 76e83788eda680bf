package flow

import (
	"regexp"
	"strings"

	"github.com/mcpguard/mcpguard/internal/text"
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
func readDestination(spelt string) destination {
	if m := webLink.FindStringSubmatch(spelt); m != nil {
		// Paths keep their case: two short links may differ in nothing else.
		if m[3] == "/" {
			m[3] = ""
		}
		return destination{spelt, text.Lower(m[2]) + m[3], text.Lower(m[1])}
	}
	if strings.Contains(spelt, "://") {
		return destination{text: spelt, key: spelt}
	}
	if m := mailbox.FindStringSubmatch(spelt); m != nil && m[1] != "" {
		return destination{text: spelt, key: text.Lower(m[1])}
	}
	return destination{text: spelt, key: text.Lower(spelt)}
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
