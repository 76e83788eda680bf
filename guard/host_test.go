package guard_test

import (
	"sync/atomic"
	"testing"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/test/hosttest"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

func TestHostSuite(t *testing.T) {
	hosttest.Run(t, func(t *testing.T, link mcptest.Link, runs *atomic.Int64, guards guard.Guard, client *mcptest.Options) (*guard.Installation, *mcptest.Client, error) {
		server := hosttest.NewShop(runs)
		installed, err := guard.Install(server, guards)
		t.Cleanup(func() { _ = installed.Close() })
		return installed, mcptest.Connect(t, link, server, client), err
	})
}
