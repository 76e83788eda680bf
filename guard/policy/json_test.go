package policy_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/policy"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

func readBack(t *testing.T, from any, into *policy.Policy) {
	t.Helper()
	data, err := json.Marshal(from)
	if err = errors.Join(err, json.Unmarshal(data, into)); err != nil {
		t.Fatal(err)
	}
}

// wantSetUp looks for part in the set-up errors of a server and of a client.
func wantSetUp(t *testing.T, p policy.Policy, part string) {
	t.Helper()
	_, inServer := guard.Install(mcptest.NewServer(nil), guard.Authorize(p))
	inClient := guard.AuthorizeClient(mcp.NewClient(&mcp.Implementation{Name: "agent"}, nil), p)
	for _, err := range []error{inServer, inClient} {
		if !strings.Contains(fmt.Sprint(err), part) {
			t.Errorf("got %v, want %s", err, part)
		}
	}
}

func TestLostLookupIsASetUpError(t *testing.T) {
	lookup := func(context.Context, string, *auth.TokenInfo) ([]policy.Grant, error) {
		return []policy.Grant{{DenyOperations: []policy.Operation{policy.Delete}}}, nil
	}
	var once, twice policy.Policy
	readBack(t, policy.Policy{Lookup: lookup}, &once)
	wantSetUp(t, once, "had a Lookup")
	readBack(t, &once, &twice)
	wantSetUp(t, twice, "had a Lookup")

	twice.Lookup = lookup
	wantSetUp(t, twice, "<nil>")
	setBefore := policy.Policy{Lookup: lookup}
	readBack(t, once, &setBefore)
	wantSetUp(t, setBefore, "<nil>")
}

func TestLostFuncIsASetUpError(t *testing.T) {
	matches := func(any) bool { return true }
	for _, pattern := range []string{"", "a"} {
		rule := policy.Rule{Argument: "a", Pattern: pattern, Func: matches}
		var p policy.Policy
		readBack(t, policy.Policy{Tools: map[string]policy.Tool{"get": {Capability: "c", Operation: policy.Read, Refuse: []policy.Rule{rule}}}}, &p)
		wantSetUp(t, p, "had a Func")

		read := &p.Tools["get"].Refuse[0]
		read.Pattern, read.Func = "", matches
		wantSetUp(t, p, "<nil>")
	}
}

func TestKeyThatWouldLoseADenialIsAnError(t *testing.T) {
	for text, key := range map[string]string{
		`{"Grants":[{"Operations":["read"],"DenyResource":["db:x"]}]}`:     "DenyResource",
		`{"Root":"/","Scope":{"s":[{"DenyOperations":["read"]}]}}`:         "Scope",
		`{"Scopes":{"s":[{"DenyOperation":["read"]}]}}`:                    "DenyOperation",
		`{"Tools":{"get":{"Refuses":[]}}}`:                                 "Refuses",
		`{"Tools":{"get":{"Refuse":[{"Pattern":"a","Func":"isSecret"}]}}}`: "Func",
		`{"Grants":[{"DenyResources":["db:x"],"DenyResources":[]}]}`:       "DenyResources",
		`{"Grants":[{"DenyResources":["db:x"],"denyresources":[]}]}`:       "DenyResources",
		`{"Scopes":{"staff":[{"DenyOperations":["read"]}],"staff":[]}}`:    "staff",
	} {
		var p policy.Policy
		if err := json.Unmarshal([]byte(text), &p); !strings.Contains(fmt.Sprint(err), `"`+key+`"`) {
			t.Errorf("%s: got %v", text, err)
		}
		if !reflect.DeepEqual(p, policy.Policy{}) {
			t.Errorf("%s: a part was kept: %+v", text, p)
		}
	}
	var looked []policy.Grant // as a Lookup may read them
	if err := json.Unmarshal([]byte(`[{"DenyResource":["db:x"]}]`), &looked); err == nil {
		t.Error("a grant was read without its denial")
	}
}

func TestReleasedJSONLoadsAndIsWrittenTheSame(t *testing.T) {
	released, err := os.ReadFile("testdata/released.json")
	var p policy.Policy
	if err = errors.Join(err, json.Unmarshal(released, &p)); err != nil {
		t.Fatal(err)
	}
	wantSetUp(t, p, "<nil>")
	if written, _ := json.Marshal(p); !bytes.Equal(written, bytes.TrimSpace(released)) {
		t.Errorf("got %s", written)
	}
}
