// Package benchpair measures one piece of work against another in a single run.
package benchpair

import (
	"slices"
	"testing"
	"time"
)

// Compare runs subject and baseline in turns, so that both meet the same
// machine, and reports their medians and the ratios of medians and of totals.
func Compare(b *testing.B, subject, baseline func()) {
	work := [2]func(){subject, baseline}
	var times [2][]time.Duration
	var totals [2]time.Duration
	for turn := 0; b.Loop(); turn++ {
		for _, i := range [2]int{turn % 2, 1 - turn%2} {
			start := time.Now()
			work[i]()
			took := time.Since(start)
			times[i], totals[i] = append(times[i], took), totals[i]+took
		}
	}
	median := func(i int) float64 {
		slices.Sort(times[i])
		return float64(times[i][len(times[i])/2]) / float64(time.Microsecond)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(0), "subject-µs")
	b.ReportMetric(median(1), "baseline-µs")
	b.ReportMetric(median(0)/median(1), "median-ratio")
	b.ReportMetric(float64(totals[0])/float64(totals[1]), "total-ratio")
}
