package text

import (
	"strings"
	"testing"
)

func TestOnlyWhatCanDeceiveIsMarked(t *testing.T) {
	marked := func(s string) string {
		var b strings.Builder
		for run, deceives := range Pieces(s) {
			if deceives {
				run = "<>"
			}
			b.WriteString(run)
		}
		return b.String()
	}
	for _, honest := range []string{
		"", "a\r\nb\n\tc", "10\u00a0km\u202f!\u3000", "👨‍👩‍👧‍👦", "❤️‍🔥", "👍🏽", "👩🏽‍💻", "1️⃣", "‼️", "🇮🇱", "\U0001fae9", flagOf("gbsct"),
		"Привет", "שלום", "می\u200cخواهم", "e\u0301", "\ufffd",
	} {
		if got := marked(honest); got != honest {
			t.Errorf("%+q: got %+q", honest, got)
		}
	}
	for s, want := range map[string]string{
		"a\rb": "a<>b", "a\u202eb": "a<>b", "a\u200db": "a<>b", "a\u200cb": "a<>b", "a\ufe0f": "a<>", "\ufe0f": "<>", "1\ufe0f": "1<>",
		"❤\ufe0f\ufe0f\ufe01": "❤\ufe0f<>", "😀\u200d": "😀<>", "a\xffb": "a<>b", "\x1b[2J": "<>[2J", "a\u2800\u3164\u00ad\ufeff\u2028\ue000": "a<>",
		flagOf("ignore"): "🏴<>",
	} {
		if got := marked(s); got != want {
			t.Errorf("%+q: got %+q, want %+q", s, got, want)
		}
	}
}
