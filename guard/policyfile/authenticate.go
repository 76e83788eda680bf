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
		opts := &auth.RequireBearerTokenOptions{AllowMissingExpiration: true}
		if c.oidc.issuer != "" {
			metadata := c.address(r, r.URL.Path)
			metadata.Path = metadataPath + strings.TrimSuffix(metadata.Path, "/")
			opts.ResourceMetadataURL = metadata.String()
		} else {
			w.Header().Set("WWW-Authenticate", "Bearer") // the SDK sends none without metadata
		}
		auth.RequireBearerToken(f.verifier(c), opts)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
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

// verifier gives errors that are fit to send: the SDK puts them in the response.
func (f *File) verifier(c *callers) auth.TokenVerifier {
	return func(ctx context.Context, token string, _ *http.Request) (*auth.TokenInfo, error) {
		if static := c.withToken(token); static != nil {
			return static.info(), nil
		}
		if c.oidc.issuer == "" {
			return nil, auth.ErrInvalidToken
		}
		info, err := f.issuers.verify(ctx, c.oidc, token)
		if errors.Is(err, errIssuerDown) {
			return nil, errIssuerDown
		}
		// Limits, approvals and sessions go by name, so one name is one caller.
		if err == nil && c.named(info.UserID) != nil {
			err = errors.New("its subject is also a name under callers.tokens")
		}
		if err != nil {
			f.logger.DebugContext(ctx, "token refused", "error", err)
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
