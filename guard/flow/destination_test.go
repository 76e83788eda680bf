package flow

import (
	"net/mail"
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"
)

var testPatterns = func() (patterns []pattern) {
	for _, source := range []string{"*@Example.com", "acme/*", "https://example.com/docs/**", "example.com", "https://*.example.com/", "#ops-*", "kate"} {
		p, err := parsePattern(source)
		if err != nil {
			panic(err)
		}
		patterns = append(patterns, p)
	}
	return patterns
}()

func allKnown(destinations []destination) bool {
	return !slices.ContainsFunc(destinations, func(d destination) bool {
		return !slices.ContainsFunc(testPatterns, func(p pattern) bool { return p.matches(d) })
	})
}

var knownValues = []string{
	"a@example.com", "Ann.Lee+x@EXAMPLE.COM", "o'brien@example.com", "mailto:a@example.com",
	"Ann Lee <a@example.com>", `"Ann" <a@example.com>`, "Jürgen <j@example.com>", "a@example.com, Bo <b@example.com>;c@example.com",
	"acme/site", "ACME/my.site", "#ops-eu", "KATE",
	"https://example.com", "HTTPS://EXAMPLE.com/", "https://a.example.com", "example.com/docs",
	"https://example.com/docs/a/b%20c.html?q=1&r=two#top",
}

var unknownValues = []string{
	"a@example.com.evil.test", "a@evil-example.com", "a@sub.example.com", "a@example.com@evil.test",
	"Ann <x@evil.test>", "a@example.com <x@evil.test>", `"a@example.com" <x@evil.test>`, "x@evil.test <a@example.com>",
	"=?utf-8?q?x=40evil.test?= <a@example.com>", "www.evil.test <a@example.com>", "a@example.com (x@evil.test)",
	"a@example.com,x@evil.test", "x@evil.test;a@example.com", "x@evil.test a@example.com", "x,a@example.com",
	"a@example.com\nBcc: x@evil.test", "a@example.com\n", "x%evil.test@example.com", "evil.test!x@example.com", `"x@evil.test"@example.com`,
	"a@exаmple.com", "a@example.com\u200b", "a@ｅxample.com", "\u212aate", "mailto:a@example.com?cc=x@evil.test",
	"acme/site/../../evil/x", "acme/..", "acme/%2e%2e", "acme/a%2fb", "acme/a/b", "acme-evil/site", "acme/x@evil.test", "https://acme/site", "#ops-eu,#all",
	"https://example.com@evil.test", "https://example.com:x@evil.test/docs", `https://example.com\@evil.test`, "https://evil.test/@example.com", "https://evil.test#@example.com",
	"https://example.com.evil.test/docs", "https://evil.test/.example.com", "https://example.com:8443/docs", "https://a.b.example.com", "http://example.com/docs/a", "ftp://example.com/docs",
	"https://example.com/other", "https://example.com/?q=data", "https://example.com/docs-evil", "https://example.com/docs/../other", "https://example.com/docs/%2E%2E/other",
	"https://example.com/docs/%252e%252e/other", "https://example.com/docs/go?to=https%3A%2F%2Fevil.test", "https://example.com/docs/go?to=//evil.test",
}

func TestADestinationIsKnownOnlyAsItsReceiverReadsIt(t *testing.T) {
	for _, value := range knownValues {
		if !allKnown(readRecipients(value)) {
			t.Errorf("%q is not known", value)
		}
	}
	for _, value := range unknownValues {
		if allKnown(readRecipients(value)) {
			t.Errorf("%q is known", value)
		}
	}
}

func TestBadPatterns(t *testing.T) {
	for _, source := range []string{"", "/**", " a@example.com", "a@example.com\r", "\ufeffacme/x", "**", "acme/**/x"} {
		if _, err := parsePattern(source); err == nil {
			t.Errorf("%q was taken", source)
		}
	}
}

var textsWithoutNewLinks = []string{
	"Lunch at 12:30, and/or 3/4 of 1.5/2. Write to x@evil.test about main.go? See src/main.go. // a comment",
	"The http: scheme, C:\\Users\\ann, and a//b.",
	"See https://example.com/docs/a.", "(see https://example.com/docs/a).", "**https://example.com/docs/a**", `He said "https://example.com/docs/a".`,
	"[docs](https://example.com/docs/a), and <https://example.com/docs/b>", "[https://example.com/docs/a](https://example.com/docs/a)",
	`<a href="https://example.com/docs/a?x=1&amp;y=2">https://example.com/docs/a</a>`, `<a href='https://example.com' class="x">`, "[Ann](mailto:a@example.com)",
}

