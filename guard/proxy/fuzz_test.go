package proxy

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/mcp/host"
	"github.com/mcpguard/mcpguard/internal/upstream"
)

// FuzzServerResult takes what a server may send as every kind of result and
// definition. What goes out is valid JSON, holds no text that a result guard
// did not see, and carries none of the guards' keys.
func FuzzServerResult(f *testing.F) {
	for _, seed := range []string{
		`{"content":[{"type":"text","text":"secret","x":["secret"]},{"type":"new","y":"secret"}],"z":"\u0073ecret","structuredContent":{"a":"secret"}}`,
		`{"content":[{"type":"resource","resource":{"uri":"secret","blob":"AA==","mimeType":"secret"}},{"type":"audio","data":"secret!"}],"_meta":{"mcpguard/refusal":1}}`,
		`{"contents":[{"uri":"a:b","text":"secret","_meta":{"k":"secret"}}]}`,
		`{"description":"secret","messages":[{"role":"user","x":"secret","content":{"type":"resource_link","uri":"secret","icons":[{"src":"secret"}]}}]}`,
		`{"completion":{"values":["secret"],"total":1}}`,
		`{"inputRequests":{"q":{"method":"elicitation/create","params":{"message":"secret","requestedSchema":{"title":"secret"}}}}}`,
		`{"inputRequests":{"q":{"method":"sampling/createMessage","params":{"messages":[{"role":"user","content":{"type":"text","text":"secret"}}]}}}}`,
		`{"name":"a","uri":"a:b","uriTemplate":"a:{b}","inputSchema":{"type":"object"},"outputSchema":{"type":"object"},"annotations":{"title":"t"},"arguments":[null]}`,
	} {
		f.Add([]byte(seed))
	}
	b := &backend{Upstream: Upstream{Name: "s", AllowSampling: true, AllowRoots: true}, Server: upstream.NewServer(), logger: slog.New(slog.DiscardHandler)}
	f.Fuzz(func(t *testing.T, data []byte) {
		if !json.Valid(data) {
			return // the connection lets no such message through
		}
		for _, l := range lists {
			b.decodeItems(l, []json.RawMessage{data}, nil)
		}
		fields, err := withoutEnvelope(data)
		if err != nil {
			return
		}
		for _, method := range []string{host.CallTool, host.ReadResource, host.GetPrompt, host.Complete} {
			result, exact, err := b.decodeResult(method, fields)
			if err != nil {
				continue
			}
			decoded := host.SnapshotOf(result)
			if !decoded.Matches(result) {
				t.Errorf("%s: an unedited result passes for an edited one", method)
			}
			reply := guard.Reply{Result: result}
			if reply.EditText(func(text string) string { return string(bytes.ReplaceAll([]byte(text), []byte("secret"), []byte("-"))) }) != nil {
				continue
			}
			out := fields
			if !exact || !decoded.Matches(reply.Result) {
				if out, err = new(exchange).encodeResult(reply.Result); err != nil {
					continue
				}
			}
			checkSent(t, method, newRawResult(out, reply.Result, true))
		}
	})
}

func checkSent(t *testing.T, method string, result mcp.Result) {
	data, err := json.Marshal(result)
	if err != nil {
		t.Fatalf("%s: %v", method, err)
	}
	var sent map[string]any
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&sent); err != nil {
		t.Fatalf("%s: %v", method, err)
	}
	meta, _ := sent["_meta"].(map[string]any)
	for key := range meta {
		if isReserved(key) {
			t.Errorf("%s sends the key %s: %s", method, key, data)
		}
	}
	delete(sent, "requestState") // the server's own token, which must come back unchanged
	if holdsSecret(sent) {
		t.Errorf("%s sends text that the guard did not see: %s", method, data)
	}
}

func holdsSecret(value any) bool {
	switch value := value.(type) {
	case string:
		return bytes.Contains([]byte(value), []byte("secret"))
	case []any:
		for _, element := range value {
			if holdsSecret(element) {
				return true
			}
		}
	case map[string]any:
		for key, member := range value {
			// Base64 can spell anything.
			if key != "data" && key != "blob" && holdsSecret(member) {
				return true
			}
		}
	}
	return false
}
