package redact

import (
	"slices"
	"strings"
)

const (
	privateKeyKind  = "private_key"
	urlPasswordKind = "url_password"
	awsSecretKind   = "aws_secret_key"
)

func secretRules() []rule {
	return append(tokenRules(),
		rule{privateKeyKind, []string{"-----BEGIN "}, matchPrivateKey},
		rule{"jwt", []string{"eyJ"}, matchJWT}.starting(startsWord),
		rule{"telegram_token", []string{":AA"}, matchTelegram},
		rule{awsSecretKind, awsSecretLabels, matchAWSSecret},
		rule{urlPasswordKind, []string{"://"}, matchURLPassword},
	)
}

const minValueBytes = 8

func valueRules(values []string) []rule {
	var triggers []string
	for _, value := range values {
		value = strings.TrimSpace(value)
		scheme, rest, _ := strings.Cut(value, " ")
		rest = strings.TrimSpace(rest)
		isAuthScheme := slices.Contains([]string{"bearer", "basic", "token", "bot", "apikey"}, strings.ToLower(scheme))
		if isAuthScheme && len(rest) >= minValueBytes {
			value = rest
		}
		// If the value stands in JSON as it is, its backslashes are read as escapes.
		triggers = append(triggers, value, unescape(value))
	}
	triggers = slices.DeleteFunc(triggers, func(value string) bool { return len(value) < minValueBytes })
	// A rule for each, since one value may begin inside another.
	var rules []rule
	for _, value := range slices.Compact(slices.Sorted(slices.Values(triggers))) {
		rules = append(rules, rule{"credential", []string{value}, func(_ string, at, after int) (span, bool) { return span{at, after}, true }})
	}
	return rules
}

// matchPrivateKey takes a PEM or PGP block also when it is cut short, or when its
// lines are numbered, quoted or part of a diff. Code that only names the first
// and last lines has no body, and stays.
func matchPrivateKey(text string, at, after int) (span, bool) {
	const (
		dashes   = "-----"
		maxLabel = 48
		maxGap   = 200 // between lines of the body: headers, and whatever decorates a line
		longLine = 40  // more than a name in code
		bareLine = 16  // enough where only white space came before
	)
	label, _, closed := strings.Cut(text[after:min(len(text), after+maxLabel)], dashes)
	if !closed || !strings.HasSuffix(strings.TrimSuffix(label, " BLOCK"), "PRIVATE KEY") {
		return span{}, false
	}
	bodyStart := after + len(label) + len(dashes)
	bodyEnd, i := bodyStart, bodyStart
	for i < len(text) && i-bodyEnd <= maxGap && !strings.HasPrefix(text[i:], dashes) {
		end := base64Std.skip(text, i)
		follows := end > i && space.skipBack(text, i) <= bodyEnd
		if end-i >= longLine || follows && (end-i >= bareLine || bodyEnd > bodyStart && space.skip(text, end) == len(text)) {
			bodyEnd = end
		}
		i = max(end, i+1)
	}
	if bodyEnd == bodyStart {
		return span{}, false
	}
	// A diff puts a sixth dash before a line that it removes.
	if rest := strings.TrimPrefix(text[i:], "-"); strings.HasPrefix(rest, dashes) {
		i++
	}
	if last := dashes + "END " + label + dashes; strings.HasPrefix(text[i:], last) {
		bodyEnd = i + len(last)
	}
	return span{at, bodyEnd}, true
}

// matchJWT takes the three segments of a signed token, or the five of an encrypted one.
func matchJWT(text string, at, _ int) (span, bool) {
	const minHeader, minSignature = 12, 16
	header := base64URL.skip(text, at)
	none := span{end: header}
	if header-at < minHeader || !is(text, header, '.') {
		return none, false
	}
	claims := base64URL.skip(text, header+1)
	if !is(text, claims, '.') {
		return none, false
	}
	end := base64URL.skip(text, claims+1)
	if strings.HasPrefix(text[header+1:], "ey") {
		return span{at, end}, true
	}
	if end-claims <= minSignature {
		return none, false
	}
	end, _ = dotted(text, end)
	return span{at, end}, true
}

