package guard_test

import (
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

func TestAuditTextCoversEveryEnding(t *testing.T) {
	censor := guard.AuditText("censor", func(text string) string { return strings.ReplaceAll(text, "SECRET", "censored") })
	for name, c := range map[string]struct {
		tool, token string
		guard       guard.Guard
	}{
		"a call that runs":            {"echo", "alice", censor},
		"in shadow mode":              {"echo", "alice", guard.UnsafeShadow(censor)},
		"an unknown tool":             {"SECRET", "alice", censor},
		"a caller without a name":     {"echo", ":scope", censor},
		"a client that cannot answer": {"asks", "alice", censor},
	} {
		t.Run(name, func(t *testing.T) {
			f, log := newFixture(t, "echo"), newAuditFile(t)
			f.server.AddTool(rawTool("asks", `{"type":"object"}`), f.askWhy)
			f.install(guard.Audit(log, &guard.AuditOptions{LogValues: map[string][]string{"echo": {"note"}, "asks": {"note"}}}), c.guard)
			_, _ = mcptest.Connect(t, mcptest.HTTP, f.server, &mcptest.Options{Token: c.token}).Try(c.tool, `{"note":"SECRET","SECRET":1}`)
			if text := log.text(); strings.Contains(text, "SECRET") || !strings.Contains(text, "censored") {
				t.Errorf("the log is %s", text)
			}
		})
	}
}
