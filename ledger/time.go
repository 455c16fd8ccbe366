package ledger

import (
	"cmp"
	"encoding/json"
	"time"
)

// Time is an instant as both databases store it: milliseconds since 1970. Zero means never.
type Time int64

// At converts t. The zero time.Time becomes zero.
func At(t time.Time) Time {
	if t.IsZero() {
		return 0
	}
	return Time(t.UnixMilli())
}

// Now is the current time.
func Now() Time { return At(time.Now()) }

// Earliest is the lesser of two times, where zero is never.
func Earliest(a, b Time) Time { return min(cmp.Or(a, b), cmp.Or(b, a)) }

// Add returns t+d.
func (t Time) Add(d time.Duration) Time { return t + Time(d.Milliseconds()) }

// Sub returns t-u.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t-u) * time.Millisecond }

// UTC converts t.
func (t Time) UTC() time.Time { return time.UnixMilli(int64(t)).UTC() }

// String writes t for people, in a form that --since reads back.
func (t Time) String() string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }

// MarshalJSON writes RFC 3339 in UTC, or null for never.
func (t Time) MarshalJSON() ([]byte, error) {
	if t == 0 {
		return []byte("null"), nil
	}
	return t.UTC().MarshalJSON()
}

// UnmarshalJSON reads what MarshalJSON writes.
func (t *Time) UnmarshalJSON(data []byte) error {
	var parsed time.Time
	err := json.Unmarshal(data, &parsed)
	*t = At(parsed)
	return err
}

// Range is a stretch of time. The zero Range is empty.
type Range struct {
	From Time `db:"from_at" json:"from"`
	To   Time `db:"to_at" json:"to"`
}

// ClockTolerance is how far a machine's clock may be from GitHub's before it is called wrong.
const ClockTolerance = 30 * time.Minute

// IsInTheFuture reports whether a stored time can only have come from a wrong clock.
func IsInTheFuture(stored, now Time) bool { return stored.Sub(now) > ClockTolerance }
