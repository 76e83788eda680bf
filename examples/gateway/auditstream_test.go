package main

import (
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

// The records are longer than a pipe keeps together, and each refusal logs a line too.
func TestAuditOnStandardError(t *testing.T) {
	t.Parallel()
	s := newSite(t, oneOffice+`audit: {path: STDERR, key: "${KEY}"}`+"\nstate: redis://"+deadRedis(t)+"\ntools: {read: {rate: 100/minute}, post: {log: [to]}}")
	s.env = append(s.env, "KEY="+rand.Text()+rand.Text())
	var log strings.Builder
	cmd := s.command("--log-format", "json", "--log-level", "error")
	cmd.Stderr = &log
	c := mcptest.Dial(t, mcptest.New, &mcp.CommandTransport{Command: cmd}, nil)
	long := `{"to":"` + strings.Repeat("\U000e0001", 500) + `"}`
	var calls sync.WaitGroup
	for range 20 {
		calls.Go(func() { c.OK("post", long) })
		calls.Go(func() { c.Call("read", `{}`) })
	}
	calls.Wait()
	must(t, c.Close())

	s.allJSON(log.String())
	s.contains(log.String(), `"level":"ERROR"`)
	s.equal(strings.Contains(log.String(), `"level":"INFO"`), false)
	var records []string
	for line := range strings.Lines(log.String()) {
		if strings.HasPrefix(line, `{"v":`) {
			records = append(records, line)
		}
	}
	s.write("kept", strings.Join(records, ""))
	s.contains(s.run(0, "verify-audit", "kept"), "60 records")
	s.write("kept", records[0]+strings.Join(records[2:], ""))
	s.contains(s.run(1, "verify-audit", "kept"), "line 2")

	files, err := os.ReadDir(s.dir)
	must(t, err)
	s.equal(strings.Contains(strings.ToLower(fmt.Sprint(files)), "stderr"), false)
}

func TestNamesOfTheStreams(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	withAudit := func(section string) {
		s.write("mcpguard.yaml", "version: 1\n"+oneOffice+"tools: {read: {}}\naudit: "+section)
	}
	for section, want := range map[string]string{
		"stdout": "line 4: audit means standard output", "{path: /dev/stdout}": "standard output", "{path: stderr, sync: true}": "audit.sync needs a file",
	} {
		withAudit(section)
		s.contains(s.run(1, "check"), want)
	}
	withAudit("stderr")
	s.run(0, "check")

	withAudit("./stderr")
	_, c := s.connect(mcptest.New, nil)
	c.OK("read", `{}`)
	must(t, c.Close())
	s.contains(s.run(0, "verify-audit", "stderr"), "2 records")
	withAudit("stderr")
	s.contains(s.run(1, "serve"), "write ./stderr for the file")
	withAudit("/dev/stderr")
	s.run(0, "check")
}
