package redisstore_test

// Redis's clock cannot be set, so these tests move what it has stored two hours ahead.

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mcpguard/mcpguard/internal/test/testdb"
)

const step = 2 * time.Hour

func ahead(t *testing.T, microseconds string) string {
	n, err := strconv.ParseInt(microseconds, 10, 64)
	must(t, err)
	return fmt.Sprint(n + step.Microseconds())
}

func TestARateAfterTheClockWentBack(t *testing.T) {
	admin, ctx := dial(t, testdb.Redis(t)), t.Context()
	store := newStore(t, admin, patient)
	take(t, store.Per("calls", 1, time.Hour), "a")
	key := admin.Keys(ctx, "*").Val()[0]
	must(t, admin.Set(ctx, key, ahead(t, admin.Get(ctx, key).Val()), time.Hour+step).Err())

	wantEqual(t, "the wait", take(t, store.Per("calls", 1, time.Hour), "a"), time.Hour)
	time.Sleep(10 * time.Millisecond)
	if wait := take(t, store.Per("calls", 1, time.Hour), "a"); wait <= 0 || wait > time.Hour-10*time.Millisecond {
		t.Errorf("the wait does not run down: %v", wait)
	}
}

func TestATicketFromTheFutureIsVoid(t *testing.T) {
	admin, ctx := dial(t, testdb.Redis(t)), t.Context()
	put(t, newStore(t, admin, patient), "a", "k", "v")
	key := admin.Keys(ctx, "*").Val()[0]
	fields := strings.Fields(admin.HGet(ctx, key, "k").Val())
	fields[0], fields[1] = ahead(t, fields[0]), ahead(t, fields[1])
	must(t, admin.HSet(ctx, key, "k", strings.Join(fields, " ")).Err())
	wantTicket(t, newStore(t, admin, patient), "a", "k", absent)
}

func runID(t *testing.T, node *redis.Client) string {
	return node.InfoMap(t.Context(), "server").Item("Server", "run_id")
}

func TestAStepThatOneReplicaSeesVoidsTicketsForAll(t *testing.T) {
	server := testdb.Redis(t)
	witness, replica := newStore(t, dial(t, server), patient), newStore(t, dial(t, server), patient)
	put(t, replica, "a", "old", "v")
	witness.StepBack(runID(t, dial(t, server)), step)
	put(t, witness, "b", "new", "v")
	put(t, witness, "b", "newer", "v")
	wantTicket(t, replica, "a", "old", absent)
	wantTicket(t, replica, "b", "new", "v")
}
