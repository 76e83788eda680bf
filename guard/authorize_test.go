package guard_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/policy"
	"github.com/mcpguard/mcpguard/internal/mcp/trail"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
	"github.com/mcpguard/mcpguard/internal/test/testenv"
)

const pathSchema = `{"type":"object","properties":{"path":{"type":"string"}}}`

func docsRoot(t *testing.T) string {
	root := filepath.Join(t.TempDir(), "docs")
	testenv.Files(t, root, map[string]string{"a.txt": "a", "sub/b.txt": "b", "private/c.txt": "SECRET", "../docs2/d.txt": "SECRET"})
	return root
}

func reading(resources ...string) policy.Tool {
	return policy.Tool{Capability: "file:read", Operation: policy.Read, Resources: resources}
}

func mayRead(resources ...string) policy.Grant {
	return policy.Grant{Capabilities: []string{"file:read"}, Operations: []policy.Operation{policy.Read}, Resources: resources}
}

// docsPolicy declares the tool "act", and permits all of root but "private", and some other resources.
func docsPolicy(root string, act policy.Tool) policy.Policy {
	return policy.Policy{
		Root:   root,
		Tools:  map[string]policy.Tool{"act": act},
		Grants: []policy.Grant{mayRead("file:**", "db:shop/**", "https://x.test/**"), {DenyResources: []string{"file:private", "db:shop/13"}}},
	}
}

func pathArgument(path string) string {
	data, _ := json.Marshal(map[string]string{"path": path})
	return string(data)
}

// walk is a handler that lists the files it can see.
func (f *fixture) walk(ctx context.Context, _ *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	f.runs.Add(1)
	var files []string
	err := fs.WalkDir(guard.FSFrom(ctx), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files = append(files, name)
		}
		return err
	})
	return textResult(strings.Join(files, " ")), err
}

func TestAuthorizeJudgesPaths(t *testing.T) {
	root := docsRoot(t)
	testenv.Symlink(t, "private/c.txt", filepath.Join(root, "to-denied"))
	testenv.Symlink(t, "../docs2", filepath.Join(root, "out"))
	everywhere(t, func(t *testing.T, f *fixture, m mount, link mcptest.Link) {
		m(f, pathSchema, f.walk, guard.Authorize(docsPolicy(root, reading("file:{path}"))))
		c := f.connect(link)
		for _, path := range []string{"private/c.txt", "PRIVATE/c.txt", "../docs2/d.txt", root + "2/d.txt", filepath.Dir(root), "to-denied", "out/d.txt", "out/new", ""} {
			r := wantRefusal(t, c.Call("act", pathArgument(path)), guard.CodeResourceDenied, `"path"`)
			if wantEqual(t, r.Guard, "Authorize"); path != "" && strings.Contains(r.Message, path) {
				t.Errorf("the refusal quotes the value: %s", r.Message)
			}
		}
		f.wantRuns(0)
		for _, path := range []string{"a.txt", filepath.Join(root, "sub", "b.txt"), "new/file"} {
			wantEqual(t, c.OK("act", pathArgument(path)), "a.txt sub/b.txt")
		}
	})
}

