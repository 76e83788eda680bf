package redact

import "strings"

// tokenRules are the tokens that begin with a prefix of their provider's. A length
// is a minimum wherever the prefix says enough, since providers lengthen tokens.
func tokenRules() []rule {
	return []rule{
		anywhere("github_token", "ghp_ gho_ ghu_ ghs_ ghr_", atLeast(36, word)),
		anywhere("github_token", "github_pat_", exactly(22, alnum), literal("_"), atLeast(36, word)),
		anywhere("gitlab_token", "glpat- gldt- glrt- glptt- glcbt- gloas- glft- glsoat- glimt- glagent-", atLeast(20, base64URL), dotted),
		anywhere("slack_token", "xoxb- xoxp- xoxa- xoxr- xoxs- xoxc- xoxe- xapp-", exactly(1, digit), atLeast(18, base64URL)),
		anywhere("slack_webhook", "hooks.slack.com/services/ hooks.slack.com/workflows/ hooks.slack.com/triggers/", atLeast(40, classOf(uppercase+lowercase+digits+"/"))),
		anywhere("discord_webhook", "discord.com/api/webhooks/ discordapp.com/api/webhooks/", atLeast(17, digit), literal("/"), atLeast(60, base64URL)),
		token("aws_access_key", "AKIA ASIA ABIA ACCA", exactly(16, upperDigit)),
		token("google_api_key", "AIza", exactly(35, base64URL)),
		token("google_oauth_token", "ya29.", optional("a.", "b.", "c."), atLeast(30, base64URL), dotted),
		anywhere("google_client_secret", "GOCSPX-", atLeast(28, base64URL)),
		token("azure_storage_key", "AccountKey= SharedAccessKey=", atLeast(43, base64Std)).keepingTrigger(),
		token("anthropic_key", "sk-ant-", atLeast(32, base64URL)),
		token("openrouter_key", "sk-or-v1-", atLeast(64, hex)),
		token("openai_key", "sk-proj- sk-svcacct- sk-admin- sk-None-", atLeast(40, base64URL)),
		token("openai_key", "sk-", atLeast(32, alnum)),
		token("groq_key", "gsk_", atLeast(48, alnum)),
		token("xai_key", "xai-", atLeast(60, alnum)),
		token("perplexity_key", "pplx-", atLeast(48, alnum)),
		token("huggingface_token", "hf_", atLeast(34, alnum)),
		token("replicate_token", "r8_", atLeast(37, alnum)),
		token("stripe_key", "sk_live_ sk_test_ rk_live_ rk_test_", atLeast(24, alnum)),
		token("stripe_webhook_secret", "whsec_", atLeast(32, base64Std)),
		token("square_token", "sq0atp- sq0csp-", atLeast(22, base64URL)),
		anywhere("shopify_token", "shpat_ shpca_ shppa_ shpss_", atLeast(32, hex)),
		token("twilio_key", "SK0 SK1 SK2 SK3 SK4 SK5 SK6 SK7 SK8 SK9 SKa SKb SKc SKd SKe SKf", exactly(31, hex)),
		token("sendgrid_key", "SG.", exactly(22, base64URL), literal("."), atLeast(43, base64URL)),
		token("mailgun_key", "key-", exactly(32, hex)).notAfter("-_/."),
		token("npm_token", "npm_", atLeast(36, alnum)),
		token("pypi_token", "pypi-AgE", atLeast(50, base64URL)),
		token("rubygems_key", "rubygems_", atLeast(48, hex)),
		anywhere("docker_token", "dckr_pat_ dckr_oat_", atLeast(27, base64URL)),
		token("digitalocean_token", "dop_v1_ doo_v1_ dor_v1_", atLeast(64, hex)),
		token("vault_token", "hvs. hvb. hvr.", atLeast(24, base64URL)).mixed(),
		token("doppler_token", "dp.pt. dp.ct. dp.sa. dp.scim. dp.audit.", atLeast(40, alnum)),
		token("pulumi_token", "pul-", exactly(40, hex)),
		token("databricks_token", "dapi", exactly(32, hex)),
		token("supabase_token", "sbp_", atLeast(40, hex)),
		token("supabase_token", "sb_secret_", atLeast(31, base64URL)),
		anywhere("planetscale_token", "pscale_tkn_ pscale_pw_ pscale_oauth_", atLeast(32, base64URL)),
		token("netlify_token", "nfp_", atLeast(36, alnum)),
		token("tailscale_key", "tskey-auth- tskey-api- tskey-client-", atLeast(30, base64URL)),
		token("grafana_token", "glsa_", atLeast(32, word)),
		token("grafana_token", "glc_", atLeast(32, base64Std)),
		token("sentry_token", "sntrys_ sntryu_", atLeast(60, classOf(uppercase+lowercase+digits+"+/=_"))),
		token("newrelic_key", "NRAK-", atLeast(27, upperDigit)),
		token("postman_key", "PMAK-", exactly(24, hex), literal("-"), atLeast(34, hex)),
		token("atlassian_token", "ATATT3 ATCTT3", atLeast(100, classOf(uppercase+lowercase+digits+"_-="))),
		token("linear_key", "lin_api_", atLeast(40, alnum)),
		token("notion_token", "ntn_", atLeast(40, alnum)),
		token("figma_token", "figd_", atLeast(40, base64URL)),
		token("onepassword_token", "ops_eyJ", atLeast(100, classOf(uppercase+lowercase+digits+"+/=_-"))),
		anywhere("age_key", "AGE-SECRET-KEY-1", atLeast(58, upperDigit)),
	}
}

