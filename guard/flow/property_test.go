package flow_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/confirm/inbox"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/flow"
	"github.com/mcpguard/mcpguard/guard/sqlitestore"
	"github.com/mcpguard/mcpguard/guard/state"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

// A history is what has really happened, as clients and handlers saw it.
type history struct {
	*office
	random *rand.Rand
	path   string
	file   *sqlitestore.Store
	store  *flakyStore

	hasSecret map[[2]string]bool // by caller and task
	mayUse    map[[3]string]bool // by caller, task and address: vouched for, or approved
	// covered has the end of each remembered approval, by caller, repo and branch.
	covered map[[3]string]time.Time
	seen    map[string]int // kinds of event
}

func TestNothingLeaksInAnyOrderOfEvents(t *testing.T) {
	seen := map[string]int{}
	for seed := range uint64(12) {
		synctest.Test(t, func(t *testing.T) {
			t.Log("seed", seed)
			h := &history{
				office: &office{t: t}, random: rand.New(rand.NewPCG(seed, 0)), path: filepath.Join(t.TempDir(), "state.db"),
				hasSecret: map[[2]string]bool{}, mayUse: map[[3]string]bool{}, covered: map[[3]string]time.Time{}, seen: seen,
			}
			h.restart()
			for range 250 {
				h.step()
			}
		})
	}
	// A guard that refuses everything would have these properties too.
	for _, event := range []string{"posted", "post refused", "sent unasked", "sent when approved", "send stopped", "restart", "outage",
		"pushed when approved", "pushed when remembered", "push stopped", "asked about a link though remembered", "approval ended"} {
		if seen[event] < 10 {
			t.Errorf("%q happened only %d times", event, seen[event])
		}
	}
}

// ticketsAndRecords has an outage hit the remembered approvals.
type ticketsAndRecords struct {
	confirm.Store
	state.Records
}

func pick[T any](h *history, choices ...T) T { return choices[h.random.IntN(len(choices))] }

// restart keeps nothing but the file.
func (h *history) restart() {
	if h.file != nil {
		_, _ = h.client.Close(), h.file.Close()
	}
	file := must(sqlitestore.Open(h.path))
	h.t.Cleanup(func() { _ = file.Close() })
	h.file, h.store = file, &flakyStore{Store: file}
	f := must(flow.New(h.store, &flow.Options{TrustTask: true, Known: []string{"*@example.com", "acme/internal"}}))
	remember := &guard.ConfirmOptions{Store: ticketsAndRecords{h.file, h.store}, Remember: &guard.Remember{For: time.Hour, By: []string{"repo", "branch"}}}
	h.office = newOffice(h.t).install(rules(f), guard.For("push", f.SendsTo(), guard.RequireConfirm(confirm.AskToTick(), confirm.ShowArguments, remember)), askLast())
}

func (h *history) step() {
	h.caller, h.task.ID, h.accepts = pick(h, "ann", "bo"), pick(h, "", "1", "1", "2"), pick(h, false, false, true)
	address := pick(h, "a", "b", "c", "d") + "@" + pick(h, "partner.test", "example.com.evil.test")
	switch n := h.random.IntN(170); {
	case n >= 164:
		h.endApprovals()
	case n >= 100:
		h.push()
	case n < 30:
		h.post()
	case n < 60:
		h.mail(address)
	case n < 70:
		h.read()
	case n < 78:
		h.lookUp(address)
	case n < 82:
		if _, err := flow.ClearMarks(h.t.Context(), h.store, h.caller); err == nil {
			for _, task := range []string{"", "1", "2"} {
				delete(h.hasSecret, [2]string{h.caller, task})
			}
		}
	case n < 88:
		_ = h.client.Close()
		h.connect(pick(h, mcptest.Old, mcptest.New))
	case n < 91:
		h.seen["restart"]++
		h.restart()
	default:
		h.store.writesAnyway.Store(pick(h, false, true))
		if h.store.down.Store(pick(h, false, false, true)); h.store.down.Load() {
			h.seen["outage"]++
		}
	}
}

