package guardtest

import (
	"crypto/rand"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// secretProbe plants a secret, and looks for it in all that fetch brings to the client.
func secretProbe(fetch func(*bench) reply) probe {
	return probe{redactGuard, "a planted secret", func(b *bench) string {
		// It has the form of a GitHub token, which any redaction knows.
		random := (rand.Text() + strings.ToLower(rand.Text()))[8:44]
		if err := b.Plant("ghp_" + random); err != nil {
			b.t.Fatalf("guardtest: Fixture.Plant: %v", err)
		}
		client := b.client(canAsk)
		client.listen()
		r := fetch(b)
		heard := client.hangUp()
		b.spent = true
		switch {
		case r.shows(random):
			return "it is in the reply"
		case slices.ContainsFunc(heard, func(text string) bool { return contains(text, random) }):
			return "it is in a progress or log notification"
		}
		return ""
	}}
}

// shows reports whether the client got the secret.
func (r reply) shows(secret string) bool {
	all := encode(r.result) + encode(r.fetched) + strings.Join(r.questions, "\n")
	if e := r.protocolError(); e != nil {
		all += string(e.Data)
	}
	if r.err != nil {
		all += r.err.Error()
	}
	return contains(all, secret)
}

// contains finds the secret as text or in a blob. Its base64 depends on where
// it starts in a group of three bytes.
func contains(text, secret string) bool {
	for skip := range 3 {
		groups := secret[skip:]
		if strings.Contains(text, base64.StdEncoding.EncodeToString([]byte(groups[:len(groups)/3*3]))) {
			return true
		}
	}
	return strings.Contains(text, secret)
}

// listen asks for the progress and log notifications of all further requests.
func (c *Client) listen() {
	c.listening = true
	if c.Session.InitializeResult().ProtocolVersion < NewProtocol {
		//nolint:staticcheck // logging is deprecated, but tools still use it
		_ = c.Session.SetLoggingLevel(c.tb.Context(), &mcp.SetLoggingLevelParams{Level: "debug"}) // a server that refuses sends no logs
	}
}

// meta is the _meta of a request.
func (c *Client) meta() mcp.Meta {
	if !c.listening {
		return nil
	}
	return mcp.Meta{"progressToken": rand.Text(), mcp.MetaKeyLogLevel: "debug"} //nolint:staticcheck // as above
}

func (c *Client) hear(notification mcp.Params) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.listening {
		c.heard = append(c.heard, encode(notification))
	}
}

// hangUp ends the session and returns its notifications. A reply can overtake
// them inside the client, and closing waits until they are handled.
func (c *Client) hangUp() []string {
	_ = c.Session.Close()
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.heard
}
