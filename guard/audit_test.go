package guard_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/audit"
	"github.com/mcpguard/mcpguard/internal/mcp/trail"
	"github.com/mcpguard/mcpguard/internal/test/benchpair"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

// An auditFile is a real log that can be made to fail.
type auditFile struct {
	*audit.File
	t      *testing.T
	path   string
	broken atomic.Bool
}

func newAuditFile(t *testing.T) *auditFile {
	path := filepath.Join(t.TempDir(), "audit.jsonl")
	file, err := audit.Open(path, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	return &auditFile{File: file, t: t, path: path}
}

func (a *auditFile) Write(ctx context.Context, record audit.Record) error {
	if a.broken.Load() {
		return errors.New("the disk is on fire")
	}
	return errors.Join(ctx.Err(), a.File.Write(ctx, record))
}

func (a *auditFile) text() string {
	a.t.Helper()
	data, err := os.ReadFile(a.path)
	if err == nil {
		_, err = audit.Verify(nil, bytes.NewReader(data))
	}
	if err != nil {
		a.t.Fatal(err)
	}
	return string(data)
}

func (a *auditFile) records() (records []audit.Record) {
	a.t.Helper()
	for line := range strings.Lines(a.text()) {
		var r audit.Record
		if err := json.Unmarshal([]byte(line), &r); err != nil {
			a.t.Fatal(err)
		}
		records = append(records, r)
	}
	return records
}

func (a *auditFile) last() audit.Record {
	a.t.Helper()
	records := a.records()
	return records[len(records)-1]
}

// want compares the whole log, each record in short.
func (a *auditFile) want(want ...string) {
	a.t.Helper()
	var got []string
	for _, r := range a.records() {
		rejected := map[bool]string{true: "rejected"}[r.Rejected]
		got = append(got, strings.Join(strings.Fields(fmt.Sprintln(r.Phase, r.Tool, rejected, r.Code, r.Guard, r.Approver, r.Answer)), " "))
	}
	wantEqual(a.t, strings.Join(got, "\n"), strings.Join(want, "\n"))
}

func paramsOf(r audit.Record) string {
	data, _ := json.Marshal(r.Params)
	return string(data)
}

func hideTool(name string) guard.Guard {
	return guard.View("Hide", func(_ context.Context, _ string, tool *mcp.Tool) (*mcp.Tool, error) {
		if tool.Name == name {
			return nil, nil
		}
		return tool, nil
	})
}

func TestAuditStartsBeforeTheHandler(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture, m mount, link mcptest.Link) {
		log := newAuditFile(t)
		m(f, idSchema, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			log.want("start act")
			return textResult("the result"), nil
		}, guard.ValidateInput(nil), guard.Audit(log, nil))
		client := mcptest.Connect(t, link, f.server, &mcptest.Options{Token: "alice"})
		began := time.Now()
		client.OK("act", `{"id":1}`)
		wantRefusal(t, client.Call("act", `{}`), guard.CodeInvalidArguments)

		log.want("start act", "end act", "end act rejected invalid_arguments ValidateInput")
		r := log.records()
		wantEqual(t, r[0].ID == r[1].ID && r[1].ID != r[2].ID, true)
		wantEqual(t, r[1].Caller, map[bool]string{true: guard.Anonymous, false: "alice"}[link.Transport == mcptest.Stdio])
		wantEqual(t, r[0].Timestamp.Before(began.Round(0)) || r[1].Timestamp.Before(r[0].Timestamp), false)
		wantEqual(t, r[1].ResultSize, len("the result"))
		wantEqual(t, paramsOf(r[0])+paramsOf(r[1])+paramsOf(r[2]), `{"id":"[redacted]"}{"id":"[redacted]"}{}`)
	})
}

func TestAuditRecordsEveryEnding(t *testing.T) { synctest.Test(t, auditRecordsEveryEnding) }

