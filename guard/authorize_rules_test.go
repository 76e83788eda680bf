package guard_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"testing"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/policy"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

// wantVerdicts calls "act" with each of the arguments. The handler must run for just those with no code.
func wantVerdicts(t *testing.T, p policy.Policy, calls map[string]guard.Code) {
	t.Helper()
	f := newFixture(t, "act")
	f.install(guard.Authorize(p))
	client := f.connect(mcptest.New)
	for arguments, want := range calls {
		before := f.runs.Load()
		var got guard.Code
		if r := guard.RefusalOf(client.Call("act", arguments)); r != nil {
			got = r.Code
		}
		if ran := f.runs.Load() > before; got != want || ran != (want == "") {
			t.Errorf("%s: got %q and ran: %t, want %q", arguments, got, ran, want)
		}
	}
}

func TestArgumentWithSlashesIsJudgedByComponent(t *testing.T) {
	p := policy.Policy{
		Tools:  map[string]policy.Tool{"act": reading("git:{repo}/{+path}")},
		Grants: []policy.Grant{mayRead("git:site/docs/**", "git:site/*.md"), {DenyResources: []string{"git:**/private"}}},
	}
	calls := map[string]guard.Code{`{"repo":"site/docs","path":"a"}`: guard.CodeResourceDenied, `{"repo":"site"}`: guard.CodeInvalidArguments}
	for _, path := range []string{"docs", "docs/", "docs/a/b.txt", "a.md"} {
		calls[fmt.Sprintf(`{"repo":"site","path":%q}`, path)] = ""
	}
	for _, path := range []string{
		"src/a.md", "docs2/a", "docs/a/private/b", "docs/PRIVATE", "docs/../src", "docs/./a", "docs//a", "/docs/a", "docs/a//", "/", "",
		`docs/..\src`, "docs/%2e%2e/src", "docs/a%2Fb", "docs/a?ref=x", "docs/..;/src",
	} {
		calls[fmt.Sprintf(`{"repo":"site","path":%q}`, path)] = guard.CodeResourceDenied
	}
	wantVerdicts(t, p, calls)

	root := docsRoot(t)
	for _, template := range []string{"file:{+path}", "file:./{+path}"} {
		wantVerdicts(t, docsPolicy(root, reading(template)), map[string]guard.Code{
			`{"path":"sub/b.txt"}`: "", `{"path":"private/c.txt"}`: guard.CodeResourceDenied,
			`{"path":"sub/../../docs2/d.txt"}`: guard.CodeResourceDenied, `{"path":"/etc/hosts"}`: guard.CodeResourceDenied,
		})
	}
	// A slash ends the host, so the host is judged as a client would read it.
	wantVerdicts(t, docsPolicy(root, reading("https://{+site}.test/a")), map[string]guard.Code{
		`{"site":"x"}`: "", `{"site":"evil.example/x"}`: guard.CodeResourceDenied, `{"site":"x.test@evil.example/x"}`: guard.CodeResourceDenied,
	})
}

func TestSchemeThatIgnoresCase(t *testing.T) {
	p := policy.Policy{
		IgnoreCase: []string{"GitHub"},
		Tools:      map[string]policy.Tool{"act": reading("{uri}")},
		Grants:     []policy.Grant{mayRead("github://Acme/kit-*", "github://acme/é", "db:shop"), {DenyResources: []string{"github://acme/kit-secret"}}},
	}
	wantVerdicts(t, p, map[string]guard.Code{
		`{"uri":"github://acme/kit-a"}`: "", `{"uri":"github://ACME/Kit-A"}`: "", `{"uri":"github://acme/É"}`: "", `{"uri":"db:shop"}`: "",
		`{"uri":"github://acme/KIT-Secret"}`: guard.CodeResourceDenied, `{"uri":"github://acme/\u212Ait-a"}`: guard.CodeResourceDenied,
		`{"uri":"github://acme/k\u0130t-a"}`: guard.CodeResourceDenied, `{"uri":"github://ac\u200bme/kit-a"}`: guard.CodeResourceDenied,
		`{"uri":"db:Shop"}`: guard.CodeResourceDenied,
	})
	p.IgnoreCase = nil
	wantVerdicts(t, p, map[string]guard.Code{`{"uri":"github://Acme/kit-a"}`: "", `{"uri":"github://acme/kit-a"}`: guard.CodeResourceDenied})
}

