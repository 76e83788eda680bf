package policyfile_test

import (
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

// An issuer is an authorization server on loopback.
type issuer struct {
	url            string
	key            ed25519.PrivateKey
	down, keysDown atomic.Bool

	mu    sync.Mutex
	asked []string // the paths
}

func newIssuer(t *testing.T) *issuer {
	return newIssuerAt(t, "", "/.well-known/openid-configuration", http.NotFound)
}

// newIssuerAt has its metadata in one place, and leaves other paths to elsewhere.
func newIssuerAt(t *testing.T, path, metadataPath string, elsewhere http.HandlerFunc) *issuer {
	public, private, _ := ed25519.GenerateKey(nil)
	i := &issuer{key: private}
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		i.mu.Lock()
		i.asked = append(i.asked, r.URL.Path)
		i.mu.Unlock()
		switch {
		case i.down.Load(), i.keysDown.Load() && r.URL.Path == "/keys":
			w.WriteHeader(http.StatusBadGateway)
		case r.URL.Path == "/keys":
			fmt.Fprintf(w, `{"keys":[{"kty":"new"},{"kty":"OKP","crv":"Ed25519","kid":"1","x":%q}]}`, base64URL(public))
		case r.URL.Path == metadataPath:
			fmt.Fprintf(w, `{"issuer":%q,"jwks_uri":"http://%s/keys"}`, i.url, r.Host)
		default:
			elsewhere(w, r)
		}
	}))
	t.Cleanup(web.Close)
	i.url = web.URL + path
	return i
}

func (i *issuer) paths() []string {
	i.mu.Lock()
	defer i.mu.Unlock()
	return slices.Clone(i.asked)
}

func (i *issuer) callers(audience string) string {
	return fmt.Sprintf("callers: {tokens: {ann: long-token-of-ann}, oidc: {issuer: %q, audience: %s}}\ntools: {read: {}}", i.url, audience)
}

var base64URL = base64.RawURLEncoding.EncodeToString

type claims = map[string]any

// token returns an access token as RFC 9068 has it.
func (i *issuer) token(changes claims) string { return i.sign("at+jwt", changes) }

// sign leaves out the claims that changes sets to nil.
func (i *issuer) sign(mediaType string, changes claims) string {
	all := claims{"iss": i.url, "aud": "shop", "sub": "cy", "iat": time.Now().Unix(), "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(all, changes)
	maps.DeleteFunc(all, func(_ string, value any) bool { return value == nil })
	header := claims{"alg": "EdDSA", "kid": "1"}
	if mediaType != "" {
		header["typ"] = mediaType
	}
	signed := base64URL(must(json.Marshal(header))) + "." + base64URL(must(json.Marshal(all)))
	return signed + "." + base64URL(ed25519.Sign(i.key, []byte(signed)))
}

// admitted is the status of a GET that reaches the shop, which has no streams.
const admitted = http.StatusMethodNotAllowed

func TestOpenIDConnect(t *testing.T) {
	t.Parallel()
	i := newIssuer(t)
	s := open(t, `callers:
  tokens: {ann: long-token-of-ann}
  oidc: {issuer: "`+i.url+`", audience: shop}
  advertise_scopes: [support]
tools:
  refund: {scopes: [support], when: caller.id == "cy" && caller.claims.tenant == 9007199254740993}
`)
	url := s.serve()
	for _, scopes := range []claims{{"scope": "openid support"}, {"scp": []string{"support"}}} {
		scopes["tenant"] = 9007199254740993
		s.signIn(url, i.token(scopes))
		s.want("ran", "refund", `{}`)
	}
	s.signIn(url, i.token(claims{"scope": "support", "tenant": 9007199254740992}))
	s.want("policy_denied", "refund", `{}`)
	s.signIn(url, i.token(nil))
	s.want("unknown", "refund", `{}`)

	_, otherKey, _ := ed25519.GenerateKey(nil)
	for name, token := range map[string]string{
		"no token":           "",
		"another audience":   i.token(claims{"aud": "bank"}),
		"another issuer":     i.token(claims{"iss": i.url + "/other"}),
		"expired":            i.token(claims{"exp": time.Now().Add(-time.Minute).Unix()}),
		"no expiry":          i.token(claims{"exp": 0}),
		"not yet valid":      i.token(claims{"nbf": time.Now().Add(time.Hour).Unix()}),
		"no subject":         i.token(claims{"sub": ""}),
		"a static caller's":  i.token(claims{"sub": "ann"}),
		"another key":        (&issuer{url: i.url, key: otherKey}).token(nil),
		"the algorithm none": base64URL([]byte(`{"alg":"none"}`)) + "." + strings.Split(i.token(nil), ".")[1] + ".",
	} {
		if got := get(t, url+"/mcp", token); got.status != http.StatusUnauthorized || !strings.Contains(got.challenge, url+"/.well-known/oauth-protected-resource/mcp") {
			t.Errorf("%s: %+v", name, got)
		}
	}
	// The SDK's client reads the metadata, and checks the resource in it.
	for _, path := range []string{"", "/mcp"} {
		metadata := must(oauthex.GetProtectedResourceMetadata(t.Context(), url+"/.well-known/oauth-protected-resource"+path, url+path, nil))
		wantText(t, fmt.Sprint(metadata.AuthorizationServers, metadata.ScopesSupported), i.url, "support")
	}
}

func TestMetadataIsFoundInTheSpecificationsOrder(t *testing.T) {
	const oauth, openID = "/.well-known/oauth-authorization-server", "/.well-known/openid-configuration"
	answers := func(body string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, strings.ReplaceAll(body, "HOST", r.Host)) }
	}
	withPath := []string{oauth + "/t/1", openID + "/t/1", "/t/1" + openID}
	for _, test := range []struct {
		path      string
		asked     []string // the last has the metadata
		elsewhere http.HandlerFunc
	}{
		{"", []string{oauth}, http.NotFound},
		{"/", []string{oauth}, http.NotFound},
		{"", []string{oauth, openID}, answers("<html>Sign in</html>")},
		{"", []string{oauth, openID}, answers(`{"issuer":"http://HOST"}`)},
		{"/t/1", withPath[:1], http.NotFound},
		{"/t/1/", withPath[:1], http.NotFound},
		{"/t/1", withPath[:2], http.NotFound},
		{"/t/1", withPath, answers(`{"issuer":"http://HOST","jwks_uri":"http://HOST/other-keys"}`)},
	} {
		i := newIssuerAt(t, test.path, test.asked[len(test.asked)-1], test.elsewhere)
		s := open(t, i.callers("shop"))
		s.signIn(s.serve(), i.token(nil))
		s.want("ran", "read", `{}`)
		if got := i.paths(); !slices.Equal(got, slices.Concat(test.asked, []string{"/keys"})) {
			t.Errorf("%q: asked for %q, want %q and the keys", test.path, got, test.asked)
		}
		wantOne(t, i.url, forOperator(t, s.path).Faults(t.Context()), "")
	}
}

