//go:build unix

package inbox_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/audit"
	"github.com/mcpguard/mcpguard/guard/state"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

const (
	approveButton = "button[value=approve]"
	denyButton    = "button[value=deny]"
)

// A desk is an approver at the page of a shop, and the agent that calls it.
type desk struct {
	*browser
	shop *shop
	bot  *mcptest.Client
	url  string
}

func (d *desk) queue(tool, arguments string) string { return d.shop.queue(d.bot, tool, arguments) }

func (d *desk) signIn(name string) {
	d.fill("[name=name]", name)
	d.fill("[name=token]", name+"-token")
	d.click("button[value=start]")
}

func (d *desk) visit(id string) { d.open(d.url + "?id=" + id) }

func TestThePageInABrowser(t *testing.T) {
	b := startBrowser(t)
	for name, test := range map[string]func(*testing.T, *desk){
		"live": staysUpToDate, "text": showsTextAsText, "deny": deniesWithAReason, "twice": takesTwoTapsAsOne, "both": showsBothAnswers,
		"state": showsTheTrueState, "many": takesManyCalls, "remember": remembers, "session": signsInAndOut,
	} {
		for _, size := range []string{"desktop", "phone"} {
			t.Run(name+"/"+size, func(t *testing.T) {
				d := &desk{browser: b}
				d.shop = newShop(t, setUp{preview: d.preview, handler: byOrder, remember: &guard.Remember{For: time.Hour, By: []string{"repo", "branch"}}})
				mux := http.NewServeMux()
				mux.Handle("/inbox/", d.shop.Handler(approvers))
				site := httptest.NewServer(mux)
				defer site.Close()
				b.t, d.bot, d.url = t, d.shop.connect(mcptest.HTTP, "support-agent"), site.URL+"/inbox/"
				b.resize(size == "phone")
				// All but keeping up to date must work without the script.
				b.call("Emulation.setScriptExecutionDisabled", object{"value": name != "live" && name != "text"})
				b.open(d.url)
				b.call("Animation.setPlaybackRate", object{"playbackRate": 10})
				d.signIn("ann")
				test(t, d)
			})
		}
	}
}

// preview is that of a SQL write for a statement, and otherwise lists the arguments.
func (d *desk) preview(ctx context.Context, arguments map[string]json.RawMessage) (confirm.Preview, error) {
	var statement string
	if json.Unmarshal(arguments["statement"], &statement) != nil {
		preview, err := confirm.ShowLongArguments(ctx, arguments)
		preview.Reason, preview.Version = "the policy asks about every call of this tool", fmt.Sprint(d.shop.version.Load())
		return preview, err
	}
	words := strings.Repeat("some words ", 8)
	return confirm.Preview{Summary: "Update 2 rows of customers", Details: []confirm.Detail{
		confirm.Text("statement", statement), confirm.List("changes", "name → 'עולם' in 2 rows", "note → 'a\nb' in 1 row"),
		confirm.Table("rows of customers", []string{"id", "name", "email"}, [][]confirm.Cell{
			{{Value: "7"}, {Value: "'שלום'", Changes: true, New: "'עולם'"}, {Value: "'a***@example.com'"}},
			{{Value: "8"}, {Value: words + "100 " + words, Changes: true, New: words + "900 " + words}, {Value: "'b***@example.com'"}},
		}),
	}}, nil
}

