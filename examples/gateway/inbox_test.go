package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/examples/internal/exampletest"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

func TestDenyWithAReasonAndLift(t *testing.T) {
	t.Parallel()
	s := newSite(t, oneOffice+refundsWait)
	_, c := s.connect(mcptest.New, nil)
	c.Call("refund", `{}`)
	id := strings.Fields(s.run(0, "pending"))[0]
	s.contains(s.run(1, "lift", id), "no such call is denied")
	s.equal(s.run(0, "deny", id, "--reason", "Ask finance first."), "Denied "+id+"\n")
	s.contains(mcptest.Text(c.Call("refund", `{}`)), "denied", "Ask finance first.")
	s.run(0, "lift", id)
	s.run(0, "approve", id)
	s.contains(s.run(0, "deny", id), "had been approved")
	s.run(0, "lift", id)
	s.equal(s.read("ledger"), "")
	s.run(0, "approve", id)
	c.OK("refund", `{}`)
}

func TestApprovalsAreListedAndTakenBack(t *testing.T) {
	t.Parallel()
	s := newSite(t, oneOffice+"tools: {refund: {confirm: true, remember: {for: 1h, by: []}}}")
	var questions []string
	_, c := s.connect(mcptest.New, &mcptest.Options{ClientOptions: mcp.ClientOptions{
		ElicitationHandler: func(_ context.Context, req *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			questions = append(questions, req.Params.Message)
			return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"approve": true, "remember": true}}, nil
		},
	}})
	c.OK("refund", `{"cents":1}`)
	c.OK("refund", `{"cents":2}`)
	s.equal(len(questions), 1)
	s.contains(questions[0], `refund needs confirmation: the agent wants to run it on the server "office".`)
	line := s.run(0, "approvals")
	s.contains(line, ` refund caller="(anonymous)" server="office" until=`, "any arguments")
	s.run(0, "approvals", "revoke", strings.Fields(line)[0])
	s.contains(s.run(1, "approvals", "revoke", strings.Fields(line)[0]), "no such approval")
	s.equal(s.run(0, "approvals"), "")
	c.OK("refund", `{"cents":3}`)
	s.equal(len(questions), 2)
}

func TestWhicheverProcessLivesHasThePage(t *testing.T) {
	t.Parallel()
	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	const token = "a-long-token-for-approvals"
	policy := oneOffice + "audit: audit.jsonl\napprover: inbox\ntools: {refund: {confirm: true}}\n" +
		fmt.Sprintf("inbox: {wait: 1ms, listen: %q, approvers: {ann: %s}}\n", free.Addr(), token)
	s, page := newSite(t, policy), fmt.Sprintf("http://ann:%s@%s/", token, free.Addr())
	awaitPage := func(words string) {
		s.eventually(words, func() bool { return strings.Contains(exampletest.Get(page), words) })
	}
	s.contains(s.run(1, "inbox"), "inbox.listen: listen")
	must(t, free.Close())

	first, a := s.connect(mcptest.New, nil)
	_, b := s.connect(mcptest.Old, nil)
	s.equal(codeOf(a.Call("refund", `{"cents":1}`)), "confirmation_pending")
	s.equal(codeOf(b.Call("refund", `{"cents":2}`)), "confirmation_pending")
	awaitPage("2 calls waiting")
	s.contains(newSite(t, policy).run(1), "shows the calls of another policy")
	s.contains(newSite(t, policy+"state: memory").run(1, "inbox"), "state: memory")
	s.contains(newSite(t, oneOffice+refundsWait).run(1, "inbox"), "no inbox.listen")

	jar, err := cookiejar.New(nil)
	must(t, err)
	browser, address := &http.Client{Jar: jar}, fmt.Sprintf("http://%s/", free.Addr())
	wantSignedIn := func(response *http.Response, err error) {
		must(t, err)
		defer response.Body.Close()
		s.equal(response.StatusCode, http.StatusOK)
	}
	wantSignedIn(browser.PostForm(address, url.Values{"session": {"start"}, "name": {"ann"}, "token": {token}})) //nolint:bodyclose // wantSignedIn does

	must(t, first.Process.Kill())
	s.equal(codeOf(b.Call("refund", `{"cents":3}`)), "confirmation_pending")
	awaitPage("3 calls waiting")
	wantSignedIn(browser.Get(address)) //nolint:bodyclose // wantSignedIn does

	alone := s.log.Capture(s.command("inbox"))
	must(t, alone.Start())
	defer func() { _, _ = alone.Process.Kill(), alone.Wait() }()
	s.eventually("it waits", func() bool { return strings.Count(s.log.String(), "takes over") == 2 })
	must(t, b.Close())
	awaitPage("3 calls waiting")
}