// argumentCases hold in a server and in a client. The tool's schema declares nothing.
var argumentCases = []struct {
	tool  policy.Tool
	calls map[string]guard.Code // "" passes
}{
	{reading("file:{path}"), map[string]guard.Code{
		`{"path":"a.txt"}`: "", `{"path":"private/c.txt"}`: guard.CodeResourceDenied, `{"path":"/etc/hosts"}`: guard.CodeResourceDenied,
		`{}`: guard.CodeInvalidArguments, `null`: guard.CodeInvalidArguments, `{"path":null}`: guard.CodeInvalidArguments,
		`{"path":7}`: guard.CodeInvalidArguments, `{"path":["private"]}`: guard.CodeInvalidArguments,
		`{"PATH":"private"}`: guard.CodeMalformedArguments, `{"path":"a.txt","Path":"private"}`: guard.CodeMalformedArguments,
		`{"path":"private","path":"a.txt"}`: guard.CodeMalformedArguments, `["private"]`: guard.CodeMalformedArguments,
	}},
	{reading("file:{job.edits[].path}"), map[string]guard.Code{
		`{"job":{"edits":[{"path":"a.txt"},{"path":"sub"}]}}`:     "",
		`{"job":{"edits":[{"path":"a.txt"},{"path":"private"}]}}`: guard.CodeResourceDenied,
		`{"job":{"edits":[{"path":"a.txt"},{}]}}`:                 guard.CodeInvalidArguments,
		`{"job":{"edits":[]}}`:                                    guard.CodeInvalidArguments,
		`{"job":{"edits":{"path":"private"}}}`:                    guard.CodeInvalidArguments,
		`{"job":"{\"edits\":[]}"}`:                                guard.CodeInvalidArguments,
		`{"job":{"edits":[{"path":"a.txt"}],"editſ":[]}}`:         guard.CodeMalformedArguments,
		`{"job":{"edits":[{"path":"a.txt","PATH":"private"}]}}`:   guard.CodeMalformedArguments,
	}},
	{reading("file:{from}", "file:{copies[]?}"), map[string]guard.Code{
		`{"from":"a.txt"}`: "", `{"from":"a.txt","copies":null}`: "", `{"from":"a.txt","copies":[]}`: "",
		`{"from":"a.txt","copies":[null,"private"]}`: guard.CodeResourceDenied, `{"from":"a.txt","Copies":["private"]}`: guard.CodeMalformedArguments,
	}},
	{reading("file:{dir}/**"), map[string]guard.Code{`{"dir":"sub"}`: "", `{"dir":"."}`: guard.CodeResourceDenied}},
	{reading("{url}"), map[string]guard.Code{
		`{"url":"https://x.test/a"}`: "", `{"url":"https://x.test.y.test/a"}`: guard.CodeResourceDenied, `{"url":"file:///etc/hosts"}`: guard.CodeResourceDenied,
	}},
	{reading("db:{schema}/{id}"), map[string]guard.Code{
		`{"schema":"shop","id":12}`: "", `{"schema":"shop","id":"a"}`: "", `{"schema":"hr","id":12}`: guard.CodeResourceDenied,
		`{"schema":"shop","id":1.3e1}`: guard.CodeResourceDenied, `{"schema":"shop","id":"../hr"}`: guard.CodeResourceDenied,
		`{"schema":"shop","id":13.5}`: guard.CodeInvalidArguments, `{"schema":"shop","id":true}`: guard.CodeInvalidArguments,
	}},
	{policy.Tool{Capability: "file:read", Operation: policy.Read, Refuse: []policy.Rule{
		{Argument: "query", Pattern: `(?i)password|^4111`},
		{Argument: "options.force", Func: func(v any) bool { return v != false }},
		{Argument: "crash", Func: func(any) bool { panic("in a rule") }},
	}}, map[string]guard.Code{
		`{}`: "", `{"query":["invoice",null,{"a":1}],"options":{"force":false}}`: "",
		`{"query":"my Pass\u0077ord"}`: guard.CodeArgumentDenied, `{"query":[{"a":"password"}]}`: guard.CodeArgumentDenied,
		`{"query":{"password":1}}`: guard.CodeArgumentDenied, `{"query":41111}`: guard.CodeArgumentDenied, `{"QUERY":"password"}`: guard.CodeMalformedArguments,
		`{"options":{"force":true}}`: guard.CodeArgumentDenied, `{"options":[{"force":true}]}`: guard.CodeInvalidArguments, `{"crash":1}`: guard.CodeGuardError,
	}},
}

// eachArgumentCase checks the code that connect's function gives for each call,
// and that the handler runs only without one.
func eachArgumentCase(t *testing.T, connect func(*fixture, policy.Policy) func(arguments string) *guard.Refusal) {
	root := docsRoot(t)
	for _, c := range argumentCases {
		f := newFixture(t, "act")
		call := connect(f, docsPolicy(root, c.tool))
		for arguments, want := range c.calls {
			var got guard.Code
			if r := call(arguments); r != nil {
				got = r.Code
			}
			if ran := f.runs.Swap(0) > 0; got != want || ran != (want == "") {
				t.Errorf("%s: got the code %q, want %q; the handler ran: %t", arguments, got, want, ran)
			}
		}
	}
}

func TestAuthorizeFindsArguments(t *testing.T) {
	eachArgumentCase(t, func(f *fixture, p policy.Policy) func(string) *guard.Refusal {
		f.install(guard.Authorize(p))
		c := f.connect(mcptest.New)
		return func(arguments string) *guard.Refusal { return guard.RefusalOf(c.Call("act", arguments)) }
	})
}

