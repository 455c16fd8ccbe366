package reconciler

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/base/answer"
	"github.com/hookmend/hookmend/internal/base/text"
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
	// Destination is set if the inbox holds the delivery for that destination. It then outlives ExpiresAt.
	Destination string `json:"destination,omitempty"`
}

// rules is everything that a decision rests on but the delivery itself and the time.
type rules struct {
	Policy
	since, until  ledger.Time
	guids         []string
	retryNow      bool
	trustReceipts bool
	onlyReads     bool // for commands that only read: every gap is shown, whatever the filter and whether or not a pass has opened it

	// byHand is set if the policy is not that of the hook's receiver. If receiverFilter is set, it applies as well as Filter.
	byHand         bool
	receiverFilter Filter

	// needsAnswers makes a survey load each delivery's attempts, even if it has never been redelivered.
	needsAnswers bool
	// githubWindow is how long this kind of GitHub is known to keep a delivery, whatever the policy says.
	githubWindow time.Duration

	// origin is the real ledger in a pass, which may be a dry run on a copy.
	origin *ledger.Ledger
	// forwards has, by GUID, those of the batch at hand that the inbox holds for Destination.
	forwards map[string]forward

	dismissal      ledger.Dismissal
	facts          hookFacts
	superseded     map[string]supersededRow // by GUID; loaded only if the filter skips such deliveries
	goneAt         ledger.Time              // when the hook was found to be gone, if it is
	coverage       ledger.Range
	horizon        ledger.Time // the log is read from here to the present
	seenSuccess    ledger.Time // the last sign, in this pass, that the receiver was up
	checksReceipts bool
	receiptsLost   bool // the pass has a source of receipts, and it fails
}

// nothingRead is the horizon of a pass that has not read the log.
const nothingRead ledger.Time = math.MaxInt64

// decide is the planner. It does no I/O.
func (r rules) decide(d ledger.Delivery, stored ledger.History, now ledger.Time) candidate {
	c := candidate{Entry: Entry{Delivery: d}, history: r.readHistory(d, stored, now), overtaken: r.facts.hasPassed(d)}
	c.laterGUID = r.superseded[d.GUID].LaterGUID
	c.forward = r.forwards[d.GUID]
	c.State, c.Reason = r.stateOfUnwanted(c, now)
	switch {
	case c.State != "":
	case c.forward.inInbox():
		c.Decision = r.decideForward(c, now)
	default:
		c.State, c.Reason = r.stateOfWanted(c, now)
		if c.State == Waiting {
			c.NotBefore = c.wait.until
		}
	}
	c.ExpiresAt = ledger.Earliest(d.FirstAt.Add(r.Window), r.goneAt)
	return c
}

// stateOfUnwanted is the state of a delivery that nobody is waiting for. It is empty for any other.
func (r rules) stateOfUnwanted(c candidate, now ledger.Time) (State, string) {
	d := c.Delivery
	skip := cmp.Or(r.skips(d, now), r.skipsAnswer(c.lastAnswer))
	switch {
	case d.SettledAt > 0:
		return Settled, "settled by the " + string(d.SettledBy)
	case d.DismissedAt > 0:
		return Dismissed, cmp.Or(d.Note, "dismissed")
	case d.FirstAt < r.dismissal.Before:
		return Dismissed, cmp.Or(r.dismissal.Note, "older than "+r.dismissal.Before.String())
	case c.laterGUID != "":
		return Skipped, "superseded by " + c.laterGUID + ", which has already arrived"
	case skip != "" && (!r.onlyReads || d.Gap == ""):
		return Skipped, skip
	}
	return "", ""
}

// stateOfWanted is the state of a wanted delivery that only GitHub or a replay can bring.
func (r rules) stateOfWanted(c candidate, now ledger.Time) (State, string) {
	d := c.Delivery
	switch {
	case d.OKAt > 0 && (!d.Missing || r.receiptsLost):
		return Unjudged, "answered 2xx; its receipt has not been seen yet"
	case r.expired(d, now):
		return Expired, "older than the window of " + text.Span(r.Window) + "; " + whyOwed(d)
	case r.goneAt > 0:
		return Expired, "its hook is gone, so GitHub cannot redeliver it; " + whyOwed(d)
	}
	return r.stateOfOwed(c)
}

// stateOfOwed is the state of a delivery that is wanted, and that GitHub can still redeliver.
func (r rules) stateOfOwed(c candidate) (State, string) {
	d := c.Delivery
	switch {
	case c.ownFailures >= r.MaxRedeliveries && !r.retryNow:
		return Exhausted, fmt.Sprintf("redelivered %s while other deliveries got through; %s", text.Count(c.ownFailures, "time"), whyOwed(d))
	case d.FirstAt < r.horizon || !d.FirstRead:
		return Unjudged, "the log is not yet read from its first attempt on"
	case c.wait.kind != noWait && !r.retryNow:
		return Waiting, c.wait.reason + "; " + whyOwed(d)
	}
	return Due, whyOwed(d)
}

// skipsAnswer gives the reason to skip a delivery whose last attempt got this answer, or "".
func (r rules) skipsAnswer(last answer.Answer) string {
	switch {
	case !r.isFinal(last):
		return ""
	case last.TimedOut:
		return "timed out, which --final-status names"
	}
	return fmt.Sprintf("answered %d, which --final-status names", last.Code)
}

func (r rules) isFinal(last answer.Answer) bool {
	return answer.Classify(last, r.Filter.FinalStatuses) == answer.Final
}

// whyOwed says what went wrong with a delivery, for the reason of a decision.
func whyOwed(d ledger.Delivery) string {
	if d.Missing {
		return "missing: " + causeMissing
	}
	return "failed: " + cmp.Or(d.Cause, "a redelivery failed")
}

// isInRange reports whether a delivery is in the range that the pass acts on and reports.
func (r rules) isInRange(d ledger.Delivery) bool {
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
	case d.Event == "ping" && !named && !includesEvent(r.Filter.Events, d):
		return "a ping, which only --event ping includes"
	}
	return cmp.Or(r.Filter.skips(d, now), r.skipsForReceiver(d, now))
}

// expired also holds for a delivery of which the whole window shows only redeliveries.
func (r rules) expired(d ledger.Delivery, now ledger.Time) bool {
	edge := now.Add(-r.Window)
	return d.FirstAt < edge || !d.FirstRead && r.coverage.From <= edge && d.FirstAt <= r.coverage.To
}

// logCompleteFrom is the time from which GitHub's log is sure to be whole, even if --window claims too much.
func (r rules) logCompleteFrom(now ledger.Time) ledger.Time {
	return now.Add(-min(r.Window, r.githubWindow))
}

// requestLostAfter is how long a request may leave no trace in the log before it is taken to be lost.
func (r rules) requestLostAfter() time.Duration { return 3 * r.Grace }
