package main

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/test/mcptest"
	"github.com/mcpguard/mcpguard/internal/test/testenv"
)

// documented has the tools, resources and prompts that the docs' examples name. Nothing calls them.
func documented() *mcp.Server {
	server := mcptest.NewServer(nil)
	const text = `{"type":"string","x-mcp-header":"Region"}`
	for name, properties := range map[string]string{
		"find_order":      `"region":` + text,
		"refund":          `"region":` + text + `,"cents":{"type":"integer"}`,
		"gift_card":       `"region":` + text + `,"cents":{"type":"integer"}`,
		"push":            `"repo":{},"branch":{},"force":{"type":"boolean"}`,
		"search_contacts": `"query":{}`,
		"send_mail":       `"to":{"type":"array"},"cc":{"type":"array"}`,
		"read_file":       `"repo":{},"path":{}`,
		"add_comment":     `"repo":{},"body":{}`,
		"read_text_file":  `"path":{}`,
		"write_file":      `"path":{},"content":{}`,
	} {
		server.AddTool(&mcp.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object","properties":{` + properties + `}}`)}, nil)
	}
	server.AddResourceTemplate(&mcp.ResourceTemplate{Name: "files", URITemplate: "repo://{owner}/{repo}/{+path}"}, nil)
	server.AddPrompt(&mcp.Prompt{Name: "summarize"}, nil)
	return server
}

const oneDocumented = `servers: {hub: {command: ["${SELF}", play, documented]}}` + "\n"

// The example of docs/gateway.md is checked against its real servers by gateway.test.mjs.
func TestTheDocsExamplesPassTheCheck(t *testing.T) {
	t.Parallel()
	key, _, err := ed25519.GenerateKey(nil)
	must(t, err)
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"issuer":"http://%s","jwks_uri":"http://%[1]s/keys","keys":[{"kty":"OKP","crv":"Ed25519","x":%q}]}`, r.Host, base64.RawURLEncoding.EncodeToString(key))
	}))
	defer issuer.Close()
	onLoopback := strings.NewReplacer("https://id.example.com", issuer.URL, "127.0.0.1:8090", "127.0.0.1:0")
	ownServers := regexp.MustCompile(`(?m)^servers:\n(  .*\n)+`)
	checked := 0
	for _, page := range []string{"README.md", "docs/policy-file.md"} {
		content, err := os.ReadFile(filepath.Join(testenv.Root(t), page))
		must(t, err)
		for _, block := range regexp.MustCompile("(?s)```yaml\n(?:version: 1\n)?(.*?)```").FindAllStringSubmatch(strings.ReplaceAll(string(content), "\r", ""), -1) {
			policy := onLoopback.Replace(ownServers.ReplaceAllString(block[1], ""))
			if !strings.Contains("\n"+policy, "\ntools:") {
				policy += "tools: {find_order: {}}"
			}
			s := newSite(t, oneDocumented+policy)
			s.env = append(s.env, "ANN_TOKEN="+rand.Text(), "ANN_INBOX_TOKEN="+rand.Text(), "CHAT_URL="+issuer.URL)
			s.contains(s.run(0, "check"), "OK")
			checked++
		}
	}
	if checked < 9 {
		t.Errorf("only %d examples were found", checked)
	}
}

func TestCheckPrintsFirstWhatWouldStopServe(t *testing.T) {
	t.Parallel()
	s := newSite(t, oneDocumented+`audit: {path: logs/audit.jsonl}
tools:
  push: {confirm: 'args.?brnch.orValue("") == "main"'}
  read_file: {when: args.repo == "site"}
resources: ["repo://**"]`)
	output := s.run(1, "check")
	s.equal(strings.HasPrefix(output, "line 3: audit: no file can be made in the folder"), true)
	s.contains(output, "line 5: tools.push.confirm", "did you mean branch?", `line 7: resources opens "repo://**" on the server "hub"`)
	s.equal(strings.Count(output, "x-mcp-header"), 1)
	s.contains(s.run(1, "serve"), "audit")
}

func TestRulesOnOneServerSayNothingOfAnother(t *testing.T) {
	t.Parallel()
	s := newSite(t, `servers: {hub: {command: ["${SELF}", play, documented]}, office: {command: ["${SELF}", play, office], prefix: o_}}
tools: {o_read: {private: args.to != "", when: args.to != "x"}, send_mail: {}}
resources: ["repo://**"]`)
	s.run(0, "check")
}

func TestTheOnlyServerWithResourcesGetsEveryURI(t *testing.T) {
	t.Parallel()
	s := newSite(t, oneDocumented+`tools: {read_file: {when: args.repo == "site"}}
resources: ["git://**"]`)
	s.contains(s.run(1, "check"), `resources opens "git://**"`)
}
