package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/test/mcptest"
	"github.com/mcpguard/mcpguard/internal/test/testdb"
)

const refundsWait = "approver: inbox\ninbox: {wait: 1ms}\ntools: {refund: {confirm: true}}\n"

func officeWith(env string) string {
	return `servers: {office: {command: ["${SELF}", play, office], env: {` + env + "}}}\n"
}

// refund makes one call through a new gateway, and returns the code of its refusal.
func (s *site) refund() string {
	_, c := s.connect(mcptest.New, nil)
	defer c.Close()
	return codeOf(c.Call("refund", `{"cents":1}`))
}

func TestAnApprovalBelongsToOneServer(t *testing.T) {
	t.Parallel()
	s, elsewhere := newSite(t, officeWith("DB: staging, API_TOKEN: first-token")+refundsWait), newSite(t, "")
	config := filepath.Join(s.dir, "mcpguard.yaml")
	s.equal(s.refund(), "confirmation_pending")
	line := elsewhere.run(0, "-c", config, "pending")
	s.contains(line, `server="office"`)
	elsewhere.run(0, "-c", config, "approve", strings.Fields(line)[0])

	s.write("mcpguard.yaml", "version: 1\n"+officeWith("DB: prod, API_TOKEN: first-token")+refundsWait)
	s.equal(s.refund(), "confirmation_pending")
	s.write("mcpguard.yaml", "version: 1\ndefaults: {timeout: 1m}\n"+officeWith("DB: staging, API_TOKEN: other-token")+refundsWait)
	s.equal(s.refund(), "")
}

func TestFilesOfOneNameInOneRedisDifferByTheirServers(t *testing.T) {
	t.Parallel()
	rest := "state: redis://" + testdb.Redis(t).Addr() + "\n" + refundsWait
	staging, replica := newSite(t, officeWith("DB: staging")+rest), newSite(t, officeWith("DB: staging")+rest)
	prod := newSite(t, officeWith("DB: prod")+rest)
	staging.equal(staging.refund(), "confirmation_pending")
	id := strings.Fields(replica.run(0, "pending"))[0]
	prod.equal(prod.run(0, "pending"), "")
	prod.contains(prod.run(1, "approve", id), "another policy or server")
	replica.run(0, "approve", id)
	prod.equal(prod.refund(), "confirmation_pending")
	replica.equal(replica.refund(), "")
}

func TestThePageAndTheWebhookNameTheServer(t *testing.T) {
	t.Parallel()
	posts := make(chan string, 1)
	chat := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		posts <- string(body)
	}))
	defer chat.Close()
	const token = "a-long-token-for-approvals"
	s := newSite(t, oneOffice+"approver: inbox\ntools: {refund: {confirm: true}}\n"+
		`inbox: {wait: 1ms, listen: "127.0.0.1:0", approvers: {ann: `+token+`}, webhook: "`+chat.URL+`", format: discord}`)
	_, c := s.connect(mcptest.HTTP, nil)
	s.equal(codeOf(c.Call("refund", `{}`)), "confirmation_pending")
	s.contains(<-posts, "`refund` on `office`", `"content":`)

	address := regexp.MustCompile(`inbox is at (\S+)`).FindStringSubmatch(s.log.String())[1]
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)
	must(t, err)
	request.SetBasicAuth("ann", token)
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	must(t, err)
	s.contains(string(page), `on <bdi dir="ltr">office</bdi>`)
}

func TestADeletedStateRefusesTheCallsThatNeedIt(t *testing.T) {
	t.Parallel()
	if runtime.GOOS == "windows" {
		t.Skip("a file that is open cannot be deleted")
	}
	s := newSite(t, oneOffice+"tools: {read: {}, refund: {budget: {spend: args.cents, limit: 5/day}}}")
	_, c := s.connect(mcptest.New, nil)
	c.OK("refund", `{"cents":1}`)
	must(t, os.Remove(filepath.Join(s.dir, "mcpguard.yaml.state.db")))
	s.contains(s.run(1, "pending"), "deleted or emptied while in use")
	s.equal(codeOf(c.Call("refund", `{"cents":1}`)), "guard_error")
	s.eventually("the log says why", func() bool { return strings.Contains(s.log.String(), "mcpguard.yaml.state.db was deleted") })
	c.OK("read", `{}`)

	must(t, c.Close())
	s.equal(s.refund(), "")
}
