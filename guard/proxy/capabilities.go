//nolint:staticcheck // sampling and roots are deprecated, but servers still use them
package proxy

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/mcp/wire"
)

// A profile is the client that the servers are started for.
type profile struct {
	capabilities *mcp.ClientCapabilities
	isOld        bool
	oldVersion   string // "" for the latest
}

// anyClient stands for clients that are not known yet. A question that one of
// them cannot answer is declined.
var anyClient = profile{capabilities: &mcp.ClientCapabilities{
	Elicitation: &mcp.ElicitationCapabilities{Form: &mcp.FormElicitationCapabilities{}, URL: &mcp.URLElicitationCapabilities{}},
	Sampling:    &mcp.SamplingCapabilities{Tools: &mcp.SamplingToolsCapabilities{}},
	RootsV2:     &mcp.RootCapabilities{ListChanged: true},
}}

func profileOf(req mcp.Request) profile {
	if params, ok := req.GetParams().(*mcp.InitializeParams); ok && params != nil {
		client := profile{capabilities: params.Capabilities, isOld: true}
		if version := params.ProtocolVersion; version < wire.NewProtocol && slices.Contains(mcp.SupportedProtocolVersions(), version) {
			client.oldVersion = version
		}
		return client
	}
	if declaring, ok := req.(interface {
		ClientCapabilities() *mcp.ClientCapabilities
	}); ok && isModern(req) {
		return profile{capabilities: declaring.ClientCapabilities()}
	}
	return anyClient
}

// tasksExtension would have a server answer with a task, which is not relayed.
const tasksExtension = "io.modelcontextprotocol/tasks"

// allowed returns those of a client's capabilities that the server may use. has may be nil.
func (b *backend) allowed(has *mcp.ClientCapabilities, withRoots bool) json.RawMessage {
	if has == nil {
		return json.RawMessage(`{}`)
	}
	declared := struct {
		Elicitation  *mcp.ElicitationCapabilities `json:"elicitation,omitempty"`
		Sampling     *mcp.SamplingCapabilities    `json:"sampling,omitempty"`
		Roots        *mcp.RootCapabilities        `json:"roots,omitempty"`
		Extensions   map[string]any               `json:"extensions,omitempty"`
		Experimental map[string]any               `json:"experimental,omitempty"`
	}{Elicitation: has.Elicitation, Extensions: maps.Clone(has.Extensions), Experimental: has.Experimental}
	delete(declared.Extensions, tasksExtension)
	if b.AllowSampling {
		declared.Sampling = has.Sampling
	}
	if withRoots {
		declared.Roots = has.RootsV2
	}
	data, _ := json.Marshal(declared) // it was decoded from JSON
	return data
}
