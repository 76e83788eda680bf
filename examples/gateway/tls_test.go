package main

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/examples/internal/exampletest"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

// selfSigned returns a pair for loopback, and the settings of a client that trusts only it.
func selfSigned(t *testing.T) (certPEM, keyPEM string, trusting *tls.Config) {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	certPEM = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}))
	trusting = &tls.Config{RootCAs: x509.NewCertPool()}
	trusting.RootCAs.AppendCertsFromPEM([]byte(certPEM))
	return certPEM, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})), trusting
}

func TestTLSFollowsARenewal(t *testing.T) {
	t.Parallel()
	s := newSite(t, oneOffice+"tools: {read: {}}")
	flags := []string{"--http", ":0", "--tls-cert", "tls.crt", "--tls-key", "tls.key", "--log-format", "json"}
	firstCert, firstKey, trustsFirst := selfSigned(t)
	secondCert, secondKey, trustsSecond := selfSigned(t)
	s.write("tls.crt", "\ufeff"+strings.ReplaceAll(firstCert, "\n", "\r\n"))
	s.write("tls.key", secondKey)
	s.contains(s.run(1, flags...), "does not match")

	s.write("tls.key", firstKey)
	_, log := s.serveBeside(flags...)
	url := log.URL("listening on")
	address := strings.TrimPrefix(url, "https://")
	web := &http.Client{Transport: &http.Transport{TLSClientConfig: trustsFirst}}
	c := mcptest.Dial(t, mcptest.HTTP, &mcp.StreamableClientTransport{Endpoint: url, HTTPClient: web}, nil)
	c.OK("read", `{}`)
	s.contains(exampletest.Get("http://"+address), "400 ")
	connects := func(config *tls.Config) bool {
		conn, err := tls.Dial("tcp", address, config)
		if err == nil {
			_ = conn.Close()
		}
		return err == nil
	}

	s.write("tls.crt", secondCert)
	s.eventually("half a renewal is logged", func() bool {
		s.equal(connects(trustsFirst), true)
		return strings.Contains(log.String(), "the earlier TLS certificate stays in use")
	})
	s.write("tls.key", secondKey)
	s.eventually("the new certificate is served", func() bool { return connects(trustsSecond) })
	c.OK("read", `{}`)
	s.eventually("net/http has logged", func() bool { return strings.Contains(log.String(), "TLS handshake error") })
	s.allJSON(log.String())
}

func TestAKeyInAServersFolderIsRefused(t *testing.T) {
	t.Parallel()
	s := newSite(t, `servers: {office: {command: ["${SELF}", play, office, data]}}`+"\ntools: {read: {}}")
	cert, key, _ := selfSigned(t)
	for name, content := range map[string]string{"data/tls.crt": cert, "data/tls.key": key, "tls.key": key} {
		s.write(name, content)
	}
	flags := []string{"--http", ":0", "--tls-cert", "data/tls.crt", "--tls-key"}
	_, refused := s.serveBeside(append(flags, "data/tls.key")...)
	s.eventually("the key is named", func() bool { return strings.Contains(refused.String(), "the TLS key") })
	s.equal(strings.Contains(refused.String(), "listening on"), false)

	_, served := s.serveBeside(append(flags, "tls.key")...)
	s.contains(served.URL("listening on"), "https://")
}
