package inbox_test

import (
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/confirm/inbox"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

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

func TestWebhookFormats(t *testing.T) {
	for format, want := range map[inbox.Format]string{
		inbox.FormatDiscord: `{"allowed_mentions":{"parse":[]},"content":"A call of 'refund' by '@everyone' waits for approval, with the id ID. https://example.com/?id=ID","flags":4}`,
		inbox.FormatTeams: `{"attachments":[{"content":{"actions":[{"title":"Open the call","type":"Action.OpenUrl","url":"https://example.com/?id=ID"}],` +
			`"body":[{"inlines":[{"text":"A call of \"refund\" by \"@everyone\" waits for approval, with the id ID.","type":"TextRun"}],"type":"RichTextBlock"}],` +
			`"type":"AdaptiveCard","version":"1.2"},"contentType":"application/vnd.microsoft.card.adaptive","contentUrl":null}],"type":"message"}`,
	} {
		posts := make(chan string, 1)
		chat := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			posts <- r.Header.Get("Content-Type") + " " + string(body)
			w.WriteHeader(http.StatusNoContent)
		}))
		s := newShop(t, setUp{opts: inbox.Options{Webhook: chat.URL, Format: format, PageURL: "https://example.com/"}})
		id := s.queue(s.connect(mcptest.HTTP, "@everyone"), "refund", order7)
		wantEqual(t, string(format), <-posts, "application/json "+strings.NewReplacer("ID", id, "'", "`").Replace(want))

		s.queue(s.connect(mcptest.HTTP, strings.Repeat("<", 5000)), "refund", order7)
		wantEqual(t, "a long name fits", len(<-posts) < 1000, true)
		chat.Close()
	}
}
