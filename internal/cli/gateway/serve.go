package gateway

import (
	"context"
	"os"
	"runtime/debug"

	"github.com/mcpguard/mcpguard/guard/policyfile"
	"github.com/mcpguard/mcpguard/guard/proxy"
	"github.com/mcpguard/mcpguard/internal/cli"
	"github.com/mcpguard/mcpguard/internal/file/policyops"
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

// connect puts the file's guards in front of the file's servers.
func connect(file *policyfile.File, oneClient bool) (*proxy.Proxy, error) {
	var upstreams []proxy.Upstream
	for _, s := range policyops.Of(file).Servers() {
		upstreams = append(upstreams, proxy.Upstream{
			Name: s.Name, Command: s.Command, Env: s.Env, Dir: s.Dir, URL: s.URL, Headers: s.Headers,
			Prefix: s.Prefix, AllowSampling: s.AllowSampling, AllowRoots: s.AllowRoots, Protocol: proxy.Protocol(s.Protocol),
		})
	}
	return proxy.New(upstreams, &proxy.Options{OneClient: oneClient}, file.Guard())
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