func matchTelegram(text string, at, after int) (span, bool) {
	start := digit.skipBack(text, at)
	if is(text, start-1, '%') {
		start += len("20") // a URL's escape
	}
	if at-start < 8 || at-start > 12 {
		return span{}, false
	}
	end := base64URL.skip(text, after)
	return span{start, end}, end-after == 32 || end-after == 33
}

// An AWS secret key has no form of its own, so it is known by its label.
var (
	awsSecretLabels = []string{"secret_access_key", "SECRET_ACCESS_KEY", "SecretAccessKey", "secretAccessKey", "aws_secret_key", "AWS_SECRET_KEY"}
	assignment      = classOf(" \t\"'=:>")
)

const awsSecretBytes = 40

func matchAWSSecret(text string, _, after int) (span, bool) {
	start := assignment.skip(text, after)
	end := base64Std.skip(text[:min(len(text), start+awsSecretBytes+1)], start)
	if start == after || end-start != awsSecretBytes {
		return span{}, false
	}
	return span{start, end}, true
}

// isLabelledSecret is matchAWSSecret for a JSON value and its key.
func isLabelledSecret(key, value string) bool {
	return len(value) == awsSecretBytes && base64Std.skip(value, 0) == len(value) &&
		slices.ContainsFunc(awsSecretLabels, func(label string) bool { return strings.HasSuffix(key, label) })
}

var (
	endsURL       = classOf(" \t\r\n\"<>`\\")
	endsAuthority = classOf("/?#")
)

// matchURLPassword takes the password of scheme://user:password@host.
func matchURLPassword(text string, at, after int) (span, bool) {
	if !alnum.at(text, at-1) {
		return span{}, false
	}
	colon, atSign := -1, -1
	for i := after; i < len(text) && !endsURL[text[i]] && !strings.HasPrefix(text[i:], "://"); i++ {
		switch c := text[i]; {
		case c == '[' && i == after && !strings.HasPrefix(text[i:], placeholderPrefix):
			return span{}, false // an IPv6 address
		case c == ':' && colon < 0 && !strings.HasSuffix(text[:i+1], placeholderPrefix):
			colon = i
		case c == '@' && colon >= 0:
			atSign = i
		case endsAuthority[c] && colon >= 0 && atSign < 0 && digit.skip(text, colon+1) < i:
			// What follows the colon is no port, so this is a password that was not escaped.
		case endsAuthority[c], atSign >= 0 && strings.IndexByte(",;')]", c) >= 0:
			return passwordBetween(text, colon, atSign)
		}
	}
	return passwordBetween(text, colon, atSign)
}

func passwordBetween(text string, colon, atSign int) (span, bool) {
	if atSign < 0 || strings.HasPrefix(text[atSign+1:], "sha256:") { // an image's tag and digest
		return span{}, false
	}
	return span{colon + 1, atSign}, !isStandIn(text[colon+1 : atSign])
}

// isStandIn knows what code and manuals put in the place of a password.
func isStandIn(password string) bool {
	if strings.Trim(password, "*xX.") == "" || slices.Contains([]string{"password", "passwd", "pass", "pwd", "%s", "%v", "%d"}, strings.ToLower(password)) {
		return true
	}
	for _, pair := range [][2]string{{"${", "}"}, {"$(", ")"}, {"#{", "}"}, {"{", "}"}, {"[", "]"}, {"%(", ")s"}} {
		// A port may be a variable too, and a path follow it.
		_, rest, closed := strings.Cut(password, pair[1])
		isEnclosed := strings.HasPrefix(password, pair[0]) && closed
		if isEnclosed && (strings.Trim(rest, "}") == "" || rest[0] == '/') {
			return true
		}
	}
	name, isVariable := strings.CutPrefix(password, "$")
	name, _, _ = strings.Cut(name, "/")
	return isVariable && (strings.Trim(name, uppercase+"_") == "" || strings.Trim(name, lowercase+"_") == "")
}
