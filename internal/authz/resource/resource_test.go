package resource

import (
	"slices"
	"strings"
	"testing"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var docs = must(ParseRoot("/data/docs"))

func patterns(texts ...string) (parsed []Pattern) {
	for _, text := range texts {
		parsed = append(parsed, must(docs.Pattern(text)))
	}
	return parsed
}

func (n Name) spelled() string { return strings.Join(n.parts, "|") }

// wantRead takes "!cause" for an error, or else the components.
func wantRead(t *testing.T, read func(string) (Name, error), cases map[string]string) {
	t.Helper()
	for text, want := range cases {
		name, err := read(text)
		if cause, fails := strings.CutPrefix(want, "!"); fails {
			if err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("%.80q: got %s and %v, want an error about %q", text, name.spelled(), err, cause)
			}
		} else if err != nil || name.spelled() != want {
			t.Errorf("%.80q: got %s and %v, want %s", text, name.spelled(), err, want)
		}
	}
}

func TestPath(t *testing.T) {
	wantRead(t, docs.Path, map[string]string{
		"a.txt": "file:|data|docs|a.txt", ".": "file:|data|docs", "./a//b/": "file:|data|docs|a|b", "/": "file:", "/etc/x": "file:|etc|x",
		"my notes/Grüße 日本.md": "file:|data|docs|my notes|Grüße 日本.md", "100%.txt": "file:|data|docs|100%.txt",
		"a%20b": "file:|data|docs|a%20b", "a..b": "file:|data|docs|a..b", "./~x": "file:|data|docs|~x", "notes: a": "file:|data|docs|notes: a",

		"": "!empty", "..": "!..", "a/../b": "!..", "a/.. /b": "!..", ".../b": "!..", "..;x/b": "!..", "%2e%2E/b": "!..", "..%2fb": "!..", "..%5Cb": "!..",
		`..\b`: "!backslash", "a\x00.txt": "!control", ".\t./b": "!control", "a\xff": "!UTF-8", " /etc/x": "!white space", "\uFEFF/etc/x": "!white space",
		"~/.ssh": "!home", "C:/x": "!drive", "c:x": "!drive", "file:///etc/x": "!URI", "FILE:x": "!URI", "https://x/y": "!URI", "//host/x": "!host",
		strings.Repeat("a", MaxLength+1): "!longer than 4096",
	})
	wantRead(t, Root{}.Path, map[string]string{"/a": "file:|a", "a": "!absolute"})
	wantRead(t, must(ParseRoot("/")).Path, map[string]string{"a": "file:|a"})
	wantRead(t, must(ParseRoot(`c:\data`)).Path, map[string]string{
		`a\b`: "file:|C:|data|a|b", `C:\data\a`: "file:|C:|data|a", "d:/a": "file:|D:|a", `a\..\b`: "!..", `\\host\share`: "!host", "D:a": "!drive",
	})
	for _, dir := range []string{"data", "/data/../etc", ""} {
		if _, err := ParseRoot(dir); err == nil {
			t.Errorf("%q passed as a root", dir)
		}
	}
}

func TestURI(t *testing.T) {
	wantRead(t, URI, map[string]string{
		"file:///a/b": "file:|a|b", "FILE:/a/": "file:|a", "file:///": "file:", "file:///a%20b/%C3%BC": "file:|a b|ü", "file:///100%25": "file:|100%",
		"https://x.test/a?b=1": "https://|x.test|a", "db:shop/orders": "db:|shop|orders", "db:///a": "db:///|a", "mailto:a@x.test": "mailto:|a@x.test",

		"/a": "!scheme", "file:a": "!absolute", "file://host/a": "!host", "file://localhost/a": "!host", "file:////host/a": "!empty component",
		"file:///a/../b": "!..", "file:///a/./b": "!..", "file:///a/%2e%2e/b": "!needs no encoding", "file:///%64ocs": "!needs no encoding",
		"file:///a%2Fb": "!slash", "file:///a%5Cb": "!backslash", `file:///a\b`: "!backslash", "file:///a%00": "!control", "file:///%c0%ae": "!UTF-8",
		"file:///%252e%252e/b": "!twice", "file:///100%": "!%25", "file:///a?b": "!query", "file:///a#b": "!query", "db:a?/../b": "!..", "db:a//b": "!empty component",
		"https://x.test@y.test/": "!user name", "https:x.test@y.test/": "!user name", "https://y.test%23.x.test/": "!delimiter",

		"https://x.test:8443": "https://|x.test:8443", "http://[::1]:80/é": "http://|[::1]:80|é", "wss://xn--bcher-kva.test": "wss://|xn--bcher-kva.test", "note://日本": "note://|日本",
		"https://ｙ.test": "!Punycode", "https://y。test": "!Punycode", "WS:y%C2%AD.test": "!Punycode", "https://y.test;.x.test": "!plain name",
		"ftp://y.test:21.x.test": "!plain name", "https://y.test%20.x.test": "!plain name", "https://y.test:0443": "!plain name",
	})
}

