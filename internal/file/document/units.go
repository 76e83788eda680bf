package document

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	day         = 24 * time.Hour
	maxDuration = 366 * day
)

var (
	quantity = regexp.MustCompile(`^(\d+(?:\.\d+)?)?\s*([a-z]*)$`)
	// 5.000 is five in one country and five thousand in the next.
	ambiguous = regexp.MustCompile(`^[1-9]\d{0,2}\.\d{3}$`)
	perPeriod = regexp.MustCompile(`^(\d+(?:\.\d+)?(?: ?[kmg]?i?b)?)\s*(?:/|\sper\s)\s*(.+)$`)

	timeUnits = map[string]time.Duration{
		"ms": time.Millisecond,
		"s":  time.Second, "sec": time.Second, "second": time.Second, "seconds": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute, "minutes": time.Minute,
		"h": time.Hour, "hour": time.Hour, "hours": time.Hour,
		"d": day, "day": day, "days": day, "week": 7 * day, "weeks": 7 * day,
	}
	sizeUnits = map[string]float64{"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30}
)

// folded reads a value in which letter case and the kind of space do not matter.
func (v Value) folded() string {
	return strings.ToLower(strings.Join(strings.Fields(v.Text()), " "))
}

// number returns 0 for anything but a plain decimal.
func number(digits string) float64 {
	n, err := strconv.ParseFloat(digits, 64)
	if err != nil || ambiguous.MatchString(digits) {
		return 0
	}
	return n
}

// parseDuration returns 0 for anything but a duration from 1ms to a year.
func parseDuration(s string) time.Duration {
	d, _ := time.ParseDuration(s) // 1h30m
	if parts := quantity.FindStringSubmatch(s); parts != nil {
		d = time.Duration(min(number(parts[1])*float64(timeUnits[parts[2]]), float64(2*maxDuration)))
	}
	if d < time.Millisecond || d > maxDuration {
		return 0
	}
	return d
}

// Duration reads a span such as 30s or 7d, and returns 0 if the value is absent.
func (v Value) Duration() time.Duration {
	d := parseDuration(v.folded())
	if d == 0 && v.Given() {
		v.Fail("must be a number with a unit, such as 30s, 5m, 2h or 7d, of at most a year")
	}
	return d
}

// parseSize returns 0 for anything but a number of bytes, with or without a unit.
func parseSize(s string) float64 {
	parts := quantity.FindStringSubmatch(s)
	if parts == nil {
		return 0
	}
	return number(parts[1]) * sizeUnits[parts[2]]
}

// Size reads a number of bytes such as 64KiB, and returns 0 if the value is absent.
func (v Value) Size() int {
	bytes := parseSize(v.folded())
	if v.Given() && (bytes < 1 || bytes > 1<<30) {
		v.Fail("must be a size such as 4096, 64KiB or 1MiB, of at most 1GiB")
		return 0
	}
	return int(bytes)
}

// An Allowance is an amount in each period.
type Allowance struct {
	Amount float64
	Period time.Duration
}

// Allowance reads a value such as 10/minute, which must be given.
func (v Value) Allowance() Allowance {
	return v.allowance(number, "a number above 0, without separators, for each second, minute, hour, day, week or span: 10/minute, 5000/30d")
}

// ByteAllowance reads a value such as 1MiB/day, which must be given.
func (v Value) ByteAllowance() Allowance {
	return v.allowance(parseSize, "a size for each second, minute, hour, day, week or span: 1MiB/day, 500KB/12h")
}

func (v Value) allowance(amount func(string) float64, want string) (a Allowance) {
	if parts := perPeriod.FindStringSubmatch(v.folded()); parts != nil {
		a = Allowance{amount(parts[1]), parseDuration(parts[2])}
		if unit := parts[2]; unit != "m" && a.Period == 0 { // m could be a month
			a.Period = timeUnits[unit]
		}
	}
	if a.Amount <= 0 || a.Amount > math.Exp2(53) || a.Period == 0 {
		v.Fail("must be %s", want)
		return Allowance{}
	}
	return a
}
