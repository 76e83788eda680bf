package policyfile

import (
	"strings"
	"testing"
)

func TestLooksSecret(t *testing.T) {
	for want, names := range map[bool]string{
		true:  "GITHUB_TOKEN GITHUB_PAT DB_PASSWORD PGPASSWORD MYSQL_PWD X-Api-Key apiKey Authorization Cookie CLIENT_SECRET AWS_SECRET_ACCESS_KEY",
		false: "LANG PATH PWD HOME Accept MAX_TOKENS TOKENIZER TOKEN_FILE TOKEN_URL KEYBOARD AUTHOR",
	} {
		for name := range strings.FieldsSeq(names) {
			if looksSecret(name) != want {
				t.Errorf("looksSecret(%q) is not %t", name, want)
			}
		}
	}
}
