package policyfile_test

import (
	"encoding/json"
	"net/http"
	"testing"
)

// What a token needs to get in.
const (
	nothingMore = iota
	unsafeIDTokens
	never
)

// Each shape also has iss, sub, iat and exp, and the aud "shop", which is the client's id too.
var tokenShapes = []struct {
	name, mediaType, claims string
	needs                   int
}{
	{"RFC 9068", "at+jwt", `{"client_id":"shop","jti":"1","auth_time":1}`, nothingMore},
	{"RFC 9068, the full type", "application/AT+JWT", `{}`, nothingMore},
	{"RFC 9068, no audience", "at+jwt", `{"aud":null,"client_id":"shop"}`, never},
	{"a scope alone", "", `{"scope":"read"}`, nothingMore},
	{"a client alone", "JWT", `{"client_id":"agent","jti":"1"}`, nothingMore},
	{"the least ID token", "", `{}`, unsafeIDTokens},
	{"ID, with a scope and a nonce", "JWT", `{"scope":"openid","nonce":"n"}`, unsafeIDTokens},
	{"ID, with a scope and at_hash", "JWT", `{"scope":"openid","at_hash":"h"}`, unsafeIDTokens},
	{"ID, with client_id", "JWT", `{"client_id":"shop","azp":"shop","auth_time":1}`, unsafeIDTokens},
	{"ID, by its type", "id_token+jwt", `{"scope":"openid"}`, unsafeIDTokens},
	{"logout, by its type", "logout+jwt", `{"sid":"s"}`, never},
	{"logout, by its events", "JWT", `{"sid":"s","events":{"http://schemas.openid.net/event/backchannel-logout":{}}}`, never},
	{"refresh, by its type", "rt+jwt", `{"scope":"read"}`, never},
	{"refresh, by a claim", "JWT", `{"scope":"read","token_type":"Bearer","tokenName":"refresh_token"}`, never},
	{"access, with another use of type", "JWT", `{"scope":"read","type":"employee"}`, nothingMore},

	{"Cognito access", "", `{"aud":null,"token_use":"access","client_id":"shop","scope":"openid","auth_time":1,"username":"cy"}`, nothingMore},
	{"Cognito access, for this resource", "", `{"token_use":"access","client_id":"agent"}`, nothingMore},
	{"Cognito access, for another resource", "", `{"aud":"https://bank.example.com","token_use":"access","client_id":"shop"}`, never},
	{"Cognito access, of another client", "", `{"aud":null,"token_use":"access","client_id":"bank","scope":"shop"}`, never},
	{"Cognito ID", "", `{"token_use":"id","cognito:username":"cy","auth_time":1,"scope":"added"}`, unsafeIDTokens},

	{"Keycloak access", "JWT", `{"aud":["shop","account"],"typ":"Bearer","azp":"shop","nonce":"n","sid":"s","scope":"openid"}`, nothingMore},
	{"Keycloak access, with no audience mapper", "JWT", `{"aud":"account","typ":"Bearer","azp":"shop"}`, never},
	{"Keycloak ID", "JWT", `{"typ":"ID","azp":"shop","sid":"s"}`, unsafeIDTokens},
	{"Keycloak refresh", "JWT", `{"typ":"Refresh","azp":"shop","scope":"openid"}`, never},
	{"Keycloak offline", "JWT", `{"typ":"Offline","azp":"shop","scope":"offline_access"}`, never},
	{"Keycloak logout", "JWT", `{"typ":"Logout","sid":"s"}`, never},

	{"Entra v1 access", "JWT", `{"ver":"1.0","tid":"t","appid":"shop","appidacr":"0","scp":"read","amr":["pwd"]}`, nothingMore},
	{"Entra v1 app-only", "JWT", `{"ver":"1.0","tid":"t","appid":"agent","appidacr":"1"}`, nothingMore},
	{"Entra v1 ID", "JWT", `{"ver":"1.0","tid":"t","amr":["pwd"],"unique_name":"cy","roles":["admin"]}`, unsafeIDTokens},
	{"Entra v2 access", "JWT", `{"ver":"2.0","tid":"t","azp":"shop","azpacr":"0","scp":"read"}`, nothingMore},
	{"Entra v2 app-only", "JWT", `{"ver":"2.0","tid":"t","azp":"agent","azpacr":"1","roles":["admin"]}`, nothingMore},
	{"Entra v2 app-only, for itself", "JWT", `{"ver":"2.0","tid":"t","azp":"shop"}`, nothingMore},
	{"Entra v2 ID", "JWT", `{"ver":"2.0","tid":"t","oid":"o","preferred_username":"cy","roles":["admin"]}`, unsafeIDTokens},
	{"Entra B2C access", "JWT", `{"ver":"1.0","tfp":"B2C_1_in","azp":"shop","scp":"read","nonce":"n"}`, nothingMore},

	{"Okta access", "", `{"ver":1,"jti":"AT.1","cid":"shop","uid":"u","scp":["openid"],"auth_time":1}`, nothingMore},
	{"Okta access, no scopes", "", `{"ver":1,"jti":"AT.1","cid":"agent"}`, nothingMore},
	{"Okta ID", "", `{"ver":1,"jti":"ID.1","amr":["pwd"],"idp":"i","auth_time":1}`, unsafeIDTokens},

	{"Auth0 access", "JWT", `{"aud":["shop","https://id.example.com/userinfo"],"azp":"agent","scope":"openid"}`, nothingMore},
	{"Auth0 machine, no scopes", "JWT", `{"azp":"agent","gty":"client-credentials"}`, nothingMore},
	{"Auth0 ID", "JWT", `{"name":"Cy","sid":"s"}`, unsafeIDTokens},

	{"Google ID", "JWT", `{"azp":"shop","email":"cy@example.com","at_hash":"h"}`, unsafeIDTokens},
	{"Google ID, from a phone's client", "JWT", `{"azp":"android","email":"cy@example.com"}`, unsafeIDTokens},

	{"Dex ID, and access alike", "", `{"at_hash":"h","email":"cy@example.com"}`, unsafeIDTokens},
	{"Dex ID, for a peer", "", `{"aud":["shop","agent"],"azp":"agent"}`, unsafeIDTokens},

	{"Authentik access", "JWT", `{"acr":"goauthentik.io/providers/oauth2/default","auth_time":1,"nonce":"n","azp":"shop","uid":"u"}`, nothingMore},
	{"Authentik ID", "JWT", `{"acr":"goauthentik.io/providers/oauth2/default","auth_time":1,"uid":"mapped"}`, unsafeIDTokens},
}

