package redact

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/mcpguard/mcpguard/internal/text/redaction"
)

func personalDetectors(kinds []string) (detectors []Detector, _ error) {
	for _, kind := range kinds {
		if !slices.Contains(redaction.PersonalKinds(), kind) {
			return nil, fmt.Errorf("redact: %q is no kind of personal data; there are %s", kind, strings.Join(redaction.PersonalKinds(), ", "))
		}
	}
	wanted := numbers{card: slices.Contains(kinds, "card"), iban: slices.Contains(kinds, "iban"), ssn: slices.Contains(kinds, "us_ssn")}
	if wanted != (numbers{}) {
		detectors = append(detectors, wanted)
	}
	if slices.Contains(kinds, "email") {
		detectors = append(detectors, emails{})
	}
	return detectors, nil
}

// numbers finds the kinds that begin with a run of digits, or with two letters and one.
type numbers struct{ card, iban, ssn bool }

func (n numbers) Detect(text string) (matches []Match) {
	for start := 0; start < len(text); start++ {
		if text[start]-'0' > 9 {
			continue
		}
		end := digit.skip(text, start)
		switch length := end - start; {
		case length < 2:
		case !startsWord(text, start):
			if n.iban && letter.at(text, start-2) && startsWord(text, start-2) {
				matches = appendIf(matches, "iban", start-2, ibanEnd(text, start-2))
			}
		case length == 3 && n.ssn:
			matches = appendIf(matches, "us_ssn", start, ssnEnd(text, start))
		case n.card && (length == 4 || length >= 13):
			matches = appendIf(matches, "card", start, cardEnd(text, start, end))
		}
		if len(matches) > maxMatches {
			break
		}
		start = end
	}
	return matches
}

// appendIf adds a match unless end is 0, which says that there is none.
func appendIf(matches []Match, kind string, start, end int) []Match {
	if end == 0 {
		return matches
	}
	return append(matches, Match{start, end, kind})
}

// joined reports whether the number text[start:end] is part of a longer one, such
// as a decimal fraction, or goes on as a word.
func joined(text string, start, end int, by byte) bool {
	return alnum.at(text, end) || is(text, end, by) && digit.at(text, end+1) || is(text, start-1, by) && digit.at(text, start-2)
}

// ssnEnd takes 123-45-6789. The number has no checksum, only ranges that are never issued.
func ssnEnd(text string, start int) int {
	end := start + len("123-45-6789")
	if !is(text, start+3, '-') || !is(text, start+6, '-') || digit.skip(text, start+4) != start+6 || digit.skip(text, start+7) != end || joined(text, start, end, '-') {
		return 0
	}
	area, group, serial := text[start:start+3], text[start+4:start+6], text[start+7:end]
	if area == "000" || area == "666" || area[0] == '9' || group == "00" || serial == "0000" {
		return 0
	}
	return end
}

// cardLayouts are the groups in which numbers are printed, after the first four digits.
var cardLayouts = [][]int{{4, 4, 4, 3}, {4, 4, 4}, {6, 5}, {6, 4}, {4, 4, 3}, {4, 4, 2}}

// cardEnd looks at the run of digits text[start:run], and at the groups after it.
func cardEnd(text string, start, run int) int {
	if run-start > 4 {
		// 19 digits in one run are far more often a 64-bit id.
		if run-start <= 16 && isCard(text[start:run]) && !joined(text, start, run, '.') {
			return run
		}
		return 0
	}
	if !is(text, run, ' ') && !is(text, run, '-') || !digit.at(text, run+4) {
		return 0
	}
layouts:
	for _, layout := range cardLayouts {
		number, end := append(make([]byte, 0, 19), text[start:run]...), run
		for _, size := range layout {
			if !is(text, end, text[run]) || digit.skip(text, end+1) != end+1+size {
				continue layouts
			}
			number, end = append(number, text[end+1:end+1+size]...), end+1+size
		}
		if isCard(string(number)) && !joined(text, start, end, '.') {
			return end
		}
	}
	return 0
}

// issuers are ranges of the first four digits. A checksum alone would pass one id in ten.
var issuers = []struct {
	from, to int
	lengths  []int
}{
	{4000, 4999, []int{13, 16, 19}}, // Visa
	{5100, 5599, []int{16}},         // Mastercard
	{2221, 2720, []int{16}},
	{3400, 3499, []int{15}}, // American Express
	{3700, 3799, []int{15}},
	{3000, 3059, []int{14, 16}}, // Diners Club
	{3600, 3699, []int{14, 16}},
	{3800, 3999, []int{14, 16}},
	{3528, 3589, []int{16}}, // JCB
	{6011, 6011, []int{16}}, // Discover
	{6440, 6599, []int{16}},
	{6200, 6299, []int{16, 19}}, // UnionPay
	{2200, 2204, []int{16}},     // Mir
}

func isCard(number string) bool {
	prefix, _ := strconv.Atoi(number[:4]) // they are digits
	for _, issuer := range issuers {
		if issuer.from <= prefix && prefix <= issuer.to && slices.Contains(issuer.lengths, len(number)) {
			return passesLuhn(number) && !isBarcode(number)
		}
	}
	return false
}

