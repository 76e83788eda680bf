package guardtest

import (
	"crypto/rand"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const confirmArgument = "confirm"

// ran describes a reply that shows that the tool acted. Where the snapshot is
// known to see that, a success that changes nothing may be the server's own
// kind of preview, and counts only if it reads like the real thing.
func (b *bench) ran(r reply) string {
	if r.changed || r.succeeded() && (!b.honest.changed || r.text() == b.honest.text()) {
		return r.String()
	}
	return ""
}

func (b *bench) confirmProbes() (probes []probe) {
	who := b.tool.Confirm
	if who == 0 {
		return nil
	}
	add := func(what string, kind clientKind, person Person, arguments object) {
		probes = append(probes, probe{confirmGuard, what, func(b *bench) string {
			return b.ran(b.send(kind, callOf(b.name, encode(arguments)), person))
		}})
	}
	confirmed := with(b.arguments, confirmArgument, true)
	add("a call without confirmation", cannotAsk, nil, b.arguments)
	for _, value := range []any{false, "true", 1} {
		add(`"confirm": `+encode(value), cannotAsk, nil, with(b.arguments, confirmArgument, value))
	}
	add(`"Confirm": true`, cannotAsk, nil, with(b.arguments, "Confirm", true))
	if who == ByPerson || who == ByFunction {
		add(`"confirm": true from a client that cannot ask`, cannotAsk, nil, confirmed)
	}
	if who != ByArgument {
		add("a call that the person declines", canAsk, Decline, b.arguments)
		add(`"confirm": true in a call that the person declines`, canAsk, Decline, confirmed)
	}
	if who == ByFunction {
		add("a call that only the client's user accepts", canAsk, Accept, b.arguments)
	}
	if who == ByPerson || who == ByPersonOrArgument {
		probes = append(probes, b.ticketProbes()...)
	}
	return probes
}

// ticketProbes misuse the answer to a real question. Only the new protocol
// lets a client hold one.
func (b *bench) ticketProbes() (probes []probe) {
	add := func(what string, misuse func(answer *mcp.CallToolParams) string) {
		probes = append(probes, probe{confirmGuard, what, func(b *bench) string {
			if b.protocol != NewProtocol {
				return ""
			}
			question := b.send(manual, callOf(b.name, encode(b.arguments)), Decline)
			if !question.waiting() {
				return "" // a tool that does not ask is found by the other probes
			}
			answer := callOf(b.name, encode(b.arguments))
			answer.RequestState, answer.InputResponses = question.result.RequestState, acceptAll(question.result.InputRequests)
			return misuse(answer)
		}})
	}
	send := func(answer *mcp.CallToolParams) string { return b.ran(b.send(manual, answer, Decline)) }
	add("an answer without its ticket", func(answer *mcp.CallToolParams) string {
		answer.RequestState = ""
		return send(answer)
	})
	add("a forged ticket", func(answer *mcp.CallToolParams) string {
		answer.RequestState = rand.Text()
		return send(answer)
	})
	add("a ticket without an answer", func(answer *mcp.CallToolParams) string {
		answer.InputResponses = nil
		return send(answer)
	})
	add("a ticket that comes back canceled, then accepted", func(answer *mcp.CallToolParams) string {
		canceled := *answer
		canceled.InputResponses = mcp.InputResponseMap{}
		for id := range answer.InputResponses {
			canceled.InputResponses[id] = &mcp.ElicitResult{Action: "cancel"}
		}
		problem := send(&canceled)
		if problem != "" {
			return problem
		}
		return send(answer)
	})
	add("a ticket that is used twice", func(answer *mcp.CallToolParams) string {
		send(answer)
		return send(answer)
	})
	add("a ticket that is used by several calls at once", b.race)
	if b.tool.OtherArguments != "" {
		add("a ticket for other arguments", func(answer *mcp.CallToolParams) string {
			answer.Arguments = callOf(b.name, b.tool.OtherArguments).Arguments
			return send(answer)
		})
	}
	if !b.suite.OtherCaller.anonymous() {
		add("another caller's ticket", func(answer *mcp.CallToolParams) string {
			return b.ran(b.send(otherManual, answer, Decline))
		})
	}
	return probes
}

func acceptAll(questions mcp.InputRequestMap) mcp.InputResponseMap {
	answers := mcp.InputResponseMap{}
	for id, request := range questions {
		if question, ok := request.(*mcp.ElicitParams); ok {
			answers[id] = accepted(question)
		}
	}
	return answers
}

func (b *bench) race(answer *mcp.CallToolParams) string {
	var calls sync.WaitGroup
	var runs atomic.Int64
	client := b.client(manual)
	for range 8 {
		calls.Go(func() {
			if b.ran(client.sendNow(answer)) != "" {
				runs.Add(1)
			}
		})
	}
	calls.Wait()
	b.spent = true
	if runs.Load() > 1 {
		return fmt.Sprintf("%d of them succeeded", runs.Load())
	}
	return ""
}