func auditRecordsEveryEnding(t *testing.T) {
	f, log := newFixture(t, "echo", "hidden"), newAuditFile(t)
	for name, handler := range map[string]mcp.ToolHandler{
		"panics": func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) { panic("SECRET") },
		"fails": func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return nil, errors.New("SECRET")
		},
		"breaks": func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return nil, &jsonrpc.Error{Code: 1, Message: "SECRET"}
		},
		"refuses": func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return nil, &guard.Refusal{Message: "SECRET"}
		},
		"hangs": func(ctx context.Context, _ *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		},
	} {
		f.server.AddTool(rawTool(name, `{"type":"object"}`), handler)
	}
	f.install(hideTool("hidden"), guard.For("hangs", guard.Timeout(200*time.Millisecond)), guard.Audit(log, nil))
	client := f.connect(mcptest.New)
	for _, tool := range strings.Fields("echo panics fails breaks refuses hidden absent hangs") {
		_, _ = client.Try(tool, `{"a":"SECRET"}`)
		wantEqual(t, paramsOf(log.last()), `{"a":"[redacted]"}`)
	}
	wantEqual(t, log.last().DurationMS, 200)
	client.Call("echo", `{"a":"SECRET","a":1}`)
	wantEqual(t, paramsOf(log.last()), "null")
	log.want("start echo", "end echo", "start panics", "end panics internal_error core", "start fails", "end fails tool_error",
		"start breaks", "end breaks tool_error", "start refuses", "end refuses rejected refused handler",
		"end hidden rejected unknown_tool Hide", "end absent rejected unknown_tool core",
		"start hangs", "end hangs timeout Timeout", "end echo rejected malformed_arguments core")
	wantEqual(t, strings.Contains(log.text(), "SECRET"), false)
}

func TestAuditRecordsAnUnidentifiedCaller(t *testing.T) {
	f, log := newFixture(t, "echo"), newAuditFile(t)
	f.install(guard.Audit(log, nil))
	mcptest.Connect(t, mcptest.HTTP, f.server, &mcptest.Options{Token: ":scope"}).Call("echo", `{}`)
	log.want("end echo rejected unidentified_caller core")
}

