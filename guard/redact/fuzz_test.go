package redact_test

import (
	"encoding/json"
	"strings"
	"testing"
)

// FuzzText plants a fake secret in any text, plain and inside JSON.
func FuzzText(f *testing.F) {
	for i, piece := range hostile {
		f.Add(strings.Repeat(piece, 3), piece, uint64(i))
	}
	f.Add(`{"a":["pin=1","\u0070in=\ud83d",1984,"[1984,\"`, `\"]"]}`, uint64(0))
	opts, own := everything(), newMint(0).fill(`<6a>"\<6a>`)
	opts.Values, opts.Patterns = []string{own}, map[string]string{"pin": `pin=\S+`, "year": "1984", "member": `"a":.*`}
	r := newRedactor(f, opts)

	f.Fuzz(func(t *testing.T, before, after string, seed uint64) {
		m := newMint(seed)
		for _, secret := range []string{own, m.fill(forms[seed%uint64(len(forms))][1]), m.pem("PRIVATE KEY")} {
			text := before + " " + secret + " " + after
			escaped := before + " " + allEscaped(secret) + " " + after
			for _, text := range []string{text, escaped, quoted(text), `{"b":[` + quoted(quoted(text)) + `]}`, before + after} {
				got := r.Text(text)
				if isDocument(text) && !json.Valid([]byte(got)) {
					t.Fatalf("%q became %q, which is not JSON", text, got)
				}
				// The middle is random in every form, so the fuzzer's own text will not have it.
				middle := secret[len(secret)/2:][:7]
				if !strings.Contains(before+after, middle) && (strings.Contains(got, middle) || strings.Contains(got, allEscaped(middle))) && !strings.Contains(before+after, allEscaped(middle)) {
					t.Fatalf("%q survives in %q", secret, got)
				}
			}
		}
	})
}

// isDocument leaves out a bare number, which is redacted as plain text.
func isDocument(text string) bool {
	return json.Valid([]byte(text)) && strings.ContainsAny(text, `{["`)
}