func TestAuthorizeBoundsTheResourcesOfACall(t *testing.T) {
	f := newFixture(t, "act")
	f.install(guard.Authorize(docsPolicy(t.TempDir(), reading("db:shop/{ids[]}"))))
	client, ids := f.connect(mcptest.New), strings.Repeat("12,", 9_999)+"12"
	wantRefusal(t, client.Call("act", `{"ids":[12,`+ids+`]}`), guard.CodeArgumentsTooLarge, "10000")
	f.wantRuns(0)
	client.OK("act", `{"ids":[`+ids+`]}`)
}

func TestAuthorizeJudgesDefaults(t *testing.T) {
	eachMount(t, func(t *testing.T, f *fixture, m mount) {
		m(f, `{"type":"object","properties":{"path":{"default":"private"}}}`, f.echo, guard.Authorize(docsPolicy(docsRoot(t), reading("file:{path?}"))))
		wantRefusal(t, f.connect(mcptest.New).Call("act", `{}`), guard.CodeResourceDenied)
		f.wantRuns(0)
	})
}

func TestGrantsDecideWhichToolsExist(t *testing.T) {
	files := []string{"file:read", "file:write"}
	all := []policy.Operation{policy.Read, policy.Write, policy.Delete}
	p := policy.Policy{
		Root: docsRoot(t),
		Tools: map[string]policy.Tool{
			"read": reading("file:{path}"), "orders": reading("db:shop/orders"), "dump": reading("db:shop/**"),
			"write":  {Capability: "file:write", Operation: policy.Write, Resources: []string{"file:{path}"}},
			"delete": {Capability: "file:write", Operation: policy.Delete},
		},
		Scopes: map[string][]policy.Grant{
			"reader":    {mayRead("file:**")},
			"orders":    {mayRead("db:shop/orders")},
			"writer":    {{Capabilities: files[1:], Operations: all[1:2], Resources: []string{"file:sub/**"}}},
			"admin":     {{Capabilities: files, Operations: all, Resources: []string{"file:**", "db:**"}}},
			"wrong":     {{Capabilities: files[:1], Operations: all[1:], Resources: []string{"file:**"}}},
			"one":       {{Capabilities: files, Operations: all, Tools: []string{"delete"}, Resources: []string{"file:**"}}},
			"none":      {{Capabilities: files, Operations: all, Tools: []string{}}},
			"info":      {{Capabilities: files, Operations: all, Tools: []string{"read"}, Resources: []string{"file:**"}}},
			"probation": {{DenyOperations: all[2:], DenyResources: []string{"db:shop/users"}}},
		},
	}
	for _, link := range []mcptest.Link{mcptest.HTTP, {Transport: mcptest.Stateful, Protocol: mcptest.Old.Protocol}} {
		tools := []string{"read", "orders", "dump", "write", "delete", "undeclared"}
		f := newFixture(t, tools...)
		f.install(guard.Authorize(p))
		as := func(token string) *mcptest.Client {
			return mcptest.Connect(t, link, f.server, &mcptest.Options{Token: token})
		}
		for token, want := range map[string]string{
			"": "", "u:other": "", "u:reader": "read", "u:orders": "orders", "u:wrong": "", "u:one": "delete", "u:none": "",
			"u:admin": "delete dump orders read write", "u:admin,probation": "orders read write", "u:probation,admin": "orders read write",
		} {
			c := as(token)
			wantEqual(t, token+" sees "+c.Names(), token+" sees "+want)
			for _, tool := range tools {
				if !strings.Contains(want, tool) {
					c.Unknown(tool)
				}
			}
		}
		// Neither grant for all files lends them to this tool.
		c := as("u:reader,writer,info")
		wantRefusal(t, c.Call("write", pathArgument("a.txt")), guard.CodeResourceDenied)
		f.wantRuns(0)
		c.OK("write", pathArgument("sub/b.txt"))
		c.OK("read", pathArgument("a.txt"))
		if list, err := c.ListTools(t.Context(), nil); err != nil || list.CacheScope != "private" {
			t.Errorf("got %+v and %v, want a private list", list, err)
		}
	}
}

