package authz_test

import (
	"context"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/auth"

	"github.com/mcpguard/mcpguard/guard/policy"
	"github.com/mcpguard/mcpguard/internal/authz"
)

func TestVerdictNamesItsRule(t *testing.T) {
	read := []policy.Operation{policy.Read}
	p, err := authz.Remote(policy.Policy{
		Tools: map[string]policy.Tool{"get": {
			Capability: "db", Operation: policy.Read, Resources: []string{"db:{+table}"},
			Refuse:  []policy.Rule{{Argument: "table", Pattern: "tmp"}},
			Require: []policy.Rule{{Argument: "table", Pattern: "[a-z/]+"}},
		}},
		Scopes: map[string][]policy.Grant{
			"shop":   {{DenyResources: []string{"db:shop/keys", "db:shop/cards"}}, {Capabilities: []string{"db"}, Operations: read, Resources: []string{"db:shop/*"}}},
			"no-use": {{Capabilities: []string{"db"}, Operations: read, Resources: []string{"git:**"}}},
		},
		Lookup: func(_ context.Context, caller string, _ *auth.TokenInfo) ([]policy.Grant, error) {
			return map[string][]policy.Grant{"barred": {{DenyOperations: read}}}[caller], nil
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		caller, scope, tool, table string
		reason                     authz.Reason
		rule                       string
	}{
		{"ann", "shop", "get", "shop/orders", authz.Permitted, `Scopes["shop"][1]`},
		{"ann", "shop", "get", "shop/cards", authz.ResourceDenied, `Scopes["shop"][0].DenyResources[1]`},
		{"ann", "shop", "get", "hr/pay", authz.ResourceDenied, `Tools["get"].Resources[0]`},
		{"ann", "shop", "get", "shop/tmp", authz.ArgumentDenied, `Tools["get"].Refuse[0]`},
		{"ann", "shop", "get", "shop/1", authz.ArgumentDenied, `Tools["get"].Require[0]`},
		{"barred", "shop", "get", "shop/orders", authz.ToolHidden, "Lookup[0].DenyOperations"},
		{"ann", "no-use", "get", "shop/orders", authz.ToolHidden, `Tools["get"].Resources[0]`},
		{"ann", "other", "get", "shop/orders", authz.ToolHidden, ""},
		{"ann", "shop", "undeclared", "shop/orders", authz.ToolHidden, ""},
	} {
		grants, err := p.GrantsOf(t.Context(), c.caller, &auth.TokenInfo{Scopes: []string{c.scope}})
		if err != nil {
			t.Fatal(err)
		}
		permit, verdict := grants.Permit(c.tool)
		if permit != nil {
			verdict = permit.Check(map[string]any{"table": c.table})
		}
		if verdict.Reason != c.reason || verdict.Rule != c.rule {
			t.Errorf("%+v: got %+v", c, verdict)
		}
	}
}