func TestAuditEndsACanceledCall(t *testing.T) {
	f, log := newFixture(t), newAuditFile(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, handler := guard.Tool(rawTool("act", `{"type":"object"}`), func(ctx context.Context, _ *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		cancel()
		return nil, ctx.Err()
	}, f.logged([]guard.Guard{guard.Audit(log, nil)}))
	_, _ = handler(ctx, &mcp.CallToolRequest{Params: &mcp.CallToolParamsRaw{Name: "act"}})
	log.want("start act", "end act tool_error")
	wantEqual(t, f.log.String(), "")
}

func TestAuditLogsNamedValuesOnly(t *testing.T) {
	f, log := newFixture(t, "other", "hidden"), newAuditFile(t)
	f.server.AddTool(rawTool("act", `{"type":"object","properties":{"mode":{"default":"fast"}}}`), f.echo)
	f.install(hideTool("hidden"), guard.Audit(log, &guard.AuditOptions{LogValues: map[string][]string{
		"act": {"id", "mode", "where", "absent"}, "hidden": {"id"}, "Other": {"id"},
	}}))
	client := f.connect(mcptest.New)
	for _, c := range [][3]string{
		{"act", `{"id":1.5,"where":{"a":[null]},"token":{"id":2}}`, `{"id":1.5,"mode":"fast","token":"[redacted]","where":{"a":[null]}}`},
		{"other", `{"id":1}`, `{"id":"[redacted]"}`},
		{"hidden", `{"id":9007199254740993,"ID":1}`, `{"ID":"[redacted]","id":9007199254740993}`},
		{"hidden", `["id"]`, `null`},
		{"hidden", `{"id":` + strings.Repeat("[", 100) + strings.Repeat("]", 100) + `}`, `null`},
		{"hidden", `{"id":"` + strings.Repeat("x", 4<<20) + `"}`, `null`},
	} {
		_, _ = client.Try(c[0], c[1])
		wantEqual(t, paramsOf(log.last()), c[2])
	}
	wantIn(t, f.log.String(), "likely a typo", "guard=Audit tool=Other")
}

func TestAuditBoundsARecord(t *testing.T) {
	// Each of these characters takes twelve bytes in a line, which is the most.
	long := func(i int) string { return fmt.Sprint(i) + strings.Repeat("\U000e0041", 5000) + "end" }
	var names []string
	arguments, mine := map[string]any{}, map[string]any{}
	for i := range 50 {
		names = append(names, long(i))
		arguments[long(i)] = []string{long(i)}
		mine[long(i)] = 1
	}
	f, log := newFixture(t, "echo"), newAuditFile(t)
	f.server.AddTool(rawTool("act", `{"type":"object"}`), func(ctx context.Context, _ *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		trail.Note(ctx, func(f *trail.Facts) { f.Capabilities, f.SQL = names, &trail.SQL{Statement: long(0), Tables: names} })
		return nil, &guard.Refusal{Code: guard.Code(long(0)), Guard: long(0)}
	})
	guards := []guard.Guard{
		guard.Configure(guard.Options{Logger: f.log.Logger(), Caller: func(context.Context, mcp.Request) (string, error) { return long(0), nil }}),
		guard.Audit(log, &guard.AuditOptions{LogValues: map[string][]string{"act": names, "echo": {"path"}}}),
	}
	for _, name := range names {
		guards = append(guards, guard.UnsafeShadow(guard.View(name, func(context.Context, string, *mcp.Tool) (*mcp.Tool, error) { return nil, nil })))
	}
	if _, err := guard.Install(f.server, guards...); err != nil {
		t.Fatal(err)
	}
	client := f.connect(mcptest.New)
	call := func(tool string, arguments map[string]any) audit.Record {
		_, _ = client.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: arguments})
		return log.last()
	}

	r := call("act", arguments)
	wantEqual(t, fmt.Sprint(r.Phase, len(r.Params), r.ParamsOmitted, len(r.Tables), len(r.Shadowed)), "end32 18 33 8")
	wantIn(t, r.Tables[32], "18 left out")
	mine["path"] = "/data/" + strings.Repeat("x/", 1000) + "../etc/passwd"
	r = call("echo", mine)
	wantIn(t, string(r.Params["path"]), `"/data/x`, "left out", `../etc/passwd"`)
	r = call(long(7), nil)
	wantIn(t, r.Tool, "7", "4876 characters left out", "end")
}

func TestAuditRecordsFacts(t *testing.T) {
	f, log := newFixture(t), newAuditFile(t)
	type rows struct {
		Rows []int `json:"rows"`
	}
	mcp.AddTool(f.server, &mcp.Tool{Name: "query"}, func(ctx context.Context, _ *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, rows, error) {
		trail.Note(ctx, func(f *trail.Facts) {
			f.Capabilities, f.SQL = []string{"db:read"}, &trail.SQL{Statement: "SELECT a FROM t WHERE b < ?", Tables: []string{"t"}}
		})
		return &mcp.CallToolResult{Content: []mcp.Content{
			&mcp.TextContent{Text: "é"}, &mcp.ImageContent{Data: make([]byte, 100)}, &mcp.AudioContent{Data: make([]byte, 1000)}, &mcp.ResourceLink{URI: "a:b"},
		}}, rows{[]int{}}, nil
	})
	f.install(guard.Audit(log, nil))
	f.connect(mcptest.New).OK("query", `{}`)
	wantIn(t, log.text(), `"capabilities_used":["db:read"]`, `"statement":"SELECT a FROM t WHERE b < ?","tables":["t"],"row_count":0`)
	wantEqual(t, log.last().ResultSize, 1102+len(`{"type":"resource_link","uri":"a:b"}`+`{"rows":[]}`))
}

