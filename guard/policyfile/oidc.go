package policyfile

// This file verifies a token of the issuer.

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
	"github.com/modelcontextprotocol/go-sdk/auth"

	"github.com/mcpguard/mcpguard/internal/text"
)

// algorithms have a public key. RFC 8414 metadata does not say which of them an issuer uses.
var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

// verify fails with errIssuerDown, or with a reason for the log. Until the signature is
// verified, a reason is a constant, so that made-up tokens cannot crowd out the others.
func (i *issuers) verify(ctx context.Context, rules oidcRules, raw string) (*auth.TokenInfo, error) {
	signed, err := jose.ParseSignedCompact(raw, algorithms)
	if err != nil { // which may quote the token
		return nil, errors.New("it is neither a token of callers.tokens nor a JWT that a public key can verify")
	}
	payload, err := i.keysOf(rules.issuer).verify(ctx, signed)
	if err != nil {
		return nil, err
	}
	header := signed.Signatures[0].Header
	config := &oidc.Config{SkipClientIDCheck: true, SupportedSigningAlgs: []string{header.Algorithm}}
	token, err := oidc.NewVerifier(rules.issuer, verifiedPayload(payload), config).Verify(ctx, raw)
	if _, expired := errors.AsType[*oidc.TokenExpiredError](err); expired {
		return nil, errors.New("it has expired, or has no exp")
	}
	if err != nil {
		// The library takes every JWT for an ID token.
		return nil, errors.New(strings.TrimPrefix(strings.TrimPrefix(err.Error(), "oidc: "), "id "))
	}

	var claims tokenClaims
	decoder := json.NewDecoder(bytes.NewReader(payload))
	decoder.UseNumber() // a tenant's id keeps all its digits
	if err := decoder.Decode(&claims); err != nil {
		return nil, err
	}
	mediaType, _ := header.ExtraHeaders[jose.HeaderType].(string)
	if err := rules.checkKind(mediaType, claims); err != nil {
		return nil, err
	}
	if err := rules.checkAudience(token.Audience, claims); err != nil {
		return nil, err
	}
	caller := claims.text(rules.callerClaim)
	if caller == "" {
		return nil, fmt.Errorf("it has no text in the claim %q", rules.callerClaim)
	}
	scopes := append(scopesIn(claims["scope"]), scopesIn(claims["scp"])...)
	return &auth.TokenInfo{UserID: caller, Scopes: scopes, Expiration: token.Expiry, Extra: claims}, nil
}

// A verifiedPayload leaves go-oidc to check the issuer and the times. With keys of its
// own, it would report an issuer that is down as a bad signature.
type verifiedPayload []byte

func (p verifiedPayload) VerifySignature(context.Context, string) ([]byte, error) { return p, nil }

func (r oidcRules) checkAudience(audiences []string, claims tokenClaims) error {
	// Cognito's access tokens name only the client, unless it asked for a resource.
	if len(audiences) == 0 && claims.text("token_use") == "access" {
		audiences = []string{claims.text("client_id")}
	}
	if !slices.Contains(audiences, r.audience) {
		return fmt.Errorf("it is for %s, and callers.oidc.audience is %q", text.Name(strings.Join(audiences, " ")), r.audience)
	}
	return nil
}

// scopesIn reads a list, or text with spaces between the scopes. Issuers differ.
func scopesIn(claim any) (scopes []string) {
	switch claim := claim.(type) {
	case string:
		return strings.Fields(claim)
	case []any:
		for _, item := range claim {
			if scope, ok := item.(string); ok {
				scopes = append(scopes, scope)
			}
		}
	}
	return scopes
}
