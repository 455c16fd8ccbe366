package reconciler

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

// State is where a delivery stands.
type State string

// The states of a delivery. Due, Waiting and Unjudged are all pending.
const (
	Settled   State = "settled"
	Dismissed State = "dismissed"
	Skipped   State = "skipped"
	Expired   State = "expired"
	Exhausted State = "exhausted"
	Due       State = "due"
	Waiting   State = "waiting"
	Unjudged  State = "unjudged"
)

// Decision is what happens to a delivery next, and why.
type Decision struct {
	State     State       `json:"state"`
	Reason    string      `json:"reason"`
	NotBefore ledger.Time `json:"not_before"` // set while Waiting
	ExpiresAt ledger.Time `json:"expires_at"`
}

// rules is everything that a decision rests on but the delivery itself and the time.
type rules struct {
	Policy
	since, until  ledger.Time
	guids         []string
	retryNow      bool
	trustReceipts bool
	onlyReads     bool // for commands that only read: every gap is shown, whatever the filter and whether or not a pass has opened it

	dismissal    ledger.Dismissal
	coverage     ledger.Range
	horizon      ledger.Time // the log is read from here to the present
	lastSettled  ledger.Time
	receiptsLost bool
}

// decide is the planner. It does no I/O.
func (r rules) decide(d ledger.Delivery, h ledger.History, now ledger.Time) Decision {
	decision := func(state State, reason string) Decision {
		return Decision{State: state, Reason: reason, ExpiresAt: d.FirstAt.Add(r.Window)}
	}
	switch skip := r.skips(d, now); {
	case d.SettledAt > 0:
		return decision(Settled, "settled by the "+string(d.SettledBy))
	case d.DismissedAt > 0:
		return decision(Dismissed, cmp.Or(d.Note, "dismissed"))
	case d.FirstAt < r.dismissal.Before:
		return decision(Dismissed, cmp.Or(r.dismissal.Note, "older than "+r.dismissal.Before.String()))
	case skip != "" && (!r.onlyReads || d.Gap == ""):
		return decision(Skipped, skip)
	case d.OKAt > 0 && (!d.Missing || r.receiptsLost):
		return decision(Unjudged, "answered 2xx; its receipt has not been seen yet")
	case r.expired(d, now):
		return decision(Expired, "older than the window of "+text.Span(r.Window)+"; "+fault(d))
	}
	tried := r.weigh(d, h)
	switch {
	case tried.counted >= r.MaxRedeliveries && !r.retryNow:
		return decision(Exhausted, fmt.Sprintf("redelivered %s while other deliveries got through; %s", text.Count(tried.counted, "time"), fault(d)))
	case d.FirstAt < r.horizon || !d.FirstRead:
		return decision(Unjudged, "the log is not yet read from its first attempt on")
	case now < tried.notBefore && !r.retryNow:
		waiting := decision(Waiting, tried.why+"; "+fault(d))
		waiting.NotBefore = tried.notBefore
		return waiting
	}
	return decision(Due, fault(d))
}

func fault(d ledger.Delivery) string {
	if d.Missing {
		return "missing: " + causeMissing
	}
	return "failed: " + cmp.Or(d.Cause, "a redelivery failed")
}

// concerns reports whether a delivery is in the range that the pass acts on and reports.
func (r rules) concerns(d ledger.Delivery) bool {
	return r.since == 0 || d.FirstRead && d.FirstAt >= r.since
}

// skips gives the reason to skip a delivery, or "".
func (r rules) skips(d ledger.Delivery, now ledger.Time) string {
	named := slices.Contains(r.guids, d.GUID)
	switch {
	case len(r.guids) > 0 && !named:
		return "not named by --guid"
	case r.until > 0 && d.FirstAt > r.until:
		return "after --until"
	case d.Event == "ping" && !named && !names(r.Filter.Events, d):
		return "a ping, which only --event ping includes"
	}
	return r.Filter.skips(d, now)
}

// expired also holds for a delivery of which the whole window shows only redeliveries.
func (r rules) expired(d ledger.Delivery, now ledger.Time) bool {
	edge := now.Add(-r.Window)
	return d.FirstAt < edge || !d.FirstRead && r.coverage.From <= edge && d.FirstAt <= r.coverage.To
}

// silence is how long a request may leave no trace in the log before it is taken to be lost.
func (r rules) silence() time.Duration { return 3 * r.Grace }
