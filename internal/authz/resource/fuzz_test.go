package resource

import (
	"net/url"
	"path"
	"regexp"
	"strings"
	"testing"
)

// asRegexp is a second matcher, which shares nothing with run.
func asRegexp(p Pattern) *regexp.Regexp {
	expression := "^"
	for _, s := range p.steps {
		var pieces []string
		for _, piece := range s.exact {
			pieces = append(pieces, regexp.QuoteMeta(piece))
		}
		if s.isDeep() {
			expression += `(?:[^\n]*\n)*`
		} else {
			expression += strings.Join(pieces, `[^\n]*`) + `\n`
		}
	}
	return regexp.MustCompile(expression + "$")
}

func FuzzPattern(f *testing.F) {
	for _, pattern := range []string{"file:/data/docs/**", "file:**/*.md", "file:**/a/**/a/*", "https://*.x.test/**", "db:shop/*a*a*", "file:Caf%C3%A9"} {
		for _, text := range []string{"file:///data/docs/a/a/b.md", "a/../b", "café", "/data/docs2", "file:///data/docs/%2e%2e/x", "https://a.x.test/b?c", "db:shop/aa"} {
			f.Add(pattern, text)
		}
	}
	f.Fuzz(func(t *testing.T, pattern, text string) {
		var names []Name
		if name, err := docs.Path(text); err == nil {
			want := path.Clean(text)
			if !path.IsAbs(text) {
				want = path.Join("/data/docs", text)
			}
			names = append(names, name)
			wantFile(t, name, want)
		}
		if name, err := URI(text); err == nil {
			names = append(names, name)
			if u, err := url.Parse(text); err == nil && name.IsFile() {
				wantFile(t, name, u.Host+path.Clean(u.Path))
			} else if err == nil && name.parts[0] == "https://" && u.Host != "" && u.Host != name.parts[1] {
				t.Fatalf("judged %s, but a handler would call %q", name.spelled(), u.Host)
			}
		}
		if template, err := docs.Template(pattern); err == nil && len(template.Holes) == 1 {
			if name, err := template.Fill(text); err == nil {
				names = append(names, name)
				if _, ok := name.Under(template.Above); !ok && !template.TakesWhole() {
					t.Fatalf("%s left its template", name.spelled())
				}
			}
		}
		if above, err := Above(text); err == nil {
			names = append(names, above)
		}
		if p, err := docs.Pattern(pattern); err == nil {
			for _, name := range names {
				checkJudgement(t, p, name)
			}
		}
	})
}

func wantFile(t *testing.T, name Name, want string) {
	if got := "/" + strings.Join(name.parts[1:], "/"); got != want {
		t.Fatalf("judged %q, but a handler would open %q", got, want)
	}
}

func checkJudgement(t *testing.T, p Pattern, name Name) {
	allow := Scope{Allow: []Pattern{p}}
	access := allow.Judge(name)
	matches := asRegexp(p).MatchString(strings.Join(name.parts, "\n") + "\n")
	if (access >= Itself) != matches && (!name.query || !matches) {
		t.Fatalf("%s has access %d, but the second matcher says %t", name.spelled(), access, matches)
	}
	if name.parts == nil {
		return
	}
	if child := allow.Judge(name.Join("x")); access == All && child != All || access == None && !name.query && child != None {
		t.Fatalf("%s has access %d, and its child %d", name.spelled(), access, child)
	}
	denied := Scope{Allow: []Pattern{Exactly(name, true)}, Deny: []Pattern{p}}
	if matches && (denied.Judge(name) != None || denied.Judge(name.Join("x")) != None) {
		t.Fatalf("the denial of %s did not win", name.spelled())
	}
}
