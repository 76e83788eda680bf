package policyfile

// This file fetches an issuer's metadata and keys.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/mcpguard/mcpguard/internal/text"
)

const (
	issuerTimeout  = 5 * time.Second
	maxIssuerBytes = 1 << 20
)

// tryIssuer fails if no token of the issuer could be verified now.
func tryIssuer(ctx context.Context, issuer string) error {
	client := issuerClient(http.DefaultTransport)
	keysURL, err := discoverKeys(ctx, client, issuer)
	if err == nil {
		_, err = fetchKeys(ctx, client, keysURL)
	}
	if err != nil {
		return fmt.Errorf("the issuer cannot be used: %s", printable(err))
	}
	return nil
}

// printable is for an error that holds text of an issuer or a token.
func printable(err error) string { return text.OneLine(text.Clip(err.Error(), 800)) }

// metadataURLs are in the order that the MCP specification gives: RFC 8414, then OpenID Connect.
func metadataURLs(issuer *url.URL) []string {
	origin, path := issuer.Scheme+"://"+issuer.Host, strings.TrimSuffix(issuer.EscapedPath(), "/")
	return slices.Compact([]string{
		origin + "/.well-known/oauth-authorization-server" + path,
		origin + "/.well-known/openid-configuration" + path,
		origin + path + "/.well-known/openid-configuration",
	})
}

// discoverKeys returns the issuer's jwks_uri. The SDK's discovery is for clients: it wants
// PKCE, and stops at a place that answers with a sign-in page or for another issuer.
func discoverKeys(ctx context.Context, client *http.Client, issuer string) (string, error) {
	parsed, err := url.Parse(issuer)
	if err != nil {
		return "", err
	}
	var faults []string
	for _, address := range metadataURLs(parsed) {
		var metadata struct {
			Issuer  string `json:"issuer"`
			KeysURL string `json:"jwks_uri"`
		}
		err := getJSON(ctx, client, address, &metadata)
		switch {
		case os.IsTimeout(err):
			return "", err // the other places are on the same host
		case err != nil:
			faults = append(faults, err.Error())
		case metadata.Issuer != issuer:
			faults = append(faults, fmt.Sprintf("%s is for the issuer %s", address, text.Name(metadata.Issuer)))
		case metadata.KeysURL == "":
			faults = append(faults, address+" has no jwks_uri")
		default:
			return metadata.KeysURL, nil
		}
	}
	return "", errors.New(strings.Join(faults, "; "))
}

// fetchKeys leaves out those that verify no signature, or are of a type that is unknown here.
func fetchKeys(ctx context.Context, client *http.Client, address string) ([]jose.JSONWebKey, error) {
	var set struct{ Keys []json.RawMessage }
	if err := getJSON(ctx, client, address, &set); err != nil {
		return nil, fmt.Errorf("its keys cannot be fetched: %w", err)
	}
	var keys []jose.JSONWebKey
	for _, raw := range set.Keys {
		var key jose.JSONWebKey
		if json.Unmarshal(raw, &key) == nil && key.IsPublic() && key.Use != "enc" {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil, errors.New("its jwks_uri gives no keys that can verify a token")
	}
	return keys, nil
}

func getJSON(ctx context.Context, client *http.Client, address string, into any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Cache-Control", "no-cache") // a proxy's copy would lack a new key
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s gives the status %d", address, response.StatusCode)
	}
	if err := json.NewDecoder(http.MaxBytesReader(nil, response.Body, maxIssuerBytes)).Decode(into); err != nil {
		return fmt.Errorf("%s cannot be read as JSON: %w", address, err)
	}
	return nil
}

func issuerClient(transport http.RoundTripper) *http.Client {
	return &http.Client{Timeout: issuerTimeout, Transport: protectedTransport{transport}}
}

// A protectedTransport refuses plain HTTP, also after a redirect.
type protectedTransport struct{ next http.RoundTripper }

func (t protectedTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if !isProtected(r.URL) {
		return nil, errors.New("the issuer's keys must come over https")
	}
	return t.next.RoundTrip(r)
}