func TestLookup(t *testing.T) {
	f := newFixture(t, "act", "other")
	var lookups atomic.Int64
	f.install(guard.Authorize(policy.Policy{
		Root:   docsRoot(t),
		Tools:  map[string]policy.Tool{"act": reading("file:{path}"), "other": reading()},
		Grants: []policy.Grant{mayRead()},
		Lookup: func(_ context.Context, caller string, token *auth.TokenInfo) ([]policy.Grant, error) {
			lookups.Add(1)
			switch caller {
			case "down":
				return nil, errors.New("the directory is down")
			case "crash":
				panic("in Lookup")
			case "faulty":
				return []policy.Grant{{DenyResources: []string{"private"}}}, nil
			}
			return []policy.Grant{mayRead("file:" + token.Scopes[0] + "/**")}, nil
		},
	}))
	as := func(token string) *mcptest.Client {
		return mcptest.Connect(t, mcptest.HTTP, f.server, &mcptest.Options{Token: token})
	}
	c := as("u:sub")
	wantEqual(t, c.Names(), "act other")
	wantRefusal(t, c.Call("act", pathArgument("a.txt")), guard.CodeResourceDenied)
	c.OK("act", pathArgument("sub/b.txt"))
	wantEqual(t, lookups.Load(), 3)
	for caller, cause := range map[string]string{"down": "the directory is down", "crash": "in Lookup", "faulty": "scheme"} {
		c := as(caller)
		wantEqual(t, c.Names(), "")
		c.Unknown("other")
		wantIn(t, f.log.String(), cause)
	}
	f.wantRuns(1)
}

func TestFilteredToolsNeedOnlyPartOfTheirScope(t *testing.T) {
	root := docsRoot(t)
	filtered := func(resource string) policy.Tool {
		tool := reading(resource)
		tool.Filtered = true
		return tool
	}
	for _, c := range []struct {
		tool policy.Tool
		want string // "" if the tool is hidden
	}{
		{reading("file:**"), ""}, {filtered("file:**"), "a.txt sub/b.txt"}, {filtered("file:{path}/**"), "a.txt sub/b.txt"},
		{reading("file:sub/**"), "sub/b.txt"}, {reading("file:sub/**", "file:{path}"), "a.txt sub/b.txt"},
		{filtered("file:private/**"), ""}, {filtered("db:shop/**"), ""},
	} {
		f := newFixture(t)
		mounts["raw"](f, pathSchema, f.walk, guard.Authorize(docsPolicy(root, c.tool)))
		if client := f.connect(mcptest.New); c.want == "" {
			client.Unknown("act")
		} else {
			wantEqual(t, client.OK("act", pathArgument(".")), c.want)
		}
	}
}

func TestLinkSwappedInAfterTheCheck(t *testing.T) {
	for _, target := range []string{"private/c.txt", "../docs2/d.txt"} {
		f, root := newFixture(t), docsRoot(t)
		testenv.Symlink(t, target, filepath.Join(root, "link"))
		mounts["raw"](f, pathSchema, func(ctx context.Context, _ *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			files := guard.FSFrom(ctx)
			name, _ := files.Name(filepath.Join(root, "a.txt"))
			before, _ := fs.ReadFile(files, name)
			swap := os.Rename(filepath.Join(root, "link"), filepath.Join(root, "a.txt"))
			after, err := fs.ReadFile(files, name)
			return textResult(fmt.Sprintf("%s,%s,%v", before, after, err)), swap
		}, guard.Authorize(docsPolicy(root, reading("file:{path}"))))
		wantEqual(t, f.connect(mcptest.New).OK("act", pathArgument("a.txt")), "a,,open a.txt: file does not exist")
	}
}

func TestRootIsFollowedOnEachRequest(t *testing.T) {
	f, dir := newFixture(t), filepath.Dir(docsRoot(t))
	current := filepath.Join(dir, "my [root] 100%")
	testenv.Symlink(t, "docs", current)
	mounts["raw"](f, pathSchema, f.walk, guard.Authorize(docsPolicy(current, reading("file:{path}"))))
	c := f.connect(mcptest.New)
	wantEqual(t, c.OK("act", pathArgument(filepath.Join(current, "a.txt"))), "a.txt sub/b.txt")
	if err := os.Remove(current); err != nil {
		t.Fatal(err)
	}
	c.Unknown("act")
	testenv.Symlink(t, "docs2", current)
	wantEqual(t, c.OK("act", pathArgument("d.txt")), "d.txt")
}

