package inbox

// This file keeps a browser signed in. The store has the name and token, sealed with a key
// that only the cookie holds. They are checked on each request, so a session ends with its
// token, and whoever reads the store learns neither.

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/guard/state"
)

const (
	sessionKind     = "inbox-session"
	sessionVersion  = 1
	sessionLifetime = 12 * time.Hour
)

type credentials struct {
	Version int    `json:"version"`
	Name    string `json:"name"`
	Token   string `json:"token"`
}

// A session is the secret in a cookie.
type session string

func (s session) derive(purpose string) []byte {
	sum := sha256.Sum256([]byte(purpose + " " + string(s)))
	return sum[:]
}

func (s session) key() state.Key {
	return state.Key{Kind: sessionKind, Name: hex.EncodeToString(s.derive("name"))}
}

func (s session) cipher() cipher.AEAD {
	block, _ := aes.NewCipher(s.derive("key")) // the key has a valid length
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}

// cookie has no path, so that the browser takes the page's folder, also behind a proxy.
func cookie(r *http.Request, value session) *http.Cookie {
	// Browsers share cookies between ports and paths, and each inbox needs its own.
	place := sha256.Sum256([]byte(r.Host + r.URL.Path))
	return &http.Cookie{
		Name: "mcpguard-" + hex.EncodeToString(place[:4]), Value: string(value), HttpOnly: true,
		SameSite: http.SameSiteLaxMode, // a link in a chat must work
		Secure:   r.TLS != nil || strings.HasPrefix(r.Header.Get("Origin"), "https:"),
	}
}

func sessionOf(r *http.Request) session {
	sent, err := r.Cookie(cookie(r, "").Name)
	if err != nil {
		return ""
	}
	return session(sent.Value)
}

// check asks the host's function about the credentials, as if the request had them.
func (h *handler) check(r *http.Request, c credentials) (approver string) {
	r = r.Clone(r.Context())
	r.SetBasicAuth(c.Name, c.Token)
	return h.signedIn(r)
}

// sessionApprover returns "" unless the request has a session whose token still holds.
func (h *handler) sessionApprover(r *http.Request) (string, error) {
	s := sessionOf(r)
	if s == "" {
		return "", nil
	}
	sealed, err := h.store.Get(r.Context(), s.key())
	if sealed == nil {
		return "", err
	}
	var c credentials
	data, openErr := s.cipher().Open(nil, nil, sealed, nil)
	isReadable := openErr == nil && json.Unmarshal(data, &c) == nil && c.Version == sessionVersion
	if !isReadable {
		return "", nil // signing in again mends that
	}
	return h.check(r, c), nil
}

func (h *handler) signIn(w http.ResponseWriter, r *http.Request) error {
	c := credentials{sessionVersion, strings.TrimSpace(r.PostFormValue("name")), strings.TrimSpace(r.PostFormValue("token"))}
	if h.check(r, c) == "" {
		return askToSignIn(w, true)
	}
	s := session(rand.Text())
	data, _ := json.Marshal(c) // it is all text
	if err := state.Set(r.Context(), h.store, s.key(), s.cipher().Seal(nil, nil, data, nil), sessionLifetime); err != nil {
		return err
	}
	http.SetCookie(w, cookie(r, s))
	redirect(w, r.URL.Query())
	return nil
}

func (h *handler) signOut(w http.ResponseWriter, r *http.Request) error {
	removal := cookie(r, "")
	removal.MaxAge = -1
	http.SetCookie(w, removal)
	if s := sessionOf(r); s != "" {
		if err := state.Delete(r.Context(), h.store, s.key()); err != nil {
			return err
		}
	}
	redirect(w, nil)
	return nil
}

func askToSignIn(w http.ResponseWriter, hasFailed bool) error {
	// Not Basic, which a browser would ask for and then never forget.
	w.Header().Set("WWW-Authenticate", `Bearer realm="Approvals"`)
	return render(w, http.StatusUnauthorized, &page{View: signInView, SignInFailed: hasFailed})
}
