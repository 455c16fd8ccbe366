package reconciler

import (
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/ledger"
)

// Filter narrows what a pass acts and alerts on. Events are written EVENT or EVENT.ACTION.
type Filter struct {
	Events     []string `json:"events,omitempty"`
	SkipEvents []string `json:"skip_events,omitempty"`
	MaxAges    []MaxAge `json:"max_ages,omitempty"`
	// FinalStatuses names the answers that mean "seen, do not repeat": status codes such as "403", or "timeout".
	FinalStatuses []string `json:"final_statuses,omitempty"`
	// SkipSuperseded withholds a delivery if a provably later event about the same subject has already arrived.
	SkipSuperseded bool `json:"skip_superseded,omitempty"`
}

// MaxAge is the age past which deliveries of an event, or with no Event of all others, are skipped.
type MaxAge struct {
	Event string        `json:"event,omitempty"`
	Age   time.Duration `json:"age"`
}

// includesEvent reports whether a list of EVENT or EVENT.ACTION includes a delivery.
func includesEvent(events []string, d ledger.Delivery) bool {
	return slices.Contains(events, d.Event) || slices.Contains(events, d.Name())
}

// skips gives the reason to skip a delivery, or "".
func (f Filter) skips(d ledger.Delivery, now ledger.Time) string {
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
func (f Filter) maxAge(d ledger.Delivery) time.Duration {
	for _, event := range []string{d.Name(), d.Event, ""} {
		i := slices.IndexFunc(f.MaxAges, func(m MaxAge) bool { return m.Event == event })
		if i >= 0 {
			return f.MaxAges[i].Age
		}
	}
	return 0
}

// lookBack is how much of the window matters: all of it, unless every event has a maximum age.
func (p Policy) lookBack() time.Duration {
	longest := p.Filter.maxAge(ledger.Delivery{})
	if longest == 0 {
		return p.Window
	}
	for _, m := range p.Filter.MaxAges {
		longest = max(longest, m.Age)
	}
	return min(longest, p.Window)
}

// Skips reports whether the filters by event and by age leave a delivery out.
func (f Filter) Skips(d ledger.Delivery, now ledger.Time) bool { return f.skips(d, now) != "" }
