// Package auditcmd is what the programs share of the audit log: its keys
// from the environment, and the verify-audit command.
package auditcmd

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"

	"github.com/mcpguard/mcpguard/guard/audit"
)

// Usage is the command's part of a usage text.
const Usage = `  verify-audit FILE...      check an audit log, or its rotated files, oldest first
    [--head SEQ:HASH]       and that it still holds this earlier head
    [--public-key FILE]     and its signed checkpoints; MCP_AUDIT_KEY is then optional
    [--all-signed]          and that every record was signed by its writer
`

// FileOptions returns the keys that MCP_AUDIT_KEY holds and
// MCP_AUDIT_SIGNING_KEY_FILE names. Either may be unset.
func FileOptions() (*audit.FileOptions, error) {
	signingKey, err := audit.LoadSigningKey(os.Getenv("MCP_AUDIT_SIGNING_KEY_FILE"))
	if err != nil {
		return nil, fmt.Errorf("MCP_AUDIT_SIGNING_KEY_FILE: %w", err)
	}
	return &audit.FileOptions{Key: hmacKey(), SigningKey: signingKey}, nil
}

func hmacKey() []byte { return []byte(os.Getenv("MCP_AUDIT_KEY")) }

// A Verifier is the verify-audit command.
type Verifier struct {
	// DefaultKey is the HMAC key while MCP_AUDIT_KEY is unset.
	DefaultKey []byte

	head      audit.Head
	publicKey []byte
	allSigned bool
}

// AddFlags adds the flags of [Usage].
func (v *Verifier) AddFlags(flags *flag.FlagSet) {
	flags.TextVar(&v.head, "head", audit.Head{}, "")
	flags.BoolVar(&v.allSigned, "all-signed", false, "")
	flags.Func("public-key", "", func(path string) (err error) {
		if path == "" { // as from an unset variable, which must not turn the check off
			return errors.New("the path is empty")
		}
		v.publicKey, err = audit.LoadPublicKey(path)
		return err
	})
}

// Run verifies the files of one log, and prints its summary.
func (v *Verifier) Run(out io.Writer, paths []string) error {
	if v.allSigned && v.publicKey == nil {
		return errors.New("--all-signed needs --public-key")
	}
	var files []io.Reader
	for _, path := range paths {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		files = append(files, file)
	}
	key := hmacKey()
	if len(key) == 0 {
		key = v.DefaultKey
	}
	summary, err := audit.Verify(&audit.VerifyOptions{Key: key, Head: v.head, PublicKey: v.publicKey}, files...)
	if broken, ok := errors.AsType[*audit.VerifyError](err); ok {
		return fmt.Errorf("%s: line %d: %s", paths[broken.File-1], broken.Line, broken.Reason)
	} else if err != nil {
		return err
	}
	if v.allSigned && summary.Unsigned+summary.Adopted > 0 {
		return fmt.Errorf("not every record was signed by its writer: %v", summary)
	}
	_, err = fmt.Fprintln(out, summary)
	return err
}
