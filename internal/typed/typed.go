// Package typed reads times and lengths of time as people type them.
package typed

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var days = regexp.MustCompile(`^([\d.]+)d`)

// Duration reads Go's durations, and days as well. A capital M stays an error: it may mean months.
func Duration(value string) (time.Duration, error) {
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

// Time reads a length of time before now, or a date. A date with no zone is in the zone of now.
func Time(value string, now time.Time) (time.Time, error) {
	value = strings.TrimSpace(value)
	if ago, err := Duration(strings.TrimSuffix(value, " ago")); err == nil {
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