func requiring(rules ...policy.Rule) policy.Policy {
	tool := reading()
	tool.Require = rules
	return policy.Policy{Tools: map[string]policy.Tool{"act": tool}, Grants: []policy.Grant{mayRead()}}
}

func TestRulesThatRequire(t *testing.T) {
	const denied = guard.CodeArgumentDenied
	wantVerdicts(t, requiring(policy.Rule{Argument: "branch", Pattern: `dev|agent/.+`}), map[string]guard.Code{
		`{"branch":"dev"}`: "", `{"branch":"agent/x"}`: "",
		`{"branch":"main"}`: denied, `{"branch":"develop"}`: denied, `{"branch":"x/agent/x"}`: denied, `{"branch":"dev\n"}`: denied,
		`{}`: denied, `{"branch":null}`: denied, `{"branch":["dev"]}`: denied, `{"branch":"dev","Branch":"main"}`: guard.CodeMalformedArguments,
	})
	wantVerdicts(t, requiring(policy.Rule{Argument: "to[].id?", Pattern: `[^0]+`}), map[string]guard.Code{
		`{}`: "", `{"to":[]}`: "", `{"to":[{"id":1},{}]}`: "", `{"to":[{"id":1},{"id":0}]}`: denied,
		`{"to":[{"id":{}}]}`: denied, `{"to":{"id":0}}`: guard.CodeInvalidArguments,
	})
	wantVerdicts(t, requiring(policy.Rule{Argument: "draft", Func: func(v any) bool { return v == true }}), map[string]guard.Code{
		`{"draft":true}`: "", `{"draft":false}`: denied, `{"draft":"true"}`: denied, `{}`: denied,
	})
}

func TestMistakesInRequireAndIgnoreCase(t *testing.T) {
	for want, p := range map[string]policy.Policy{
		"Require[0]: it needs either": requiring(policy.Rule{Argument: "a"}),
		"Require[0]: error parsing":   requiring(policy.Rule{Argument: "a", Pattern: "a)|(b"}),
		"does not name an argument":   requiring(policy.Rule{Argument: "?", Pattern: "a"}),
		"not a scheme's name":         {IgnoreCase: []string{"github://acme"}},
	} {
		_, err := guard.Install(newFixture(t).server, guard.Authorize(p))
		wantIn(t, fmt.Sprint(err), want)
	}
	installed := newFixture(t, "act").install(guard.Authorize(requiring(policy.Rule{Argument: "brnach?", Pattern: "a"})))
	wantIn(t, fmt.Sprint(installed.Check(t.Context())), "brnach")
}

func TestPolicyAsJSON(t *testing.T) {
	roundTrip := func(p policy.Policy) (back policy.Policy) {
		data, err := json.Marshal(p)
		wantEqual(t, err, nil)
		wantEqual(t, json.Unmarshal(data, &back), nil)
		return back
	}
	full := requiring(policy.Rule{Argument: "a", Pattern: "b"})
	full.Grants = append(full.Grants, policy.Grant{Tools: []string{}}) // unlike nil, this covers no tool
	for _, p := range []policy.Policy{{}, full} {
		wantEqual(t, reflect.DeepEqual(roundTrip(p), p), true)
	}
	lossy := roundTrip(requiring(policy.Rule{Argument: "a", Func: func(any) bool { return true }}))
	_, err := guard.Install(newFixture(t).server, guard.Authorize(lossy))
	wantIn(t, fmt.Sprint(err), "either a Pattern or a Func")
}
