package audit

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
)

// LoadSigningKey reads a [FileOptions.SigningKey] from a PEM file, as made by
// "openssl genpkey -algorithm ed25519". An empty path gives no key.
func LoadSigningKey(path string) (ed25519.PrivateKey, error) {
	return loadKey[ed25519.PrivateKey](path, "PRIVATE KEY", "openssl genpkey -algorithm ed25519", x509.ParsePKCS8PrivateKey)
}

// LoadPublicKey reads a [VerifyOptions.PublicKey] from a PEM file, as made by
// "openssl pkey -pubout". An empty path gives no key.
func LoadPublicKey(path string) (ed25519.PublicKey, error) {
	return loadKey[ed25519.PublicKey](path, "PUBLIC KEY", "openssl pkey -pubout -in SIGNING-KEY", x509.ParsePKIXPublicKey)
}

func loadKey[Key ~[]byte](path, blockType, command string, parse func([]byte) (any, error)) (Key, error) {
	if path == "" {
		return nil, nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("audit: %w", err)
	}
	block, _ := pem.Decode(bytes.TrimSpace(bytes.TrimPrefix(text, []byte(byteOrderMark))))
	switch {
	case block == nil:
		return nil, fmt.Errorf("audit: %s is not a PEM file in UTF-8; make one with %q", path, command)
	case block.Type != blockType:
		return nil, fmt.Errorf("audit: %s holds a %q where a %q is needed; make one with %q", path, block.Type, blockType, command)
	}
	parsed, err := parse(block.Bytes)
	if err != nil {
		return nil, fmt.Errorf("audit: %s: %w", path, err)
	}
	key, ok := parsed.(Key)
	if !ok {
		return nil, fmt.Errorf("audit: %s is not an Ed25519 key; make one with %q", path, command)
	}
	return key, nil
}