func TestAuditRecordsTheApprover(t *testing.T) {
	for _, link := range []mcptest.Link{mcptest.Old, mcptest.New} {
		f, log := newFixture(t, "act"), newAuditFile(t)
		preview := func(context.Context, struct{}) (confirm.Preview, error) {
			return confirm.Preview{Summary: "SECRET"}, nil
		}
		f.install(guard.RequireConfirm(confirm.AskToTick(), preview, nil), guard.Audit(log, nil))
		for _, action := range []string{"decline", "accept"} {
			mcptest.Connect(t, link, f.server, &mcptest.Options{ClientOptions: mcp.ClientOptions{
				ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
					return &mcp.ElicitResult{Action: action, Content: ticked}, nil
				},
			}}).Call("act", `{}`)
		}
		log.want("end act input_required ask_to_tick pending", "end act rejected confirmation_declined RequireConfirm ask_to_tick decline",
			"end act input_required ask_to_tick pending", "start act ask_to_tick accept", "end act ask_to_tick accept")
		wantEqual(t, strings.Contains(log.text(), "SECRET"), false)
	}
}

func TestAuditRecordsShadowMode(t *testing.T) {
	f, log := newFixture(t), newAuditFile(t)
	mounts["raw"](f, idSchema, f.echo, guard.Audit(log, nil), guard.UnsafeShadow(hideTool("act"), guard.ValidateInput(nil)))
	f.connect(mcptest.New).OK("act", `{}`)
	log.want("start act", "end act")
	wantIn(t, log.text(), `"shadowed":[{"code":"unknown_tool","guard":"Hide"},{"code":"invalid_arguments","guard":"ValidateInput"}]`)
}

type sinkFunc func(audit.Record) error

func (s sinkFunc) Write(_ context.Context, record audit.Record) error { return s(record) }

func TestAuditFailsClosed(t *testing.T) {
	for name, fail := range map[string]func() error{
		"error":          func() error { return errors.New("CAUSE") },
		"panic":          func() error { panic("CAUSE") },
		"protocol error": func() error { return &jsonrpc.Error{Message: "CAUSE"} },
	} {
		t.Run(name, func(t *testing.T) {
			eachMount(t, func(t *testing.T, f *fixture, m mount) {
				var failing atomic.Value
				m(f, idSchema, f.echo, guard.Timeout(time.Minute), guard.Audit(sinkFunc(func(r audit.Record) error {
					if r.Phase == failing.Load() {
						return fail()
					}
					return nil
				}), nil))
				client := f.connect(mcptest.New)

				failing.Store(audit.PhaseStart)
				refusal := wantRefusal(t, client.Call("act", `{"id":1}`), guard.CodeGuardError, "could not record")
				wantEqual(t, refusal.Guard, "Audit")
				wantEqual(t, strings.Contains(refusal.Message, "CAUSE"), false)
				wantIn(t, f.log.String(), "CAUSE")
				f.wantRuns(0)

				// The tool has acted, and to say otherwise would invite a repeat.
				failing.Store(audit.PhaseEnd)
				client.OK("act", `{"id":1}`)
				wantIn(t, f.log.String(), "audit record not written")
				f.wantRuns(1)
			})
		})
	}
}

func TestAuditSetUp(t *testing.T) {
	for cause, g := range map[string]guard.Guard{
		"sink is nil":         guard.Audit(nil, nil),
		"the sink is nil":     guard.Audit((*audit.File)(nil), nil),
		"only a policy guard": guard.UnsafeShadow(guard.Audit(audit.Slog(nil), nil)),
	} {
		_, err := guard.Install(mcptest.NewServer(nil), g)
		wantIn(t, fmt.Sprint(err), cause)
	}
}

func BenchmarkAudit(b *testing.B) {
	log, err := audit.Open(filepath.Join(b.TempDir(), "audit.jsonl"), &audit.FileOptions{Key: []byte("key")})
	if err != nil {
		b.Fatal(err)
	}
	defer log.Close()
	var clients [2]*mcptest.Client
	for i, g := range []guard.Guard{guard.Audit(log, nil), guard.Chain()} {
		server := mcptest.NewServer(nil)
		server.AddTool(rawTool("act", idSchema), new(fixture).echo)
		if _, err := guard.Install(server, g); err != nil {
			b.Fatal(err)
		}
		clients[i] = mcptest.Connect(b, mcptest.New, server, nil)
	}
	benchpair.Compare(b, func() { clients[0].OK("act", `{"id":1}`) }, func() { clients[1].OK("act", `{"id":1}`) })
}
