package inbox_test

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/confirm/inbox"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/sqlitestore"
	"github.com/mcpguard/mcpguard/internal/test/benchpair"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

func orFatal(b *testing.B, err error) {
	if err != nil {
		b.Fatal(err)
	}
}

func benchClient(b *testing.B, guards ...guard.Guard) *mcptest.Client {
	server := mcptest.NewServer(nil)
	server.AddTool(&mcp.Tool{Name: "push", InputSchema: json.RawMessage(`{"type":"object","properties":{"repo":{}}}`)},
		func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{}, nil
		})
	if guards != nil {
		_, err := guard.Install(server, guards...)
		orFatal(b, err)
	}
	serverEnd, clientEnd := mcp.NewInMemoryTransports()
	_, err := server.Connect(b.Context(), serverEnd, nil)
	orFatal(b, err)
	ticksBoth := func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"approve": true, "remember": true}}, nil
	}
	return mcptest.Dial(b, mcptest.New, clientEnd, &mcptest.Options{ClientOptions: mcp.ClientOptions{ElicitationHandler: ticksBoth}})
}

// BenchmarkQuestion compares a push of files of 1 KB with the same call unguarded.
func BenchmarkQuestion(b *testing.B) {
	for _, way := range []string{"asked", "remembered", "inbox"} {
		for _, files := range []int{1, 24, 2400} {
			b.Run(fmt.Sprintf("%s/files=%d", way, files), func(b *testing.B) {
				file := fmt.Sprintf(`{"path":"a.go","content":%q},`, strings.Repeat("a line of the file.\n", 50))
				arguments := `{"repo":"shop","files":[` + strings.TrimSuffix(strings.Repeat(file, files), ",") + `]}`
				plain := benchClient(b)
				benchpair.Compare(b, confirmedCall(b, way, arguments), func() { plain.OK("push", arguments) })
			})
		}
	}
}

func confirmedCall(b *testing.B, way, arguments string) func() {
	store, err := sqlitestore.Open(filepath.Join(b.TempDir(), "state.db"))
	orFatal(b, err)
	b.Cleanup(func() { store.Close() })
	box, err := inbox.New(store, &inbox.Options{Wait: time.Nanosecond})
	orFatal(b, err)
	who, opts := confirm.AskToTick(), &guard.ConfirmOptions{Store: store}
	switch way {
	case "remembered":
		opts.Remember = &guard.Remember{For: time.Hour, By: []string{"repo"}}
	case "inbox":
		who = box.Approver()
	}
	client, page := benchClient(b, guard.RequireConfirm(who, confirm.ShowLongArguments, opts)), box.Handler(approvers)
	return func() {
		if way == "inbox" {
			id := idIn(mcptest.Text(client.Call("push", arguments)))
			send(page, "GET", "/?id="+id, "")
			send(page, "POST", "/", "decision=approve&id="+id)
		}
		client.OK("push", arguments)
	}
}
