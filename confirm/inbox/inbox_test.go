package inbox_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/redis/go-redis/v9"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/confirm/inbox"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/audit"
	"github.com/mcpguard/mcpguard/guard/redisstore"
	"github.com/mcpguard/mcpguard/guard/sqlitestore"
	"github.com/mcpguard/mcpguard/guard/state"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
	"github.com/mcpguard/mcpguard/internal/test/statetest"
	"github.com/mcpguard/mcpguard/internal/test/testdb"
)

const order7 = `{"order":7,"cents":900}`

func TestACallRunsOnceAfterItsApproval(t *testing.T) {
	mcptest.Each(t, func(t *testing.T, link mcptest.Link) {
		s := newShop(t, setUp{})
		client := s.connect(link, "")
		s.refund(client, order7, pending)
		s.refund(client, `{"order":7,"cents":900,"confirm":true}`, pending)
		id := s.onlyID()
		if told := mcptest.Text(client.Call("refund", order7)); !strings.Contains(told, id) {
			t.Errorf("the model is not told the id: %s", told)
		}
		wantEqual(t, "the logged answer", s.lastRecord(audit.PhaseEnd).Answer, "pending")
		must(t, s.Approve(t.Context(), " "+strings.ToUpper(id)+"\n", "ann"))
		s.refund(client, `{ "cents":900, "order":7 }`, ran)
		start := s.lastRecord(audit.PhaseStart)
		wantEqual(t, "the start record", fmt.Sprint(start.Approver, " ", start.Answer, " ", start.Notes), "queue accept map[approval_id:"+id+" approved_by:ann]")

		s.refund(client, order7, pending)
		wantEqual(t, "the used id approves the repeat", errors.Is(s.Approve(t.Context(), id, "ann"), inbox.ErrNotPending), true)
		s.refund(client, order7, pending)
	})
}

func TestAnApprovalCoversCallerToolArgumentsAndPreview(t *testing.T) {
	s := newShop(t, setUp{})
	bot := s.connect(mcptest.HTTP, "bot")
	s.refund(bot, order7, pending)
	s.approve()
	s.refund(s.connect(mcptest.HTTP, "other"), order7, pending)
	s.refund(bot, `{"order":7,"cents":901}`, pending)
	wantEqual(t, "another tool", codeOf(bot.Call("write_file", order7)), pending)
	s.refund(bot, order7, ran)
	must(t, s.Approve(t.Context(), s.queue(bot, "refund", order7), "ann"))
	s.version.Add(1)
	s.refund(bot, order7, pending)
}

func TestTheClientCannotAnswerForThePerson(t *testing.T) {
	s := newShop(t, setUp{})
	client := s.connect(mcptest.New, "")
	s.refund(client, order7, pending)
	for _, requestState := range []string{"", "queue", s.onlyID()} {
		result, err := client.CallTool(t.Context(), &mcp.CallToolParams{
			Name: "refund", Arguments: json.RawMessage(order7), RequestState: requestState,
			InputResponses: mcp.InputResponseMap{"mcpguard-confirm": &mcp.ElicitResult{Action: "accept"}},
		})
		must(t, err)
		wantEqual(t, "refused", guard.RefusalOf(result) != nil && s.runs.Load() == 0, true)
	}
}

func TestWaitsAndLifetimes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newShop(t, setUp{opts: inbox.Options{Wait: 5 * time.Second}})
		client, began := s.connect(mcptest.New, ""), time.Now()
		s.refund(client, order7, pending)
		wantEqual(t, "the wait", time.Since(began), 5*time.Second)

		time.AfterFunc(time.Second, s.approve)
		s.refund(client, order7, ran)
		wantEqual(t, "it ran on the approval", time.Since(began) < 7*time.Second, true)

		for age, want := range map[time.Duration]guard.Code{59 * time.Minute: ran, time.Hour: pending} {
			s.refund(client, order7, pending)
			s.approve()
			time.Sleep(age)
			s.refund(client, order7, want)
		}
		s.refund(client, order7, pending)
		must(t, s.Deny(t.Context(), s.onlyID(), "bob"))
		s.refund(client, order7, guard.CodeConfirmDeclined)
		wantEqual(t, "who denied", s.lastRecord(audit.PhaseEnd).Notes["denied_by"], "bob")
		time.Sleep(time.Hour)
		s.refund(client, order7, pending)
		time.Sleep(24 * time.Hour)
		wantEqual(t, "pending after a day", len(s.pending()), 0)
	})
}

