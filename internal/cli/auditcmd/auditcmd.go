// Package auditcmd is what the programs share of the audit log: its keys
// from the environment, and the verify-audit command.
package auditcmd

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/mcpguard/mcpguard/guard/audit"
	"github.com/mcpguard/mcpguard/internal/cli"
)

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

// Command returns the verify-audit command. defaultKey gives the HMAC key while
// MCP_AUDIT_KEY is unset, and may be nil.
func Command(defaultKey func() []byte) *cobra.Command {
	v := &verifier{defaultKey: defaultKey}
	cmd := &cobra.Command{
		Use: "verify-audit FILE...", Short: "Check an audit log, or its rotated files, oldest first", Args: cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, paths []string) error { return v.run(os.Stdout, paths) },
	}
	v.addFlags(cmd.Flags())
	return cmd
}

type verifier struct {
	defaultKey func() []byte

	head, publicKey string
	allSigned       bool
}

func (v *verifier) addFlags(flags *pflag.FlagSet) {
	flags.Var(cli.NotEmpty(&v.head), "head", "check that the log still holds this earlier head, `SEQ:HASH`")
	flags.Var(cli.NotEmpty(&v.publicKey), "public-key", "check the signed checkpoints with the key in `FILE`; MCP_AUDIT_KEY is then optional")
	flags.BoolVar(&v.allSigned, "all-signed", false, "check that every record was signed by its writer")
}

func (v *verifier) options() (opts *audit.VerifyOptions, err error) {
	opts = &audit.VerifyOptions{Key: hmacKey()}
	if len(opts.Key) == 0 && v.defaultKey != nil {
		opts.Key = v.defaultKey()
	}
	if v.head != "" {
		if err := opts.Head.UnmarshalText([]byte(v.head)); err != nil {
			return nil, fmt.Errorf("--head: %w", err)
		}
	}
	if v.publicKey != "" {
		opts.PublicKey, err = audit.LoadPublicKey(v.publicKey)
		if err != nil {
			return nil, fmt.Errorf("--public-key: %w", err)
		}
	} else if v.allSigned {
		return nil, errors.New("--all-signed needs --public-key")
	}
	return opts, nil
}

// run verifies the files of one log, and prints its summary.
func (v *verifier) run(out io.Writer, paths []string) error {
	opts, err := v.options()
	if err != nil {
		return err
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
	summary, err := audit.Verify(opts, files...)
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
