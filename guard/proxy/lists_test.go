package proxy_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/proxy"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

func TestLargeListsTakeTurns(t *testing.T) {
	const resources = 7 // of 1 MiB each, so that two lists fit in the room
	server := mcptest.NewServer(nil)
	for i := range resources {
		server.AddResource(&mcp.Resource{URI: fmt.Sprint("note:", i), Description: strings.Repeat("x", 1<<20)}, nil)
	}
	server.AddPrompt(&mcp.Prompt{Name: "small"}, nil)
	url := mcptest.Serve(t, mcptest.HTTP, func() *mcp.Server { return server })

	var client *mcptest.Client
	var running, judged atomic.Int64
	watch := guard.Results("watch", func(_ context.Context, _ *guard.Call, reply *guard.Reply) error {
		if n := running.Add(1); n > 2 {
			t.Errorf("%d lists at once", n)
		}
		defer running.Add(-1)
		judged.Add(1)
		time.Sleep(50 * time.Millisecond) // only so that they would overlap
		if _, err := client.ListPrompts(t.Context(), nil); err != nil {
			t.Errorf("a small list waited behind the large ones: %v", err)
		}
		reply.Result = &mcp.ListResourcesResult{}
		return nil
	})
	p := start(t, one(proxy.Upstream{Name: "notes", URL: url}), guard.Resources(watch))
	client = mcptest.Connect(t, mcptest.Old, p.Server(), nil)
	list := func() {
		if _, err := client.ListResources(t.Context(), nil); err != nil {
			t.Error(err)
		}
	}
	eventually(t, "the server's resources are listed", func() bool {
		list()
		return judged.Load() > 0
	})
	var wg sync.WaitGroup
	for range 6 {
		wg.Go(list)
	}
	wg.Wait()
	if judged.Load() != 7 {
		t.Errorf("%d lists were judged", judged.Load())
	}
}
