package policyserve

import (
	"errors"
	"time"

	"github.com/spf13/pflag"

	"github.com/mcpguard/mcpguard/internal/cli"
	"github.com/mcpguard/mcpguard/internal/cli/serve"
)

// Flags are the serve command's flags in both programs.
type Flags struct {
	// HTTP is the address to serve at, or "" for stdio.
	HTTP string

	admin           string
	tlsCert, tlsKey string
	drain           time.Duration
}

// Add adds the flags to a command's.
func (f *Flags) Add(flags *pflag.FlagSet) {
	flags.Var(cli.NotEmpty(&f.HTTP), "http", "serve on HTTP at `ADDR`, not on stdio; :8080 means loopback")
	flags.Var(cli.NotEmpty(&f.admin), "admin", "serve /healthz, /readyz and /metrics at `ADDR`; :9090 means loopback")
	flags.Var(cli.NotEmpty(&f.tlsCert), "tls-cert", "serve --http with TLS, with the certificates in this PEM `FILE`")
	flags.Var(cli.NotEmpty(&f.tlsKey), "tls-key", "the PEM `FILE` with the key of --tls-cert")
	flags.DurationVar(&f.drain, "drain", serve.DefaultDrain, "the `DURATION` that calls get to finish after SIGTERM")
}

func (f *Flags) check() error {
	switch {
	case (f.tlsCert == "") != (f.tlsKey == ""):
		return errors.New("--tls-cert and --tls-key go together")
	case f.tlsCert != "" && f.HTTP == "":
		return errors.New("--tls-cert needs --http")
	case f.drain < 0:
		return errors.New("--drain is negative")
	}
	return nil
}
