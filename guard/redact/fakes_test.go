package redact_test

import (
	"encoding/base64"
	"encoding/pem"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/guard/redact"
	"github.com/mcpguard/mcpguard/internal/text/redaction"
)

// forms are the tokens as their providers issue them. No secret is written here:
// <36a> stands for 36 random letters and digits.
var forms = [][2]string{
	{"github_token", "ghp_<36a>"}, {"github_token", "ghs_<36a>"}, {"github_token", "github_pat_<22a>_<59a>"},
	{"gitlab_token", "glpat-<20b>"}, {"gitlab_token", "glpat-<27b>.01.<9a>"},
	{"slack_token", "xoxb-<12d>-<13d>-<24a>"}, {"slack_token", "xapp-1-A<10U>-<13d>-<64h>"},
	{"slack_webhook", "hooks.slack.com/services/T<10U>/B<10U>/<24a>"},
	{"discord_webhook", "discord.com/api/webhooks/<19d>/<68b>"},
	{"aws_access_key", "AKIA<16U>"}, {"aws_access_key", "ASIA<16U>"},
	{"google_api_key", "AIza<35b>"}, {"google_oauth_token", "ya29.<150b>"}, {"google_oauth_token", "ya29.c.<150b>"},
	{"google_client_secret", "GOCSPX-<28b>"},
	{"anthropic_key", "sk-ant-api03-<93b>AA"}, {"openrouter_key", "sk-or-v1-<64h>"},
	{"openai_key", "sk-<48a>"}, {"openai_key", "sk-proj-<156b>"},
	{"groq_key", "gsk_<52a>"}, {"xai_key", "xai-<80a>"}, {"perplexity_key", "pplx-<48a>"},
	{"huggingface_token", "hf_<34a>"}, {"replicate_token", "r8_<37a>"},
	{"stripe_key", "sk_live_<24a>"}, {"stripe_key", "rk_test_<99a>"}, {"stripe_webhook_secret", "whsec_<32a>"},
	{"square_token", "sq0atp-<22b>"}, {"shopify_token", "shpat_<32h>"}, {"twilio_key", "SK<32h>"},
	{"sendgrid_key", "SG.<22b>.<43b>"}, {"mailgun_key", "key-<32h>"},
	{"npm_token", "npm_<36a>"}, {"pypi_token", "pypi-AgE<150b>"}, {"rubygems_key", "rubygems_<48h>"},
	{"docker_token", "dckr_pat_<27b>"}, {"digitalocean_token", "dop_v1_<64h>"}, {"vault_token", "hvs.<90b>"},
	{"doppler_token", "dp.pt.<43a>"}, {"pulumi_token", "pul-<40h>"}, {"databricks_token", "dapi<32h>"},
	{"supabase_token", "sbp_<40h>"}, {"planetscale_token", "pscale_tkn_<43b>"}, {"netlify_token", "nfp_<36a>"},
	{"tailscale_key", "tskey-auth-<17a>-<33a>"}, {"grafana_token", "glsa_<32a>_<8h>"}, {"sentry_token", "sntryu_<64h>"},
	{"newrelic_key", "NRAK-<27U>"}, {"postman_key", "PMAK-<24h>-<34h>"}, {"atlassian_token", "ATATT3<177b>=<8U>"},
	{"linear_key", "lin_api_<40a>"}, {"notion_token", "ntn_<11d><35a>"}, {"figma_token", "figd_<40b>"},
	{"onepassword_token", "ops_eyJ<250a>"}, {"age_key", "AGE-SECRET-KEY-1<58U>"}, {"telegram_token", "<10d>:AA<33b>"},
	{"jwt", "eyJ<33b>.eyJ<80b>.<43b>"}, {"jwt", "eyJ<40b>..<16b>.<60b>.<22b>"},
}

var (
	slot      = regexp.MustCompile(`<(\d+)(\w)>`)
	alphabets = map[string]string{
		"d": "0123456789", "h": "0123456789abcdef", "U": "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567",
		"a": "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789",
		"b": "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_",
		"B": "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/",
	}
)

// A mint makes fake secrets, the same ones for the same seed.
type mint struct{ *rand.Rand }

func newMint(seed uint64) mint { return mint{rand.New(rand.NewPCG(seed, 1))} }

func (m mint) fill(form string) string {
	return slot.ReplaceAllStringFunc(form, func(s string) string {
		parts := slot.FindStringSubmatch(s)
		n, _ := strconv.Atoi(parts[1])
		alphabet, filled := alphabets[parts[2]], make([]byte, n)
		for i := range filled {
			filled[i] = alphabet[m.IntN(len(alphabet))]
		}
		return string(filled)
	})
}

func (m mint) token() string { return m.fill("ghp_<36a>") }

func (m mint) pem(label string) string {
	body, _ := base64.StdEncoding.DecodeString(m.fill("<280B>"))
	return strings.TrimSpace(string(pem.EncodeToMemory(&pem.Block{Type: label, Bytes: body})))
}

// card fills a form whose last character is "?" with the digit that Luhn's rule asks for.
func (m mint) card(form string) string {
	number := strings.TrimSuffix(m.fill(form), "?")
	sum, double := 0, true
	for i := len(number) - 1; i >= 0; i-- {
		if d := int(number[i]) - '0'; d >= 0 {
			if double {
				d = []int{0, 2, 4, 6, 8, 1, 3, 5, 7, 9}[d]
			}
			sum, double = sum+d, !double
		}
	}
	return number + strconv.Itoa((10-sum%10)%10)
}

func everything() redact.Options {
	return redact.Options{Secrets: true, Personal: redaction.PersonalKinds()}
}

func newRedactor(tb testing.TB, opts redact.Options) *redact.Redactor {
	tb.Helper()
	r, err := redact.New(opts)
	if err != nil {
		tb.Fatal(err)
	}
	return r
}

func wantText(t *testing.T, r *redact.Redactor, text, want string) {
	t.Helper()
	if got := r.Text(text); got != want {
		t.Errorf("%s\n   got %s\n  want %s", text, got, want)
	}
}
