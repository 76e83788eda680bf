package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/mcpguard/mcpguard/examples/internal/exampletest"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

// saying is the arguments that make a faulty server answer with that many bytes of text.
func saying(fill int) string {
	const result = `{"content":[{"type":"text","text":"$FILL"}]}`
	arguments, _ := json.Marshal(map[string]any{"line": `{"jsonrpc":"2.0","id":$ID,"result":` + result + `}`, "fill": fill})
	return string(arguments)
}

func (s *site) wantNoChildLeft() {
	s.Helper()
	pids := strings.Fields(s.read("pids"))
	if len(pids) == 0 {
		s.Fatal("no child ever ran")
	}
	for _, pid := range pids {
		s.eventually("the end of the process "+pid, func() bool {
			stat, err := os.ReadFile("/proc/" + pid + "/stat")
			return err != nil || strings.Contains(string(stat), ") Z ")
		})
	}
}

func TestEveryFaultAtOnce(t *testing.T) {
	t.Parallel()
	policy := "servers:\n"
	for _, role := range []string{"office", "junk", "hang", "pages", "flood", "dying", "big", "bigger", "stubborn"} {
		policy += fmt.Sprintf(`  %s: {command: ["${SELF}", play, %[1]s], prefix: %[1]s_}`+"\n", role)
	}
	s := newSite(t, policy+`  invalid: {command: ["${SELF}", play, invalid], env: {TEST_TOOLS: ',{"name":"loop","inputSchema":{"type":"object","$ref":"#"}}'}}
audit: {path: audit.jsonl}
redact: {secrets: true}
tools: {office_read: {}, junk_say: {}, hang_say: {}, pages_say: {}, flood_say: {}, dying_die: {}, big_say: {}, bigger_say: {}, loop: {}}`)
	gateway, c := s.connect(mcptest.HTTP, nil)
	s.equal(c.Names(), "office_read junk_say flood_say dying_die big_say bigger_say")

	s.equal(c.OK("junk_say", saying(1))+c.OK("flood_say", saying(1)), "xx")
	s.equal(codeOf(c.Call("dying_die", `{"note":"died"}`)), "upstream_failed")
	var calls sync.WaitGroup
	for _, tool := range []string{"big_say", "bigger_say", "big_say"} {
		calls.Go(func() { s.equal(len(c.OK(tool, saying(15<<20))), 15<<20) })
	}
	calls.Go(func() { s.equal(codeOf(c.Call("bigger_say", saying(100<<20))), "output_too_large") })
	c.OK("office_read", `{}`)
	calls.Wait()

	s.equal(s.read("died"), "called\n")
	s.contains(s.log.String(), "not JSON-RPC server=junk", "has not answered initialize", "more than 1000 pages",
		"keeps announcing list changes", "exit status 3", "more than 16 MiB", "refers to itself")
	peak := exampletest.MemoryMB(gateway, "VmHWM")
	if t.Logf("at most %.0f MB", peak); peak == 0 || peak > 300 {
		t.Error("want under 300 MB")
	}
	must(t, gateway.Process.Kill())
	s.wantNoChildLeft()
}

func TestSIGTERMAnswersEveryCall(t *testing.T) {
	t.Parallel()
	for _, link := range []mcptest.Link{mcptest.Old, mcptest.HTTP} {
		t.Run(link.Transport, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, `
servers: {office: {command: ["${SELF}", play, office]}, stubborn: {command: ["${SELF}", play, stubborn]}}
audit: {path: audit.jsonl}
tools: {block: {}, say: {}}`)
			gateway, c := s.connect(link, nil)
			var calls sync.WaitGroup
			for _, tool := range []string{"block", "block", "say"} {
				calls.Go(func() {
					if result, err := c.Try(tool, `{}`); err != nil || !strings.Contains(mcptest.Text(result), "may have happened") {
						t.Errorf("%s got %v, %v", tool, result, err)
					}
				})
			}
			s.eventually("the calls run", func() bool { return strings.Count(s.read("audit.jsonl"), `"phase":"start"`) == 3 })
			must(t, gateway.Process.Signal(syscall.SIGTERM))
			calls.Wait()
			// Past its time the program exits with status 1.
			if link.Transport == mcptest.Stdio {
				must(t, c.Close())
			} else {
				must(t, gateway.Wait())
			}
			s.equal(strings.Count(s.read("audit.jsonl"), `"phase":"end"`), 3)
			s.wantNoChildLeft()
		})
	}
}
