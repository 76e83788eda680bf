// Package upstreamtest is a server that misbehaves, for the proxy's and the gateway's tests.
package upstreamtest

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"
)

// Serve speaks the old protocol by hand on stdio, with the named fault. Its tool
// "say" prints its argument "line", with $ID for the request's id and $FILL for
// as many bytes as "fill" says.
func Serve(fault string) {
	var mu sync.Mutex
	send := func(parts ...string) {
		mu.Lock()
		defer mu.Unlock()
		for _, part := range append(parts, "\n") {
			_, _ = os.Stdout.WriteString(part)
		}
	}
	lists := 0
	in := bufio.NewScanner(os.Stdin)
	for in.Buffer(nil, 8<<20); in.Scan(); {
		var req struct {
			ID     json.RawMessage
			Method string
			Params struct {
				Name      string
				Arguments struct {
					Line, Note string
					Fill       int
				}
			}
		}
		_ = json.Unmarshal(in.Bytes(), &req)
		reply := func(result string) { send(`{"jsonrpc":"2.0","id":`, string(req.ID), `,"result":`, result, "}\r") }
		if fault == "junk" {
			send("Listening \x1b[31mnow\n\n[1]\n{\"level\":\"info\"}\n{broken")
		}
		switch arguments := req.Params.Arguments; {
		case req.ID == nil || req.Method == "" || fault == "hang":
		case req.Method == "server/discover" && fault == "deaf":
		case req.Method == "server/discover" && fault == "strict":
			os.Exit(1)
		case req.Method == "initialize":
			reply(`{"protocolVersion":"2025-06-18","capabilities":{"tools":{"listChanged":true}},"serverInfo":{"name":"raw","version":"1"}}`)
		case req.Method == "tools/list" && fault == "pages":
			lists++
			reply(fmt.Sprintf(`{"tools":[],"nextCursor":"%d"}`, lists))
		case req.Method == "tools/list":
			if lists++; lists == 1 && fault == "flood" {
				go func() {
					for range time.Tick(time.Millisecond) {
						send(`{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}`)
					}
				}()
			}
			reply(`{"tools":[{"name":"say","inputSchema":{"type":"object"}},{"name":"die","inputSchema":{"type":"object"}},{"name":"lists","inputSchema":{"type":"object"}}` + os.Getenv("TEST_TOOLS") + `]}`)
		case req.Params.Name == "lists":
			reply(fmt.Sprintf(`{"content":[{"type":"text","text":"%d"}]}`, lists))
		case req.Params.Name == "die":
			note, _ := os.OpenFile(arguments.Note, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
			_, _ = note.WriteString("called\n")
			fmt.Fprintln(os.Stderr, "out of cheese")
			os.Exit(3)
		case req.Params.Name == "say":
			before, after, _ := strings.Cut(strings.ReplaceAll(arguments.Line, "$ID", string(req.ID)), "$FILL")
			send(before, strings.Repeat("x", arguments.Fill), after)
		default:
			send(`{"jsonrpc":"2.0","id":`, string(req.ID), `,"error":{"code":-32601,"message":"no such method"}}`)
		}
	}
}
