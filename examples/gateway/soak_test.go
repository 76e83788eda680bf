package main

import (
	"context"
	"flag"
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/examples/internal/exampletest"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
	"github.com/mcpguard/mcpguard/internal/test/testdb"
)

var soakFor = flag.Duration("soak", 0, "how long TestSoak runs at least; from a minute on, it also judges memory")

// Each of the two policies lets a read run only if both "to" and "cents" name it,
// by two separate rules. So a read that names both can run only under a mix.
const soakPolicy = "version: 1\n" + oneOffice + `
state: redis://%s
audit: {path: "${REPLICA}.jsonl"}
redact: {secrets: true}
tools:
  read: {when: 'args.to == "%[2]d"', confirm: args.cents != %[2]d}
  post: {rate: %[3]d/30d}
  refund: {budget: {spend: args.cents, limit: %[4]d/30d}}
  crash: {}
`

func TestSoak(t *testing.T) {
	t.Parallel()
	// The limits are reached part of the way through. A rate refills by less than one call in this time.
	posts, refunds := 20+int(soakFor.Seconds())/4, 20+int(soakFor.Seconds())*4
	s, redis := newSite(t, ""), testdb.Redis(t)
	publish := func(policy int) {
		s.write("mcpguard.yaml", fmt.Sprintf(soakPolicy, redis.Addr(), policy, posts, 7*refunds+6))
	}
	publish(0)
	var replicas []*exec.Cmd
	var clients []*mcptest.Client
	for _, name := range []string{"a", "b"} {
		s.env = append(s.env, "REPLICA="+name)
		replica, url := s.listen()
		replicas = append(replicas, replica)
		for _, link := range []mcptest.Link{stateful, mcptest.HTTP} {
			clients = append(clients, mcptest.Dial(t, link, mcptest.HTTPTransport(url, nil), nil))
		}
	}
	// Errors are expected: a tool does not exist while its server restarts.
	runs := func(c *mcptest.Client, tool, arguments string) bool {
		result, err := c.Try(tool, arguments)
		return err == nil && !result.IsError
	}
	read := func(to, cents int) string { return fmt.Sprintf(`{"to":"%d","cents":%d}`, to, cents) }

	ctx, stop := context.WithCancel(t.Context())
	var load sync.WaitGroup
	defer load.Wait()
	defer stop()
	for _, c := range clients {
		load.Go(func() {
			for i := 0; ctx.Err() == nil; i++ {
				runs(c, "read", read(i%2, i/2%2))
				runs(c, "post", `{}`)
				runs(c, "refund", `{"cents":7}`)
				time.Sleep(10 * time.Millisecond)
			}
		})
	}
	var memory []float64
	for round, began := 1, time.Now(); round <= 3 || time.Since(began) < *soakFor; round++ {
		policy := round % 2
		publish(policy)
		// Now and then, so that the back-off between restarts stays short.
		if round <= 2 || round%11 == 0 {
			runs(clients[2*policy], "crash", `{}`)
		}
		for _, c := range clients {
			s.eventually("the new policy counts", func() bool { return runs(c, "read", read(policy, policy)) })
		}
		memory = append(memory, max(exampletest.MemoryMB(replicas[0], "VmRSS"), exampletest.MemoryMB(replicas[1], "VmRSS")))
	}
	s.eventually("the limits are reached", func() bool {
		rate, rateErr := clients[0].Try("post", `{}`)
		budget, budgetErr := clients[0].Try("refund", `{"cents":7}`)
		return rateErr == nil && budgetErr == nil && codeOf(rate) == "rate_limited" && codeOf(budget) == "budget_exceeded"
	})
	stop()
	load.Wait()

	ledger := s.read("ledger")
	s.equal(strings.Count(ledger, read(0, 1))+strings.Count(ledger, read(1, 0)), 0)
	// A call that a crash swallowed has been counted, but is not in the ledger.
	for tool, limit := range map[string]int{"post": posts, "refund": refunds} {
		if ran := strings.Count(ledger, tool); ran > limit || ran < limit/2 {
			t.Errorf("%s ran %d times, with a limit of %d", tool, ran, limit)
		}
	}
	s.contains(ledger, "crash")
	early, late := memory[len(memory)/3], memory[len(memory)-1]
	t.Logf("%d reloads, %d restarts, %d audit records; %.0f MB after a third, %.0f MB at the end",
		len(memory), strings.Count(ledger, "crash"), strings.Count(s.read("a.jsonl")+s.read("b.jsonl"), "\n"), early, late)
	if *soakFor >= time.Minute && late > 1.2*early {
		t.Error("the memory grows")
	}
}
