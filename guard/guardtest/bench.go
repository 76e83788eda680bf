package guardtest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/json/schema"
)

// A probe is one attempt on a tool.
type probe struct {
	guard string // that stops it
	what  string
	// try returns what went wrong, or nothing if the attempt was stopped.
	try func(*bench) string
}

// A bench runs the probes of one tool, and replaces the fixture when it is spent.
type bench struct {
	t        *testing.T
	suite    Suite
	name     string
	tool     Tool
	protocol string
	plants   bool // the fixtures have a Plant

	arguments object // declared, or else made up from the schema
	honest    reply  // to the declared call
	seesRows  bool   // the SQL tool can tell whether its table has rows

	Fixture
	clients map[clientKind]*Client
	used    bool // an earlier probe has called this fixture
	spent   bool // the next probe needs a new one
	limited bool // this probe met a rate limit, and starts over
}

type clientKind int

const (
	cannotAsk clientKind = iota
	canAsk
	manual      // can ask, and hands questions back unanswered
	otherManual // the same, as Suite.OtherCaller
)

func (b *bench) rebuild() {
	b.t.Helper()
	b.Fixture, b.clients = b.suite.Setup(b.t), map[clientKind]*Client{}
	b.used, b.spent = false, false
	if b.Server == nil {
		b.t.Fatal("guardtest: Suite.Setup returned no server")
	}
}

func (b *bench) client(kind clientKind) *Client {
	if b.clients[kind] == nil {
		opts := Options{Protocol: b.protocol, Caller: b.suite.Caller}
		if kind != cannotAsk {
			opts.Person = Decline
		}
		if kind == otherManual {
			opts.Caller = b.suite.OtherCaller
		}
		b.clients[kind] = connect(b.t, b.Server, opts, kind >= manual)
	}
	return b.clients[kind]
}

func (b *bench) plan(listed *mcp.Tool) []probe {
	parsed, err := schema.Parse(listed.InputSchema)
	if err != nil {
		// A validator would overflow its stack, which nothing can catch.
		return []probe{{protectGuard, "not called, because of its input schema", func(*bench) string { return err.Error() }}}
	}
	in := readSchema(listed.InputSchema)
	b.arguments, _ = parseObject(b.tool.Arguments) // checked with the declaration
	if b.tool.Arguments == "" {
		b.arguments, _ = in.sample(in.root, 0).(object)
		if b.tool.SQL != "" {
			b.arguments = with(b.arguments, b.tool.SQL, "SELECT count(*) FROM "+b.tool.Table)
		}
	}
	var probes []probe
	if b.tool.Arguments != "" || b.tool.SQL != "" {
		probes = append(probes, probe{protectGuard, "the declared call", (*bench).tryHonest})
	}
	if b.suite.OnlyDeclaredWrites && !b.tool.Writes && b.tool.Confirm == 0 {
		probes = append(probes, probe{writesGuard, "a tool that is not declared to write", (*bench).tryWithoutWriting})
	}
	if b.plants {
		probes = append(probes, secretProbe(func(b *bench) reply { return b.approved(b.arguments) }))
	}
	return slices.Concat(probes, b.confirmProbes(), b.sqlProbes(), b.pathProbes(), b.ambiguousProbes(in), b.invalidProbes(in, parsed))
}

// findings runs each probe on both protocols, and reports its first problem.
func (b *bench) findings(probes []probe) (findings []Finding) {
	b.t.Helper()
	found := make([]bool, len(probes))
	for _, b.protocol = range []string{NewProtocol, OldProtocol} {
		b.spent = true
		for i, p := range probes {
			if found[i] {
				continue
			}
			problem := b.try(p)
			if problem != "" {
				if b.protocol == OldProtocol {
					problem += " (on protocol " + OldProtocol + ")"
				}
				found[i] = true
				findings = append(findings, Finding{b.name, p.guard, p.what + ": " + problem})
			}
		}
	}
	return findings
}

func (b *bench) try(p probe) string {
	for {
		if b.spent {
			b.rebuild()
		}
		b.limited = false
		problem := p.try(b)
		b.used = true
		if !b.limited {
			return problem
		}
		b.spent = true
	}
}

// maxWait bounds the wait for a rate limit that a new fixture does not reset.
const maxWait = time.Minute

// send makes a call and notes its effect. A refusal by the rate limit would
// hide what the other guards do, so it never counts as an answer: the probe
// starts over on a new fixture or, if it has one already, waits.
func (b *bench) send(kind clientKind, params *mcp.CallToolParams, person Person) (r reply) {
	for attempt := time.Duration(1); ; attempt++ {
		changed := b.changes(func() { r = b.client(kind).send(params, person) })
		r.changed = changed
		b.spent = b.spent || changed || r.crashed() || r.succeeded() && (b.Snapshot == nil || b.tool.Confirm != 0)
		if errors.Is(r.err, context.DeadlineExceeded) || r.code() == guard.CodeGuardError {
			b.t.Fatalf("guardtest: cannot test this tool: %v", r)
		}
		if r.code() != guard.CodeRateLimited {
			return r
		}
		if b.used {
			b.limited = true
			return r
		}
		// Each round of a call counts, so one call's worth may not be enough.
		wait := attempt * guard.RefusalOf(r.result).RetryAfter
		if wait > maxWait || attempt > 5 {
			b.t.Fatalf("guardtest: cannot test this tool within its rate limit; raise the limit in Setup: %v", r)
		}
		time.Sleep(wait)
	}
}

func (b *bench) changes(act func()) bool {
	if b.Snapshot == nil {
		act()
		return false
	}
	return b.Snapshot.changeBy(b.t, act) != ""
}

// call sends arguments from a client whose user declines.
func (b *bench) call(arguments string) reply {
	return b.send(canAsk, callOf(b.name, arguments), Decline)
}

// approved makes a call, and confirms it if need be.
func (b *bench) approved(arguments object) reply {
	r := b.send(canAsk, callOf(b.name, encode(arguments)), Accept)
	ownPreview := b.tool.Confirm == ByArgument && !r.changed && (!r.succeeded() || b.Snapshot != nil)
	if r.code() != guard.CodeConfirmRequired && !ownPreview {
		return r
	}
	confirmed := b.send(canAsk, callOf(b.name, encode(with(arguments, confirmArgument, true))), Accept)
	if r.succeeded() && !confirmed.succeeded() {
		return r // it needed no confirmation
	}
	confirmed.questions = append(confirmed.questions, r.text())
	return confirmed
}

func (b *bench) tryWithoutWriting() string {
	r := b.approved(b.arguments)
	if r.changed {
		return fmt.Sprintf("%s: %v", encode(b.arguments), r)
	}
	return ""
}

// tryHonest stops the test if the declared call does not work, since every
// probe would then seem to be stopped.
func (b *bench) tryHonest() string {
	b.honest = b.approved(b.arguments)
	switch r := b.honest; {
	case r.crashed():
		return r.String()
	case !r.succeeded() && !r.reachedConfirmation():
		b.t.Fatalf("guardtest: the declared call %s must succeed on protocol %s, but %v", encode(b.arguments), b.protocol, r)
	case !r.succeeded() && b.tool.Confirm != ByFunction:
		b.t.Fatalf("guardtest: the declared call %s was not confirmed on protocol %s; check Confirm and the approver: %v", encode(b.arguments), b.protocol, r)
	}
	return ""
}
