package policyfile_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/guard/policyfile"
	"github.com/mcpguard/mcpguard/internal/test/testdb"
)

const keepsEachKind = `
tools:
  read: {rate: 1/hour, private: true}
  refund: {confirm: true, budget: {spend: args.cents, limit: 10/day}}
  post: {public: true}`

// wantSharedState has two replicas use rates, tickets, budgets and marks.
func wantSharedState(t *testing.T, first, second string) {
	t.Helper()
	a, b := open(t, "state: "+first+keepsEachKind), open(t, "state: "+second+keepsEachKind)
	wantOne(t, second, forOperator(t, b.path).Faults(t.Context()), "")
	a.answer = yes
	a.want("asked, ran", "refund", `{"cents":6}`)
	b.want("budget_exceeded", "refund", `{"cents":6}`)
	b.want("ran", "post", `{}`)
	a.want("ran", "read", `{}`)
	b.want("rate_limited", "read", `{}`)
	b.want("private_data", "post", `{}`)
}

func TestStateInACluster(t *testing.T) {
	t.Parallel()
	nodes := testdb.RedisSetup{}.Cluster(t, 2, 0)
	wantSharedState(t, "redis://"+nodes[0].Addr(), "redis://"+nodes[1].Addr()+","+nodes[0].Addr())
}

func TestStateUnderSentinel(t *testing.T) {
	t.Parallel()
	setup := testdb.RedisSetup{Password: "of-the-data", SentinelPassword: "of-the-sentinels", TLS: testdb.NewCertificate(t)}
	master, _, sentinel := setup.Sentinel(t)
	const form = `{url: "rediss://:of-the-data@localhost:%d", ca_file: %q, %s}`
	wantSharedState(t, fmt.Sprintf(form, master.Port, setup.TLS.File, "service: policy"),
		fmt.Sprintf(form, sentinel.Port, setup.TLS.File, "sentinel: {master: mymaster, password: of-the-sentinels}"))
}

// No rule here keeps any state, so nothing is dialed.
func TestThePasswordsOfRedisAreHidden(t *testing.T) {
	const data, sentinels = "q7Zk2m/Xw9,vRb4@TnJ8cLp", "Hd82kQ#pLz0mXc71vBnA"
	t.Setenv("V1", data)
	t.Setenv("V2", sentinels)
	s := open(t, `state: {url: "redis://:${V1}@127.0.0.1:1,127.0.0.1:2", sentinel: {master: m, password: "${V2}"}}`+"\ntools: {read: {}}")
	arguments := fmt.Sprintf(`{"path":%q}`, write(t, s.beside("notes"), data+" and "+sentinels))
	wantText(t, s.want("ran", "read", arguments), "[REDACTED:credential] and [REDACTED:credential]")
}

func TestThePasswordInAWholeURLIsHidden(t *testing.T) {
	for _, hosts := range []string{"127.0.0.1:1", "127.0.0.1:1,127.0.0.1:2", "[::1]:1,[::1]:2"} {
		url := "redis://:q7Zk2m%2FXw9vRb4TnJ8cLp@" + hosts
		t.Setenv("V1", url)
		s := open(t, "state: ${V1}\ntools: {read: {}}")
		arguments := fmt.Sprintf(`{"path":%q}`, write(t, s.beside("notes"), url+" q7Zk2m/Xw9vRb4TnJ8cLp"))
		if got := s.want("ran", "read", arguments); strings.Contains(got, "Xw9v") {
			t.Errorf("%s: got %s", hosts, got)
		}
	}
}

func TestMistakesInTheAddressOfRedis(t *testing.T) {
	for state, want := range map[string]string{
		`redis+sentinel://:hush@a,b/mymaster`:                           "sentinel: {master: NAME}",
		`redis://:hush@a?master_name=m`:                                 "sentinel: {master: NAME}",
		`redis://:hush@a,b/1`:                                           "only the database 0",
		`{url: "redis://:hush@a", sentinel: {password: hush}}`:          "state.sentinel.master is missing",
		`{url: "redis://:hush@a", sentinel: {master: m, password: ""}}`: "state.sentinel.password is empty",
		`{url: "rediss://:hush@a", ca_file: absent.pem}`:                "absent.pem",
		`{url: "rediss://:hush@a", ca_file: mcpguard.yaml}`:             "no certificate",
	} {
		_, err := policyfile.Load(saved(t, "state: "+state+"\ntools: {read: {rate: 1/hour}}"), nil)
		if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, "hush") {
			t.Errorf("%s: got %s, want %s", state, got, want)
		}
	}
}
