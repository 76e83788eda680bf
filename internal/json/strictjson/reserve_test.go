package strictjson

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestResultsShareTheirMemory(t *testing.T) {
	objects := func(n int) int64 { return MemoryOf([]byte("[" + strings.Repeat(`{"a":{}},`, n) + "0]")) }
	if _, err := ReserveForResult(t.Context(), objects(50_000)); err == nil {
		t.Fatal("a result past the limit got memory")
	}
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		release, err := ReserveForResult(ctx, objects(20_000))
		if err != nil {
			t.Fatal(err)
		}
		if _, err := ReserveForResult(ctx, objects(20_000)); err == nil {
			t.Error("two results got more than there is")
		}
		release()
		if release, err = ReserveForResult(t.Context(), objects(20_000)); err != nil {
			t.Fatal(err)
		}
		release()
	})
}
