package inbox_test

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/audit"
	"github.com/mcpguard/mcpguard/guard/state"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

func TestAnApprovalThatIsRememberedOnThePage(t *testing.T) {
	s := newShop(t, setUp{remember: &guard.Remember{For: time.Hour, By: []string{"repo"}}})
	client, page := s.connect(mcptest.New, ""), s.Handler(approvers)
	push := func(n int) string { return fmt.Sprintf(`{"repo":"shop","order":%d}`, n) }
	must(t, s.Approve(t.Context(), s.queue(client, "refund", push(0)), "ann"))
	s.refund(client, push(0), ran)

	id, waiting, denied := s.queue(client, "refund", push(1)), s.queue(client, "refund", push(2)), s.queue(client, "refund", push(3))
	must(t, s.Deny(t.Context(), denied, "bob"))
	send(page, "POST", "/", "decision=approve&remember=true&id="+id)
	s.refund(client, push(2), ran)
	start := s.lastRecord(audit.PhaseStart)
	wantEqual(t, "the record", fmt.Sprint(start.Answer, " ", start.Notes["approval_id"], " ", start.Notes["approved_by"]), "remembered "+id+" ann")
	s.wantOnPage("id="+waiting, "Covered by a remembered approval")
	s.refund(client, push(3), guard.CodeConfirmDeclined)
	s.refund(client, push(1), ran)
	s.wantOnPage("id="+id, "Ran.", "for later calls too", `repo = "shop"`)
	s.refund(client, push(1), ran)
	s.refund(client, `{"repo":"payroll"}`, pending)

	wantEqual(t, "taken back by nobody", s.Revoke(t.Context(), id, " ") == nil, false)
	send(page, "POST", "/", "decision=revoke&id="+id)
	s.wantOnPage("id="+id, "ann took back the approval of later calls")

	// Taking the approval back ends what was remembered with it.
	id = s.queue(client, "refund", push(4))
	send(page, "POST", "/", "decision=approve&remember=true&id="+id)
	s.refund(client, push(5), ran)
	must(t, s.Deny(t.Context(), id, "bob"))
	s.refund(client, push(5), pending)
}

func TestAClientsTickEndsWhenTheToolMovesToTheInbox(t *testing.T) {
	with := setUp{store: &state.Memory{}, asksFirst: true, remember: &guard.Remember{For: time.Hour, By: []string{}}}
	before := newShop(t, with)
	before.refund(before.connect(mcptest.New, ""), order7, ran)
	before.refund(mcptest.Connect(t, mcptest.New, before.server, nil), order7, ran)
	with.asksFirst = false
	after := newShop(t, with)
	after.refund(after.connect(mcptest.New, ""), order7, pending)
}

var forAnHour = &guard.Remember{For: time.Hour, By: []string{}}

func TestAnEditOfThePeriodEndsATick(t *testing.T) {
	with := setUp{store: &state.Memory{}, asksFirst: true, remember: forAnHour}
	before := newShop(t, with)
	before.refund(before.connect(mcptest.New, ""), order7, ran)
	with.remember = &guard.Remember{For: time.Minute, By: []string{}}
	after := newShop(t, with)
	after.refund(mcptest.Connect(t, mcptest.New, after.server, nil), order7, pending)
}

func TestAStoredApprovalCountsOnlyWithinItsTimeAndVersion(t *testing.T) {
	s := newShop(t, setUp{asksFirst: true, remember: forAnHour})
	s.refund(s.connect(mcptest.New, ""), order7, ran)
	records, err := s.store.ListAll(t.Context(), "remembered")
	must(t, err)
	mute := mcptest.Connect(t, mcptest.New, s.server, nil)
	for _, c := range []struct {
		version int
		age     time.Duration
		want    guard.Code
	}{{1, time.Minute, ran}, {1, 2 * time.Hour, pending}, {1, -time.Hour, pending}, {2, time.Minute, guard.CodeGuardError}} {
		stored := fmt.Sprintf(`{"version":%d,"id":"a","owner":{},"tool":"refund","offer":{"key":"k","period":3600000000000},"given":%q}`,
			c.version, time.Now().Add(-c.age).Format(time.RFC3339))
		must(t, state.Set(t.Context(), s.store, records[0].Key, []byte(stored), time.Hour))
		s.refund(mute, order7, c.want)
	}
}

// An interruptedStore does something else just before an approval is remembered.
type interruptedStore struct {
	state.Memory
	meanwhile func()
}

func (s *interruptedStore) Swap(ctx context.Context, key state.Key, old, next []byte, ttl time.Duration) (bool, error) {
	if key.Kind == "remembered" && next != nil {
		s.meanwhile()
	}
	return s.Memory.Swap(ctx, key, old, next, ttl)
}

func TestADenialOvertakesAnApprovalThatIsBeingRemembered(t *testing.T) {
	store := &interruptedStore{}
	s := newShop(t, setUp{store: store, remember: forAnHour})
	client := s.connect(mcptest.New, "")
	id := s.queue(client, "refund", order7)
	store.meanwhile = func() { must(t, s.Deny(t.Context(), id, "bob")) }
	send(s.Handler(approvers), "POST", "/", "decision=approve&remember=true&id="+id)
	s.refund(client, `{"order":8}`, pending)
}

func TestOnlyAnOfferedBoxCanBeTicked(t *testing.T) {
	s := newShop(t, setUp{})
	client := s.connect(mcptest.New, "")
	send(s.Handler(approvers), "POST", "/", "decision=approve&remember=true&id="+s.queue(client, "refund", order7))
	s.refund(client, order7, ran)
	s.refund(client, order7, pending)
}

func TestAnApprovalInTheInboxDoesNotKeepACoveredClientAsking(t *testing.T) {
	s := newShop(t, setUp{asksFirst: true, remember: forAnHour})
	id := s.queue(mcptest.Connect(t, mcptest.New, s.server, nil), "refund", order7)
	send(s.Handler(approvers), "POST", "/", "decision=approve&remember=true&id="+id)
	s.refund(s.connect(mcptest.New, ""), order7, ran)
	wantEqual(t, "the answer", s.lastRecord(audit.PhaseStart).Answer, "remembered")
	s.wantOnPage("id="+id, "Covered by a remembered approval")
}

func TestARepeatSupersedesACallOfVersion1(t *testing.T) {
	sample, err := os.ReadFile("testdata/v1.json")
	must(t, err)
	s := newShop(t, setUp{})
	must(t, state.Set(t.Context(), s.store, state.Key{Kind: "inbox", Caller: "bot", Name: "k"}, sample, time.Hour))
	id := s.queue(s.connect(mcptest.HTTP, "bot"), "refund", `{"order":7}`)
	wantEqual(t, "the one question", s.onlyID(), id)
	s.wantOnPage("id=abcdefgh2345", "Superseded", "See the new question", "Amount9.00")
}