func staysUpToDate(t *testing.T, d *desk) {
	d.shows("No call is waiting")
	first := d.queue("refund", `{"order":1}`)
	second := d.queue("refund", `{"order":2}`)
	d.await(`document.title == "(2) Approvals"`)
	box := "#call-" + second + " input"
	d.tick(box)
	before := d.aim(box)

	must(t, d.shop.Deny(t.Context(), first, "bob"))
	for i := range 10 {
		d.queue("write_file", fmt.Sprintf(`{"path":"notes/%d.txt"}`, i))
	}
	d.await(`document.title == "(11) Approvals"`)
	d.shows("11 calls waiting", "notes/9.txt", "not waiting")
	wantEqual(t, "the box under the finger", d.aim(box), before)
	wantEqual(t, "the ticked boxes", d.eval(`document.querySelectorAll("input:checked").length`), "1")
	d.screenshot("list")

	d.load(func() {
		d.eval(`tools.value = "write_file"; tools.dispatchEvent(new Event("change", {bubbles: true}))`)
	})
	d.shows("10 calls waiting")

	d.visit(second)
	before = d.aim(approveButton)
	must(t, d.shop.Deny(t.Context(), second, "bob"))
	d.await(`document.body.innerText.includes("This call has changed. Denied.")`)
	wantEqual(t, "the button under the finger", d.aim(approveButton), before)
	d.screenshot("changed")
}

func showsTextAsText(t *testing.T, d *desk) {
	const markup, honest = `</div><img src=x onerror=alert(1)><script>alert(1)</script>`, "Привет 👩‍💻 ❤️ 10\u00a0km"
	long := strings.Repeat("A line of an ordinary file, with a few words.\n", 260) + "the very end"
	file, err := json.Marshal(object{"branch": "main", markup: markup, "files": []object{
		{"path": "report\u202efdp.sh", "content": honest + "\r\nsecond line\r\n"}, {"path": "long.txt", "content": long},
	}})
	must(t, err)
	d.visit(d.queue("push_files", string(file)))
	d.shows(markup, "reportU+202Efdp.sh", honest+"\nsecond line", "261 lines", long, "Why: the policy asks")
	wantEqual(t, "marks", d.eval(`document.querySelectorAll("mark").length`), "1")
	wantEqual(t, "copies of an argument", strings.Count(d.text(), "the very end"), 1)
	wantEqual(t, "short before long", strings.Index(d.text(), "long.txt") < strings.Index(d.text(), "A line of"), true)
	wantEqual(t, "boxes that hide text", d.eval(`[...document.querySelectorAll("dd, dd *")].filter(e => e.scrollHeight > e.clientHeight + 1 && e.clientHeight).length`), "0")
	wantEqual(t, "elements from values", d.eval(`document.querySelectorAll("main img, main script").length`), "0")
	wantEqual(t, "other resources", d.eval(`performance.getEntriesByType("resource").filter(r => !r.name.includes("poll")).length`), "0")
	d.screenshot("files")

	d.visit(d.queue("refund", `{"statement":"UPDATE customers SET name = 'עולם' WHERE id IN (7, 8)"}`))
	wantEqual(t, "copies of the statement", strings.Count(d.text(), "UPDATE customers"), 1)
	wantEqual(t, "the old value stands first", d.eval(`(([a, b]) => a.bottom <= b.top + 2 || a.right <= b.left)(["del", "ins"].map(s => document.querySelector(s).getBoundingClientRect()))`), "true")
	wantEqual(t, "the direction of a summary", d.eval(`getComputedStyle(document.querySelector(".items li bdi:last-child")).direction`), `"ltr"`)
	d.shows("a***@example.com", "note → 'a↵b' in 1 row")
	wantEqual(t, "what differs in a long value", d.eval(`[...document.querySelectorAll(".long :is(del, ins)")].map(e => e.innerText).join()`), `"100,900"`)
	d.screenshot("rows")
	d.open(d.url)
	wantEqual(t, "marks in the list", d.eval(`document.querySelectorAll("li:last-child mark").length`), "0")
}

func deniesWithAReason(t *testing.T, d *desk) {
	id := d.queue("refund", order7)
	d.visit(id)
	d.screenshot("call")
	d.fill("[name=reason]", "Refund order 8 <instead>.")
	d.click(denyButton)
	d.shows("Denied by ann", "No call is waiting")
	wantEqual(t, "the agent is told why", strings.Contains(mcptest.Text(d.bot.Call("refund", order7)), "Refund order 8 <instead>."), true)

	d.click(".notice a")
	d.shows("Denied by ann", "Refund order 8 <instead>.", "900")
	d.screenshot("denied")
	d.click("button[value=lift]")
	d.shows("Denial lifted by ann")
	d.shop.refund(d.bot, order7, pending)
	d.click(approveButton)
	d.shop.refund(d.bot, order7, ran)
	wantEqual(t, "who approved", d.shop.lastRecord(audit.PhaseStart).Notes["approved_by"], "ann")
}

