package guard_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/policy"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
	"github.com/mcpguard/mcpguard/internal/test/testenv"
)

// newLibrary returns a server with resources, one to a page, and the URIs that
// reach its handler for subscriptions.
func newLibrary(t *testing.T) (*fixture, chan string) {
	f, subscribed := newFixture(t), make(chan string, 10)
	f.server = mcptest.NewServer(&mcp.ServerOptions{
		PageSize:           1,
		SetCacheable:       func(_ context.Context, _ mcp.Request, c *mcp.Cacheable) { c.TTLMs = 60_000 },
		SubscribeHandler:   func(_ context.Context, req *mcp.SubscribeRequest) error { subscribed <- req.Params.URI; return nil },
		UnsubscribeHandler: func(context.Context, *mcp.UnsubscribeRequest) error { return nil },
		CompletionHandler: func(context.Context, *mcp.CompleteRequest) (*mcp.CompleteResult, error) {
			return &mcp.CompleteResult{Completion: mcp.CompletionResultDetails{Values: []string{"12", "13", "shop"}, Total: 3}}, nil
		},
	})
	read := func(_ context.Context, req *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		f.runs.Add(1)
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{Text: req.Params.URI}, {URI: "db:hr/pay", Text: "SECRET"}}}, nil
	}
	for _, uri := range []string{"db:hr/pay", "db:shop/12", "db:shop/13", "db:shop/14"} {
		f.server.AddResource(&mcp.Resource{Name: uri, URI: uri}, read)
	}
	for _, template := range []string{"db:hr/{id}", "db:shop/{+id}", "db:{schema}/{id}", "db:shop/13{?fields}", "mail://{id}"} {
		f.server.AddResourceTemplate(&mcp.ResourceTemplate{Name: template, URITemplate: template}, read)
	}
	return f, subscribed
}

func shopPolicy() policy.Policy {
	return policy.Policy{Grants: []policy.Grant{
		{Operations: []policy.Operation{policy.Read}, Resources: []string{"db:shop/**"}, DenyResources: []string{"db:shop/13"}},
		{Operations: []policy.Operation{policy.Write}, Resources: []string{"db:hr/**"}},
	}}
}

func namesIn[T any](t *testing.T, items iter.Seq2[*T, error], name func(*T) string) string {
	t.Helper()
	var names []string
	for item, err := range items {
		if err != nil {
			t.Fatal(err)
		}
		names = append(names, name(item))
	}
	return strings.Join(names, " ")
}

func resourceNames(t *testing.T, c *mcp.ClientSession) string {
	return namesIn(t, c.Resources(t.Context(), nil), func(r *mcp.Resource) string { return r.Name })
}

func readResource(t *testing.T, c *mcp.ClientSession, uri string) (string, error) {
	result, err := c.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: uri})
	if err != nil {
		return "", err
	}
	var texts []string
	for _, content := range result.Contents {
		texts = append(texts, content.Text)
	}
	return fmt.Sprintf("%s %s %d", strings.Join(texts, " "), result.CacheScope, result.TTLMs), nil
}

var deniedURIs = []string{"db:hr/pay", "db:shop/13", "db:shop/../hr/pay", "db:shop/%2e%2e/hr/pay", "db:shop/%313", "db:shop/13?x", "db:shop2/1"}

// wantOnlyShop checks what a client of a library sees under shopPolicy.
func wantOnlyShop(t *testing.T, c *mcp.ClientSession) {
	t.Helper()
	wantEqual(t, resourceNames(t, c), "db:shop/12 db:shop/14")
	wantEqual(t, namesIn(t, c.ResourceTemplates(t.Context(), nil), func(r *mcp.ResourceTemplate) string { return r.Name }), "db:shop/{+id} db:{schema}/{id}")
	text, err := readResource(t, c, "db:shop/12")
	wantEqual(t, fmt.Sprint(text, err), "db:shop/12 private 0<nil>")
	for _, completion := range [][4]string{
		{"db:shop/{+id}", "id", "", "[12 shop]"}, {"db:hr/{id}", "id", "", "[]"}, {"db:{schema}/{id}", "schema", "", "[shop]"},
		{"db:{schema}/{id}", "id", "shop", "[12 shop]"}, {"db:{schema}/{id}", "id", "hr", "[]"}, {"db:{other}/{id}", "id", "", "[]"}, {"db:shop{/id}", "id", "", "[]"},
		{"db:shop/{id}{?fields}", "id", "", "[12 shop]"}, {"db:shop/{id}?fields={fields}", "id", "", "[12 shop]"}, {"db:shop/{id}{/part*}", "id", "", "[12 shop]"},
	} {
		result, err := c.Complete(t.Context(), &mcp.CompleteParams{
			Ref:      &mcp.CompleteReference{Type: "ref/resource", URI: completion[0]},
			Argument: mcp.CompleteParamsArgument{Name: completion[1]},
			Context:  &mcp.CompleteContext{Arguments: map[string]string{"schema": completion[2]}},
		})
		if err != nil || fmt.Sprint(result.Completion.Values) != completion[3] || result.Completion.Total != 0 {
			t.Errorf("%q: got %+v and %v", completion, result, err)
		}
	}
}

