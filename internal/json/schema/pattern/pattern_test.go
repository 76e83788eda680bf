package pattern

import (
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/dlclark/regexp2/v2"
)

func mustMatch(t *testing.T, source, text string) bool {
	t.Helper()
	p, err := Compile(source)
	if err != nil {
		t.Fatalf("%s: %v", source, err)
	}
	budget := Budget(1e6 + 32*len(text))
	matched := p.Match(text, &budget)
	if budget.Spent() {
		t.Fatalf("%s gave up on %.40q", source, text)
	}
	return matched
}

func TestMeaning(t *testing.T) {
	for _, c := range []struct{ source, matches, misses string }{
		{`^.$`, "😀", "\r"},
		{`^a$`, "a", "a\n"},
		{`^\s[\s]$`, "\u00a0\ufeff", "\u0085 "},
		{`^\S[^\S]$`, "a\u3000", "\u00a0 "},
		{`^\d\w$`, "1_", "١é"},
		{`a\b`, "aé", "ab"},
		{`^[^]$`, "\n", ""},
		{`^(?:a|b[])$`, "a", "b"},
		{`^[^]*\]$`, "\n]", "\n"},
		{`^[[a]+[\b]$`, "[a\b", "ab"},
		{`^[\w-.]+[+-\d][\s-a]$`, "a-.--", "a,-"},
		{`^\u00e9\u{1F600}\uD83D\uDE00\cJ\0\é\/$`, "é😀😀\n\x00é/", "e"},
		{`^\\u0041$`, `\u0041`, "A"},
		{`^\p{Letter}\p{Script=Greek}\P{Lu}$`, "aβc", "abc"},
		{`^[\p{Emoji_Presentation}a]\P{Emoji}$`, "😀b", "😀😀"},
		{`(?<=\$)\d+(?<!0)$`, "$15", "$10"},
		{`^(?<q>["'])\w+\k<q>$`, `"a"`, `"a'`},
		{`^(?:(a)|b)\1$`, "b", "a"},
		{`^(?:(a)|b)+\1$`, "ab", "aba"},
		{`(?<=\1(a))b`, "aab", "cab"},
		{`^a{1001,1002}$`, strings.Repeat("a", 1002), strings.Repeat("a", 1003)},
		{`^(?:a{100}b){20}$`, strings.Repeat(strings.Repeat("a", 100)+"b", 20), "ab"},
		{`^a{,2}$`, "a{,2}", "a"},
		// What servers in other languages write.
		{`(?i)^(?!b)(ak)\1$`, "aKAk", "bk"},
		{`(?s)^.$`, "\n", "ab"},
		{`\A(?P<x>[[:alpha:]])(?P=x)\Z`, "aa", "ab"},
		{`^[^]]+\Q.(\E\pL\x{41}\z`, "a.(éA", "].(éA"},
	} {
		// The empty lookahead changes nothing, but that Go's regexp cannot match it.
		for _, source := range []string{c.source, c.source + "(?=)"} {
			if !mustMatch(t, source, c.matches) || mustMatch(t, source, c.misses) {
				t.Errorf("%s should match %.40q and not %.40q", source, c.matches, c.misses)
			}
		}
	}
}

func TestInvalidPatterns(t *testing.T) {
	for _, source := range []string{`(`, `(?=a`, `a)`, `[a.`, `[b-a]`, `*`, `{2}`, `a*{2}`, `a{2}{3}`, `a{2}+`, `a{3,2}`, `\`, `(a)\2`, `\k<x>`, `\p{Nothing}`, `\u{110000}`} {
		if _, err := Compile(source); err == nil {
			t.Errorf("%s compiled", source)
		}
	}
}

func TestLongTexts(t *testing.T) {
	text := strings.Repeat("abc1", 1<<20)
	for _, source := range []string{`^(?!\s*$).+`, `^(?=.*\d)(?=.*a)[\s\S]*$`, `^((?!<script).)*$`, `^(?=a)(?:\w{4})*$`} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		matched := mustMatch(t, source, text)
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; !matched || allocated > 1<<20 {
			t.Errorf("%s: matched is %t, with %d bytes", source, matched, allocated)
		}
	}
}

func TestGroupsOfVaryingLengthRepeatOften(t *testing.T) {
	if !mustMatch(t, `^(?=a)(?:a|bc)*$`, strings.Repeat("a", 10_000)) {
		t.Error("no match")
	}
}

func TestSearchGivesUp(t *testing.T) {
	// A search that needs more ends the test with a stack overflow.
	defer debug.SetMaxStack(debug.SetMaxStack(MaxStackBytes))
	long := strings.Repeat("a", 1<<20)
	for _, c := range []struct{ source, text string }{
		{`^(?=(a+)+$)`, long[:60] + "!"},
		{`^(?!(a|aa)+$)`, long[:90] + "!"},
		{`(a*)b*\1c`, long},
		{`^(?=a)(?:a|bc)*$`, long},
		{`^(?=a)(?:(a)|bc)*?\1b$`, long},
		{`^(?:(?=a)a?)*$`, long},
		{`(?:){99999999999999}`, ""},
		// These take the most stack for their depth.
		{`(?:(?=a)){99999999}`, "a"},
		{`(?:(?:(?:(?:){1,2}){1,2}){1,2}){99999999}`, ""},
	} {
		p, err := Compile(c.source)
		if err != nil {
			t.Fatal(err)
		}
		budget := Budget(1e6)
		p.Match(c.text, &budget)
		if !budget.Spent() {
			t.Errorf("%s did not give up", c.source)
		}
	}
}

func randomPattern(r *rand.Rand, depth int) string {
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	var out string
	for range 1 + r.IntN(3) {
		count := pick("", "", "", "*", "+", "?", "*?", "+?", "??", "{2}", "{0,2}", "{1,2}?", "{2,}")
		switch kind := r.IntN(8); {
		case kind == 0:
			out += pick("^", "$", `\b`, `\B`)
		case kind < 4 || depth == 0:
			out += pick("a", "b", "é", ".", "[ab]", "[^a]", `\s`, `\S`, `\w`, `\1`) + count
		case kind == 4:
			out += pick("(?=", "(?!", "(?<=", "(?<!") + randomPattern(r, depth-1) + ")"
		default:
			out += pick("(", "(?:") + randomPattern(r, depth-1) + pick("", "|"+randomPattern(r, depth-1)) + ")" + count
		}
	}
	return out
}

func TestAgreesWithRegexp2(t *testing.T) {
	r, compared := rand.New(rand.NewPCG(1, 2)), 0
	for range 3000 {
		source := randomPattern(r, 2)
		other, err := regexp2.Compile(source, regexp2.ECMAScript|regexp2.Unicode)
		if err != nil {
			continue // \1 without a group
		}
		p, err := Compile(source)
		if err != nil {
			t.Fatalf("%s: %v", source, err)
		}
		for range 8 {
			var text string
			for range r.IntN(6) {
				text += string([]rune("aabé \r")[r.IntN(6)])
			}
			budget := Budget(100_000)
			got := p.Match(text, &budget)
			if budget.Spent() {
				continue
			}
			compared++
			if want, _ := other.MatchString(text); got != want {
				t.Errorf("%s on %q: want %t", source, text, want)
			}
		}
	}
	if compared < 10_000 {
		t.Errorf("only %d cases", compared)
	}
}
