package text

import (
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestCommonPartsAreSharedAndWhole(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	some := func() (s string) {
		for range random.IntN(4) {
			s += []string{"a", " ", "é", "è", "©", strings.Repeat("中", 20)}[random.IntN(6)]
		}
		return s
	}
	for range 5000 {
		before, after := some(), some()
		a, b := before+some()+after, before+some()+after
		start, end := Common(a, b)
		if start+end > min(len(a), len(b)) || a[:start] != b[:start] || a[len(a)-end:] != b[len(b)-end:] {
			t.Fatalf("%q and %q: %d, %d", a, b, start, end)
		}
		if !utf8.ValidString(a[start:len(a)-end]) || !utf8.ValidString(b[start:len(b)-end]) {
			t.Fatalf("%q and %q are cut within a character", a, b)
		}
	}
}
