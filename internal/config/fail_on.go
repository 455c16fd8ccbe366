package config

import "errors"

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
