package gateway

import (
	"context"
	"os"
	"runtime/debug"

	"github.com/mcpguard/mcpguard/guard/policyfile"
	"github.com/mcpguard/mcpguard/internal/cli"
)

func serveGuarded(ctx context.Context, file *policyfile.File, addr string, serve cli.ServeFunc) error {
	tuneCollector()
	p, err := connect(file, addr == "")
	if err != nil {
		return err
	}
	defer p.Close()
	return serve(ctx, p.Server(), file, addr)
}

// tuneCollector yields to the environment's settings.
func tuneCollector() {
	// The heap is small, so by default the collector would run every few dozen calls.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(300)
	}
	// The garbage of a large result would otherwise grow to a multiple of its size.
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(160 << 20)
	}
}