func TestRootIsWhereTheSystemFindsIt(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip(`Windows resolves ".." as text`)
	}
	dir, home := filepath.Dir(docsRoot(t)), t.TempDir()
	testenv.Files(t, home, map[string]string{"current/other.txt": "SECRET"})
	testenv.Symlink(t, filepath.Join(dir, "docs2"), filepath.Join(home, "work"))
	t.Chdir(filepath.Join(home, "work"))
	for _, root := range []string{"../current", home + "/work/../current"} {
		f, current := newFixture(t), filepath.Join(dir, "current")
		testenv.Symlink(t, "docs", current)
		mounts["raw"](f, pathSchema, f.walk, guard.Authorize(docsPolicy(root, reading())))
		c := f.connect(mcptest.New)
		wantEqual(t, c.OK("act", `{}`), "a.txt sub/b.txt")

		// A link after the ".." is still followed anew.
		testenv.Symlink(t, "docs2", current+".new")
		wantEqual(t, os.Rename(current+".new", current), nil)
		wantEqual(t, c.OK("act", `{}`), "d.txt")
		wantEqual(t, os.Remove(current), nil)
	}
}

func TestShadowedPolicyChangesNothing(t *testing.T) {
	root := docsRoot(t)
	eachMount(t, func(t *testing.T, f *fixture, m mount) {
		p := docsPolicy(root, reading("file:{path}"))
		var denied atomic.Bool
		p.Lookup = func(context.Context, string, *auth.TokenInfo) ([]policy.Grant, error) {
			if denied.Load() {
				return nil, errors.New("down")
			}
			return nil, nil
		}
		shadowed := make(chan string, 1)
		m(f, pathSchema, f.walk, guard.UnsafeShadow(guard.Authorize(p)), guard.Observe("test", func(ctx context.Context, _ *guard.Call) (context.Context, func(guard.Outcome), error) {
			return ctx, func(o guard.Outcome) {
				codes := ""
				for _, r := range o.Shadowed {
					codes += string(r.Code)
				}
				shadowed <- codes
			}, nil
		}))
		c := f.connect(mcptest.New)
		for _, step := range [][2]string{{"a.txt", ""}, {"private/c.txt", "resource_denied"}, {"a.txt", "unknown_tool"}} {
			denied.Store(step[1] == "unknown_tool")
			wantEqual(t, c.OK("act", pathArgument(step[0])), "a.txt private/c.txt sub/b.txt")
			wantEqual(t, <-shadowed, step[1])
		}
	})
}

func TestStackedPoliciesNeverWidenTheFiles(t *testing.T) {
	root := docsRoot(t)
	wide := guard.Authorize(docsPolicy(root, reading()))
	narrow := guard.Authorize(policy.Policy{Root: root, Tools: map[string]policy.Tool{"act": reading()}, Grants: []policy.Grant{mayRead("file:*/**/*.txt")}})
	for _, c := range []struct {
		guards []guard.Guard
		want   string
	}{
		{[]guard.Guard{wide, narrow}, "sub/b.txt"},
		{[]guard.Guard{wide, guard.UnsafeShadow(narrow)}, "a.txt sub/b.txt"},
		{[]guard.Guard{guard.UnsafeShadow(narrow), wide}, "a.txt sub/b.txt"},
		{nil, "stat .: file does not exist"},
	} {
		f := newFixture(t)
		mounts["raw"](f, pathSchema, f.walk, c.guards...)
		wantEqual(t, mcptest.Text(f.connect(mcptest.New).Call("act", `{}`)), c.want)
	}
}

func TestAuthorizeNotesTheCapability(t *testing.T) {
	f, g := newFixture(t), guard.Authorize(docsPolicy(docsRoot(t), reading()))
	mounts["raw"](f, pathSchema, func(ctx context.Context, _ *mcp.CallToolRequest) (result *mcp.CallToolResult, _ error) {
		trail.Note(ctx, func(f *trail.Facts) { result = textResult(fmt.Sprint(f.Capabilities)) })
		return result, nil
	}, g, g)
	wantEqual(t, f.connect(mcptest.New).OK("act", `{}`), "[file:read]")
}

func TestPolicyIsCopied(t *testing.T) {
	f, p := newFixture(t, "act"), docsPolicy(docsRoot(t), reading())
	f.install(guard.Authorize(p))
	p.Grants[0].Capabilities[0], p.Grants[0].Operations[0] = "other", "other"
	clear(p.Tools)
	f.connect(mcptest.New).OK("act", `{}`)
}

