package config

import (
	"errors"
	"strings"
)

// Superseded is the value of --superseded.
type Superseded string

// The values of --superseded.
const (
	SendSuperseded Superseded = "send"
	SkipSuperseded Superseded = "skip"
)

func (s *Superseded) String() string { return string(*s) }

// Type implements pflag.Value.
func (*Superseded) Type() string { return "send|skip" }

// Set implements pflag.Value.
func (s *Superseded) Set(value string) error {
	chosen := Superseded(strings.ToLower(strings.TrimSpace(value)))
	if chosen != SendSuperseded && chosen != SkipSuperseded {
		return errors.New("write send or skip")
	}
	*s = chosen
	return nil
}