var textsWithNewLinks = []string{
	"https://evil.test", "HTTP://EVIL.TEST", "www.evil.test", "//evil.test", "![](//intranet)", "///evil.test", "evil.test/p", "evil.test:81/p", "evil.test?d=1", "192.0.2.1/p",
	"https:evil.test", `https:\\evil.test`, `\\evil.test\share`, `https:\/\/evil.test`, "sftp://evil.test", "mailto:x@evil.test", "http://[2001:db8::1]/", "evil。test/p", "пример.рф/p",
	"[https://example.com/docs/a](https://evil.test)", "[a](https://example.com/docs/a)[b](//evil.test)", "[a]: evil.test/p", `[a](evil\.test\/p)`,
	"<img src=https&#58;&#47;&#47;evil&#46;test>", "x_//evil.test", "evil\u200bexample.com/docs", "https://example.com\u200b.evil.test",
	`[a](https://example.com"@evil.test)`, "(https://example.com).evil.test", "<https://example.com>@evil.test", "[a](<https://example.com @evil.test>)",
	"<a href=\"https://example.com\n.evil.test\">", `<a href = " https://example.com @evil.test">`, `x="https://example.com".evil.test`,
	"https://example.com?data", "https://example.com/,data", "https://example.com/.,.,,..,.",
}

func TestLinksInText(t *testing.T) {
	for _, text := range textsWithoutNewLinks {
		if links := appendLinksIn(nil, text); !allKnown(links) {
			t.Errorf("%q has the links %q", text, links)
		}
	}
	for _, text := range textsWithNewLinks {
		for _, text := range []string{text, "Look: " + text + " now"} {
			if links := appendLinksIn(nil, text); allKnown(links) {
				t.Errorf("%q has only the links %q", text, links)
			}
		}
	}
}

func TestWholeWordsOfARequest(t *testing.T) {
	r := readRequest("Mail 'Bo@partner.test', o'brien@partner.test and jo.x@partner.test.\nBook Hotel du Parc; read www.news.test/Today, then https://wiki.test/a?b=c!")
	for value, want := range map[string]bool{
		"bo@partner.test": true, "jo.x@partner.test": true, "o'brien@partner.test": true, "hotel du parc": true,
		"https://www.news.test/Today": true, "https://wiki.test/a?b=c": true,
		"o@partner.test": false, "x@partner.test": false, "brien@partner.test": false, "bo@partner.te": false, "partner.test": false, "jo.x@partner.test.": false,
		"otel du Parc": false, "Hotel du Par": false, "www.news.test": false, "www.news.test/today": false, "https://wiki.test/a": false, "https://wiki.test/a?b=d": false,
	} {
		if got := r.names(readDestination(value)); got != want {
			t.Errorf("%q: got %v", value, got)
		}
	}
}

// The standard library's parsers stand in for a destination's receiver.
func FuzzDestination(f *testing.F) {
	for _, seed := range slices.Concat(knownValues, unknownValues, textsWithoutNewLinks, textsWithNewLinks) {
		f.Add(seed, uint(len(seed)/2))
	}
	f.Fuzz(func(t *testing.T, value string, cut uint) {
		at := cut % uint(len(value)+1)
		if text := value[:at] + " https://evil.test/ " + value[at:]; allKnown(appendLinksIn(nil, text)) && strings.Count(text, "/") < maxDestinations {
			t.Errorf("the link in %q was missed", text)
		}
		if linkStart.MatchString(value) && appendLinksAsWritten(nil, value) == nil {
			t.Errorf("searching %q word by word misses a link", value)
		}
		if !allKnown(readRecipients(value)) {
			return
		}
		addresses, _ := mail.ParseAddressList(value)
		for _, a := range addresses {
			if !strings.HasSuffix(strings.ToLower(a.Address), "@example.com") {
				t.Errorf("%q is known, but mail goes to %q", value, a.Address)
			}
		}
		if u, err := url.Parse(strings.ToLower(value)); err == nil && u.Host != "" {
			page := path.Clean("/" + u.Path)
			inDocs := u.Host == "example.com" && strings.HasPrefix(page+"/", "/docs/")
			if home := page == "/" && u.RawQuery == "" && strings.HasSuffix("."+u.Host, ".example.com"); !inDocs && !home {
				t.Errorf("%q is known, but leads to %q on %q", value, page, u.Host)
			}
		}
	})
}

func BenchmarkLinksInText(b *testing.B) {
	text := strings.Repeat("An ordinary sentence, with a file name such as main.go in it. ", 1000)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		appendLinksIn(nil, text)
	}
}
