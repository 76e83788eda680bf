package guard_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

func TestReplacedDefinitionsAreFreed(t *testing.T) {
	const versions = 70
	padding := strings.Repeat("x", 1<<20)
	heapMiB := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc >> 20)
	}
	f := newFixture(t)
	f.install(guard.ValidateInput(nil))
	client, before := f.connect(mcptest.New), heapMiB()
	for version := range versions {
		tool := rawTool("act", fmt.Sprintf(`{"type":"object","title":"%d%s"}`, version, padding[:256<<10]))
		tool.Description = fmt.Sprint(version, padding)
		f.server.AddTool(tool, f.echo)
		client.OK("act", `{}`)
	}
	f.wantRuns(versions)
	if grown := heapMiB() - before; grown > 24 {
		t.Errorf("%d versions of one tool keep %d MiB", versions, grown)
	}
}
