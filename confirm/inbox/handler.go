package inbox

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"errors"
	"html/template"
	"net/http"
	"net/url"
)

var (
	//go:embed page.html
	pageSource string
	//go:embed page.css
	style string

	pageTemplate = template.Must(template.New("").Funcs(template.FuncMap{
		"style": func() template.CSS { return template.CSS(style) }, "pieces": pieces, "extent": extent, "ago": ago,
	}).Parse(pageSource))

	styleDigest = sha256.Sum256([]byte(style))
	pageHeaders = map[string]string{
		"Content-Security-Policy": "default-src 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(styleDigest[:]) +
			"'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
		"Cache-Control":          "no-store",
		"Referrer-Policy":        "same-origin",
		"X-Content-Type-Options": "nosniff",
	}
)

// Handler returns the page on which people approve and deny calls. It works under
// any path, and refuses posts from other origins.
//
// signedIn names the approver who sent a request, or returns "" for anyone else,
// who is then asked for a password. It must not accept a caller's credentials.
// [Tokens] makes one, and a nil one lets nobody in.
func (b *Inbox) Handler(signedIn func(*http.Request) (approver string)) http.Handler {
	return http.NewCrossOriginProtection().Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range pageHeaders {
			w.Header().Set(name, value)
		}
		var approver string
		if signedIn != nil {
			approver = signedIn(r)
		}
		switch {
		case approver == "":
			w.Header().Set("WWW-Authenticate", `Basic realm="Approvals", charset="UTF-8"`)
			http.Error(w, "Sign in as an approver.", http.StatusUnauthorized)
		case r.Method == http.MethodGet || r.Method == http.MethodHead:
			b.show(w, r, http.StatusOK, approver, r.URL.Query().Get("id"))
		case r.Method == http.MethodPost:
			b.answer(w, r, approver)
		default:
			w.Header().Set("Allow", "GET, HEAD, POST")
			http.Error(w, "Use GET or POST.", http.StatusMethodNotAllowed)
		}
	}))
}

func (b *Inbox) answer(w http.ResponseWriter, r *http.Request, approver string) {
	r.Body = http.MaxBytesReader(w, r.Body, 1<<10)
	id, decide := r.PostFormValue("id"), b.Deny
	switch decision := r.PostFormValue("decision"); {
	case id == "" || decision != "approve" && decision != "deny":
		http.Error(w, `Send a form with an "id", and a "decision" of "approve" or "deny".`, http.StatusBadRequest)
		return
	case decision == "approve":
		decide = b.Approve
	}
	switch err := decide(r.Context(), id, approver); {
	case errors.Is(err, ErrNotPending):
		b.show(w, r, http.StatusConflict, approver, id)
	case err != nil:
		b.fail(w, r, err)
	default:
		// Not back to the list, where a double click would approve the next call.
		w.Header().Set("Location", "?id="+url.QueryEscape(id))
		w.WriteHeader(http.StatusSeeOther)
	}
}

// show renders the call with that id, or without one the list.
func (b *Inbox) show(w http.ResponseWriter, r *http.Request, status int, approver, id string) {
	p, err := b.page(r.Context(), id)
	var html bytes.Buffer
	if err == nil {
		p.Approver, p.TooLate = approver, status == http.StatusConflict
		err = pageTemplate.Execute(&html, p)
	}
	if err != nil {
		b.fail(w, r, err)
		return
	}
	if status == http.StatusOK && id != "" && len(p.Cards) == 0 && p.Decided == nil {
		status = http.StatusNotFound
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = html.WriteTo(w) // the browser has gone
}

func (b *Inbox) fail(w http.ResponseWriter, r *http.Request, err error) {
	b.opts.Logger.ErrorContext(r.Context(), "inbox page failed", "error", err)
	http.Error(w, "The inbox's store failed, and the server's log says why. Reload to see where the call stands.", http.StatusServiceUnavailable)
}
