package policyserve

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/internal/file/follow"
)

const maxPEMBytes = 1 << 20

// A certificate follows the files of --tls-cert and --tls-key.
type certificate struct {
	certs, key *follow.Follower[*pemFile]

	mu      sync.Mutex
	tried   [2]*pemFile
	current *tls.Certificate
}

// A pemFile is one content of a file.
type pemFile struct {
	text []byte
	err  error
}

// followCertificate fails unless the files hold a pair now.
func followCertificate(certPath, keyPath string) (*tls.Config, error) {
	c := &certificate{certs: followPEM("--tls-cert", certPath), key: followPEM("--tls-key", keyPath)}
	if err := c.refresh(); err != nil {
		return nil, err
	}
	// Without HTTP/2, where a request that waits for its turn could stall the others of its connection.
	return &tls.Config{GetCertificate: c.get, NextProtos: []string{"http/1.1"}, MinVersion: tls.VersionTLS12}, nil
}

func followPEM(flag, path string) *follow.Follower[*pemFile] {
	return follow.File(path, follow.Options{MaxBytes: maxPEMBytes}, func(text []byte, err error) *pemFile {
		switch {
		case err != nil:
			return &pemFile{err: fmt.Errorf("%s: %w", flag, err)}
		case len(text) > maxPEMBytes:
			return &pemFile{err: fmt.Errorf("%s: %s is larger than 1 MiB", flag, path)}
		case !bytes.Contains(text, []byte("-----BEGIN")):
			return &pemFile{err: fmt.Errorf("%s: %s is not in the PEM format", flag, path)}
		case bytes.Contains(text, []byte("BEGIN ENCRYPTED")) || bytes.Contains(text, []byte("4,ENCRYPTED")):
			return &pemFile{err: fmt.Errorf("%s: %s holds a key with a passphrase; remove that with openssl pkey", flag, path)}
		}
		// Files that were joined may each have brought a byte-order mark.
		return &pemFile{text: bytes.ReplaceAll(text, []byte("\ufeff"), nil)}
	})
}

// get keeps the last pair while the files hold none, as between the two writes of a renewal.
func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.refresh(); err != nil {
		slog.Error("the earlier TLS certificate stays in use", "error", err)
	}
	return c.current, nil
}

// refresh tries each content of the files once.
func (c *certificate) refresh() error {
	certs, key := c.certs.Current(), c.key.Current()
	if c.tried == [2]*pemFile{certs, key} {
		return nil
	}
	c.tried = [2]*pemFile{certs, key}
	if err := errors.Join(certs.err, key.err); err != nil {
		return err
	}
	pair, err := tls.X509KeyPair(certs.text, key.text)
	if err != nil {
		return fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	c.current = &pair
	if expires := pair.Leaf.NotAfter; time.Now().After(expires) {
		slog.Warn("the TLS certificate has expired", "at", expires)
	} else {
		slog.Info("TLS certificate loaded", "expires", expires)
	}
	return nil
}
