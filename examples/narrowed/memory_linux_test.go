package main

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/mcpguard/mcpguard/examples/internal/exampletest"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

func TestTwelveLargeCallsAtOnceStayUnder300MB(t *testing.T) {
	var arguments strings.Builder
	arguments.WriteString(`{"status":[`)
	for i := range 124_000 {
		fmt.Fprintf(&arguments, `{"abcdefghijklmnopqrst%06d":1},`, i)
	}
	arguments.WriteString(`0]}`)

	cmd := exampletest.Command(exampletest.Build(t, "narrowed"), "GOMEMLIMIT=", "TMPDIR="+t.TempDir())
	c := exampletest.Connect(t, mcptest.HTTP, cmd, nil)
	var calls sync.WaitGroup
	for range 12 {
		calls.Go(func() {
			result, err := c.Try("count_orders", arguments.String())
			if refusal := guard.RefusalOf(result); refusal == nil || refusal.Code != guard.CodeInvalidArguments {
				t.Errorf("got %v, %v", refusal, err)
			}
		})
	}
	calls.Wait()
	c.OK("count_orders", `{"status":"paid"}`)

	peak := exampletest.MemoryMB(cmd, "VmHWM") * (1 << 20) / 1e6
	t.Logf("at most %.0f MB", peak)
	if peak == 0 || peak > 300 {
		t.Error("want under 300 MB")
	}
}
