package guard_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/policy"
)

type document struct {
	Path string `json:"path"`
}

func readDocument(ctx context.Context, _ *mcp.CallToolRequest, in document) (*mcp.CallToolResult, any, error) {
	files := guard.FSFrom(ctx)
	name, err := files.Name(in.Path)
	if err != nil {
		return nil, nil, err
	}
	data, err := fs.ReadFile(files, name)
	return say("%s", data), nil, err
}

func ExampleAuthorize() {
	ctx := context.Background()
	server := mcp.NewServer(&mcp.Implementation{Name: "docs"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "read_file"}, readDocument)

	_, err := guard.Protect(ctx, server, guard.Authorize(policy.Policy{
		Root: "testdata/docs",
		Tools: map[string]policy.Tool{
			"read_file": {Capability: "file:read", Operation: policy.Read, Resources: []string{"file:{path}"}},
		},
		Grants: []policy.Grant{{
			Capabilities:  []string{"file:read"},
			Operations:    []policy.Operation{policy.Read},
			Resources:     []string{"file:**"},
			DenyResources: []string{"file:private"},
		}},
	}))
	if err != nil {
		log.Fatal(err)
	}

	model(server, "read_file", `{"path": "private/pay.txt"}`)
	model(server, "read_file", `{"path": "hello.txt"}`)
	// Output:
	// refused: resource_denied
	// Hello.
}

func ExampleAuthorizeClient() {
	p := policy.Policy{
		Tools: map[string]policy.Tool{
			"delete_order": {Capability: "orders", Operation: policy.Delete, Resources: []string{"shop:orders/{id}"}},
		},
		Grants: []policy.Grant{{
			Capabilities: []string{"orders"},
			Operations:   []policy.Operation{policy.Delete},
			Resources:    []string{"shop:orders/7"},
		}},
	}
	client := mcp.NewClient(&mcp.Implementation{Name: "agent"}, nil)
	if err := guard.AuthorizeClient(client, p); err != nil {
		log.Fatal(err)
	}

	ctx := context.Background()
	clientEnd, serverEnd := mcp.NewInMemoryTransports()
	check(newShop().Connect(ctx, serverEnd, nil))
	session := check(client.Connect(ctx, clientEnd, nil))
	defer session.Close()
	for _, id := range []int{7, 8} {
		_, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "delete_order", Arguments: order{id}})
		if refusal, ok := errors.AsType[*guard.Refusal](err); ok {
			fmt.Println(id, refusal.Code)
		} else {
			fmt.Println(id, err)
		}
	}
	// Output:
	// 7 <nil>
	// 8 resource_denied
}
