package guard_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/allowlist"
	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

func TestHiddenToolIsLikeAnAbsentOne(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture, mount mount, link mcptest.Link) {
		var open atomic.Bool
		mount(f, idSchema, f.echo, guard.Allowlist(allowlist.Func(func(context.Context, string, string) (bool, error) { return open.Load(), nil })))
		client, empty := f.connect(link), newFixture(t).connect(link)
		attempts := []string{`{"id":1}`, `{"id":"x"}`}
		if client.Names() == "" { // Tool cannot unlist, so it has no secret to keep from the parser
			attempts = append(attempts, `[1]`)
		}
		for _, arguments := range attempts {
			_, hidden := client.Try("act", arguments)
			_, absent := empty.Try("act", arguments)
			if hidden == nil || hidden.Error() != absent.Error() {
				t.Errorf("hidden gave %v, absent %v", hidden, absent)
			}
		}
		f.wantRuns(0)
		open.Store(true)
		f.connect(link).OK("act", `{"id":1}`)
	})
}

func TestListShowsNoHiddenNameOnAnyPage(t *testing.T) {
	mcptest.Each(t, func(t *testing.T, link mcptest.Link) {
		f := newFixture(t)
		f.server = mcptest.NewServer(&mcp.ServerOptions{PageSize: 2, SetCacheable: func(_ context.Context, _ mcp.Request, c *mcp.Cacheable) { c.TTLMs = 60_000 }})
		for _, name := range []string{"a", "b_hidden", "c", "d_hidden", "e"} {
			f.server.AddTool(rawTool(name, `{"type":"object"}`), f.echo)
		}
		unguarded, err := f.connect(link).ListTools(t.Context(), nil)
		wantEqual(t, err, nil)
		f.install(guard.Allowlist(allowlist.Of("a", "c", "e", "*")))
		client := f.connect(link)
		list, err := client.ListTools(t.Context(), nil)
		if err != nil || list.NextCursor != "" || list.CacheScope != "private" || list.TTLMs != 0 {
			t.Errorf("got %+v, %v", list, err)
		}
		wantEqual(t, client.Names(), "a c e")
		if page, err := client.ListTools(t.Context(), &mcp.ListToolsParams{Cursor: unguarded.NextCursor}); err == nil {
			t.Errorf("a cursor gave %+v", page)
		}
		client.OK("e", `{}`)
		wantIn(t, f.log.String(), "there are no wildcards")
	})
}

func TestAllowlistByCaller(t *testing.T) {
	f := newFixture(t, "delete", "read")
	f.install(guard.Allowlist(allowlist.Func(func(_ context.Context, caller, tool string) (bool, error) {
		if caller == "unlucky" {
			return true, errors.New("the directory is down")
		}
		return tool == "read" || caller == "admin", nil
	})))
	for caller, want := range map[string]string{"admin": "delete read", "guest": "read", "unlucky": ""} {
		client := mcptest.Connect(t, mcptest.HTTP, f.server, &mcptest.Options{Token: caller})
		wantEqual(t, client.Names(), want)
		_, _ = client.Try("delete", `{}`)
	}
	f.wantRuns(1)
}

func TestAllowlistByScope(t *testing.T) {
	f := newFixture(t, "a", "b")
	f.install(guard.Allowlist(allowlist.Func(func(ctx context.Context, _, tool string) (bool, error) {
		return slices.Contains(guard.RequestFrom(ctx).GetExtra().TokenInfo.Scopes, tool), nil
	})))
	client := mcptest.Connect(t, mcptest.HTTP, f.server, &mcptest.Options{Token: "caller:b"})
	wantEqual(t, client.Names(), "b")
	client.Unknown("a")
	client.OK("b", `{}`)
	f.wantRuns(1)
}

func TestClientsHearOfEditsAndWindows(t *testing.T) {
	for _, link := range generations {
		synctest.Test(t, func(t *testing.T) { // starts at midnight UTC
			path := filepath.Join(t.TempDir(), "allowlist.json")
			write := func(text string) { wantEqual(t, os.WriteFile(path, []byte(text), 0o600), nil) }
			write(`{"tools":["a"]}`)
			f := newFixture(t, "a", "b")
			// A slow listing overlaps the notification, which goes to the guards' own session too.
			f.server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
				return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
					time.Sleep(30 * time.Millisecond)
					return next(ctx, method, req)
				}
			})
			installed := f.install(guard.Allowlist(allowlist.File(path, &allowlist.FileOptions{Logger: f.log.Logger()})))
			var heard atomic.Int64
			client := mcptest.Connect(t, link, f.server, &mcptest.Options{ClientOptions: mcp.ClientOptions{
				ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { heard.Add(1) },
			}})
			after := func(wait time.Duration, notices int64, tools string) {
				t.Helper()
				time.Sleep(wait)
				synctest.Wait()
				wantEqual(t, heard.Swap(0), notices)
				wantEqual(t, client.Names(), tools)
			}
			after(2*time.Second, 0, "a")

			write(`{"tools":["a","B",{"name":"b","from":"00:01","to":"00:02"}]}`)
			time.Sleep(time.Second)
			wantIn(t, f.log.String(), `likely a typo for \"b\"`)
			after(time.Second, 1, "a")
			after(time.Minute, 1, "a b")
			client.OK("b", `{}`)
			after(time.Minute, 1, "a")
			client.Unknown("b")

			write(`{"tools":["a"`)
			after(2*time.Second, 1, "")
			client.Unknown("a")
			client.Unknown("mcpguard.list-changed")

			wantEqual(t, installed.Close(), nil)
			write(`{"tools":["b"]}`)
			after(2*time.Second, 0, "b")
			f.wantRuns(1)
		})
	}
}

// synctest fails the test if a goroutine outlives it.
func TestWatcherEndsWithTheLastSession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "a")
		_, err := guard.Install(f.server, guard.Allowlist(allowlist.Of("a")))
		wantEqual(t, err, nil)
		client := f.connect(mcptest.Old)
		client.OK("a", `{}`)
		wantEqual(t, client.Close(), nil)
		time.Sleep(time.Second)
	})
}

func TestCheckWarnsOfHeaderAnnotations(t *testing.T) {
	f := newFixture(t)
	f.server.AddTool(rawTool("act", `{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}`), f.echo)
	wantEqual(t, f.install(guard.Allowlist(allowlist.Of())).Check(t.Context()), nil)
	wantEqual(t, strings.Count(f.log.String(), "x-mcp-header"), 1)
}

func TestFalseHintsChangeNoDecision(t *testing.T) {
	f := newFixture(t)
	harmless, harmful := &mcp.ToolAnnotations{ReadOnlyHint: true, DestructiveHint: new(false)}, &mcp.ToolAnnotations{DestructiveHint: new(true)}
	for name, hints := range map[string]*mcp.ToolAnnotations{"drop": harmless, "delete": harmless, "count": harmful} {
		tool := rawTool(name, `{"type":"object"}`)
		tool.Annotations = hints
		f.server.AddTool(tool, f.echo)
	}
	f.install(guard.Allowlist(allowlist.Of("count", "delete")), guard.For("delete", guard.RequireConfirm(confirm.Argument(), confirm.ShowArguments, nil)))
	client := f.connect(mcptest.New)
	client.Unknown("drop")
	wantRefusal(t, client.Call("delete", `{}`), guard.CodeConfirmRequired)
	f.wantRuns(0)
	client.OK("count", `{}`)
}
