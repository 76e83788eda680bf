package guard_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

func TestShowArgumentsIsNotFooledByPadding(t *testing.T) {
	f, p := newFixture(t, "act"), &person{action: "accept"}
	f.install(guard.RequireConfirm(confirm.AskToTick(), confirm.ShowArguments, nil))
	client := f.connectAs(mcptest.New, p)
	padding := ""
	for i := range 50 {
		padding += fmt.Sprintf(`"a%d":0,`, i)
	}
	spaces := strings.Repeat(" ", 6000)
	for _, arguments := range []string{`{` + padding + `"path":"DROP"}`, `{"sql":"` + spaces + `DROP` + spaces + `"}`, `{"` + spaces + `":"DROP"}`} {
		client.OK("act", arguments)
		wantIn(t, p.asked[0], "DROP")
		p.asked = nil
	}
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

func previewOf[In any]() guard.Guard {
	return guard.RequireConfirm(confirm.AskToTick(), func(context.Context, In) (confirm.Preview, error) {
		return confirm.Preview{Summary: "Delete"}, nil
	}, nil)
}

const orderSchema = `{"type":"object","properties":{"id":{"type":"integer"},"all":{"type":"boolean"},"archive":{"default":true},"at":{"type":"string"},
	"options":{"$ref":"#/$defs/options"},"items":{"type":"array","items":{"$ref":"#/$defs/options"}}},
	"$defs":{"options":{"type":"object","properties":{"sku":{},"force":{}}}}}`

func TestPreviewTypeThatReadsWhatTheToolLacksIsASetUpError(t *testing.T) {
	type misnamed struct {
		OrderID int `json:"order_id"`
	}
	for want, g := range map[string]guard.Guard{
		`argument "order_id"`:          previewOf[misnamed](),
		`"OrderID"`:                    previewOf[*struct{ OrderID int }](),
		`"order_id"`:                   previewOf[struct{ misnamed }](),
		`"Options.order_id"`:           previewOf[struct{ Options *misnamed }](),
		`"Items.order_id"`:             previewOf[struct{ Items []misnamed }](),
		`"Items" is no string`:         previewOf[struct{ Items string }](),
		`"the arguments" is no string`: previewOf[string](),
	} {
		t.Run(want, func(t *testing.T) {
			f, p := newFixture(t), &person{action: "accept"}
			f.server.AddTool(rawTool("act", orderSchema), f.echo)
			wantIn(t, fmt.Sprint(f.install(g).Check(t.Context())), `tool "act"`, want)
			f.connectAs(mcptest.New, p).Unknown("act")
			f.wantRuns(0)
			defer func() { wantIn(t, fmt.Sprint(recover()), want) }()
			guard.Tool(rawTool("act", orderSchema), f.echo, g)
		})
	}

	type fitting struct {
		ID      int
		At      time.Time `json:"at,omitzero"`
		Cached  string    `json:"-"`
		Options map[string]json.RawMessage
	}
	f := newFixture(t)
	f.server.AddTool(rawTool("act", orderSchema), f.echo)
	wantEqual(t, f.install(previewOf[fitting]()).Check(t.Context()), nil)
	f.connectAs(mcptest.New, &person{action: "accept"}).OK("act", `{"id":7}`)
}

func TestArgumentsThatThePreviewLeavesOutAreShown(t *testing.T) {
	type item struct{ SKU string }
	type input struct {
		ID      int
		Options item
		Items   []item
	}
	f, p := newFixture(t), &person{action: "accept"}
	mounts["raw"](f, orderSchema, f.echo, previewOf[input]())
	client := f.connectAs(mcptest.New, p)
	for arguments, want := range map[string]string{
		`{"id":7,"archive":false,"all":true}`:                                  "\n  argument all: \"true\"\n  argument archive: \"false\"",
		`{"id":7,"archive":false,"options":{"sku":"a","force":true}}`:          "\n  argument archive: \"false\"\n  argument options.force: \"true\"",
		`{"id":7,"archive":false,"items":[{"sku":"a"},{"sku":"b","force":1}]}`: "\n  argument archive: \"false\"\n  argument items.1.force: \"1\"",
		`{"id":7}`: "\n  argument archive (not sent; the tool may ignore the default): \"true\"",
	} {
		p.asked = nil
		wantEqual(t, client.OK("act", arguments), arguments)
		wantEqual(t, p.asked[0], "act needs confirmation.\nDelete"+want)
	}
}

func TestPreviewCannotSkipForACallThatItDidNotSeeWhole(t *testing.T) {
	f, p := newFixture(t), &person{action: "decline"}
	mounts["raw"](f, orderSchema, f.echo, guard.RequireConfirm(confirm.AskToTick(), previewID, nil))
	client := f.connectAs(mcptest.New, p)
	wantRefusal(t, client.Call("act", `{"id":0,"all":true}`), guard.CodeConfirmDeclined)
	wantIn(t, p.asked[0], `all: "true"`)
	f.wantRuns(0)
	client.OK("act", `{"id":0}`)
	wantEqual(t, len(p.asked), 1)
}

func TestDefaultThatTheHandlerMayIgnoreCannotSkipTheQuestion(t *testing.T) {
	type purge struct {
		DryRun bool `json:"dry_run"`
	}
	f, p := newFixture(t), &person{action: "decline"}
	mounts["raw"](f, `{"type":"object","properties":{"dry_run":{"type":"boolean","default":true}}}`, f.echo,
		guard.RequireConfirm(confirm.AskToTick(), func(_ context.Context, in purge) (confirm.Preview, error) {
			return confirm.Preview{Summary: fmt.Sprint("Purge, dry run: ", in.DryRun), Skip: in.DryRun}, nil
		}, nil))
	client := f.connectAs(mcptest.New, p)
	wantRefusal(t, client.Call("act", `{}`), guard.CodeConfirmDeclined)
	wantIn(t, p.asked[0], "dry run: false", `not sent; the tool may ignore the default: "dry_run"`)
	f.wantRuns(0)
	client.OK("act", `{"dry_run":true}`)
}

func TestShowArgumentsMarksADefaultThatIsNotSent(t *testing.T) {
	f, p := newFixture(t), &person{action: "accept"}
	mounts["raw"](f, orderSchema, f.echo, guard.RequireConfirm(confirm.AskToTick(), confirm.ShowArguments, nil))
	wantEqual(t, f.connectAs(mcptest.New, p).OK("act", `{"id":7}`), `{"id":7}`)
	wantIn(t, p.asked[0], "\n  archive (not sent; the tool may ignore the default): \"true\"\n  id: ")
}
