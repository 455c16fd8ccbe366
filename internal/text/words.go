package text

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// Count writes a number with its noun: "1 gap", "1,200 deliveries".
func Count(n int, noun string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(n, noun, "")
}

// Span writes a duration in its two largest units: "2d3h", "5m", "40s".
func Span(d time.Duration) string {
	const day = 24 * time.Hour
	pair := func(big, small time.Duration, bigUnit, smallUnit string) string {
		if rest := d % big / small; rest > 0 {
			return fmt.Sprintf("%d%s%d%s", d/big, bigUnit, rest, smallUnit)
		}
		return fmt.Sprintf("%d%s", d/big, bigUnit)
	}
	switch d = max(d, 0).Round(time.Second); {
	case d >= day:
		return pair(day, time.Hour, "d", "h")
	case d >= time.Hour:
		return pair(time.Hour, time.Minute, "h", "m")
	default:
		if d < time.Minute {
			return d.String()
		}
		return pair(time.Minute, time.Second, "m", "s")
	}
}

// Some lists the first n items and says how many more there are.
func Some(items []string, n int) string {
	if len(items) <= n {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:n], ", "), len(items)-n)
}

var bareWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// Quote makes s one word in a shell command that we suggest.
func Quote(s string) string {
	if bareWord.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(Clean(s), "'", `'\''`) + "'"
}