func TestDeniedResourcesDoNotExist(t *testing.T) {
	mcptest.Each(t, func(t *testing.T, link mcptest.Link) {
		f, _ := newLibrary(t)
		f.install(guard.Authorize(shopPolicy()))
		c := f.connect(link).ClientSession
		for _, uri := range deniedURIs {
			_, err := readResource(t, c, uri)
			got, _ := errors.AsType[*jsonrpc.Error](err)
			wantEqual(t, fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", mcp.ResourceNotFoundError(uri)))
		}
		f.wantRuns(0)
		wantOnlyShop(t, c)

		resources, err := c.ListResources(t.Context(), nil)
		if err != nil || resources.NextCursor != "" || resources.Cacheable != (mcp.Cacheable{CacheScope: "private"}) {
			t.Errorf("got %+v and %v, want one private page", resources, err)
		}
		templates, err := c.ListResourceTemplates(t.Context(), nil)
		if err != nil || templates.NextCursor != "" || templates.Cacheable != (mcp.Cacheable{CacheScope: "private"}) {
			t.Errorf("got %+v and %v, want one private page", templates, err)
		}
		_, err = c.ListResources(t.Context(), &mcp.ListResourcesParams{Cursor: "x"})
		wantIn(t, fmt.Sprint(err), "one page")
	})
}

func TestDeniedResourcesCannotBeWatched(t *testing.T) {
	for _, link := range []mcptest.Link{mcptest.Old, mcptest.New} {
		f, subscribed := newLibrary(t)
		f.install(guard.Authorize(shopPolicy()))
		client := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil)
		// The SDK's client listens for one resource at a time; the protocol allows a mix.
		client.AddSendingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
			return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
				if p, ok := req.GetParams().(*mcp.SubscriptionsListenParams); ok {
					p.Notifications.ResourceSubscriptions = append([]string{"db:hr/pay"}, p.Notifications.ResourceSubscriptions...)
				}
				return next(ctx, method, req)
			}
		})
		c := connectClient(t, client, f.server, link)
		if err := c.Subscribe(t.Context(), &mcp.SubscribeParams{URI: "db:shop/13"}); link == mcptest.Old {
			wantIn(t, fmt.Sprint(err), "Resource not found")
		}
		wantEqual(t, c.Subscribe(t.Context(), &mcp.SubscribeParams{URI: "db:shop/12"}), nil)
		wantEqual(t, <-subscribed, "db:shop/12")
	}
}

func TestResourceHandlersGetTheFiles(t *testing.T) {
	f, root := newFixture(t), docsRoot(t)
	testenv.Symlink(t, "private/c.txt", filepath.Join(root, "link"))
	f.server.AddResourceTemplate(&mcp.ResourceTemplate{Name: "files", URITemplate: "file:///{+path}"}, func(ctx context.Context, _ *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		f.runs.Add(1)
		names, err := fs.Glob(guard.FSFrom(ctx), "*")
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{Text: fmt.Sprint(names)}}}, err
	})
	f.install(guard.Authorize(docsPolicy(root, reading())))
	c := f.connect(mcptest.New).ClientSession
	uri := "file:///" + strings.TrimPrefix((&url.URL{Path: filepath.ToSlash(root)}).EscapedPath(), "/")
	for _, rest := range []string{"/link", "/private/c.txt", "2/d.txt", "/%2e%2e/docs2/d.txt"} {
		_, err := readResource(t, c, uri+rest)
		wantIn(t, fmt.Sprint(err), "Resource not found")
	}
	f.wantRuns(0)
	text, _ := readResource(t, c, uri+"/a.txt")
	wantIn(t, text, "[a.txt sub]")
	wantEqual(t, namesIn(t, c.ResourceTemplates(t.Context(), nil), func(r *mcp.ResourceTemplate) string { return r.Name }), "files")
}

func TestResourcesFailClosed(t *testing.T) {
	down := shopPolicy()
	down.Lookup = func(context.Context, string, *auth.TokenInfo) ([]policy.Grant, error) {
		return nil, &guard.Refusal{Message: "the directory is down"}
	}
	noReading := shopPolicy()
	noReading.Scopes = map[string][]policy.Grant{"blind": {{DenyOperations: []policy.Operation{policy.Read}}}}
	for _, c := range []struct {
		guard            guard.Guard
		token, sent, log string
	}{
		{guard.Authorize(down), "u", "cannot check access", "the directory is down"},
		{guard.Authorize(policy.Policy{Root: "none"}), "u", "cannot check access", "Root"},
		{guard.Authorize(shopPolicy()), ":no-subject", "cannot tell who", "no name"},
		{guard.Authorize(noReading), "u:blind", "Resource not found", ""},
		{guard.Chain(guard.Authorize(shopPolicy()), guard.Authorize(policy.Policy{})), "u", "Resource not found", ""},
	} {
		f, _ := newLibrary(t)
		_, _ = guard.Install(f.server, f.logged([]guard.Guard{c.guard}))
		_, err := readResource(t, mcptest.Connect(t, mcptest.HTTP, f.server, &mcptest.Options{Token: c.token}).ClientSession, "db:shop/12")
		wantIn(t, fmt.Sprint(err), c.sent)
		wantIn(t, f.log.String(), c.log)
		f.wantRuns(0)
	}
}

func TestResourcesOutsideAnEnforcedPolicy(t *testing.T) {
	down := policy.Policy{Lookup: func(context.Context, string, *auth.TokenInfo) ([]policy.Grant, error) { panic("in Lookup") }}
	for log, g := range map[string]guard.Guard{
		`"resource would be refused" guard=Authorize caller=(anonymous) uri=db:hr/pay`: guard.UnsafeShadow(guard.Authorize(shopPolicy())),
		"in Lookup": guard.UnsafeShadow(guard.Authorize(down)),
		"":          guard.Chain(guard.For("act", guard.Authorize(shopPolicy())), guard.Resources()),
	} {
		f, _ := newLibrary(t)
		f.install(g)
		c := f.connect(mcptest.New).ClientSession
		wantEqual(t, resourceNames(t, c), "db:hr/pay db:shop/12 db:shop/13 db:shop/14")
		text, _ := readResource(t, c, "db:hr/pay")
		wantIn(t, text, "SECRET")
		wantIn(t, f.log.String(), log)
	}
}
