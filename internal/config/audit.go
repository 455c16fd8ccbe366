package config

import (
	"time"

	"github.com/hookmend/hookmend/internal/audit"
	"github.com/hookmend/hookmend/internal/replay"
)

// soonestAudit keeps a delivery that is merely on its way from being named as a gap.
const soonestAudit = time.Minute

// auditSettings say whether passes look for events that GitHub never sent, and what they do with them.
type auditSettings struct {
	isOn, rebuilds bool
	after          time.Duration
}

func (a *auditSettings) define(s *settings) {
	a.after = audit.DefaultAfter
	flags := s.with(traits{})
	flags.BoolVar(&a.isOn, "audit", false, "also look for events that GitHub never sent; needs read access to the repositories")
	flags.Var(Duration(&a.after), "audit-after", "how late a delivery may be before the audit calls it missing")
	flags.BoolVar(&a.rebuilds, "rebuilt", false, "with --audit and the inbox, rebuild those events and send them to --replay-to")
}

func (s *receiverSettings) addAudit() error {
	a := s.audit
	// A setting in defaults or a variable is for the receivers and runs that it suits.
	rebuiltLevel := s.given["rebuilt"].level
	insistsOnRebuilding := a.rebuilds && (rebuiltLevel == fromFlag || rebuiltLevel == fromOwnKey && s.given["audit"].level != fromFlag)
	switch {
	case a.after < soonestAudit:
		return s.invalidf("audit-after", "--audit-after must be at least 1m, or deliveries that are on their way would be named as gaps")
	case !a.isOn && insistsOnRebuilding:
		return s.invalidf("rebuilt", "--rebuilt needs --audit, which finds the events to rebuild")
	case !a.isOn:
		return nil
	case s.replayTo == "" && insistsOnRebuilding:
		return s.invalidf("rebuilt", "--rebuilt needs --replay-to with the inbox's URL; to send by hand, use replay --gaps --rebuilt")
	}
	options := &audit.Options{After: a.after}
	s.receiver.Rebuilds = a.rebuilds && s.replayTo != ""
	// Rebuilt events that are superseded are withheld by default, unlike redeliveries.
	if s.isGiven("superseded") && s.filter.superseded == replay.SendSuperseded {
		options.Superseded = replay.SendSuperseded
	}
	s.receiver.Audit = options
	return nil
}
