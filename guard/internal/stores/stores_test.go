package stores

import (
	"testing"
	"time"
)

// A change here would forget the buckets that stores hold.
func TestStoredNameOfABucket(t *testing.T) {
	rate, err := NewRate("calls", 600, time.Minute)
	if err != nil {
		t.Fatal(err)
	}
	if got := Hash(rate.ID, "ann"); got != "d2e20952972fae76b78649d83c071011c7d92185edbfc3cc94e478fef18e7653" {
		t.Errorf("got %s for the rate %q", got, rate.ID)
	}
}
