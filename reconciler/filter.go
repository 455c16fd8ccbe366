package reconciler

import (
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

// Filter narrows what a pass acts and alerts on. Events are written EVENT or EVENT.ACTION.
type Filter struct {
	Events     []string `json:"events,omitempty"`
	SkipEvents []string `json:"skip_events,omitempty"`
	MaxAges    []MaxAge `json:"max_ages,omitempty"`
}

// MaxAge is the age past which deliveries of an event, or with no Event of all others, are skipped.
type MaxAge struct {
	Event string        `json:"event,omitempty"`
	Age   time.Duration `json:"age"`
}

func names(events []string, d ledger.Delivery) bool {
	return slices.Contains(events, d.Event) || slices.Contains(events, d.Name())
}

// skips gives the reason to skip a delivery, or "".
func (f Filter) skips(d ledger.Delivery, now ledger.Time) string {
	switch age := f.maxAge(d); {
	case names(f.SkipEvents, d):
		return "named by --skip-event"
	case len(f.Events) > 0 && !names(f.Events, d):
		return "not named by --event"
	case age > 0 && (now.Sub(d.FirstAt) > age || !d.FirstRead):
		return "older than --max-age " + text.Span(age)
	}
	return ""
}

// maxAge is the most specific limit on a delivery's age, or zero.
func (f Filter) maxAge(d ledger.Delivery) time.Duration {
	for _, event := range []string{d.Name(), d.Event, ""} {
		if i := slices.IndexFunc(f.MaxAges, func(m MaxAge) bool { return m.Event == event }); i >= 0 {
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
