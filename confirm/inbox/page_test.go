//go:build unix

package inbox_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/audit"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

func previewOrShow(ctx context.Context, arguments map[string]json.RawMessage) (confirm.Preview, error) {
	if arguments["order"] == nil {
		return confirm.ShowArguments(ctx, arguments)
	}
	return confirm.Preview{Summary: "Refund $129.00 of order " + string(arguments["order"]), Details: []confirm.Detail{
		{Label: "Customer", Value: "customer-41@example.com"}, {Label: "Order total", Value: "$149.00, paid by card"},
	}}, nil
}

func TestThePageInABrowser(t *testing.T) {
	b, s := startBrowser(t), newShop(t, setUp{preview: previewOrShow})
	const markup = `</div><img src=x onerror=alert(1)><script>alert(1)</script>`
	const refund = `{"order":7,"cents":12900,"reason":"Arrived broken"}`
	file, err := json.Marshal(object{
		"path": "/data/report\u202efdp.sh", markup: markup, "link": "https://example.com/" + strings.Repeat("a", 200),
		"content": "#!/bin/sh\necho hello" + strings.Repeat("\n", 40) + "the hidden end", "options": object{"mode": "0755", "owners": []string{"build", "deploy"}},
	})
	must(t, err)
	bot := s.connect(mcptest.HTTP, "support-agent")
	s.refund(bot, `{"order":5}`, pending)
	must(t, s.Deny(t.Context(), s.onlyID(), "bob"))
	s.refund(bot, refund, pending)
	id := s.onlyID()
	bot.Call("write_file", string(file))

	mux := http.NewServeMux()
	mux.Handle("/inbox/", s.Handler(approvers))
	site := httptest.NewServer(mux)
	defer site.Close()
	page := site.URL + "/inbox/"
	b.open(strings.Replace(page, "//", "//ann:ann-token@", 1))
	b.open(page)

	shows := func(text string) {
		t.Helper()
		wantEqual(t, "it shows "+text, b.eval(fmt.Sprintf("document.body.innerText.includes(%q)", text)), "true")
	}
	for _, text := range []string{"2 calls are waiting", "Refund $129.00 of order 7", "Arrived broken", markup, "reportU+202Efdp.sh", "42 lines", "the hidden end", "denied by bob"} {
		shows(text)
	}
	wantEqual(t, "copies of an argument", b.eval(`document.body.innerText.split("echo hello").length - 1`), "1")
	wantEqual(t, "elements from values", b.eval(`document.querySelectorAll("img, script").length`), "0")
	wantEqual(t, "other resources", b.eval(`performance.getEntriesByType("resource").length`), "0")
	wantEqual(t, "the style applies", b.eval(`getComputedStyle(document.forms[0]).display`), `"flex"`)
	for name, size := range map[string][2]int{"desktop": {1280, 800}, "phone": {360, 740}} {
		b.call("Emulation.setDeviceMetricsOverride", object{"width": size[0], "height": size[1], "deviceScaleFactor": 1, "mobile": name == "phone"})
		wantEqual(t, name+": it fits the width", b.eval(fmt.Sprint("document.documentElement.scrollWidth <= ", size[0])), "true")
		wantEqual(t, name+": the first call fits the screen", b.eval(fmt.Sprint("document.forms[0].getBoundingClientRect().bottom <= ", size[1])), "true")
		b.screenshot(name)
	}

	// The browser sends the password along with another site's form too.
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!doctype html><form method="post" action="%s"><input name="id" value="%s"><button name="decision" value="approve">`, page, id)
	}))
	defer other.Close()
	b.open(other.URL)
	b.click("button")
	shows("cross-origin")
	s.refund(bot, refund, pending)

	b.open(page + "?id=" + id)
	b.click("button[value=approve]")
	shows("approved by ann")
	b.screenshot("approved")
	s.refund(bot, refund, ran)
	wantEqual(t, "who approved", s.lastRecord(audit.PhaseStart).Notes["approved_by"], "ann")

	b.click("header a")
	shows("1 call is waiting")
	b.click("button[value=deny]")
	shows("denied by ann")
	wantEqual(t, "the denied call", codeOf(bot.Call("write_file", string(file))), guard.CodeConfirmDeclined)
}