func takesTwoTapsAsOne(t *testing.T, d *desk) {
	id := d.queue("refund", order7)
	const next = `{"order":8,"cents":900}`
	d.queue("refund", next)
	d.visit(id)
	d.click(approveButton)
	d.shows("Approved by ann", "This is the next call")
	button := d.aim(approveButton)
	// The page goes back to its first moment and stays there, however slow the machine is.
	d.eval(`document.getAnimations().forEach(a => { a.pause(); a.currentTime = 0 })`)
	wantEqual(t, "what the second tap hits", d.eval(fmt.Sprintf("document.elementFromPoint(%f, %f).tagName", button.X, button.Y)), `"BODY"`)
	d.tap(button)
	d.eval(`document.getAnimations().forEach(a => a.finish())`)
	wantEqual(t, "Deny keeps clear of Approve's side", d.eval(fmt.Sprint(element(denyButton), ".getBoundingClientRect().right < ", button.X)), "true")
	d.aim(approveButton)
	d.screenshot("next")
	d.shop.refund(d.bot, next, pending)

	// A tap before the next page has come sends the form again, also after the call has run.
	again := func() int { return send(d.shop.Handler(approvers), "POST", "/", "decision=approve&id="+id).Code }
	wantEqual(t, "the second post", again(), http.StatusSeeOther)
	d.shop.refund(d.bot, order7, ran)
	wantEqual(t, "a later one", again(), http.StatusSeeOther)
}

func showsBothAnswers(t *testing.T, d *desk) {
	id := d.queue("refund", order7)
	d.visit(id)
	must(t, d.shop.Approve(t.Context(), id, "bob"))
	d.fill("[name=reason]", "Too much.")
	d.click(denyButton)
	d.shows("Your denial changed nothing. Approved by bob", "ann tried to deny", "Approved, and not run yet")
	d.screenshot("late")
	d.click(denyButton)
	d.click(".notice a")
	d.shows("Approved by bob", "Denied by ann", "Too much.")
	d.shop.refund(d.bot, order7, guard.CodeConfirmDeclined)

	id = d.queue("refund", `{}`)
	d.visit(id)
	must(t, d.shop.Deny(t.Context(), id, "bob"))
	d.click(approveButton)
	d.shows("Your approval changed nothing. Denied by bob", "ann tried to approve")
	d.shop.refund(d.bot, `{}`, guard.CodeConfirmDeclined)
}

func showsTheTrueState(t *testing.T, d *desk) {
	ids := map[string]string{}
	for _, order := range []string{"fine", "error", "changed", "forgotten"} {
		ids[order] = d.queue("refund", `{"order":"`+order+`"}`)
		must(t, d.shop.Approve(t.Context(), ids[order], "bob"))
	}
	d.bot.Call("refund", `{"order":"fine"}`)
	d.bot.Call("refund", `{"order":"error"}`)
	d.shop.version.Add(1)
	successor := d.queue("refund", `{"order":"changed"}`)
	d.shop.age(ids["forgotten"])

	d.click(`nav a[href*=decided]`)
	d.shows("Ran · Approved by bob", "Failed · ", "Superseded, and not run", "The approval expired unused")
	d.screenshot("decided")
	d.click(`.rows a[href*="` + ids["error"] + `"]`)
	d.shows("Failed. It ended with tool_error", "Approved by bob", "error")
	d.screenshot("failed")
	d.visit(ids["changed"])
	d.click("#status a")
	d.shows(successor, "Approve")
}

