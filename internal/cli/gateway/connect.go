package gateway

import (
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/policyfile"
	"github.com/mcpguard/mcpguard/guard/proxy"
	"github.com/mcpguard/mcpguard/internal/file/policyops"
)

// connect puts the observers and the file's guards in front of the file's servers.
func connect(file *policyfile.File, oneClient bool, observers ...guard.Guard) (*proxy.Proxy, error) {
	var upstreams []proxy.Upstream
	for _, s := range policyops.Of(file).Servers() {
		upstreams = append(upstreams, proxy.Upstream{
			Name: s.Name, Command: s.Command, Env: s.Env, Dir: s.Dir, URL: s.URL, Headers: s.Headers,
			Prefix: s.Prefix, AllowSampling: s.AllowSampling, AllowRoots: s.AllowRoots, Protocol: proxy.Protocol(s.Protocol),
			StartTimeout: s.StartTimeout,
		})
	}
	return proxy.New(upstreams, &proxy.Options{OneClient: oneClient}, append(observers, file.Guard())...)
}
