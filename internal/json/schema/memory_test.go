package schema_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/httplimit"
)

const schemaVariable = "MCPGUARD_TEST_SCHEMA"

func TestMain(m *testing.M) {
	if schema := os.Getenv(schemaVariable); schema != "" {
		serve(schema)
		return
	}
	m.Run()
}

// serve offers one tool on loopback until standard input ends.
func serve(schema string) {
	server := mcp.NewServer(&mcp.Implementation{Name: "memory"}, nil)
	server.AddTool(&mcp.Tool{Name: "act", InputSchema: json.RawMessage(schema)}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{}, nil
	})
	if _, err := guard.Protect(context.Background(), server, guard.ValidateInput(nil)); err != nil {
		panic(err)
	}
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true})
	fmt.Println(httptest.NewServer(httplimit.Handler(handler)).URL)
	_, _ = io.Copy(io.Discard, os.Stdin)
}

// list joins n copies of item, in which # stands for the copy's number.
func list(n int, item string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = strings.ReplaceAll(item, "#", fmt.Sprintf("%06d", i))
	}
	return strings.Join(items, ",")
}

// BenchmarkPeakMemory sends twelve calls of 4 MB at once to a server process,
// and reports its peak resident memory. Run it with -benchtime 1x.
func BenchmarkPeakMemory(b *testing.B) {
	const cents, only2020 = `{"type":"number","multipleOf":0.01}`, `"minContains":0,`
	texts, keys := "["+list(249_000, `"1234567#"`)+"]", "{"+list(249_000, `"k2345#":1`)+"}"
	objects, long := "["+list(124_000, `{"abcdefghijklmnopqrst#":1}`)+"]", `"`+strings.Repeat("x", 4e6)+`"`
	for _, c := range []struct{ name, keywords, value string }{
		{"anything", ``, objects},
		{"cents", `"items":` + cents, texts},
		{"cents or null", `"anyOf":[{"type":"null"},{"items":` + cents + `}]`, texts},
		{"unknown keys", `"additionalProperties":false`, keys},
		{"unevaluated keys", `"unevaluatedProperties":false`, keys},
		{"key patterns", `"patternProperties":{"^k":{"oneOf":[{"type":"string"},{"type":"null"}]}}`, keys},
		{"required", `"items":{"required":["id"]}`, objects},
		{"unique objects", only2020 + `"uniqueItems":true,"items":{"additionalProperties":{"minimum":0.5}}`, objects},
		{"enum of arrays", `"enum":[[]],"multipleOf":0.5`, objects},
		{"recursion", only2020 + `"anyOf":[{"type":"string"},{"type":["array","object"],"items":{"$ref":"#/properties/a"},"additionalProperties":{"$ref":"#/properties/a"}}]`, objects},
		{"long string", `"enum":["paid","shipped"]`, long},
		{"long string in 2020-12", only2020 + `"anyOf":[{"const":"a"},{"pattern":"^y"}]`, long},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				b.ReportMetric(peakOfTwelve(b, `{"type":"object","properties":{"a":{`+c.keywords+`}}}`, `{"a":`+c.value+`}`), "peak-MB")
			}
		})
	}
}

var (
	peakLine    = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)
	refusalCode = regexp.MustCompile(`"code":"\w+"`)
)

func peakOfTwelve(b *testing.B, schema, arguments string) (megabytes float64) {
	server := exec.CommandContext(b.Context(), os.Args[0])
	server.Env, server.Stderr = append(os.Environ(), schemaVariable+"="+schema), os.Stderr
	stdin, _ := server.StdinPipe() // these fail only after Start
	stdout, _ := server.StdoutPipe()
	if err := server.Start(); err != nil {
		b.Fatal(err)
	}
	defer func() { _, _ = stdin.Close(), server.Wait() }()
	url, _ := bufio.NewReader(stdout).ReadString('\n')
	body := `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"act","_meta":{
		"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}},"arguments":` + arguments + `}}`
	var wg sync.WaitGroup
	endings := make([]string, 12)
	for i := range endings {
		wg.Go(func() { endings[i] = post(b, strings.TrimSpace(url), body) })
	}
	wg.Wait()
	counts := map[string]int{}
	for _, ending := range endings {
		counts[ending]++
	}
	b.Log(counts)
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", server.Process.Pid))
	if err != nil {
		b.Skip("peak memory is read from Linux's /proc")
	}
	kilobytes, _ := strconv.ParseFloat(string(peakLine.FindSubmatch(status)[1]), 64)
	return kilobytes * 1024 / 1e6
}

// post returns the code of the refusal, or "ran".
func post(b *testing.B, url, body string) string {
	req, _ := http.NewRequestWithContext(b.Context(), http.MethodPost, url, strings.NewReader(body))
	req.Header = http.Header{
		"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
		"Mcp-Protocol-Version": {"2026-07-28"}, "Mcp-Method": {"tools/call"}, "Mcp-Name": {"act"},
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		b.Error(err)
		return ""
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusServiceUnavailable {
		return resp.Status
	}
	reply, err := io.ReadAll(resp.Body)
	if err != nil || !strings.Contains(string(reply), `"result"`) {
		b.Errorf("%s: %.200s %v", resp.Status, reply, err)
	}
	if code := refusalCode.Find(reply); code != nil {
		return string(code)
	}
	return "ran"
}
