package text

import "testing"

func TestDidYouMean(t *testing.T) {
	keys := []string{"when", "confirm", "rate", "max_output", "timeout", "to"}
	for word, want := range map[string]string{
		"whne": "when", "confrim": "confirm", "confirmation": "confirm", "rate_limit": "rate", "maxOutput": "max_output",
		"max-output": "max_output", "timout": "timeout", "RATE": "rate", "colour": "", "": "", "tools": "",
	} {
		if want != "" {
			want = " (did you mean " + want + "?)"
		}
		if got := DidYouMean(word, keys); got != want {
			t.Errorf("%q: got %q, want %q", word, got, want)
		}
	}
}