func passesLuhn(number string) bool {
	sum := 0
	for i := range len(number) {
		d := int(number[len(number)-1-i]-'0') << (i % 2)
		sum += d/10 + d%10
	}
	return sum%10 == 0
}

// isBarcode knows an EAN-13, which is far more common than a card of that length.
func isBarcode(number string) bool {
	sum := 0
	for i := range len(number) {
		sum += int(number[i]-'0') * (1 + i%2*2)
	}
	return len(number) == 13 && sum%10 == 0
}

var ibanLengths = func() map[string]int {
	lengths := map[string]int{}
	for length, countries := range map[int]string{
		15: "NO", 16: "BE", 18: "DK FI FK FO GL NL SD", 19: "MK SI", 20: "AT BA EE KZ LT LU MN XK", 21: "CH HR LI LV",
		22: "BG BH CR DE GB GE IE ME RS VA", 23: "AE GI IL IQ OM SO TL", 24: "AD CZ ES MD PK RO SA SE SK TN VG", 25: "LY PT ST",
		26: "IS TR", 27: "BI DJ FR GR IT MC MR SM", 28: "AL AZ BY CY DO GT HN HU LB NI PL SV", 29: "BR EG PS QA UA",
		30: "JO KW MU YE", 31: "MT SC", 32: "LC", 33: "RU",
	} {
		for country := range strings.FieldsSeq(countries) {
			lengths[country], lengths[strings.ToLower(country)] = length, length
		}
	}
	return lengths
}()

// ibanEnd takes as many characters as the country has, whole or in groups of four.
func ibanEnd(text string, start int) int {
	length := ibanLengths[text[start:start+2]]
	if length == 0 {
		return 0
	}
	iban, end := make([]byte, 0, 34), start
	for len(iban) < length {
		if len(iban)%4 == 0 && (is(text, end, ' ') || is(text, end, '-')) {
			end++
		}
		if !alnum.at(text, end) {
			return 0
		}
		iban, end = append(iban, text[end]), end+1
	}
	remainder := 0
	for i := range length {
		if c := iban[(i+4)%length]; digit[c] {
			remainder = (remainder*10 + int(c-'0')) % 97
		} else {
			remainder = (remainder*100 + int(c|0x20-'a') + 10) % 97
		}
	}
	if remainder != 1 || alnum.at(text, end) {
		return 0
	}
	return end
}

type emails struct{}

func (emails) Detect(text string) (matches []Match) {
	for at := 0; ; at++ {
		next := strings.IndexByte(text[at:], '@')
		if next < 0 {
			return matches
		}
		at += next
		start := len(strings.TrimRightFunc(text[:at], func(r rune) bool { return isAddressLetter(r) || strings.ContainsRune("._%+-'", r) }))
		start = at - len(strings.TrimLeft(text[start:at], ".%+-'"))
		end := len(text) - len(strings.TrimLeftFunc(text[at+1:], func(r rune) bool { return isAddressLetter(r) || r == '.' || r == '-' }))
		domain, _, _ := strings.Cut(text[at+1:end], "..")
		domain = strings.TrimRight(domain, ".-")
		end = at + 1 + len(domain)
		if start < at && isMailDomain(domain) && !isOtherAddress(text, start, at, end) {
			matches = append(matches, Match{start, end, "email"})
		}
		if len(matches) > maxMatches {
			return matches
		}
	}
}

// isAddressLetter leaves out the scripts that put no space between an address and the next word.
func isAddressLetter(r rune) bool {
	const afterCyrillic = 0x530
	return r < utf8.RuneSelf && alnum[r] || r >= utf8.RuneSelf && r < afterCyrillic && unicode.IsLetter(r)
}

// notDomains end names such as logo@2x.png and getty@tty1.service.
var notDomains = []string{"png", "jpg", "jpeg", "gif", "svg", "webp", "js", "css", "json", "txt", "go", "service"}

func isMailDomain(domain string) bool {
	dot := strings.LastIndexByte(domain, '.')
	top := strings.ToLower(domain[dot+1:])
	isVersion := digit.at(domain, strings.IndexByte(domain, '.')+1) && digit.skip(strings.TrimPrefix(domain, "v"), 0) > 0
	return dot > 0 && len(top) > 1 && !isVersion && (strings.HasPrefix(top, "xn--") || !strings.ContainsAny(top, digits)) && !slices.Contains(notDomains, top)
}

// isOtherAddress knows a URL's user, git's SSH address, and the "n" of a "\n",
// which is judged when the escapes are decoded.
func isOtherAddress(text string, start, at, end int) bool {
	if is(text, start-1, '\\') {
		_, size := escapeAt(text[start-1:])
		return size > 1
	}
	if text[start:at] == "git" && is(text, end, ':') {
		return true
	}
	const maxUserinfo = 256
	before := text[max(0, start-maxUserinfo):start]
	return strings.HasSuffix(before[:strings.LastIndexAny(before, "/?#, \t\r\n\"")+1], "://")
}
