package config

import (
	"cmp"
	"strings"

	"github.com/hookmend/hookmend/internal/base/usage"
)

// ReplayTarget is where replays go, and what signs them.
type ReplayTarget struct {
	URL    string
	Secret string // empty to send unsigned
}

// ReplayTarget completes --to. If receivers names just one of the file's, its replay-to and its secret are the defaults.
// It reads no other key, so a replay needs none of the receiver's other variables.
func (src Sources) ReplayTarget(to string, receivers []string) (_ ReplayTarget, err error) {
	s := newReceiverSettings()
	if src.File != nil && len(receivers) == 1 {
		err = src.File.CheckReceiverNames(receivers)
		if err == nil {
			isNeeded := func(s setting) bool { return s.role == webhookSecret || s.role == choosesReplayURL && to == "" }
			s, err = src.partOfReceiver(strings.TrimSpace(receivers[0]), isNeeded)
		} else if to != "" {
			err = nil // the gaps of a receiver that has left the file can still be replayed
		}
	}
	switch name := s.receiver.Name(); {
	case err != nil:
		return ReplayTarget{}, err
	case to != "":
		if _, err := ParseURL("--to", to); err != nil {
			return ReplayTarget{}, err
		}
		s.replayTo = to
	case name == "":
		return ReplayTarget{}, usage.Errorf("say where to send: give --to URL, which is where your application takes webhooks")
	case s.replayTo == "":
		return ReplayTarget{}, usage.Errorf("say where to send: give --to URL, or give receiver %s a replay-to in %s", name, src.File.name)
	}
	return src.replayTargetOf(s)
}

// replayTargetOf is empty for a receiver with no replay-to. One with no webhook secret of its own signs with serve's.
func (src Sources) replayTargetOf(s *receiverSettings) (ReplayTarget, error) {
	if s.replayTo == "" {
		return ReplayTarget{}, nil
	}
	to, err := ParseURL("--replay-to", s.replayTo)
	if err != nil {
		return ReplayTarget{}, s.invalid("replay-to", err)
	}
	secrets, err := s.secrets.read()
	if err == nil && len(secrets) == 0 {
		secrets, err = src.WebhookSecrets()
	}
	return ReplayTarget{URL: to.String(), Secret: cmp.Or(secrets...)}, err
}
