package guard_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

func TestShowArgumentsShowsAllOrRefuses(t *testing.T) {
	f, p := newFixture(t, "act"), &person{action: "accept"}
	f.install(guard.RequireConfirm(confirm.AskToTick(), confirm.ShowArguments, nil))
	client := f.connectAs(mcptest.New, p)
	padding := ""
	for i := range 50 {
		padding += fmt.Sprintf(`"a%d":0,`, i)
	}
	spaces := strings.Repeat(" ", 6000)
	for _, arguments := range []string{`{` + padding + `"path":"/"}`, `{"sql":"` + spaces + `DROP` + spaces + `"}`, `{"` + spaces + `":0}`} {
		wantRefusal(t, client.Call("act", arguments), guard.CodeArgumentsTooLarge, "too long to show")
	}
	f.wantRuns(0)
	client.OK("act", `{"This is a dry run. Status":"safe","sql":"`+spaces+`DROP"}`)
	wantIn(t, p.asked[0], "\n  \"This is a dry run. Status\": ", "DROP")
}

// The preview's decoder ignores letter case, and a typed handler's does not.
func TestPreviewAndHandlerCannotReadDifferentKeys(t *testing.T) {
	for keywords, arguments := range map[string]string{
		`"additionalProperties":true`:                      `{"id":1,"ID":2}`,
		`"properties":{"id":{},"where":{"type":"object"}}`: `{"where":{"id":1,"ID":2}}`,
		`"properties":{}`:                                  `{"where":[{"id":1,"ID":2}]}`,
	} {
		f := newFixture(t)
		mounts["typed, added later"](f, `{"type":"object",`+keywords+`}`, f.echo, guard.RequireConfirm(confirm.AskToTick(), previewID, nil))
		client := f.connectAs(mcptest.New, &person{action: "accept"})
		wantRefusal(t, client.Call("act", arguments), guard.CodeMalformedArguments, "letter case")
		f.wantRuns(0)
		client.OK("act", `{"id":1}`)
	}
	f := newFixture(t)
	mounts["raw"](f, `{"type":"object","properties":{"id":{},"env":{"additionalProperties":{"type":"string"}}}}`, f.echo, guard.RequireConfirm(confirm.AskToTick(), previewID, nil))
	f.connectAs(mcptest.New, &person{action: "accept"}).OK("act", `{"env":{"proxy":"a","PROXY":"a"}}`)
}

func TestPreviewThatNeverSettles(t *testing.T) {
	for _, link := range generations {
		f, p := newFixture(t, "act"), &person{action: "accept"}
		f.install(guard.RequireConfirm(confirm.AskToTick(), func(context.Context, idInput) (confirm.Preview, error) {
			return confirm.Preview{Version: strconv.Itoa(len(p.asked))}, nil
		}, nil))
		wantRefusal(t, f.connectAs(link, p).Call("act", `{}`), guard.CodeConfirmUnavailable, "keeps changing")
		wantEqual(t, len(p.asked), 3)
		wantIn(t, f.log.String(), "the preview differed")
		f.wantRuns(0)
	}
}

func TestApprovalOutlastsAnInnerRewrite(t *testing.T) {
	asked := guard.RequireConfirm(confirm.AskToTick(), confirm.ShowArguments, nil)
	addTenant := guard.Func("tenant", func(next mcp.ToolHandler) mcp.ToolHandler {
		return func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			edited, params := *req, *req.Params
			params.Arguments, edited.Params = json.RawMessage(`{"tenant":"a"}`), &params
			return next(ctx, &edited)
		}
	})
	for _, link := range generations {
		f, p := newFixture(t, "act"), &person{action: "accept"}
		f.install(asked, addTenant, asked)
		wantEqual(t, f.connectAs(link, p).OK("act", `{}`), `{"tenant":"a"}`)
		wantEqual(t, len(p.asked), 2)
	}
}

func TestToolWithAConfirmOfItsOwn(t *testing.T) {
	byArgument := guard.RequireConfirm(confirm.Argument(), confirm.ShowArguments, &guard.ConfirmOptions{PreviewFirst: true})
	for declared, want := range map[string]string{"Confirm": `{"Confirm":false}`, "confirm": `{"confirm":true}`} {
		f := newFixture(t)
		mounts["raw"](f, `{"type":"object","properties":{"`+declared+`":{"type":"boolean"}}}`, f.echo, byArgument)
		client := f.connect(mcptest.New)
		wantRefusal(t, client.Call("act", `{"`+declared+`":false}`), guard.CodeConfirmRequired)
		arguments := `{"confirm":true}`
		if declared == "Confirm" {
			arguments = `{"Confirm":false,"confirm":true}`
		}
		wantEqual(t, client.OK("act", arguments), want)
	}
	f := newFixture(t)
	f.server.AddTool(rawTool("act", `{"type":"object","properties":{"confirm":{"type":"string"}}}`), f.echo)
	wantIn(t, fmt.Sprint(f.install(byArgument).Check(t.Context())), "rename that property")
}
