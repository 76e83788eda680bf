package policyfile

import "regexp"

// looksSecret reports whether the name of an environment variable suggests that
// its value is a credential.
func looksSecret(name string) bool {
	return secretName.MatchString(name) && !locationName.MatchString(name)
}

var (
	secretName   = regexp.MustCompile(`(?i)token([^si]|$)|secret|passw|passphrase|credential|authorization|cookie|(api|access|private)key|(^|[_.-])(key|pass|pat|auth|dsn)$|[_.-]pwd$`)
	locationName = regexp.MustCompile(`(?i)[_.-](file|path|dir|url|uri|name)$`)
)
