package ledger

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/text"
)

// Policy is the rules by which a hook's deliveries are judged. A pass leaves
// its policy in the ledger, so that commands which only read come to the same verdicts.
type Policy struct {
	Window          time.Duration `json:"window"` // how long GitHub keeps a delivery
	Grace           time.Duration `json:"grace"`  // how far the log and the receipts may lag
	Backoff         time.Duration `json:"backoff"`
	MaxRedeliveries int           `json:"max_redeliveries"`
	DownAfter       time.Duration `json:"down_after"`
	Filter          Filter        `json:"filter"`
	// Destination is the outbox's name for a receiver that sits behind hookmend's inbox, or empty. A delivery that the
	// inbox holds is then never requested from GitHub.
	Destination string `json:"destination,omitempty"`
	// PulledFrom is set if passes take every delivery into the inbox, whatever the hook's URL answered. They leave out what is older.
	PulledFrom Time `json:"pulled_from,omitempty"`
}

// Pulls reports whether a delivery is owed until the inbox holds it, and never redelivered.
func (p Policy) Pulls() bool { return p.PulledFrom > 0 }

// isBeforePull gives a row that is stamped in whole seconds the benefit of the doubt.
func (p Policy) isBeforePull(d Delivery) bool {
	if d.LastAt%1000 == 0 {
		return d.LastAt+999 < p.PulledFrom
	}
	return d.LastAt < p.PulledFrom
}

// DefaultPolicy is the policy for github.com.
func DefaultPolicy() Policy {
	return Policy{Window: 72 * time.Hour, Grace: 5 * time.Minute, Backoff: time.Minute, MaxRedeliveries: 10, DownAfter: 30 * time.Minute}
}

// PolicyOf returns the policy of a hook's last pass, or the default one.
func PolicyOf(hook Hook) (Policy, error) {
	policy := DefaultPolicy()
	if hook.Policy == "" {
		return policy, nil
	} else if err := json.Unmarshal([]byte(hook.Policy), &policy); err != nil {
		return policy, fmt.Errorf("%s: read its policy from the ledger: %w", hook, err)
	}
	return policy, nil
}

// Filter narrows what a pass acts and alerts on. Events are written EVENT or EVENT.ACTION.
type Filter struct {
	Events     []string `json:"events,omitempty"`
	SkipEvents []string `json:"skip_events,omitempty"`
	MaxAges    []MaxAge `json:"max_ages,omitempty"`
	// FinalStatuses names the answers that mean "seen, do not repeat": status codes such as "403", or "timeout".
	FinalStatuses []string `json:"final_statuses,omitempty"`
	// Superseded says what to do with a delivery once a later event about its subject has arrived: "auto", which is the default, "skip" or "send".
	Superseded subject.WhenSuperseded `json:"superseded,omitempty"`
}

// MaxAge is the age past which deliveries of an event, or with no Event of all others, are skipped.
type MaxAge struct {
	Event string        `json:"event,omitempty"`
	Age   time.Duration `json:"age"`
}

// includesEvent reports whether a list of EVENT or EVENT.ACTION includes a delivery.
func includesEvent(events []string, d Delivery) bool {
	return slices.Contains(events, d.Event) || slices.Contains(events, d.Name())
}

// SkipReason gives the reason to skip a delivery, or "".
func (f Filter) SkipReason(d Delivery, now Time) string {
	age := f.maxAge(d)
	// If its first attempt has not been read, a delivery is older than the part of the log that has.
	isTooOld := age > 0 && (now.Sub(d.FirstAt) > age || !d.FirstRead)
	switch {
	case includesEvent(f.SkipEvents, d):
		return "named by --skip-event"
	case len(f.Events) > 0 && !includesEvent(f.Events, d):
		return "not named by --event"
	case isTooOld:
		return "older than --max-age " + text.Span(age)
	}
	return ""
}

// maxAge is the most specific limit on a delivery's age, or zero.
func (f Filter) maxAge(d Delivery) time.Duration {
	for _, event := range []string{d.Name(), d.Event, ""} {
		i := slices.IndexFunc(f.MaxAges, func(m MaxAge) bool { return m.Event == event })
		if i >= 0 {
			return f.MaxAges[i].Age
		}
	}
	return 0
}

// LookBack is how much of the window matters: all of it, unless every event has a maximum age.
func (p Policy) LookBack() time.Duration {
	longest := p.Filter.maxAge(Delivery{})
	if longest == 0 {
		return p.Window
	}
	for _, m := range p.Filter.MaxAges {
		longest = max(longest, m.Age)
	}
	return min(longest, p.Window)
}

// Skips reports whether the filters by event and by age leave a delivery out.
func (f Filter) Skips(d Delivery, now Time) bool { return f.SkipReason(d, now) != "" }
