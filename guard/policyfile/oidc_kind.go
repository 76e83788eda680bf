package policyfile

// This file tells access tokens from the other JWTs that an issuer signs with the same
// keys and, where the audience is a client's id, for the same audience.

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/text"
)

type tokenClaims map[string]any

func (c tokenClaims) text(name string) string {
	value, _ := c[name].(string)
	return value
}

func (c tokenClaims) hasAny(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return c[name] != nil })
}

// A tokenKind further down this list outweighs one above it.
type tokenKind int

const (
	unstatedKind tokenKind = iota
	accessKind
	idKind
	otherKind // such as a refresh or a logout token
)

const idTokenAdvice = "send the access token, or for an issuer that has no other JWTs set callers.oidc.unsafe_id_tokens"

// checkKind wants a sign of an access token, because an ID token need not have any sign of its own.
func (r oidcRules) checkKind(mediaType string, claims tokenClaims) error {
	kind, statement := statedKind(mediaType, claims)
	switch {
	case kind == otherKind:
		return fmt.Errorf("it is not an access token: it has %s", statement)
	case kind == accessKind || r.idTokens:
		return nil
	case kind == idKind:
		return fmt.Errorf("it is an ID token: it has %s; send the access token", statement)
	case claims.hasAny("at_hash", "c_hash", "s_hash"):
		return errors.New("it is an ID token: it has at_hash, c_hash or s_hash; " + idTokenAdvice)
	case hasIssuersMark(claims):
		return nil // even with a nonce, which some issuers copy into the access token
	case claims.hasAny("nonce"):
		return errors.New("it is an ID token: it has a nonce; " + idTokenAdvice)
	case r.grantsAccess(claims):
		return nil
	}
	return errors.New("it may be an ID token: it has no scope, nor another sign of an access token; " + idTokenAdvice)
}

// statedKind returns what a token says that it is, and where it says so.
func statedKind(mediaType string, claims tokenClaims) (kind tokenKind, statement string) {
	note := func(stated tokenKind, place, value string) {
		if stated > kind {
			kind, statement = stated, place+" "+text.Name(value)
		}
	}
	if claims.hasAny("events") {
		return otherKind, "the claim events, as a logout token does"
	}
	// As in RFC 9068's at+jwt, or logout+jwt.
	if name, explicit := strings.CutSuffix(strings.TrimPrefix(strings.ToLower(mediaType), "application/"), "+jwt"); explicit {
		note(kindNamed(name), "the type", mediaType)
	}
	// Cognito's and Keycloak's claims.
	for _, claim := range []string{"token_use", "typ"} {
		note(kindNamed(claims.text(claim)), claim, claims.text(claim))
	}
	// These have other meanings too, so only the plainest values count.
	for _, claim := range []string{"token_type", "tokenType", "tokenName", "type"} {
		if name := kindName(claims.text(claim)); name == "access" || name == "id" || name == "refresh" {
			note(kindNamed(name), claim, claims.text(claim))
		}
	}
	return kind, statement
}

// kindName shortens such as "Refresh-Token" to "refresh".
func kindName(value string) string {
	return strings.TrimRight(strings.TrimSuffix(strings.ToLower(value), "token"), "_-")
}

func kindNamed(value string) tokenKind {
	switch kindName(value) {
	case "", "jwt":
		return unstatedKind
	case "access", "at", "bearer":
		return accessKind
	case "id":
		return idKind
	}
	return otherKind
}

// hasIssuersMark looks for claims that an issuer keeps out of its ID tokens.
// Neither azp nor roles is one: Google's and Entra's ID tokens have them.
func hasIssuersMark(c tokenClaims) bool {
	entra := c.hasAny("scp", "azpacr", "appid", "idtyp") || c.hasAny("tid") && c.hasAny("azp")
	okta := c.hasAny("cid") && strings.HasPrefix(c.text("jti"), "AT.")
	auth0 := c.text("gty") == "client-credentials"
	authentik := strings.HasPrefix(c.text("acr"), "goauthentik.io/") && c.hasAny("azp") && c.hasAny("uid")
	return entra || okta || auth0 || authentik
}

// grantsAccess looks for the signs that OAuth itself gives.
func (r oidcRules) grantsAccess(c tokenClaims) bool {
	// An ID token is addressed to a client, so one for a resource's URI is none.
	isForResource := strings.Contains(r.audience, "://") && c.text("azp") != r.audience
	// Some ID tokens name the client too, and a client's id may be a URL. So these
	// weaker signs do not count beside the time of a sign-in.
	hasWeakSign := isForResource || c.hasAny("client_id")
	return c.hasAny("scope") || hasWeakSign && !c.hasAny("auth_time")
}
