package text

import (
	"fmt"
	"strings"
	"time"
)

// Count returns such as "1 row" and "2 rows".
func Count(n int, unit string) string {
	if n == 1 {
		return "1 " + unit
	}
	return fmt.Sprintf("%d %ss", n, unit)
}

// Listed returns such as "a, b and c".
func Listed(items []string) string {
	if len(items) < 2 {
		return strings.Join(items, "")
	}
	last := len(items) - 1
	return strings.Join(items[:last], ", ") + " and " + items[last]
}

// Period spells a duration in the largest unit that it is a whole number of.
func Period(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d%day == 0:
		return Count(int(d/day), "day")
	case d%time.Hour == 0:
		return Count(int(d/time.Hour), "hour")
	case d%time.Minute == 0:
		return Count(int(d/time.Minute), "minute")
	}
	return d.String()
}
