package gateway

import (
	"context"
	"os"
	"runtime/debug"

	"github.com/mcpguard/mcpguard/guard/policyfile"
	"github.com/mcpguard/mcpguard/internal/cli/policyserve"
)

func serveGuarded(ctx context.Context, config string, how policyserve.Flags) error {
	service, err := policyserve.New(how)
	if err != nil {
		return err
	}
	file, err := policyfile.Load(config, nil)
	if err != nil {
		return err
	}
	defer file.Close()
	tuneCollector()
	p, err := connect(file, how.HTTP == "", service.Observers()...)
	if err != nil {
		return err
	}
	defer p.Close()
	return service.Run(ctx, p.Server(), file)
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
