package replay

import (
	"errors"
	"strings"
)

// WhenSuperseded says what to do with an event after a later one about its subject has arrived.
type WhenSuperseded string

// The choices. The last two are the values of --superseded.
const (
	AsPassesDo     WhenSuperseded = ""
	SendSuperseded WhenSuperseded = "send"
	SkipSuperseded WhenSuperseded = "skip"
)

func (s *WhenSuperseded) String() string { return string(*s) }

// Type implements pflag.Value.
func (*WhenSuperseded) Type() string { return "send|skip" }

// Set implements pflag.Value.
func (s *WhenSuperseded) Set(value string) error {
	chosen := WhenSuperseded(strings.ToLower(strings.TrimSpace(value)))
	if chosen != SendSuperseded && chosen != SkipSuperseded {
		return errors.New("write send or skip")
	}
	*s = chosen
	return nil
}
