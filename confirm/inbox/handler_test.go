package inbox_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/confirm/inbox"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

var approvers = inbox.Tokens(map[string]string{"ann": "ann-token", "unset": "", "twin1": "same", "twin2": "same"})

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
		"another id":         {send(page, "POST", "/", "decision=approve&id=x"), 409},
		"a link to nothing":  {send(page, "GET", "/?id=x", ""), 404},
	} {
		wantEqual(t, what, test.Code, test.want)
	}
	s.refund(bot, order7, pending)

	wantEqual(t, "approving", send(page, "POST", "/", form, "Authorization", "bearer ann-token").Code, http.StatusSeeOther)
	s.refund(bot, order7, ran)
	late := send(page, "POST", "/", strings.Replace(form, "approve", "deny", 1))
	wantEqual(t, "denying too late", late.Code == http.StatusConflict && strings.Contains(late.Body.String(), "and has run"), true)

	s.refund(bot, order7, pending)
	wantEqual(t, "a repeat is marked", strings.Contains(send(page, "GET", "/", "").Body.String(), "This is a repeat"), true)
	send(page, "POST", "/", "decision=deny&id="+s.onlyID())
	s.refund(bot, order7, guard.CodeConfirmDeclined)
}

func TestAnArgumentCannotHideADetail(t *testing.T) {
	s := newShop(t, setUp{preview: func(ctx context.Context, arguments map[string]json.RawMessage) (confirm.Preview, error) {
		preview, err := confirm.ShowArguments(ctx, arguments)
		preview.Details = slices.Insert(preview.Details, 0, confirm.Detail{Label: "Warning", Value: "unknown address"})
		return preview, err
	}})
	s.refund(s.connect(mcptest.New, ""), `{"Warning":"unknown address","to":"x@evil.test"}`, pending)
	preview, _, _ := strings.Cut(send(s.Handler(approvers), "GET", "/", "").Body.String(), "as the agent sent them")
	wantEqual(t, "the warning is in the preview", strings.Count(preview, "unknown address"), 1)
	wantEqual(t, "an argument is in the preview", strings.Contains(preview, "evil.test"), false)
}

type lineWriter chan string

func (w lineWriter) Write(p []byte) (int, error) {
	w <- string(p)
	return len(p), nil
}

func TestWebhookAnnouncesEachCallOnce(t *testing.T) {
	texts := make(chan string, 10)
	chat := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var message struct{ Text string }
		if err := json.NewDecoder(r.Body).Decode(&message); err != nil {
			t.Error(err)
		}
		texts <- message.Text
	}))
	defer chat.Close()
	logged := make(lineWriter, 10)
	s := newShop(t, setUp{opts: inbox.Options{
		Webhook: chat.URL + "/secret", PageURL: "https://example.com/inbox/", Logger: slog.New(slog.NewTextHandler(logged, nil)),
	}})
	client := s.connect(mcptest.HTTP, "<!channel>`")
	s.refund(client, order7, pending)
	s.refund(client, order7, pending)
	id := s.onlyID()
	wantEqual(t, "the text", <-texts, "A call of `refund` by `\\x3c!channel\\x3e\\x60` waits for approval, with the id "+id+". https://example.com/inbox/?id="+id)
	chat.Close()
	wantEqual(t, "further texts", len(texts), 0)

	s.refund(client, `{}`, pending)
	if line := <-logged; !strings.Contains(line, "webhook failed") || strings.Contains(line, "secret") {
		t.Errorf("logged: %s", line)
	}
}