func TestAnApprovalCanBeTakenBackAndADenialLifted(t *testing.T) {
	s := newShop(t, setUp{})
	client := s.connect(mcptest.New, "")
	s.refund(client, order7, pending)
	id := s.onlyID()
	wantEqual(t, "approved by nobody", s.Approve(t.Context(), id, " ") == nil, false)
	s.approve()
	must(t, s.Deny(t.Context(), id, "bob"))
	wantEqual(t, "approved again", errors.Is(s.Approve(t.Context(), id, "ann"), inbox.ErrNotPending), true)
	s.refund(client, order7, guard.CodeConfirmDeclined)

	must(t, s.Lift(t.Context(), id, "bob"))
	s.refund(client, order7, pending)
	wantEqual(t, "lifted twice", s.Lift(t.Context(), id, "bob") == nil, false)
	wantEqual(t, "a long reason", s.DenyWithReason(t.Context(), id, "bob", strings.Repeat("é", 1001)) == nil, false)
	must(t, s.DenyWithReason(t.Context(), id, "bob", " Wrong order. "))
	wantEqual(t, "the agent is told why", strings.HasSuffix(mcptest.Text(client.Call("refund", order7)), "Their reason: Wrong order."), true)
	wantEqual(t, "the logged reason", s.lastRecord(audit.PhaseEnd).Notes["denial_reason"], "Wrong order.")
}

func openSQLite(t *testing.T, path string) *sqlitestore.Store {
	store, err := sqlitestore.Open(path)
	must(t, err)
	t.Cleanup(func() { store.Close() })
	return store
}

func openRedis(t *testing.T, server *testdb.Server) (*redisstore.Store, *redis.Client) {
	client := redis.NewClient(&redis.Options{Addr: server.Addr()})
	t.Cleanup(func() { client.Close() })
	store, err := redisstore.New(client, "shop", &redisstore.Options{Timeout: time.Minute})
	must(t, err)
	return store, client
}

func TestFiftyRetriesOnTwoReplicasRunOnce(t *testing.T) {
	for name, shared := range map[string]func(*testing.T) (inbox.Store, inbox.Store){
		"memory": func(*testing.T) (inbox.Store, inbox.Store) { m := &state.Memory{}; return m, m },
		"sqlite": func(t *testing.T) (inbox.Store, inbox.Store) {
			path := filepath.Join(t.TempDir(), "state.db")
			return openSQLite(t, path), openSQLite(t, path)
		},
		"redis": func(t *testing.T) (inbox.Store, inbox.Store) {
			server := testdb.Redis(t)
			a, _ := openRedis(t, server)
			b, _ := openRedis(t, server)
			return a, b
		},
	} {
		t.Run(name, func(t *testing.T) {
			// All fifty have seen the approval before any may use it.
			var arrived, sent atomic.Int64
			all := make(chan struct{})
			gate := func(*inbox.Inbox) guard.Guard {
				return beforeTool(func() error {
					if arrived.Add(1) == 50 {
						close(all)
					}
					<-all
					return nil
				})
			}
			first, second := shared(t)
			a, b := newShop(t, setUp{store: first, inner: gate}), newShop(t, setUp{store: second, inner: gate})
			clients := []*mcptest.Client{a.connect(mcptest.New, ""), b.connect(mcptest.Old, "")}
			a.refund(clients[0], order7, pending)
			b.approve()
			refused := statetest.AtOnce(t, 50, func(context.Context) (bool, error) {
				result, err := clients[sent.Add(1)%2].Try("refund", order7)
				return err == nil && codeOf(result) == pending, err
			})
			wantEqual(t, "runs", a.runs.Load()+b.runs.Load(), 1)
			wantEqual(t, "refused as pending", refused, 49)
			wantEqual(t, "queued again", len(a.pending()), 1)
		})
	}
}