func TestAnIssuerThatIsDownShutsOutOnlyItsOwnCallers(t *testing.T) {
	for _, part := range []string{"metadata", "keys"} {
		i := newIssuer(t)
		i.down.Store(part == "metadata")
		i.keysDown.Store(true)
		s := open(t, strings.Replace(i.callers("shop"), "callers: {", `callers: {resource: "https://mcp.example.com/shop", `, 1))
		url := s.serve()
		for range 3 {
			if got := get(t, url, i.token(nil)); got.status != http.StatusServiceUnavailable || got.retryAfter == "" || got.challenge != "" {
				t.Errorf("without %s: %+v", part, got)
			}
		}
		wantText(t, s.log.String(), "cannot use the issuer", "502")
		wantText(t, get(t, url, "no-jwt").challenge, "https://mcp.example.com/.well-known/oauth-protected-resource/shop")
		s.signIn(url, "long-token-of-ann")
		s.want("ran", "read", `{}`)
	}
}

func TestTheLogSaysWhyATokenWasRefused(t *testing.T) {
	i := newIssuer(t)
	s := open(t, i.callers("shop"))
	url := s.serve()
	for n := range 100 {
		get(t, url, fmt.Sprint("long-token-of-nobody-", n))
	}
	for reason, token := range map[string]string{
		"has expired":        i.token(claims{"exp": 1}),
		"bank":               i.token(claims{"aud": "bank\nlevel=INFO"}),
		"different provider": i.token(claims{"iss": "other"}),
		"is an ID token":     i.sign("JWT", claims{"nonce": "n"}),
		"the word Bearer":    "Bearer long-token-of-ann",
	} {
		if got := get(t, url, token); got.status != http.StatusUnauthorized || strings.Contains(got.body, reason) {
			t.Errorf("%s: %+v", reason, got)
		}
		wantText(t, s.log.String(), reason)
		for part := range strings.SplitSeq(token, ".") {
			if strings.Contains(s.log.String(), part) {
				t.Errorf("the log has a part of the token: %s", s.log.String())
			}
		}
	}
	log := s.log.String()
	if strings.Count(log, "level=WARN") != 6 || strings.Count(log, "\n") != 6 || strings.Contains(log, "long-token") {
		t.Errorf("want six warnings and no token in:\n%s", log)
	}
	wantText(t, log, "left_out_before=99")
}
