package policyfile_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
	"github.com/mcpguard/mcpguard/internal/test/testdb"
)

func TestTheQuestionSaysWhy(t *testing.T) {
	t.Setenv("SECRET_REPO", "payroll")
	s := open(t, `tools:
  refund: {confirm: [args.cents > 5000, {if: 'args.?force.orValue(false)', message: Forcing skips the checks.}]}
  post: {confirm: true}
  read: {confirm: 'args.repo == "${SECRET_REPO}"'}
  mail: {sends_to: ["{to}"]}`)
	for _, c := range []struct{ tool, arguments, want string }{
		{"refund", `{"cents":6000}`, "Why: the policy asks when args.cents > 5000\n"},
		{"refund", `{}`, "Why: the policy cannot tell whether args.cents > 5000, because "},
		{"refund", `{"cents":1,"force":true}`, "Why: the policy asks when args.?force.orValue(false)\nForcing skips the checks.\n"},
		{"post", `{}`, "Why: the policy asks about every call of this tool\n"},
		{"read", `{"repo":"payroll"}`, "Why: the policy asks when tools.read.confirm holds\n"},
		{"mail", `{"to":"x@example.org"}`, "Why: new destination\nRun with these arguments\n  new destination: \"x@example.org\""},
	} {
		s.want("asked, confirmation_declined", c.tool, c.arguments)
		wantText(t, s.questions[len(s.questions)-1], c.tool+" needs confirmation.\n"+c.want)
	}
}

func TestRememberOutlastsARestartAndIsAudited(t *testing.T) {
	s := open(t, "audit: audit.jsonl\ntools: {post: {confirm: true, sends_to: true, remember: {for: 1H, by: [owner, repo]}}}")
	s.answer = yes
	s.want("asked, ran", "post", `{"owner":"acme","repo":"shop"}`)
	first := s.wantDecidedBy("tools.post.confirm", 3)
	s.file.Close()

	s = openAt(t, s.path, mcptest.Old)
	s.want("ran", "post", `{"owner":"acme","repo":"shop","text":"more"}`)
	later := s.wantDecidedBy("tools.post.confirm", 3)
	if id := first.Notes["approval_id"]; id == "" || first.Answer != "accept" || later.Answer != "remembered" || later.Notes["approval_id"] != id {
		t.Errorf("the records are %+v and %+v", first, later)
	}
	s.want("asked, confirmation_declined", "post", `{"owner":"acme","repo":"payroll"}`)
	s.want("asked, confirmation_declined", "post", `{"owner":"acme","repo":"shop","text":"https://new.example.org/"}`)

	box := must(s.file.Inbox())
	approvals := must(box.Remembered(t.Context()))
	wantText(t, approvals[0].String(), first.Notes["approval_id"]+" post caller=", `owner = "acme", repo = "shop"`)
	if err := box.Revoke(t.Context(), approvals[0].ID, "ann"); err != nil {
		t.Fatal(err)
	}
	s.want("asked, confirmation_declined", "post", `{"owner":"acme","repo":"shop"}`)
}

func TestARememberedApprovalBelongsToOnePolicy(t *testing.T) {
	const policy = "state: shared.db\ntools: {post: {confirm: true, remember: {for: 1h, by: repo}}}"
	staging := open(t, policy)
	prod := openAt(t, write(t, filepath.Join(filepath.Dir(staging.path), "prod.yaml"), "version: 1\n"+policy), mcptest.New)
	staging.answer = yes
	staging.want("asked, ran", "post", `{"repo":"shop"}`)
	staging.want("ran", "post", `{"repo":"shop"}`)
	prod.want("asked, confirmation_declined", "post", `{"repo":"shop"}`)
	if listed := must(must(prod.file.Inbox()).Remembered(t.Context())); len(listed) > 0 {
		t.Errorf("the other policy lists %v", listed)
	}
	// The tool may take this for the repo.
	staging.want("invalid_arguments", "post", `{"repo":"shop","repository":"payroll"}`)
}

func TestAQuestionAboutADestinationAloneRemembersNoMore(t *testing.T) {
	s := open(t, "tools: {mail: {confirm: 'args.?force.orValue(false)', sends_to: ['{to}'], remember: {for: 1h, by: [to]}}}")
	s.answer = yes
	s.want("asked, ran", "mail", `{"to":"x@example.org"}`)
	s.want("asked, ran", "mail", `{"to":"x@example.org","force":true}`)
	s.want("ran", "mail", `{"to":"x@example.org","force":true}`)
}

func TestAskOrInbox(t *testing.T) {
	s := open(t, "approver: ask_or_inbox\ninbox: {wait: 1ms}\ntools: {refund: {confirm: true}}")
	box := must(s.file.Inbox())
	s.want("asked, confirmation_declined", "refund", `{"cents":1}`)
	s.answer = yes
	s.want("asked, ran", "refund", `{"cents":1}`)

	s.Client = mcptest.Connect(t, mcptest.New, s.server, nil)
	text := s.want(string(guard.CodeConfirmPending), "refund", `{"cents":1}`)
	calls := must(box.Pending(t.Context()))
	if len(calls) != 1 || !strings.Contains(text, calls[0].ID) || box.Approve(t.Context(), calls[0].ID, "ann") != nil {
		t.Fatalf("pending: %v", calls)
	}
	s.want("ran", "refund", `{"cents":1}`)
}

func TestAPushOfManyFilesCanBeConfirmed(t *testing.T) {
	s := open(t, "tools: {post: {confirm: true}}")
	s.answer = yes
	var files []string
	for i := range 24 {
		files = append(files, fmt.Sprintf(`{"path":"src/%d.go","content":%q}`, i, strings.Repeat("a line\n", 200)))
	}
	s.want("asked, ran", "post", `{"repo":"shop","files":[`+strings.Join(files, ",")+`]}`)
	wantText(t, s.questions[0], `repo: "shop"`, `files[23].path: "src/23.go"`, "Left out below: ")
}

func TestRememberNeedsARedisUserWhoMayKeepRecords(t *testing.T) {
	server := testdb.Redis(t)
	admin := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer admin.Close()
	must(admin.Do(t.Context(), "ACL", "SETUSER", "default", "-zadd").Result())
	for rules, want := range map[string]string{"confirm: true": "", "confirm: true, remember: {for: 1h, by: []}": "line 2: state"} {
		path := saved(t, "state: redis://"+server.Addr()+"\ntools: {post: {"+rules+"}}")
		wantOne(t, rules, forOperator(t, path).Faults(t.Context()), want)
	}
}
