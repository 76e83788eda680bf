package policyfile

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

const metadataPath = "/.well-known/oauth-protected-resource"

// Authenticate lets only the file's callers reach next, which is served at addr,
// and answers for the protected-resource metadata that clients look for. Wrap
// the whole server in it, so that it gets the metadata's path too.
//
// A file without callers leaves next open to all, so addr must then be a
// loopback address. Once there are callers, an edit that removes them shuts
// everyone out.
func (f *File) Authenticate(addr net.Addr, next http.Handler) (http.Handler, error) {
	if tcp, ok := addr.(*net.TCPAddr); f.current().callers == nil && (!ok || !tcp.IP.IsLoopback()) {
		return nil, fmt.Errorf("%s: the file has no callers, so anyone could connect to %v; add callers, or listen on a loopback address", f.path, addr)
	}
	refusals := &refusalLog{logger: f.logger}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v := f.current()
		c := v.callers
		if c == nil {
			next.ServeHTTP(w, r)
			return
		}
		path, wantsMetadata := strings.CutPrefix(r.URL.Path, metadataPath)
		if wantsMetadata {
			v.serveMetadata(w, r, path)
			return
		}
		// The SDK's verifier has no way to answer 503, so the token is judged first.
		info, err := f.callerOf(r, c)
		if errors.Is(err, errIssuerDown) {
			w.Header().Set("Retry-After", "5")
			http.Error(w, errIssuerDown.Error(), http.StatusServiceUnavailable)
			return
		}
		if err != nil {
			refusals.note(err)
		}
		opts := &auth.RequireBearerTokenOptions{AllowMissingExpiration: true}
		if c.oidc.issuer != "" {
			metadata := c.address(r, r.URL.Path)
			metadata.Path = metadataPath + strings.TrimSuffix(metadata.Path, "/")
			opts.ResourceMetadataURL = metadata.String()
		} else {
			w.Header().Set("WWW-Authenticate", "Bearer") // the SDK sends none without metadata
		}
		auth.RequireBearerToken(verdict(info), opts)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Del("WWW-Authenticate")
			next.ServeHTTP(w, r)
		})).ServeHTTP(w, r)
	}), nil
}

// address returns the URL of the resource at path, as the client knows it.
func (c *callers) address(r *http.Request, path string) url.URL {
	if c.resource != nil {
		return url.URL{Scheme: c.resource.Scheme, Host: c.resource.Host, Path: c.resource.Path}
	}
	u := url.URL{Scheme: "http", Host: r.Host, Path: path}
	if r.TLS != nil {
		u.Scheme = "https"
	}
	return u
}

func (v *version) serveMetadata(w http.ResponseWriter, r *http.Request, path string) {
	if path != "" && path[0] != '/' {
		http.NotFound(w, r)
		return
	}
	resource := v.callers.address(r, path)
	metadata := &oauthex.ProtectedResourceMetadata{Resource: resource.String(), BearerMethodsSupported: []string{"header"}, ScopesSupported: v.callers.advertised}
	if issuer := v.callers.oidc.issuer; issuer != "" {
		metadata.AuthorizationServers = []string{issuer}
	}
	auth.ProtectedResourceMetadataHandler(metadata).ServeHTTP(w, r)
}

// callerOf returns nil and no error for a request without a token, which is how a sign-in begins.
func (f *File) callerOf(r *http.Request, c *callers) (*auth.TokenInfo, error) {
	words := strings.Fields(r.Header.Get("Authorization"))
	if len(words) == 0 {
		return nil, nil
	}
	if len(words) != 2 || !strings.EqualFold(words[0], "Bearer") {
		return nil, errors.New("the Authorization header is not the word Bearer and one token")
	}
	if static := c.withToken(words[1]); static != nil {
		return static.info(), nil
	}
	if c.oidc.issuer == "" {
		return nil, errors.New("it is no token of callers.tokens")
	}
	info, err := f.issuers.verify(r.Context(), c.oidc, words[1])
	// Limits, approvals and sessions go by name, so one name is one caller.
	if err == nil && c.named(info.UserID) != nil {
		return nil, errors.New("its subject is also a name under callers.tokens")
	}
	return info, err
}

// verdict keeps the reason from the SDK, which would put it in the response.
func verdict(info *auth.TokenInfo) auth.TokenVerifier {
	return func(context.Context, string, *http.Request) (*auth.TokenInfo, error) {
		if info == nil {
			return nil, auth.ErrInvalidToken
		}
		return info, nil
	}
}

// withToken takes the same time whichever token matches, and however nearly.
func (c *callers) withToken(token string) *staticToken {
	digest, found := sha256.Sum256([]byte(token)), -1
	for i := range c.tokens {
		found = subtle.ConstantTimeSelect(subtle.ConstantTimeCompare(digest[:], c.tokens[i].digest[:]), i, found)
	}
	if found < 0 {
		return nil
	}
	return &c.tokens[found]
}

func (c *callers) named(caller string) *staticToken {
	if i := slices.IndexFunc(c.tokens, func(t staticToken) bool { return t.caller == caller }); i >= 0 {
		return &c.tokens[i]
	}
	return nil
}

func (t *staticToken) info() *auth.TokenInfo {
	return &auth.TokenInfo{UserID: t.caller, Scopes: slices.Clone(t.scopes), Extra: maps.Clone(t.claims)}
}