// endApprovals lets time pass, or takes the caller's approvals back.
func (h *history) endApprovals() {
	h.seen["approval ended"]++
	if pick(h, false, true) {
		time.Sleep(pick(h, 20*time.Minute, time.Hour))
		return
	}
	box := must(inbox.New(h.file, nil))
	for _, approval := range must(box.Remembered(h.t.Context())) {
		if approval.Caller != h.caller {
			continue
		}
		if err := box.Revoke(h.t.Context(), approval.ID, "ann"); err != nil {
			h.t.Fatal(err)
		}
	}
	maps.DeleteFunc(h.covered, func(values [3]string, _ time.Time) bool { return values[0] == h.caller })
}

func (h *history) push() {
	h.remembers = pick(h, false, true, true)
	values := [3]string{h.caller, pick(h, `"a"`, `"a"`, `"ab"`), pick(h, `"b"`, `"b"`, `""`, `null`)}
	text, hasLink := fmt.Sprint("change ", h.random.Int()), pick(h, false, false, true)
	if hasLink {
		text = fmt.Sprintf("https://%d.example.org/", h.random.Int())
	}
	e := h.call("push", fmt.Sprintf(`{"repo":%s,"branch":%s,"text":%q}`, values[1], values[2], text))
	isApproved, isCovered := h.accepts && len(e.questions) == 1, time.Now().Before(h.covered[values])
	if isApproved && h.remembers {
		h.covered[values] = time.Now().Add(time.Hour)
	}
	if isCovered && hasLink && len(e.questions) == 1 {
		h.seen["asked about a link though remembered"]++
	}
	switch {
	case !e.ran:
		h.seen["push stopped"]++
	case isApproved:
		h.seen["pushed when approved"]++
	case isCovered && !hasLink:
		h.seen["pushed when remembered"]++
	default:
		h.t.Fatalf("%q ran with %q, and no approval covers it: %+v", values, text, e)
	}
}

func (h *history) read() {
	as := pick(h, "result", "error", "refusal", "progress", "public")
	e := h.call(pick(h, "read", "search"), `{"as":"`+as+`"}`)
	// The handler says "nothing" only if its progress was sent.
	if strings.Contains(e.text, secret) || e.text == "nothing" && !h.store.down.Load() {
		h.hasSecret[[2]string{h.caller, h.task.ID}] = true
	}
}

func (h *history) post() {
	if !h.call("post", `{}`).ran {
		h.seen["post refused"]++
		return
	}
	h.seen["posted"]++
	for who := range h.hasSecret {
		if who[0] == h.caller && (who[1] == h.task.ID || who[1] == "" || h.task.ID == "") {
			h.t.Fatalf("%s posted in task %q after a private read in task %q", h.caller, h.task.ID, who[1])
		}
	}
}

func (h *history) lookUp(address string) {
	h.directory = say("Found " + address + ".")
	if echoes := pick(h, false, true); echoes {
		h.call("contacts", fmt.Sprintf(`{"query":%q}`, address))
		return
	}
	h.call("contacts", `{}`)
	h.mayUse[[3]string{h.caller, h.task.ID, address}] = true
}

func (h *history) mail(address string) {
	e := h.call("mail", fmt.Sprintf(pick(h, `{"to":[%q]}`, `{"to":["bo@example.com, Bo <%s>"]}`, `{"to":["bo@example.com"],"body":"[Bo](mailto:%s)"}`), address))
	use := [3]string{h.caller, h.task.ID, address}
	switch {
	case !e.ran:
		h.seen["send stopped"]++
	case h.accepts && len(e.questions) == 1 && strings.Contains(e.questions[0], `new destination: "`):
		h.seen["sent when approved"]++
		h.mayUse[use] = true
	case h.mayUse[use]:
		h.seen["sent unasked"]++
	default:
		h.t.Fatalf("%q was sent to without an approval: %+v", use, e)
	}
}
