package main

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/examples/internal/exampletest"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
	"github.com/mcpguard/mcpguard/internal/test/testenv"
)

// writeKeyPair writes name.key and name.pub.
func writeKeyPair(t *testing.T, dir, name string) {
	public, private, err := ed25519.GenerateKey(nil)
	check(t, err)
	privateDER, err := x509.MarshalPKCS8PrivateKey(private)
	check(t, err)
	publicDER, err := x509.MarshalPKIXPublicKey(public)
	check(t, err)
	testenv.Files(t, dir, map[string]string{
		name + ".key": string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: privateDER})),
		name + ".pub": string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: publicDER})),
	})
}

func TestSignedLogVerifiesWithThePublicKeyAlone(t *testing.T) {
	dir, _ := shopDir(t)
	writeKeyPair(t, dir, "audit")
	writeKeyPair(t, dir, "other")
	c := exampletest.Connect(t, mcptest.New, dbserver(t, dir, "MCP_AUDIT_SIGNING_KEY_FILE=audit.key"), nil)
	c.OK("list_tables", `{}`)
	check(t, c.Close())

	const log = "logs/audit.jsonl"
	testenv.Files(t, dir, map[string]string{"edited.jsonl": strings.Replace(readFile(t, dir, log), "list_tables", "list_schemas", 1)})
	wantExit(t, dbserver(t, dir, "MCP_AUDIT_KEY=", "verify-audit", "--public-key", "audit.pub", "--all-signed", log), 0, "valid checkpoints")
	wantExit(t, dbserver(t, dir, "MCP_AUDIT_KEY=", "verify-audit", "--public-key", "audit.pub", "edited.jsonl"), 1, "edited.jsonl: line")
	wantExit(t, dbserver(t, dir, "MCP_AUDIT_KEY=", "verify-audit", "--public-key", "other.pub", log), 1, "line")
}
