package main

import (
	"errors"
	"math"
	"strconv"
	"time"

	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/typed"
	"github.com/hookmend/hookmend/reconciler"
)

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
	*d.to, err = typed.Duration(value)
	return err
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
