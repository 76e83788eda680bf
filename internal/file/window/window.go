// Package window reads and judges weekly spans of time.
package window

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

const (
	minutesPerDay = 24 * 60
	everyDay      = 1<<7 - 1
)

// A Window is a span of wall-clock time, so it follows daylight saving: an hour
// that is skipped is never inside it, and one that repeats is inside it twice.
type Window struct {
	days     uint8 // a bit for each time.Weekday on which the window opens
	from, to int   // minutes since midnight; to < from crosses midnight
	zone     *time.Location
}

// Always contains every moment.
var Always = Window{days: everyDay, to: minutesPerDay, zone: time.UTC}

// Contains reports whether the window is open at t.
func (w Window) Contains(t time.Time) bool {
	t = t.In(w.zone)
	day, minute := t.Weekday(), t.Hour()*60+t.Minute()
	opensOn := func(d time.Weekday) bool { return w.days&(1<<d) != 0 }
	if w.from < w.to {
		return opensOn(day) && w.from <= minute && minute < w.to
	}
	return opensOn(day) && w.from <= minute || opensOn((day+6)%7) && minute < w.to
}

// A Spec is a window as a file gives it. Its fields are pointers, because
// "from": "" must not pass for "all day".
type Spec struct {
	Days     []string `json:"days,omitempty"`
	From     *string  `json:"from,omitempty"`
	To       *string  `json:"to,omitempty"`
	Timezone *string  `json:"timezone,omitempty"`
}

// Parse returns the window, or what is wrong with it.
func (s Spec) Parse() (w Window, err error) {
	w = Always
	if s.Days != nil {
		w.days, err = parseDays(s.Days)
		if err != nil {
			return Window{}, err
		}
	}
	if s.Timezone != nil {
		w.zone, err = time.LoadLocation(*s.Timezone)
		if err != nil || *s.Timezone == "" {
			return Window{}, fmt.Errorf("unknown time zone %q; write a name of the zone database, such as Europe/Berlin", *s.Timezone)
		}
	}
	if s.From == nil && s.To == nil {
		return w, nil
	}
	if s.From == nil || s.To == nil {
		return Window{}, errors.New(`"from" and "to" go together`)
	}
	w.from, err = parseClock(*s.From)
	if err != nil {
		return Window{}, err
	}
	if *s.To != "24:00" {
		w.to, err = parseClock(*s.To)
		if err != nil {
			return Window{}, err
		}
	}
	if w.from == w.to {
		return Window{}, errors.New(`"from" equals "to", which could mean never or always; leave both out for the whole day`)
	}
	return w, nil
}

func parseDays(names []string) (days uint8, err error) {
	if len(names) == 0 {
		return 0, errors.New(`"days" is empty; leave it out for every day`)
	}
next:
	for _, name := range names {
		for day := time.Sunday; day <= time.Saturday; day++ {
			if full := day.String(); strings.EqualFold(name, full) || strings.EqualFold(name, full[:3]) {
				days |= 1 << day
				continue next
			}
		}
		return 0, fmt.Errorf("unknown day %q; write mon, tue, wed, thu, fri, sat or sun", name)
	}
	return days, nil
}

func parseClock(clock string) (minutes int, err error) {
	t, err := time.Parse("15:04", clock)
	if err != nil {
		return 0, fmt.Errorf("%q is not a time of day; write it as 09:00 or 18:30", clock)
	}
	return t.Hour()*60 + t.Minute(), nil
}
