package inbox_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/confirm/inbox"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/state"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
	"github.com/mcpguard/mcpguard/internal/test/testdb"
)

// byOrder ends a call as its order says.
func byOrder(ctx context.Context, _ *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	switch guard.CallFrom(ctx).Arguments["order"] {
	case "error":
		return nil, errors.New("the secret is wrong")
	case "panic":
		panic("no")
	case "refusal":
		return nil, &guard.Refusal{Code: "closed"}
	case "slow":
		time.Sleep(time.Minute)
	}
	return &mcp.CallToolResult{}, nil
}

func TestThePageSaysWhatBecameOfAnApproval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &state.Memory{}
		s := newShop(t, setUp{store: store, handler: byOrder})
		client := s.connect(mcptest.New, "")
		approved := func(order string) (arguments, page string) {
			arguments = fmt.Sprintf(`{"order":%q}`, order)
			id := s.queue(client, "refund", arguments)
			must(t, s.Approve(t.Context(), id, "ann"))
			s.wantOnPage("id="+id, "Approved, and not run yet", "within 60 minutes")
			return arguments, "id=" + id
		}
		for order, want := range map[string]string{
			"fine": "Ran.", "error": "Failed. It ended with tool_error", "panic": "Failed. It ended with internal_error",
			"refusal": "Refused after the approval, and not run. The refusal was closed",
		} {
			arguments, page := approved(order)
			client.Call("refund", arguments)
			wantEqual(t, "the error's text is shown", strings.Contains(s.wantOnPage(page, want, "Approved by ann", "order"+order), "secret"), false)
		}

		arguments, page := approved("slow")
		go func() { _, _ = client.Try("refund", arguments) }()
		time.Sleep(time.Second)
		s.wantOnPage(page, "Started, and no end is recorded")
		time.Sleep(time.Minute)
		s.wantOnPage(page, "Ran.")

		_, page = approved("forgotten")
		time.Sleep(time.Hour)
		s.wantOnPage(page, "The approval expired unused", "orderforgotten")

		arguments, page = approved("changed")
		s.version.Add(1)
		s.refund(client, arguments, pending)
		s.wantOnPage(page, "Superseded, and not run", "See the new question")
		s.version.Add(-1)
		s.refund(client, arguments, pending)
		wantEqual(t, "questions about one call", len(s.pending()), 1)

		arguments, page = approved("lost")
		_, _, _ = store.Take(t.Context(), "inbox\x00"+guard.Anonymous, strings.TrimPrefix(page, "id="))
		s.refund(client, arguments, pending)
		s.wantOnPage(page, "The approval was lost")

		id := s.queue(client, "refund", order7)
		must(t, s.Deny(t.Context(), id, "bob"))
		time.Sleep(time.Hour)
		s.wantOnPage("id="+id, "The denial has ended", "Denied by bob")
		time.Sleep(23 * time.Hour)
		s.wantOnPage("id="+id, "no such call")
	})
}

// noise cannot be compressed much, as an image in base64 cannot.
func noise(seed byte, size int) string {
	data := make([]byte, size*3/4)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return base64.StdEncoding.EncodeToString(data)
}

func TestTheLargestCallIsShownWholeAndOldOnesMakeRoom(t *testing.T) {
	for name, open := range map[string]func(*testing.T) inbox.Store{
		"sqlite": func(t *testing.T) inbox.Store { return openSQLite(t, filepath.Join(t.TempDir(), "state.db")) },
		"redis":  func(t *testing.T) inbox.Store { store, _ := openRedis(t, testdb.Redis(t)); return store },
	} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t, setUp{store: open(t), preview: confirm.ShowLongArguments})
			client := s.connect(mcptest.New, "")
			image := noise(1, 4<<20-100)
			first, second := `{"content":"`+image+`"}`, `{"content":"`+noise(2, 3<<20)+`"}`
			id := s.queue(client, "refund", first)
			s.wantOnPage("id="+id, image)
			s.refund(client, second, guard.CodeBusy)
			s.approve()
			s.refund(client, second, guard.CodeBusy)
			s.refund(client, first, ran)
			s.refund(client, second, pending)
			s.wantOnPage("id="+id, "Ran.", "no longer kept")
		})
	}
}

func TestACallWhoseArgumentsAreGoneCannotBeApproved(t *testing.T) {
	store := &state.Memory{}
	s := newShop(t, setUp{store: store})
	client := s.connect(mcptest.New, "")
	id := s.queue(client, "refund", order7)
	must(t, state.Delete(t.Context(), store, state.Key{Kind: "inbox-arguments", Caller: guard.Anonymous, Name: id}))
	wantEqual(t, "approved", s.Approve(t.Context(), id, "ann") == nil, false)
	must(t, s.Deny(t.Context(), id, "ann"))
	must(t, s.Lift(t.Context(), id, "ann"))
	s.refund(client, order7, pending)
	s.approve()
	s.refund(client, order7, ran)
}

func TestWaitingCallsAreBoundedBeforeCompression(t *testing.T) {
	s := newShop(t, setUp{preview: confirm.ShowLongArguments})
	client := s.connect(mcptest.New, "")
	for i, want := range []guard.Code{pending, pending, pending, pending, guard.CodeBusy} {
		s.refund(client, fmt.Sprintf(`{"order":%d,"content":%q}`, i, strings.Repeat("x", 4_000_000)), want)
	}
}

func TestAFullShareTakesNoRoomFromOthersButAFullStoreDoes(t *testing.T) {
	s := newShop(t, setUp{})
	large := func(seed byte) string { return `{"content":"` + noise(seed, 4_000_000) + `"}` }
	const packed = 3 << 20
	ann, bo := s.connect(mcptest.HTTP, "ann"), s.connect(mcptest.HTTP, "bo")
	id := s.queue(ann, "refund", large(1))
	must(t, s.Deny(t.Context(), id, "ann"))
	s.refund(bo, large(2), pending)
	s.refund(bo, large(3), guard.CodeBusy)
	wantEqual(t, "the arguments are gone", strings.Contains(s.wantOnPage("id="+id), "no longer kept"), false)

	for i := range 64<<20/packed - 2 {
		key := state.Key{Kind: "inbox-arguments", Caller: fmt.Sprint(i), Name: "waiting"}
		must(t, state.Set(t.Context(), s.store, key, make([]byte, packed), 48*time.Hour))
	}
	s.refund(s.connect(mcptest.HTTP, "cy"), large(4), pending)
	s.wantOnPage("id="+id, "no longer kept")
}

func TestAPreviewThatNoInboxHoldsIsTooLargeAndNotBusy(t *testing.T) {
	for _, value := range []string{noise(1, 6<<20), strings.Repeat("x", 32<<20)} {
		s := newShop(t, setUp{preview: func(context.Context, map[string]json.RawMessage) (confirm.Preview, error) {
			return confirm.Preview{Details: []confirm.Detail{confirm.Text("file", value)}}, nil
		}})
		s.refund(s.connect(mcptest.New, ""), order7, guard.CodeArgumentsTooLarge)
	}
}
