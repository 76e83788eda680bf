package inbox_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/confirm/inbox"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/state"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

var approvers = inbox.Tokens(map[string]string{"ann": "ann-token", "bob": "bob-token", "unset": "", "twin1": "same", "twin2": "same"})

func basic(credentials string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(credentials))
}

// send makes a request as ann, unless the pairs of header names and values say otherwise.
func send(page http.Handler, method, target, form string, headers ...string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(method, target, strings.NewReader(form)), httptest.NewRecorder()
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	r.Header.Set("Authorization", basic("ann:ann-token"))
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	page.ServeHTTP(w, r)
	return w
}

func TestOnlyAnApproversOwnPostDecides(t *testing.T) {
	s := newShop(t, setUp{})
	bot := s.connect(mcptest.HTTP, "bot")
	s.refund(bot, order7, pending)
	page, form := s.Handler(approvers), "decision=approve&id="+s.onlyID()
	for _, credentials := range []string{"", "Bearer bot", "Bearer ", "Bearer same", basic("ann:bot"), basic("bob:ann-token"), basic("unset:"), "ann-token"} {
		for _, method := range []string{"GET", "POST"} {
			w := send(page, method, "/", form, "Authorization", credentials)
			wantEqual(t, method+" as "+credentials, w.Code, http.StatusUnauthorized)
			wantEqual(t, "the call is shown", strings.Contains(w.Body.String(), "refund"), false)
		}
	}
	for what, test := range map[string]struct {
		*httptest.ResponseRecorder
		want int
	}{
		"without a function": {send(s.Handler(nil), "POST", "/", form), 401},
		"another site":       {send(page, "POST", "/", form, "Sec-Fetch-Site", "cross-site"), 403},
		"another port":       {send(page, "POST", "/", form, "Sec-Fetch-Site", "same-site"), 403},
		"an old browser":     {send(page, "POST", "/", form, "Origin", "http://evil.test"), 403},
		"a link":             {send(page, "GET", "/?"+form, ""), 200},
		"a query":            {send(page, "POST", "/?"+form, ""), 400},
		"another method":     {send(page, "PUT", "/", form), 405},
		"another decision":   {send(page, "POST", "/", "decision=yes&id="+s.onlyID()), 400},
		"a huge form":        {send(page, "POST", "/", form+"&x="+strings.Repeat("x", 1<<20)), 400},
		"too many ids":       {send(page, "POST", "/", "decision=deny-selected"+strings.Repeat("&id="+s.onlyID(), 201)), 400},
		"another id":         {send(page, "POST", "/", "decision=approve&id=x"), 409},
		"a link to nothing":  {send(page, "GET", "/?id=x", ""), 404},
	} {
		wantEqual(t, what, test.Code, test.want)
	}
	s.refund(bot, order7, pending)

	wantEqual(t, "approving", send(page, "POST", "/", form, "Authorization", "bearer ann-token").Code, http.StatusSeeOther)
	s.refund(bot, order7, ran)
	late := send(page, "POST", "/", strings.Replace(form, "approve", "deny", 1))
	wantEqual(t, "denying too late", late.Code == http.StatusConflict && strings.Contains(late.Body.String(), "<b>Ran.</b>"), true)

	id := s.queue(bot, "refund", order7)
	s.wantOnPage("id="+id, "This is a repeat")
	wantEqual(t, "a link makes it look approved", strings.Contains(s.wantOnPage("after="+id), "Approved"), false)
	send(page, "POST", "/", "decision=deny&id="+s.onlyID())
	s.refund(bot, order7, guard.CodeConfirmDeclined)
}

func TestAnArgumentCannotHideADetail(t *testing.T) {
	s := newShop(t, setUp{preview: func(ctx context.Context, arguments map[string]json.RawMessage) (confirm.Preview, error) {
		preview, err := confirm.ShowArguments(ctx, arguments)
		preview.Details = slices.Insert(preview.Details, 0, confirm.Detail{Label: "Warning", Value: "unknown address"})
		return preview, err
	}})
	words := s.wantOnPage("id=" + s.queue(s.connect(mcptest.New, ""), "refund", `{"Warning":"unknown address","to":"x@evil.test"}`))
	wantEqual(t, "the warning and the argument", strings.Count(words, "unknown address"), 2)
	wantEqual(t, "copies of another argument", strings.Count(words, "evil.test"), 1)
}

func TestASessionEndsWithItsTokenItsTimeOrSignOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, tokens := &state.Memory{}, map[string]string{"ann": "ann-token"}
		box, err := inbox.New(store, nil)
		must(t, err)
		page := box.Handler(func(r *http.Request) string { return inbox.Tokens(tokens)(r) })
		signIn := func(token string, headers ...string) *httptest.ResponseRecorder {
			return send(page, "POST", "/?id=7", "session=start&name=Ann&token="+token, append(headers, "Authorization", "")...)
		}
		statusWith := func(signedIn *httptest.ResponseRecorder, method, form string) int {
			cookie, _, _ := strings.Cut(signedIn.Header().Get("Set-Cookie"), ";")
			return send(page, method, "/", form, "Authorization", "", "Cookie", cookie).Code
		}
		wrong := signIn("other")
		wantEqual(t, "a wrong token", fmt.Sprint(wrong.Code, wrong.Header()["Set-Cookie"]), "401 []")
		wantEqual(t, "from another site", signIn("ann-token", "Sec-Fetch-Site", "cross-site").Code, http.StatusForbidden)
		wantEqual(t, "behind TLS", strings.HasSuffix(signIn("ann-token", "Origin", "https://example.com").Header().Get("Set-Cookie"), "; HttpOnly; Secure; SameSite=Lax"), true)

		first, second := signIn("+ann-token%0A"), signIn("ann-token")
		wantEqual(t, "where it leads", first.Header().Get("Location"), "?id=7")
		wantEqual(t, "signed in", statusWith(first, "GET", ""), http.StatusOK)
		stored, err := store.ListAll(t.Context(), "inbox-session")
		must(t, err)
		wantEqual(t, "the token is in the store", bytes.Contains(stored[0].Value, []byte("ann-token")), false)
		statusWith(first, "POST", "session=end")
		wantEqual(t, "a copy of the cookie after sign-out", statusWith(first, "GET", ""), http.StatusUnauthorized)

		tokens["ann"] = "new-token"
		wantEqual(t, "after the token was replaced", statusWith(second, "GET", ""), http.StatusUnauthorized)
		third := signIn("new-token")
		time.Sleep(12*time.Hour - time.Second)
		wantEqual(t, "before twelve hours", statusWith(third, "GET", ""), http.StatusOK)
		time.Sleep(time.Second)
		wantEqual(t, "after twelve hours", statusWith(third, "GET", ""), http.StatusUnauthorized)
	})
}

func TestAChangeOfLineEndsShows(t *testing.T) {
	s := newShop(t, setUp{preview: func(context.Context, map[string]json.RawMessage) (confirm.Preview, error) {
		rows := [][]confirm.Cell{{{Value: "a\r\nb", Changes: true, New: "a\nb"}}}
		return confirm.Preview{Details: []confirm.Detail{confirm.Table("rows", []string{"note"}, rows)}}, nil
	}})
	s.wantOnPage("id="+s.queue(s.connect(mcptest.New, ""), "refund", `{}`), "a␍\nb → a\nb")
}