func TestOnlyAccessTokensCount(t *testing.T) {
	i := newIssuer(t)
	strict, lenient := open(t, i.callers("shop")).serve(), open(t, i.callers("shop, unsafe_id_tokens: true")).serve()
	for _, shape := range tokenShapes {
		t.Run(shape.name, func(t *testing.T) {
			var changes claims
			must("", json.Unmarshal([]byte(shape.claims), &changes))
			token := i.sign(shape.mediaType, changes)
			wantAdmitted(t, strict, token, shape.needs == nothingMore)
			wantAdmitted(t, lenient, token, shape.needs != never)
		})
	}
}

func TestATokenForAResourceNeedsNoOtherSign(t *testing.T) {
	const resource = "https://mcp.example.com/"
	i := newIssuer(t)
	url := open(t, i.callers(`"`+resource+`"`)).serve()
	wantAdmitted(t, url, i.sign("JWT", claims{"aud": resource}), true)
	for _, sign := range []string{"azp", "nonce", "at_hash", "auth_time"} {
		wantAdmitted(t, url, i.sign("JWT", claims{"aud": resource, sign: resource}), false)
	}
}

func wantAdmitted(t *testing.T, url, token string, isAdmitted bool) {
	t.Helper()
	want := http.StatusUnauthorized
	if isAdmitted {
		want = admitted
	}
	if got := get(t, url, token); got.status != want {
		t.Errorf("got %+v, want the status %d", got, want)
	}
}
