package inbox

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"
)

// Tokens returns a function for [Inbox.Handler] that knows approvers by name and
// token. A person enters the two in the page's form. A script sends them as Basic
// credentials, or the token alone as a bearer token. An empty token signs nobody in,
// nor does a bearer token that two approvers share.
//
// Nothing slows down guessing, so use long random tokens, and none that a caller has.
func Tokens(byName map[string]string) func(*http.Request) (approver string) {
	digests := map[string][sha256.Size]byte{}
	for name, token := range byName {
		digests[name] = sha256.Sum256([]byte(token))
	}
	return func(r *http.Request) string {
		user, token, isBasic := r.BasicAuth()
		if scheme, rest, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
			token = strings.TrimSpace(rest)
		}
		var matches []string
		sent := sha256.Sum256([]byte(token))
		for name, digest := range digests {
			if subtle.ConstantTimeCompare(sent[:], digest[:]) == 1 && (!isBasic || strings.EqualFold(user, name)) {
				matches = append(matches, name)
			}
		}
		if token == "" || len(matches) != 1 {
			return ""
		}
		return matches[0]
	}
}
