package inbox_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

type push struct {
	repo  string
	order int
}

// A question is a push under one preview, and what its approvers have said to it.
type question struct {
	push
	version int64
	id      string
	verdict string
	until   time.Time
}

func (q *question) is(verdict string) bool { return q.verdict == verdict && time.Now().Before(q.until) }

// A ledger is what has been approved, kept apart from the inbox.
type ledger struct {
	*shop
	random      *rand.Rand
	mute, asked *mcptest.Client
	questions   []*question
	// remembered has the question whose box was ticked, by repo, and its end.
	remembered map[string]question
	seen       map[string]int
}

func TestNoCallRunsUnapprovedInAnyOrderOfDecisions(t *testing.T) {
	seen := map[string]int{}
	for seed := range uint64(10) {
		synctest.Test(t, func(t *testing.T) {
			t.Log("seed", seed)
			s := newShop(t, setUp{asksFirst: true, remember: &guard.Remember{For: 2 * time.Hour, By: []string{"repo"}}})
			declines := func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
				return &mcp.ElicitResult{Action: "decline"}, nil
			}
			l := &ledger{
				shop: s, random: rand.New(rand.NewPCG(seed, 0)), remembered: map[string]question{}, seen: seen,
				mute:  mcptest.Connect(t, mcptest.New, s.server, nil),
				asked: mcptest.Connect(t, mcptest.Old, s.server, &mcptest.Options{ClientOptions: mcp.ClientOptions{ElicitationHandler: declines}}),
			}
			for range 400 {
				l.step()
			}
		})
	}
	for _, event := range []string{"ran approved", "ran remembered", "denied though remembered", "stopped", "lift", "revoke"} {
		if seen[event] < 10 {
			t.Errorf("%q happened only %d times", event, seen[event])
		}
	}
}

func (l *ledger) step() {
	switch n := l.random.IntN(100); {
	case n < 45:
		l.call(l.mute)
	case n < 55:
		l.call(l.asked)
	case n < 59:
		l.version.Store(l.random.Int64N(2))
	case n < 62:
		time.Sleep(50 * time.Minute)
	case len(l.questions) > 0:
		recent := l.questions[max(0, len(l.questions)-5):]
		l.decide(recent[l.random.IntN(len(recent))])
	}
}

func (l *ledger) decide(q *question) {
	ctx, hour := l.t.Context(), time.Now().Add(time.Hour)
	forget := func() {
		if l.remembered[q.repo].id == q.id {
			delete(l.remembered, q.repo)
		}
	}
	switch n := l.random.IntN(6); {
	case n == 0 && l.Deny(ctx, q.id, "bob") == nil:
		q.verdict, q.until = "denied", hour
		forget()
	case n == 1 && l.Lift(ctx, q.id, "bob") == nil:
		l.seen["lift"]++
		q.verdict = ""
	case n == 2 && l.Revoke(ctx, q.id, "bob") == nil:
		l.seen["revoke"]++
		forget()
	case n == 3 && l.Approve(ctx, q.id, "bob") == nil:
		q.verdict, q.until = "approved", hour
	case n == 4 && q.verdict == "" && send(l.Handler(approvers), "POST", "/", "decision=approve&remember=true&id="+q.id).Code == http.StatusSeeOther:
		q.verdict, q.until = "approved", hour
		l.remembered[q.repo] = question{id: q.id, until: time.Now().Add(2 * time.Hour)}
	}
}

func (l *ledger) call(client *mcptest.Client) {
	p, version := push{fmt.Sprint(l.random.IntN(2)), l.random.IntN(3)}, l.version.Load()
	before := l.runs.Load()
	id := idIn(mcptest.Text(client.Call("refund", fmt.Sprintf(`{"repo":%q,"order":%d}`, p.repo, p.order))))
	hasRun, isCovered := l.runs.Load() > before, time.Now().Before(l.remembered[p.repo].until)
	var own *question
	var isDenied bool
	for _, q := range l.questions {
		if q.id == id {
			id = ""
		}
		if q.push != p {
			continue
		}
		isDenied = isDenied || q.is("denied")
		if q.is("approved") && q.version == version && client == l.mute {
			own = q
		}
		// However it ran, no approval of it is left for another time.
		if hasRun && q.verdict == "approved" {
			q.verdict = "used"
		}
	}
	if id != "" {
		l.questions = append(l.questions, &question{push: p, version: version, id: id})
	}
	switch {
	case !hasRun && isCovered && isDenied:
		l.seen["denied though remembered"]++
	case !hasRun:
		l.seen["stopped"]++
	case own != nil:
		l.seen["ran approved"]++
	case isCovered && !isDenied:
		l.seen["ran remembered"]++
	default:
		l.t.Fatalf("%+v ran, and nothing covers it", p)
	}
}
