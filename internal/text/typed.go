package text

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	leadingDays    = regexp.MustCompile(`^([\d.]+)d`)
	normalizeUnits = strings.NewReplacer(" ", "", "D", "d", "H", "h", "S", "s")
	normalizeZones = strings.NewReplacer(" UTC", "Z", " GMT", "Z")

	// A date may be followed by any of these clocks, and then by any of these zones.
	clockLayouts = []string{" 15:04:05", " 15:04", ""}
	zoneLayouts  = []string{"", "Z07:00", " Z07:00", "Z0700", " Z0700", "Z07"}
)

// ParseDuration reads Go's durations, and days as well. A capital M is an error, because it may mean months.
func ParseDuration(value string) (time.Duration, error) {
	value = normalizeUnits.Replace(value)
	value = leadingDays.ReplaceAllStringFunc(value, daysToHours)
	d, err := time.ParseDuration(value)
	if err != nil || d < 0 {
		return 0, errors.New("write a length of time with its unit, such as 30s, 90m, 6h or 2d")
	}
	return d, nil
}

// daysToHours turns "1.5d" into "36h". It leaves a malformed number for time.ParseDuration to refuse.
func daysToHours(days string) string {
	n, err := strconv.ParseFloat(strings.TrimSuffix(days, "d"), 64)
	if err != nil {
		return days
	}
	return strconv.FormatFloat(24*n, 'f', -1, 64) + "h"
}

// ParseTime reads a length of time before now, or a date. A date with no zone is in the zone of now.
func ParseTime(value string, now time.Time) (time.Time, error) {
	value = strings.TrimSpace(value)
	if ago, err := ParseDuration(strings.TrimSuffix(value, " ago")); err == nil {
		return now.Add(-ago), nil
	}
	value = normalizeZones.Replace(strings.ToUpper(value))
	value = strings.Replace(value, "T", " ", 1) // RFC 3339 has a T between the date and the clock.
	for _, clock := range clockLayouts {
		for _, zone := range zoneLayouts {
			if t, err := time.ParseInLocation(time.DateOnly+clock+zone, value, now.Location()); err == nil {
				return t, nil
			}
		}
	}
	return time.Time{}, errors.New(`write 90m, 6h, 2d, 2026-12-24, "2026-12-24 09:30" or RFC 3339`)
}
