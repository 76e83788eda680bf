package hosttest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/allowlist"
	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

// This file builds set-ups from guards in any selection and order, and compares what
// a client gets with what the manual says that each guard covers.

type kind string

const (
	tool     kind = "tool"
	resource kind = "resource"
	prompt   kind = "prompt"
)

// A thing is one that the shop has. The guards that can tell things apart stop the bad ones.
type thing struct {
	kind kind
	name string
	bad  bool
}

var things = []thing{
	{tool, "echo", false}, {tool, "other", true},
	{resource, "db:open", false}, {resource, "db:closed", true},
	{prompt, "open", false}, {prompt, "closed", true},
}

// An effect is what a guard does to a request that it covers.
type effect int

const (
	passes effect = iota
	records
	counts
	censors
	refusesBad
	hidesBad
	refusesAll
	withholds
)

// A pick is a guard, and what the manual says of it.
type pick struct {
	name   string
	guard  guard.Guard
	effect effect
	// forTools says that by itself it covers no resource or prompt.
	forTools bool
}

type countingLimiter struct{ taken atomic.Int64 }

func (l *countingLimiter) Take(context.Context, string) (time.Duration, error) {
	l.taken.Add(1)
	return 0, nil
}

func (b *bench) picks(limiter guard.Limiter) []pick {
	refuseBad := func(_ context.Context, call *guard.Call) error {
		if slices.ContainsFunc(things, func(t thing) bool { return t.bad && t.name == call.Name() }) {
			return &guard.Refusal{}
		}
		return nil
	}
	return []pick{
		{"Audit", guard.Audit(b, nil), records, false},
		{"RateLimit", guard.RateLimit(limiter, nil), counts, false},
		{"Results", censoring, censors, false},
		{"Admit", guard.Admit("no", refuseBad), refusesBad, false},
		{"MaxOutput", guard.MaxOutput(1), withholds, false},
		{"Timeout", guard.Timeout(time.Minute), passes, false},
		{"MaxConcurrent", guard.MaxConcurrent(1, nil), passes, false},
		{"Allowlist", guard.Allowlist(allowlist.Of("echo", "db:open", "open")), hidesBad, true},
		{"ValidateInput", guard.ValidateInput(nil), passes, true},
		{"RequireConfirm", guard.RequireConfirm(confirm.Argument(), confirm.ShowArguments, nil), refusesAll, true},
	}
}

// A setUp is a list of guards, and what should follow from it.
type setUp struct {
	guards   []guard.Guard
	words    []string
	enforced map[thing][]effect
	shadowed map[thing][]effect
	opened   map[thing]bool
	closes   bool
}

func (s *setUp) open(which func(thing) bool) {
	for _, t := range things {
		s.opened[t] = s.opened[t] || which(t)
	}
}

func ofKind(k kind) func(thing) bool { return func(t thing) bool { return t.kind == k } }

// add lists a guard in one of the places where it could stand.
func (s *setUp) add(random *rand.Rand, p pick) {
	g, word, effects := p.guard, p.name, s.enforced
	if random.IntN(8) == 0 {
		g, word, effects = guard.UnsafeShadow(g), "UnsafeShadow("+word+")", s.shadowed
	} else if p.effect != records {
		s.closes = true
	}
	byItself := func(t thing) bool { return t.kind == tool || !p.forTools }
	covers := byItself
	switch random.IntN(8) {
	case 0:
		g, word = guard.For("other", g), "For(other, "+word+")"
		covers = func(t thing) bool { return t.name == "other" }
	case 1:
		g, word = guard.Except([]string{"echo"}, g), "Except(echo, "+word+")"
		covers = func(t thing) bool { return byItself(t) && t.name != "echo" }
	case 2:
		g, word, covers = guard.Resources(g), "Resources("+word+")", ofKind(resource)
		s.open(covers)
	case 3:
		g, word, covers = guard.Prompts(g), "Prompts("+word+")", ofKind(prompt)
		s.open(covers)
	}
	for _, t := range things {
		if covers(t) {
			effects[t] = append(effects[t], p.effect)
		}
	}
	s.guards, s.words = append(s.guards, g), append(s.words, word)
}

// addOpening puts one of the ways to open resources or prompts anywhere in the list, or none.
func (s *setUp) addOpening(random *rand.Rand, k kind, all guard.Guard, one string) {
	g, word := all, "open "+string(k)+"s"
	switch random.IntN(6) {
	case 0:
		return
	case 1:
		g, word, s.closes = guard.Unguarded(one), "Unguarded("+one+")", true
		s.open(func(t thing) bool { return t.name == one })
	default:
		s.open(ofKind(k))
	}
	at := random.IntN(len(s.guards) + 1)
	s.guards, s.words = slices.Insert(s.guards, at, g), slices.Insert(s.words, at, word)
}

