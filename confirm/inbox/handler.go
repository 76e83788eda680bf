package inbox

import (
	"net/http"
	"net/url"
)

// Handler returns the page on which people approve and deny calls. It works under
// any path, and refuses posts from other origins.
//
// signedIn names the approver who sent a request, or returns "" for anyone else,
// who then gets a form. It is given that form's name and token as Basic credentials,
// then and for each request of the session. It must not accept a caller's credentials.
// [Tokens] makes one, and a nil one lets nobody in.
func (b *Inbox) Handler(signedIn func(*http.Request) (approver string)) http.Handler {
	if signedIn == nil {
		signedIn = func(*http.Request) string { return "" }
	}
	return http.NewCrossOriginProtection().Handler(&handler{b, signedIn})
}

type handler struct {
	*Inbox
	signedIn func(*http.Request) string
}

// A visit is one request of an approver.
type visit struct {
	*Inbox
	w          http.ResponseWriter
	r          *http.Request
	approver   string
	hasSession bool
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	for name, value := range pageHeaders {
		w.Header().Set(name, value)
	}
	if err := h.serve(w, r); err != nil && r.Context().Err() == nil {
		h.opts.Logger.ErrorContext(r.Context(), "inbox page failed", "error", err)
		http.Error(w, "The inbox's store failed, and the server's log says why. Reload to see where the call stands.", http.StatusServiceUnavailable)
	}
}

func (h *handler) serve(w http.ResponseWriter, r *http.Request) (err error) {
	const maxForm = 64 << 10
	r.Body = http.MaxBytesReader(w, r.Body, maxForm)
	if r.Method == http.MethodPost {
		switch r.PostFormValue("session") {
		case "start":
			return h.signIn(w, r)
		case "end":
			return h.signOut(w, r)
		}
	}
	v := visit{Inbox: h.Inbox, w: w, r: r, approver: h.signedIn(r)}
	if v.approver == "" {
		v.hasSession = true
		v.approver, err = h.sessionApprover(r)
	}
	switch {
	case err != nil:
		return err
	case v.approver == "":
		return askToSignIn(w, false)
	case r.Method == http.MethodGet || r.Method == http.MethodHead:
		return v.show()
	case r.Method == http.MethodPost:
		return v.answer()
	}
	w.Header().Set("Allow", "GET, HEAD, POST")
	http.Error(w, "Use GET or POST.", http.StatusMethodNotAllowed)
	return nil
}

// redirect stays on the page's own path, whatever a proxy has made of that.
func redirect(w http.ResponseWriter, query url.Values) {
	w.Header().Set("Location", "?"+query.Encode())
	w.WriteHeader(http.StatusSeeOther)
}