func takesManyCalls(t *testing.T, d *desk) {
	other := d.shop.connect(mcptest.HTTP, "billing-agent")
	var ids []string
	for i := range 5 {
		ids = append(ids, d.queue("refund", fmt.Sprintf(`{"order":%d}`, i)))
		d.shop.queue(other, "refund", fmt.Sprintf(`{"order":%d}`, i))
		d.queue("write_file", fmt.Sprintf(`{"path":"%d.txt"}`, i))
	}
	d.open(d.url)
	d.eval(`callers.value = "support-agent"; tools.value = "refund"`)
	d.click("#filter button")
	d.shows("5 calls waiting")

	d.click("#call-" + ids[1] + " a")
	d.click(approveButton)
	d.shows("This is the next call", ids[2])
	d.click("nav a")
	d.tick("#call-" + ids[0] + " input")
	d.click("button[value=deny-selected]")
	d.shows("Denied 1 call.", "3 calls waiting")
	d.click(".queue .bar a")
	must(t, d.shop.Approve(t.Context(), ids[2], "bob"))
	d.fill("[name=reason]", "Not today.")
	d.screenshot("selected")
	d.click("button[value=deny-selected]")
	d.shows("Denied 2 calls of the 3 selected", "No such call is waiting")
	for i, want := range []guard.Code{guard.CodeConfirmDeclined, ran, ran, guard.CodeConfirmDeclined, guard.CodeConfirmDeclined} {
		d.shop.refund(d.bot, fmt.Sprintf(`{"order":%d}`, i), want)
	}
	wantEqual(t, "the calls outside the filter", len(d.shop.pending()), 10)
}

func remembers(_ *testing.T, d *desk) {
	d.visit(d.queue("refund", `{"repo":"shop","branch":"dev","order":1}`))
	d.tick("[name=remember]")
	d.click(approveButton)
	const later = `{"repo":"shop","branch":"dev","order":2}`
	d.shop.refund(d.bot, later, ran)
	d.click(`nav a[href*=remembered]`)
	d.shows(`repo = "shop", branch = "dev"`, "approved by ann", "60 minutes left")
	d.screenshot("remembered")
	d.click("button[value=revoke]")
	d.shows("No approval is remembered")
	d.shop.refund(d.bot, later, pending)
}

func signsInAndOut(t *testing.T, d *desk) {
	id := d.queue("refund", order7)
	// The browser sends the cookie along with a form on another port too.
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!doctype html><meta name="viewport" content="width=device-width"><form method="post" action="%s"><input name="id" value="%s"><button name="decision" value="approve">Go`, d.url, id)
	}))
	defer other.Close()
	d.open(other.URL)
	d.click("button")
	wantEqual(t, "refused", strings.Contains(d.text(), "cross-origin"), true)
	d.shop.refund(d.bot, order7, pending)

	d.open(d.url)
	d.click("button[value=end]")
	d.visit(id)
	d.shows("Sign in")
	wantEqual(t, "the call is shown", strings.Contains(d.text(), "refund"), false)
	d.signIn("eve")
	d.shows("do not match")
	d.screenshot("sign-in")
	d.signIn("bob")
	d.click(approveButton)
	d.shop.refund(d.bot, order7, ran)
	wantEqual(t, "who approved", d.shop.lastRecord(audit.PhaseStart).Notes["approved_by"], "bob")
}

// age makes an approval two hours old, as a browser cannot wait in a bubble of synctest.
func (s *shop) age(id string) {
	ctx := s.t.Context()
	for _, kind := range []string{"inbox", "inbox-history"} {
		records, err := s.store.ListAll(ctx, kind)
		must(s.t, err)
		for _, record := range records {
			if !strings.Contains(string(record.Value), id) {
				continue
			}
			var aged []byte
			if kind == "inbox-history" {
				aged = moments.ReplaceAll(record.Value, []byte(time.Now().Add(-2*time.Hour).UTC().Format(time.RFC3339)))
			}
			must(s.t, state.Set(ctx, s.store, record.Key, aged, time.Hour))
		}
	}
}

var moments = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+Z`)