func TestPolicyMistakesFailTheSetUp(t *testing.T) {
	root := docsRoot(t)
	tool := func(t policy.Tool) policy.Policy { return docsPolicy(root, t) }
	rule := func(r policy.Rule) policy.Policy {
		return tool(policy.Tool{Capability: "file:read", Operation: policy.Read, Refuse: []policy.Rule{r}})
	}
	grant := func(g policy.Grant) policy.Policy {
		p := tool(reading())
		p.Scopes = map[string][]policy.Grant{"s": {g}}
		return p
	}
	for _, c := range []struct {
		policy policy.Policy
		cause  string
	}{
		{policy.Policy{Root: filepath.Join(root, "none")}, "none"},
		{policy.Policy{Root: filepath.Join(root, "a.txt")}, "not a directory"},
		{policy.Policy{Scopes: map[string][]policy.Grant{"a b": nil}}, "not one OAuth scope"},
		{docsPolicy("", reading()), "there is no Root"},
		{tool(policy.Tool{Capability: "file:read"}), `tool "act": it needs a capability and an operation`},
		{tool(reading("path")), "scheme"},
		{tool(reading("file:/elsewhere/**")), "outside Root"},
		{tool(reading("file:{a..b}")), "does not name an argument"},
		{tool(reading("db:{a[]}/{b}")), "only one"},
		{tool(reading("db:{a}/{b?}")), "only one"},
		{rule(policy.Rule{Pattern: "a"}), "does not name an argument"},
		{rule(policy.Rule{Argument: "a"}), "either a Pattern or a Func"},
		{rule(policy.Rule{Argument: "a", Pattern: "("}), "missing closing"},
		{grant(mayRead("file:**.md")), `Scopes["s"][0]: pattern "file:**.md"`},
		{grant(mayRead("file:/elsewhere/**")), "outside Root"},
		{grant(policy.Grant{DenyResources: []string{"file:/elsewhere"}}), "outside Root"},
		{grant(policy.Grant{Capabilities: []string{"file:read"}}), "no Operations"},
		{grant(policy.Grant{Capabilities: []string{"file:reed"}, Operations: []policy.Operation{policy.Read}}), `"file:reed"`},
		{grant(policy.Grant{DenyOperations: []policy.Operation{"Delete"}}), `"Delete"`},
		{grant(policy.Grant{Tools: []string{"atc"}}), `"atc"`},
	} {
		f := newFixture(t, "act")
		_, err := guard.Install(f.server, f.logged([]guard.Guard{guard.Authorize(c.policy)}))
		wantIn(t, fmt.Sprint(err), "Authorize", c.cause)
		wantRefusal(t, f.connect(mcptest.New).Call("act", `{}`), guard.CodeGuardError)
	}
	_, err := guard.Install(newFixture(t).server, guard.RequireConfirm(confirm.AskToTick(), confirm.ShowArguments, nil), guard.Authorize(policy.Policy{}))
	wantIn(t, fmt.Sprint(err), "list Authorize before RequireConfirm")
}

func TestCheckComparesThePolicyWithTheTools(t *testing.T) {
	const schema = `{"type":"object","properties":{"edits":{"items":{"$ref":"#/$defs/edit"}}},"$defs":{"edit":{"properties":{"path":{}}}}}`
	root := docsRoot(t)
	check := func(tool policy.Tool) (string, error) {
		f, p := newFixture(t, "undeclared"), docsPolicy(root, tool)
		p.Tools["Undeclared"] = reading()
		f.server.AddTool(rawTool("act", schema), f.echo)
		err := f.install(guard.Authorize(p)).Check(t.Context())
		return f.log.String(), err
	}
	log, err := check(reading("file:{edits[].path}"))
	wantEqual(t, err, nil)
	wantIn(t, log, "likely a typo", "tool=Undeclared")

	mistaken := reading("file:{edits.path}", "file:{edits[].Path}")
	mistaken.Refuse = []policy.Rule{{Argument: "query", Pattern: "a"}}
	_, err = check(mistaken)
	wantIn(t, fmt.Sprint(err), `tool "act"`, `["edits.path" "edits[].Path" "query"]`)

	defer func() { wantIn(t, fmt.Sprint(recover()), `"edits.path"`) }()
	guard.Tool(rawTool("act", schema), newFixture(t).echo, guard.Authorize(docsPolicy(root, mistaken)))
}