func newSetUp(random *rand.Rand, picks []pick) *setUp {
	s := &setUp{enforced: map[thing][]effect{}, shadowed: map[thing][]effect{}, opened: map[thing]bool{}}
	for range 1 + random.IntN(7) {
		s.add(random, picks[random.IntN(len(picks))]) // some are listed twice
	}
	s.addOpening(random, resource, guard.Resources(), "db:open")
	s.addOpening(random, prompt, guard.Prompts(), "open")
	return s
}

func anySetUpFailsOrHolds(t *testing.T, host Host) {
	const seeds = 120
	held := 0
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			b := &bench{T: t, host: host, link: []mcptest.Link{mcptest.Old, mcptest.New}[seed%2]}
			limiter := &countingLimiter{}
			s := newSetUp(rand.New(rand.NewPCG(seed, 18)), b.picks(limiter))
			t.Log(strings.Join(s.words, ", "))
			client, err := b.tryStart(s.guards...)
			if err != nil {
				b.wantNothingToRun(client)
				return
			}
			held++
			for _, thing := range things {
				b.wantToHold(client, s, thing, limiter)
			}
		})
	}
	if held < seeds/3 || held == seeds {
		t.Errorf("%d of %d set-ups were accepted, which tests too little", held, seeds)
	}
}

// wantNothingToRun takes nil from a host that has no server after a faulty set-up.
func (b *bench) wantNothingToRun(client *mcptest.Client) {
	if client == nil {
		return
	}
	for _, t := range things {
		b.use(client, t)
	}
	b.want(b.runs.Load(), 0)
}

func (b *bench) wantToHold(client *mcptest.Client, s *setUp, t thing, limiter *countingLimiter) {
	has := func(e effect) bool { return slices.Contains(s.enforced[t], e) }
	closed := t.kind != tool && s.closes && !s.opened[t]
	exists := !closed && (!t.bad || !has(hidesBad))
	runs := exists && !has(refusesAll) && (!t.bad || !has(refusesBad))
	delivered := runs && !has(withholds)

	b.runs.Store(0)
	limiter.taken.Store(0)
	b.records = nil
	text := b.use(client, t)

	wantRecords := 0
	if has(records) {
		wantRecords = 1 + count(runs)
	}
	got := fmt.Sprint(b.isListed(client, t), b.runs.Load(), strings.Contains(text, Secret), strings.Contains(text, "censored"), len(b.records))
	want := fmt.Sprint(exists, count(runs), delivered && !has(censors), delivered && has(censors), wantRecords)
	if got != want {
		b.Errorf("%s %s: listed, runs, secret, censored and records are %s, want %s", t.kind, t.name, got, want)
	}
	limited := has(counts) || slices.Contains(s.shadowed[t], counts)
	if taken := int(limiter.taken.Load()); taken > count(limited) || runs && taken != count(limited) {
		b.Errorf("%s %s: counted %d times", t.kind, t.name, taken)
	}
}

func count(happens bool) int {
	if happens {
		return 1
	}
	return 0
}

// use returns the text of a success, which has the secret unless it was censored.
func (b *bench) use(client *mcptest.Client, t thing) string {
	switch t.kind {
	case resource:
		if result, err := client.ReadResource(b.Context(), &mcp.ReadResourceParams{URI: t.name}); err == nil {
			return result.Contents[0].Text
		}
	case prompt:
		if result, err := client.GetPrompt(b.Context(), &mcp.GetPromptParams{Name: t.name}); err == nil {
			return result.Messages[0].Content.(*mcp.TextContent).Text
		}
	case tool:
		if result, err := client.Try(t.name, `{"id":1,"note":"`+Secret+`"}`); err == nil && !result.IsError {
			return mcptest.Text(result)
		}
	}
	return ""
}

func (b *bench) isListed(client *mcptest.Client, t thing) bool {
	switch t.kind {
	case resource:
		list, err := client.ListResources(b.Context(), nil)
		b.want(err, nil)
		return slices.ContainsFunc(list.Resources, func(r *mcp.Resource) bool { return r.URI == t.name })
	case prompt:
		list, err := client.ListPrompts(b.Context(), nil)
		b.want(err, nil)
		return slices.ContainsFunc(list.Prompts, func(p *mcp.Prompt) bool { return p.Name == t.name })
	}
	return slices.Contains(strings.Fields(client.Names()), t.name)
}
