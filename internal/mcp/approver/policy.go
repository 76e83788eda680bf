package approver

import (
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/mcpguard/mcpguard/internal/mcp/host"
)

// DestinationsKind is the kind under which a cache holds the destinations that a person approved.
const DestinationsKind = "approved"

// An Owner is what an approval is given for. The zero Owner is that of guards
// which no policy file made.
type Owner struct {
	// Policy tells a policy from the others that use its state.
	Policy string `json:"policy,omitempty"`
	// Server is the name of a server, and Target a digest of where it leads.
	Server string `json:"server,omitempty"`
	Target string `json:"target,omitempty"`
}

// Key returns a key that only this owner has.
func (o Owner) Key(key string) string {
	if o == (Owner{}) {
		return key
	}
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q", o.Policy, o.Server, o.Target, key)))
}

// A Policy knows the owners of one policy file's approvals. The zero Policy has the zero Owner.
type Policy struct {
	Name string
	// Unique says that no other file can have the Name. Otherwise only its servers tell the two apart.
	Unique bool
	// Targets are by the server's name.
	Targets map[string]string
	// InProcess holds the Server and Target of calls that go through no gateway. It is
	// filled in, if at all, after the guards are built and before they serve.
	InProcess *Owner
}

// OwnerOf returns the owner of the call that is being judged.
func (p Policy) OwnerOf(ctx context.Context) Owner {
	if p.Name == "" {
		return Owner{}
	}
	server := host.ServerOf(ctx)
	if server == "" {
		return Owner{Policy: p.Name, Server: p.InProcess.Server, Target: p.InProcess.Target}
	}
	return Owner{Policy: p.Name, Server: server, Target: p.Targets[server]}
}

// AnyServer returns the owner for a call whose server was not recorded. It differs
// as soon as one of the servers does.
func (p Policy) AnyServer() Owner {
	return Owner{Policy: p.Name, Target: fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", p.Targets)))}
}

// Has reports whether an owner is one of the policy's.
func (p Policy) Has(o Owner) bool {
	target, listed := p.Targets[o.Server]
	hasServer := len(p.Targets) == 0 || listed && o.Target == target || o.Server == ""
	return o.Policy == p.Name && (p.Unique || hasServer)
}

// An Owned store is a policy file's state.
type Owned interface{ Policy() Policy }
