package audit_test

import (
	"crypto/ed25519"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/mcpguard/mcpguard/guard/audit"
)

func TestStandardErrorIsSignedAndFailsClosed(t *testing.T) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		t.Fatal(err)
	}
	stream, err := os.Create(filepath.Join(t.TempDir(), "stream"))
	if err != nil {
		t.Fatal(err)
	}
	open := func() *audit.File {
		stderr := os.Stderr
		defer func() { os.Stderr = stderr }()
		os.Stderr = stream
		log, err := audit.Open("stderr", &audit.FileOptions{SigningKey: private})
		if err != nil {
			t.Fatal(err)
		}
		return log
	}

	log := open()
	for range 1001 {
		if err := log.Write(t.Context(), audit.Record{Phase: audit.PhaseEnd}); err != nil {
			t.Fatal(err)
		}
	}
	if err := log.Close(); err != nil {
		t.Fatal(err)
	}
	if log.Write(t.Context(), audit.Record{}) == nil {
		t.Error("a closed log took a record")
	}
	summary, err := audit.Verify(&audit.VerifyOptions{PublicKey: public}, io.NewSectionReader(stream, 0, 1<<30))
	if err != nil || summary.Records != 1003 || summary.Checkpoints != 2 || summary.Unsigned != 0 {
		t.Errorf("got %v, %v", summary, err)
	}

	log = open()
	defer log.Close()
	_ = stream.Close()
	if log.Write(t.Context(), audit.Record{}) == nil {
		t.Error("a record that the stream refused counts as written")
	}
}
