package proxy_test

import (
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/proxy"
	"github.com/mcpguard/mcpguard/internal/test/hosttest"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

func TestHostSuite(t *testing.T) {
	t.Parallel()
	for _, behind := range []mcptest.Link{stateful, mcptest.HTTP} {
		t.Run("server "+behind.Protocol, func(t *testing.T) {
			hosttest.Run(t, func(t *testing.T, link mcptest.Link, runs *atomic.Int64, guards guard.Guard, client *mcptest.Options) (*guard.Installation, *mcptest.Client, error) {
				shop := hosttest.NewShop(runs)
				url := mcptest.Serve(t, behind, func() *mcp.Server { return shop })
				p, err := proxy.New(one(proxy.Upstream{Name: "shop", URL: url}), &proxy.Options{Logger: new(mcptest.Log).Logger()}, guards)
				if err != nil {
					return nil, nil, err
				}
				t.Cleanup(func() { _ = p.Close() })
				return p.Guards(), mcptest.Connect(t, link, p.Server(), client), nil
			})
		})
	}
}