// A part reads one piece of a token from i. If it fails, end is as far as it read.
type part func(text string, i int) (end int, ok bool)

func atLeast(n int, c *class) part {
	return func(text string, i int) (int, bool) {
		end := c.skip(text, i)
		return end, end-i >= n
	}
}

func exactly(n int, c *class) part {
	return func(text string, i int) (int, bool) {
		end := c.skip(text[:min(len(text), i+n)], i)
		return end, end-i == n
	}
}

func literal(s string) part {
	return func(text string, i int) (int, bool) { return i + len(s), strings.HasPrefix(text[i:], s) }
}

func optional(choices ...string) part {
	return func(text string, i int) (int, bool) {
		for _, s := range choices {
			if strings.HasPrefix(text[i:], s) {
				return i + len(s), true
			}
		}
		return i, true
	}
}

// dotted reads any further pieces that follow a dot, but not a sentence's full stop.
func dotted(text string, i int) (int, bool) {
	for is(text, i, '.') && base64URL.at(text, i+1) {
		i = base64URL.skip(text, i+1)
	}
	return i, true
}

// anywhere is for a prefix that ends no ordinary word, so that the token is found
// also when it is glued to other text. Only its last part may be of unbounded
// length and hold a prefix, so a failure has read little that is read again.
func anywhere(kind, prefixes string, parts ...part) rule {
	return rule{kind: kind, triggers: strings.Fields(prefixes), match: func(text string, at, end int) (_ span, ok bool) {
		for _, read := range parts {
			end, ok = read(text, end)
			if !ok {
				return span{}, false
			}
		}
		return span{at, end}, true
	}}
}

// token is for a token that must be a whole word.
func token(kind, prefixes string, parts ...part) rule {
	r := anywhere(kind, prefixes, parts...)
	return r.where(func(text string, found span) bool { return !alnum.at(text, found.end) }).starting(startsWord)
}

func (r rule) starting(may func(text string, at int) bool) rule {
	match := r.match
	r.match = func(text string, at, after int) (span, bool) {
		if !may(text, at) {
			return span{}, false
		}
		return match(text, at, after)
	}
	return r
}

func (r rule) where(holds func(text string, found span) bool) rule {
	match := r.match
	r.match = func(text string, at, after int) (span, bool) {
		found, ok := match(text, at, after)
		return found, ok && holds(text, found)
	}
	return r
}

// notAfter leaves alone the end of a longer name, such as "cache-key-" and a hash.
func (r rule) notAfter(joiners string) rule {
	joiner := classOf(joiners)
	return r.starting(func(text string, at int) bool { return !joiner.at(text, at-1) })
}

// mixed is for a prefix that could be a variable's name: what follows must not
// look like the name of a field.
func (r rule) mixed() rule {
	return r.where(func(text string, found span) bool {
		body := text[found.start:found.end]
		return len(body) > 60 || strings.ContainsAny(body, digits)
	})
}

// keepingTrigger is for a trigger that is the secret's label, not its beginning.
func (r rule) keepingTrigger() rule {
	match := r.match
	r.match = func(text string, at, after int) (span, bool) {
		found, ok := match(text, at, after)
		return span{after, found.end}, ok
	}
	return r
}
