package main

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/reconciler"
)

var days = regexp.MustCompile(`^([\d.]+)d`)

// parseDuration reads Go's durations, and days as well. A capital M stays an error: it may mean months.
func parseDuration(value string) (time.Duration, error) {
	value = strings.NewReplacer(" ", "", "D", "d", "H", "h", "S", "s").Replace(value)
	value = days.ReplaceAllStringFunc(value, func(match string) string {
		n, err := strconv.ParseFloat(strings.TrimSuffix(match, "d"), 64)
		if err != nil {
			return match
		}
		return strconv.FormatFloat(24*n, 'f', -1, 64) + "h"
	})
	d, err := time.ParseDuration(value)
	if err != nil || d < 0 {
		return 0, errors.New("write a length of time with its unit, such as 30s, 90m, 6h or 2d")
	}
	return d, nil
}

// durationValue is a flag for a length of time. With never set, it also takes that word.
type durationValue struct {
	to    *time.Duration
	never bool
}

func duration(to *time.Duration) durationValue        { return durationValue{to: to} }
func durationOrNever(to *time.Duration) durationValue { return durationValue{to: to, never: true} }

func (durationValue) Type() string { return "duration" }

func (d durationValue) String() string {
	switch *d.to {
	case 0:
		return ""
	case reconciler.Never:
		return "never"
	}
	return text.Span(*d.to)
}

func (d durationValue) Set(value string) (err error) {
	if d.never && (value == "never" || value == "forever") {
		*d.to = reconciler.Never
		return nil
	}
	*d.to, err = parseDuration(value)
	return err
}

// parseTime reads a length of time before now, or a date. A date with no zone is local.
func parseTime(value string, now time.Time) (time.Time, error) {
	value = strings.TrimSpace(value)
	if ago, err := parseDuration(strings.TrimSuffix(value, " ago")); err == nil {
		return now.Add(-ago), nil
	}
	value = strings.Replace(strings.NewReplacer(" UTC", "Z", " GMT", "Z").Replace(strings.ToUpper(value)), "T", " ", 1)
	for _, clock := range []string{" 15:04:05", " 15:04", ""} {
		for _, zone := range []string{"", "Z07:00", " Z07:00", "Z0700", " Z0700", "Z07"} {
			if t, err := time.ParseInLocation(time.DateOnly+clock+zone, value, now.Location()); err == nil {
				return t, nil
			}
		}
	}
	return time.Time{}, errors.New(`write 90m, 6h, 2d, 2026-12-24, "2026-12-24 09:30" or RFC 3339`)
}

// timeValue is a flag for an instant. Unless future is set, it must have passed.
type timeValue struct {
	to     *time.Time
	future bool
}

func past(to *time.Time) timeValue { return timeValue{to: to} }

func (timeValue) Type() string   { return "time" }
func (timeValue) String() string { return "" }

func (t timeValue) Set(value string) (err error) {
	now := time.Now()
	switch *t.to, err = parseTime(value, now); {
	case err != nil:
		return err
	case t.to.After(now) && !t.future:
		return errors.New("that is in the future (" + t.to.Format("2006-01-02 15:04 MST") + "): give a time that has passed, such as 6h")
	case t.to.Unix() <= 0:
		*t.to = time.Unix(1, 0) // in the ledger, zero means never
	}
	return nil
}

// rateValue is the value of --rate. Zero is unlimited.
type rateValue float64

func (*rateValue) Type() string     { return "number" }
func (r *rateValue) String() string { return strconv.FormatFloat(float64(*r), 'g', -1, 64) }

func (r *rateValue) Set(value string) error {
	if value == "unlimited" {
		*r = 0
		return nil
	}
	rate, err := strconv.ParseFloat(value, 64)
	if err != nil || math.IsNaN(rate) || rate < 0.001 {
		return errors.New("write requests a second, such as 1 or 0.5, or unlimited")
	}
	*r = rateValue(min(rate, 1e6))
	return nil
}
