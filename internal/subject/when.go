package subject

import (
	"errors"
	"strings"
)

// WhenSuperseded says what to do with an event after a later one about its subject has arrived. Empty means that nobody has chosen, and acts as Auto.
type WhenSuperseded string

// The values of --superseded.
const (
	Auto WhenSuperseded = "auto"
	Skip WhenSuperseded = "skip"
	Send WhenSuperseded = "send"
	// CatchUp withholds what Auto does, and then sends one push that makes up for the withheld ones.
	CatchUp WhenSuperseded = "catch-up"
)

// Withholds reports whether an event of this kind is withheld once it is superseded.
// A late queued costs a spare runner, but a missing one starves a job, so only Skip withholds that.
func (w WhenSuperseded) Withholds(event, action string) bool {
	if event == "workflow_job" && action == "queued" {
		return w == Skip
	}
	return w != Send && CanBeSuperseded(event, action)
}

func (w *WhenSuperseded) String() string { return string(*w) }

// Type implements pflag.Value.
func (*WhenSuperseded) Type() string { return "auto|skip|send|catch-up" }

// Set implements pflag.Value.
func (w *WhenSuperseded) Set(value string) error {
	chosen := WhenSuperseded(strings.ToLower(strings.TrimSpace(value)))
	if chosen != Auto && chosen != Skip && chosen != Send && chosen != CatchUp {
		return errors.New("write auto, skip, send or catch-up")
	}
	*w = chosen
	return nil
}