func TestAbove(t *testing.T) {
	wantRead(t, Above, map[string]string{
		"file:///a/b/{+path}": "file:|a|b", "file:///a/b{x}": "file:|a", "file:///{+path}": "file:", "file://{+path}": "file:",
		"db://{table}/schema": "db://", "db://x/y?a=/{b}": "db://|x|y", "{+uri}": "", "file:///../{x}": "!..",
		"db://x/y{?a,b}": "db://|x|y", "db://x{/a*}{#b}": "db://|x", "db://x/y{/a}/z": "db://|x|y", "db://x/y/{?a}": "db://|x|y",
		"db://x/y{?a}{&b}": "db://|x|y", "db://x/y{/a}.json": "db://|x", "db://x/y{?a}{b}": "db://|x", "db://x/y{.a}": "db://|x",
		"file://{/path*}": "file:", "db:{/a}": "db:", "{/a}": "",
	})
}

func TestBadPatterns(t *testing.T) {
	for pattern, cause := range map[string]string{
		"": "empty", "/data/**": "scheme", "**": "scheme", "file:/a/**.md": "whole component", "file:/a/?.md": "wildcards", "file:/a/[ab]": "wildcards",
		"file:/a/*.{md,txt}": "wildcards", "file:/a/../b": "..", "file://a/**": "host", `file:/a\b`: "backslash", "file:/100%": "%25", "file:/a//b": "empty", "file:/a\u00a0": "white space",
		"https://*.bücher.test": "Punycode",
	} {
		if _, err := docs.Pattern(pattern); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: got %v, want an error about %q", pattern, err, cause)
		}
	}
	if _, err := (Root{}).Pattern("file:**"); err == nil {
		t.Error("a relative pattern passed without a root")
	}
}

func TestAllow(t *testing.T) {
	for pattern, cases := range map[string]map[string]Access{
		"file:/data/docs/**":     {"file:/data/docs": All, "file:///data/docs/a/b": All, "file:/data": Some, "file:/data/docs2": None, "file:/data/DOCS/a": None, "db:/data/docs": None},
		"file:./**/*.md":         {"file:/data/docs/a.md": Itself, "file:/data/docs/x/y/.md": Itself, "file:/data/docs/a.mdx": Some, "file:/data/a.md": None},
		"file:a*b*b":             {"file:/data/docs/abb": Itself, "file:/data/docs/aXbYbZb": Itself, "file:/data/docs/ab": None, "file:/data/docs/a/b/b": None},
		"file:a%20%2A":           {"file:/data/docs/a%20*": Itself, "file:/data/docs/a%20b": None},
		"https://*.x.test/a/**":  {"https://b.x.test/a?q": All, "https://b.x.test.y.test/a": None, "https://y.test/.x.test/a": None, "https:/b.x.test/a": None},
		"https://x.test:*":       {"https://x.test:8443": Itself, "https://x.test": None},
		"https://x.test/a/*.txt": {"https://x.test/a/b.txt": Itself, "https://x.test/a/b.txt?file=c": None, "https://x.test/a/b#.txt": None},
	} {
		for uri, want := range cases {
			if got := (Scope{Allow: patterns(pattern)}).Judge(must(URI(uri))); got != want {
				t.Errorf("allowing %s, %s has access %d, want %d", pattern, uri, got, want)
			}
		}
	}
}