func TestCallsAndApprovalsSurviveARestart(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state.db")
	for _, life := range []func(*shop){
		func(s *shop) { s.refund(s.connect(mcptest.New, ""), order7, pending) },
		(*shop).approve,
		func(s *shop) { s.refund(s.connect(mcptest.New, ""), order7, ran) },
		func(s *shop) { s.refund(s.connect(mcptest.New, ""), order7, pending) },
	} {
		store := openSQLite(t, path)
		life(newShop(t, setUp{store: store}))
		must(t, store.Close())
	}
}

func TestARestoredRedisDoesNotReviveAnApproval(t *testing.T) {
	store, admin := openRedis(t, testdb.Redis(t))
	s := newShop(t, setUp{store: store})
	client := s.connect(mcptest.New, "")
	s.refund(client, order7, pending)
	s.approve()
	backup := map[string]string{}
	for _, key := range admin.Keys(t.Context(), "*").Val() {
		backup[key] = admin.Dump(t.Context(), key).Val()
	}
	s.refund(client, order7, ran)
	for key, value := range backup {
		must(t, admin.RestoreReplace(t.Context(), key, time.Hour, value).Err())
	}
	s.refund(client, order7, pending)
	s.approve()
	s.refund(client, order7, ran)
}

func TestAFailedStoreRefuses(t *testing.T) {
	store := openSQLite(t, filepath.Join(t.TempDir(), "state.db"))
	s := newShop(t, setUp{store: store})
	client := s.connect(mcptest.New, "")
	s.refund(client, order7, pending)
	s.approve()
	must(t, store.Close())
	s.refund(client, order7, guard.CodeGuardError)
}

func TestALaterRefusalLeavesTheApproval(t *testing.T) {
	var busy atomic.Bool
	s := newShop(t, setUp{inner: func(*inbox.Inbox) guard.Guard {
		return beforeTool(func() error {
			if busy.Swap(false) {
				return &guard.Refusal{Code: guard.CodeBusy}
			}
			return nil
		})
	}})
	client := s.connect(mcptest.New, "")
	s.refund(client, order7, pending)
	s.approve()
	busy.Store(true)
	s.refund(client, order7, guard.CodeBusy)
	s.refund(client, order7, ran)
}

func TestStackedConfirmationsSpendEachApprovalOnce(t *testing.T) {
	for name, inner := range map[string]func(*inbox.Inbox) confirm.Approver{
		"inbox": (*inbox.Inbox).Approver, "ask": func(*inbox.Inbox) confirm.Approver { return confirm.AskToTick() },
	} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t, setUp{inner: func(box *inbox.Inbox) guard.Guard {
				return guard.RequireConfirm(inner(box), confirm.ShowArguments, nil)
			}})
			client := s.connect(mcptest.New, "")
			s.refund(client, order7, pending)
			if s.approve(); name == "inbox" {
				s.refund(client, order7, pending)
				s.approve()
			}
			s.refund(client, order7, ran)
			s.refund(client, order7, pending)
		})
	}
}

func TestAnApprovalLastsThroughTheToolsOwnQuestion(t *testing.T) {
	s := newShop(t, setUp{handler: func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		if req.Params.RequestState == "asked" {
			return &mcp.CallToolResult{}, nil
		}
		return &mcp.CallToolResult{RequestState: "asked", InputRequests: mcp.InputRequestMap{"why": &mcp.ElicitParams{Message: "Why?"}}}, nil
	}})
	client := s.connect(mcptest.New, "")
	s.refund(client, order7, pending)
	s.approve()
	client.OK("refund", order7)
	wantEqual(t, "rounds of the handler", s.runs.Load(), 2)
	wantEqual(t, "who approved the last", s.lastRecord(audit.PhaseStart).Notes["approved_by"], "ann")
	s.refund(client, order7, pending)
}

