package config

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/reconciler"
)

// durationValue is a flag for a length of time. With never set, it also takes that word.
type durationValue struct {
	to    *time.Duration
	never bool
}

// Duration returns a flag's value that takes a length of time, such as 90m or 2d.
func Duration(to *time.Duration) pflag.Value { return durationValue{to: to} }

// durationOrNever is Duration that also takes the word never.
func durationOrNever(to *time.Duration) pflag.Value { return durationValue{to: to, never: true} }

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
	*d.to, err = text.ParseDuration(value)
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
	switch *t.to, err = text.ParseTime(value, now); {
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

// either is a switch whose two positions have names.
type either struct {
	to      *bool
	off, on string
}

func (e either) Type() string { return e.off + "|" + e.on }

func (e either) String() string {
	if *e.to {
		return e.on
	}
	return e.off
}

func (e either) Set(value string) error {
	word := strings.ToLower(strings.TrimSpace(value))
	if word != e.off && word != e.on {
		return fmt.Errorf("write %s or %s", e.off, e.on)
	}
	*e.to = word == e.on
	return nil
}

// FailOn is the value of --fail-on: what makes the exit code 3.
type FailOn string

// The values of --fail-on.
const (
	FailOnGap     FailOn = "gap"
	FailOnPending FailOn = "pending"
	FailNever     FailOn = "never"
)

func (f *FailOn) String() string { return string(*f) }

// Type implements pflag.Value.
func (*FailOn) Type() string { return "gap|pending|never" }

// Set implements pflag.Value.
func (f *FailOn) Set(value string) error {
	if value == "gaps" {
		value = string(FailOnGap)
	}
	if chosen := FailOn(value); chosen != FailOnGap && chosen != FailOnPending && chosen != FailNever {
		return errors.New("write gap, pending or never")
	}
	*f = FailOn(value)
	return nil
}

// Fails reports whether this many open gaps and pending deliveries are a failure.
func (f FailOn) Fails(gaps, pending int) bool {
	return f != FailNever && gaps > 0 || f == FailOnPending && pending > 0
}

// NonEmpty is a flag that refuses an empty value. An unset shell variable would otherwise turn a filter off.
func NonEmpty(to *string) pflag.Value { return nonEmptyValue{to: to} }

type nonEmptyValue struct{ to *string }

func (nonEmptyValue) Type() string     { return "string" }
func (v nonEmptyValue) String() string { return *v.to }

func (v nonEmptyValue) Set(value string) error {
	*v.to = strings.TrimSpace(value)
	if *v.to == "" {
		return errors.New("give it a value, or leave it out")
	}
	return nil
}