func TestDenyCoversOtherSpellings(t *testing.T) {
	scope := Scope{
		Allow: patterns("file:/**", "https://**", "db:**", "db://**"),
		Deny:  patterns("file:/a/secret", "file:/b/**/*.pem", "file:/a/Café", "file:/a/straße", "https://y.test", "https://[::1]", "db:shop/users"),
	}
	for uri, want := range map[string]Access{
		"file:/a/secret": None, "file:/a/secret/x": None, "file:/A/SECRET": None, "file:/a/ſecret": None, "file:/a/sec\u200cret": None, "file:/a/secret.%20/x": None,
		"file:/a/cafe\u0301": None, "file:/a/STRASSE": None, "file:/b/c/K.PEM": None, "file:/b/k.pem::$DATA": None, "file:/b/a:k.PEM": None,
		"https://Y.test.:443/a": None, "https://[::1]:80": None, "https://y.test?a": None, "db://shop/users": None, "db:shop/users;v=1": None,
		"file:/a": Itself, "file:/b/c": Itself, "file:/a/secrets": All, "file:/c": All, "https://x.test": All, "db:shop/orders": All,
	} {
		if got := scope.Judge(must(URI(uri))); got != want {
			t.Errorf("%q has access %d, want %d", uri, got, want)
		}
	}
}

func TestTemplate(t *testing.T) {
	for template, cases := range map[string]map[string]string{
		"file:{path}/**":    {"a/b": "file:|data|docs|a|b", "../a": "!.."},
		"{url}":             {"db:a/b": "db:|a|b", "a": "!scheme"},
		"file:notes/{n}.md": {"a?": "file:|data|docs|notes|a?.md", "a/b": "!slash", "": "!empty"},
		"git:{a}/x/{b}-{c}": {"1,2,3": "git:|1|x|2-3", "..,2,3": "!..", "1,2?,3": "!a ?", "%41,2,3": "!percent", "*,2,3": "git:|*|x|2-3"},
		"https://{host}/a":  {"x.test": "https://|x.test|a", "x.test@y.test": "!user name", "ｘ.test": "!Punycode"},
		"file:**":           {"": "file:|data|docs"},
		"file:/**":          {"": "file:"},
		"db://**":           {"": "db://"},
	} {
		parsed := must(docs.Template(template))
		wantRead(t, func(values string) (Name, error) {
			return parsed.Fill(strings.Split(values, ",")[:len(parsed.Holes)]...)
		}, cases)
		if parsed.Beneath != strings.HasSuffix(template, "**") {
			t.Errorf("%s: Beneath is %t", template, parsed.Beneath)
		}
	}
	for _, template := range []string{"", "path", "file:*.md", "file:**/a", "db:{a}{b}", "db:{a", "{a}:b", "{a}/b"} {
		if _, err := docs.Template(template); err == nil {
			t.Errorf("%q passed as a template", template)
		}
	}
}

// A matcher that backtracks would never finish either half.
func TestMatchingIsPolynomial(t *testing.T) {
	p := must(docs.Pattern("db:" + strings.Repeat("**/a/", 400) + "b"))
	name := must(URI("db:" + strings.Repeat("a/", 2000)))
	asked := 0
	access, _ := p.run(len(name.parts), func(s step, c int) bool {
		asked++
		return s.exact.matches(name.parts[c])
	})
	if limit := len(p.steps) * len(name.parts); access != Some || asked > limit {
		t.Errorf("got access %d after %d comparisons, want %d within %d", access, asked, Some, limit)
	}
	stars := Scope{Allow: patterns("db:" + strings.Repeat("*a", 1000) + "*b")}
	if got := stars.Judge(must(URI("db:" + strings.Repeat("a", 4000)))); got != None {
		t.Errorf("got access %d", got)
	}
}

func TestUnder(t *testing.T) {
	if rest, ok := must(docs.Path("a/b")).Under(docs.Name()); !ok || !slices.Equal(rest, []string{"a", "b"}) {
		t.Errorf("got %q, %t", rest, ok)
	}
	for _, path := range []string{"/data/docs2/a", "/data"} {
		if _, ok := must(docs.Path(path)).Under(docs.Name()); ok {
			t.Errorf("%s is under /data/docs", path)
		}
	}
}
