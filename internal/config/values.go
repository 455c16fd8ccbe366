package config

import (
	"errors"
	"math"
	"strconv"
	"time"

	"github.com/spf13/pflag"

	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/internal/base/typed"
	"github.com/hookmend/hookmend/reconciler"
)

// durationValue is a flag for a length of time. With never set, it also takes that word.
type durationValue struct {
	to    *time.Duration
	never bool
}

// Duration returns a flag's value that takes a length of time, such as 90m or 2d.
func Duration(to *time.Duration) pflag.Value { return durationValue{to: to} }

// DurationOrNever is Duration that also takes the word never.
func DurationOrNever(to *time.Duration) pflag.Value { return durationValue{to: to, never: true} }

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
	*d.to, err = typed.Duration(value)
	return err
}

// timeValue is a flag for an instant. Unless future is set, it must have passed.
type timeValue struct {
	to     *time.Time
	future bool
}

// PastTime returns a flag's value that takes a time which has passed.
func PastTime(to *time.Time) pflag.Value { return timeValue{to: to} }

// AnyTime returns a flag's value that takes a time, past or future.
func AnyTime(to *time.Time) pflag.Value { return timeValue{to: to, future: true} }

func (timeValue) Type() string   { return "time" }
func (timeValue) String() string { return "" }

func (t timeValue) Set(value string) (err error) {
	now := time.Now()
	switch *t.to, err = typed.Time(value, now); {
	case err != nil:
		return err
	case t.to.After(now) && !t.future:
		return errors.New("that is in the future (" + t.to.Format("2006-01-02 15:04 MST") + "): give a time that has passed, such as 6h")
	case t.to.Unix() <= 0:
		*t.to = time.Unix(1, 0) // in the ledger, zero means never
	}
	return nil
}

// Rate is the value of --rate. Zero is unlimited.
type Rate float64

// Type implements pflag.Value.
func (*Rate) Type() string     { return "number" }
func (r *Rate) String() string { return strconv.FormatFloat(float64(*r), 'g', -1, 64) }

// Set implements pflag.Value.
func (r *Rate) Set(value string) error {
	if value == "unlimited" {
		*r = 0
		return nil
	}
	rate, err := strconv.ParseFloat(value, 64)
	if err != nil || math.IsNaN(rate) || rate < 0.001 {
		return errors.New("write requests a second, such as 1 or 0.5, or unlimited")
	}
	*r = Rate(min(rate, 1e6))
	return nil
}