func TestASkippedPreviewQueuesOnlyWithAConcern(t *testing.T) {
	box, err := inbox.New(&state.Memory{}, &inbox.Options{Wait: time.Millisecond})
	must(t, err)
	s := newShop(t, setUp{preview: func(context.Context, map[string]json.RawMessage) (confirm.Preview, error) {
		return confirm.Preview{Skip: true}, nil
	}})
	s.refund(s.connect(mcptest.New, ""), order7, ran)

	s = &shop{Inbox: box, t: t, server: mcptest.NewServer(nil)}
	mcp.AddTool(s.server, &mcp.Tool{Name: "refund"}, func(context.Context, *mcp.CallToolRequest, map[string]int) (*mcp.CallToolResult, any, error) {
		s.runs.Add(1)
		return nil, nil, nil
	})
	_, err = guard.Install(s.server, guard.Admit("large", func(ctx context.Context, call *guard.Call) error {
		if call.Arguments["cents"] != nil {
			guard.NeedApproval(ctx, guard.Concern{Details: []confirm.Detail{{Label: "Large", Value: "yes"}}})
		}
		return nil
	}), guard.ConfirmConcerns(box.Approver(), nil))
	must(t, err)
	client := s.connect(mcptest.New, "")
	s.refund(client, `{"order":7}`, ran)
	s.refund(client, order7, pending)
	wantEqual(t, "the first detail", s.pending()[0].Preview.Details[0].Label, "Large")
	s.approve()
	s.refund(client, order7, ran)
}

func TestOneCallerCannotFloodTheInbox(t *testing.T) {
	s := newShop(t, setUp{})
	bot := s.connect(mcptest.HTTP, "bot")
	for i := range 50 {
		s.refund(bot, fmt.Sprintf(`{"order":%d}`, i), pending)
	}
	s.refund(bot, order7, guard.CodeBusy)
	s.refund(s.connect(mcptest.HTTP, "other"), order7, pending)
	calls := s.pending()
	wantEqual(t, "pending", len(calls), 51)
	must(t, s.Approve(t.Context(), calls[0].ID, "ann"))
	s.refund(bot, `{"order":0}`, ran)
	s.refund(bot, order7, pending)
}

func TestVersion1Opens(t *testing.T) {
	sample, err := os.ReadFile("testdata/v1.json")
	must(t, err)
	store, key := &state.Memory{}, state.Key{Kind: "inbox", Caller: "bot", Name: "k"}
	must(t, state.Set(t.Context(), store, key, sample, time.Hour))
	s := newShop(t, setUp{store: store})
	wantEqual(t, "the line", s.pending()[0].String(), `abcdefgh2345 refund caller="bot" Refund order 7\x1b[2J | Amount: "9.00", Note: "a\nb"`)
	s.approve()
	s.wantOnPage("id=abcdefgh2345", "Approved by ann", "Amount9.00", "order7")

	used := strings.Replace(string(sample), `"verdict":"pending"`, `"verdict":"approved","by":"bob","decided":"2026-12-26T12:01:00Z","used":true`, 1)
	must(t, state.Set(t.Context(), store, state.Key{Kind: "inbox-history", Caller: "bot", Name: "old"}, []byte(strings.Replace(used, "abcdefgh2345", "old", 1)), time.Hour))
	s.wantOnPage("id=old", "Approved by bob", "Started")

	must(t, state.Set(t.Context(), store, key, []byte(`{"version":3}`), time.Hour))
	if _, err := s.Pending(t.Context()); err == nil || !strings.Contains(err.Error(), "version 3") {
		t.Errorf("got %v", err)
	}
}

func TestNewRefusesAFaultySetUp(t *testing.T) {
	for want, opts := range map[string]inbox.Options{
		"wait": {Wait: time.Minute}, "webhook": {Webhook: "chat.example.com/secret"}, "format": {Format: "irc"}, "page": {PageURL: "http://example.com/?a"},
	} {
		if _, err := inbox.New(&state.Memory{}, &opts); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := inbox.New(nil, nil); err == nil {
		t.Error("no store was needed")
	}
}
