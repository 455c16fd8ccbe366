package ledger

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/answer"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/text"
)

// This file has the one rule that says where a delivery stands. It does no I/O.
// Passes act on its verdict, screens show its reason, and state.go stores its answer.

// Verdict is where a delivery stands, in more detail than its State.
type Verdict string

// The verdicts. Due, waiting and unjudged are all pending.
const (
	VerdictSettled   Verdict = "settled"
	VerdictDismissed Verdict = "dismissed"
	VerdictSkipped   Verdict = "skipped"
	VerdictExpired   Verdict = "expired"
	VerdictExhausted Verdict = "exhausted"
	VerdictDue       Verdict = "due"
	VerdictWaiting   Verdict = "waiting"
	VerdictUnjudged  Verdict = "unjudged"
)

// Decision is what happens to a delivery next, and why.
type Decision struct {
	State     Verdict `json:"state"`
	Reason    string  `json:"reason"`
	NotBefore Time    `json:"not_before"` // set while it is waiting
	ExpiresAt Time    `json:"expires_at"`
	// Destination is set if the inbox holds the delivery for that destination. It then outlives ExpiresAt.
	Destination string `json:"destination,omitempty"`
}

// Entry is a delivery with what happens to it next, and what that rests on.
type Entry struct {
	Delivery
	Decision
	Tries
	// Overtaken is set if a younger delivery has been recovered, so that this one can no longer arrive in order.
	Overtaken bool
	// LaterGUID names the event that supersedes it, if that keeps it from being sent.
	LaterGUID string
	Forward   Forward

	// These two are for people, and a pass leaves them out.

	// Repository is OWNER/NAME, or "id N" while that is unknown. It is empty for a repository's own hook.
	Repository string
	// InInbox is set if the payload is not saved, but hookmend's inbox holds it.
	InInbox bool
}

// GapKind is the kind of gap that the delivery is, or "". A gap stays open, and keeps its kind, until it settles or is dismissed.
func (e Entry) GapKind() GapKind {
	switch e.State {
	case VerdictSettled, VerdictDismissed, VerdictSkipped:
		return ""
	case VerdictExpired:
		return cmp.Or(e.Gap, Expired)
	case VerdictExhausted:
		return cmp.Or(e.Gap, Exhausted)
	default:
		return e.Gap
	}
}

// Summary is the verdict in one of the six words that users see.
func (e Entry) Summary() State {
	switch {
	case e.State == VerdictSettled:
		return e.settledState()
	case e.State == VerdictDismissed:
		return StateDismissed
	case e.State == VerdictSkipped:
		return StateSkipped
	case e.GapKind() != "":
		return StateGap
	}
	return StatePending
}

// Rules is everything that a decision rests on, but for the delivery itself and the time.
// With only a policy they are those of a reader, and of the stored state. LoadRules adds what the ledger knows of the hook.
type Rules struct {
	Policy
	Coverage Range

	// InPass is set for a pass, which adds the fields below. Its filters also hide open gaps, which a reader always shows.
	InPass       bool
	Since, Until Time
	GUIDs        []string
	RetryNow     bool
	// ForwardedLate has the GUIDs that the inbox received before Since, and Destination took after it.
	ForwardedLate map[string]bool
	// ReceiverFilter is the filter of the hook's own receiver. In a pass by hand, it applies as well as Filter.
	ReceiverFilter Filter
	Horizon        Time // the log is read from here to the present
	SeenSuccess    Time // the pass's last sign that the receiver was up
	ReceiptsLost   bool // the pass has a source of receipts, and it fails
	// NeedsAnswers has each delivery's attempts loaded, even if it has never been redelivered.
	NeedsAnswers bool
	// Origin is the real ledger. A dry run works on a copy, which has no events, outbox or audit.
	Origin *Ledger

	hook      Hook
	dismissal Dismissal
	progress  progress
	goneAt    Time // when the hook was found to be gone, if it is
}

// LastSuccess is the log's time of the hook's last delivery that got through.
func (r Rules) LastSuccess() Time {
	return max(r.progress.LastSettled, r.progress.UncheckedSuccess, r.SeenSuccess)
}

// WaitsForReceiver reports whether a delivery is owed, and nothing has got through since it last failed.
func (r Rules) WaitsForReceiver(e Entry) bool {
	backsOff := e.State == VerdictWaiting && (e.Wait.Kind == AfterFailure || e.Wait.Kind == AfterTimeouts)
	return (e.State == VerdictDue || backsOff) && e.LastAt >= r.LastSuccess()
}

func (r Rules) decide(d Delivery, found evidence, now Time) Entry {
	if r.Pulls() { // so it makes no difference how the hook's URL answered, and nothing is withheld
		return r.withDecision(Entry{Delivery: d, Tries: Tries{Wait: waitToPull(d, now)}, Forward: found.forwards[d.GUID]}, now)
	}
	return r.withDecision(Entry{
		Delivery:  d,
		Tries:     r.readHistory(d, found.histories[d.ID], now),
		Overtaken: r.progress.hasPassed(d),
		LaterGUID: r.WithheldFor(d),
		Forward:   found.forwards[d.GUID],
	}, now)
}

// WithheldFor returns the GUID of the event for which a pass has withheld a delivery, or "". Only the value send undoes that.
func (p Policy) WithheldFor(d Delivery) string {
	if d.SettledAt > 0 || p.Filter.Superseded == subject.Send {
		return ""
	}
	return d.SupersededBy
}

func (r Rules) withDecision(e Entry, now Time) Entry {
	e.Decision = Decision{}
	e.State, e.Reason = r.stateOfUnwanted(e, now)
	switch {
	case e.State != "":
	case e.Forward.Exists():
		e.Decision = r.decideForward(e, now)
	default:
		e.State, e.Reason = r.stateOfWanted(e, now)
		if e.State == VerdictWaiting {
			e.NotBefore = e.Wait.until
		}
	}
	e.ExpiresAt = Earliest(e.FirstAt.Add(r.Window), r.goneAt)
	return e
}

// limitsOf returns, in order, the times just after which the clock alone can change a delivery's State.
// A rule that compares with the time must have its limit here.
func (r Rules) limitsOf(e Entry) []Time {
	limits := []Time{e.FirstAt.Add(r.Window)}
	if age := r.Filter.maxAge(e.Delivery); age > 0 {
		limits = append(limits, e.FirstAt.Add(age))
	}
	if !e.FirstRead {
		limits = append(limits, r.Coverage.From.Add(r.Window)-1)
	}
	if e.Forward.Exists() {
		limits = append(limits, e.lastForwardAt().Add(r.Grace))
	}
	slices.Sort(limits)
	return limits
}

// CauseMissing is the Cause of a delivery whose only fault is that it left no receipt.
const CauseMissing = "answered 2xx, but no receipt"

// CauseUnpulled is the Cause of a delivery that is to be pulled, until the inbox has it.
const CauseUnpulled = "not pulled into the inbox yet"

// stateOfUnwanted is the state of a delivery that nobody is waiting for. It is empty for any other.
func (r Rules) stateOfUnwanted(e Entry, now Time) (Verdict, string) {
	d := e.Delivery
	skip := cmp.Or(r.SkipReason(d, now), r.skipsAnswer(e.LastAnswer))
	switch {
	case d.SettledAt > 0:
		return VerdictSettled, "settled by the " + string(d.SettledBy)
	case d.DismissedAt > 0:
		return VerdictDismissed, cmp.Or(d.Note, "dismissed")
	case d.FirstAt < r.dismissal.Before:
		return VerdictDismissed, cmp.Or(r.dismissal.Note, "older than "+r.dismissal.Before.String())
	case e.LaterGUID != "":
		return VerdictSkipped, "superseded by " + e.LaterGUID + ", which has already arrived"
	case skip != "" && (r.InPass || d.Gap == ""):
		return VerdictSkipped, skip
	}
	return "", ""
}

// stateOfWanted is the state of a wanted delivery that only GitHub or a replay can bring.
func (r Rules) stateOfWanted(e Entry, now Time) (Verdict, string) {
	d := e.Delivery
	switch {
	case d.OKAt > 0 && (!d.Missing || r.ReceiptsLost) && !r.Pulls():
		return VerdictUnjudged, "answered 2xx; its receipt has not been seen yet"
	case r.HasExpired(d, now):
		return VerdictExpired, "older than the window of " + text.Span(r.Window) + "; " + WhyOwed(d)
	case r.goneAt > 0:
		return VerdictExpired, "its hook is gone, so GitHub cannot redeliver it; " + WhyOwed(d)
	}
	return r.stateOfOwed(e)
}

// stateOfOwed is the state of a delivery that is wanted, and that GitHub can still redeliver.
func (r Rules) stateOfOwed(e Entry) (Verdict, string) {
	d := e.Delivery
	switch {
	case e.OwnFailures >= r.MaxRedeliveries && !r.RetryNow:
		return VerdictExhausted, fmt.Sprintf("redelivered %s while other deliveries got through; %s", text.Count(e.OwnFailures, "time"), WhyOwed(d))
	case d.FirstAt < r.Horizon || !d.FirstRead:
		return VerdictUnjudged, "the log is not yet read from its first attempt on"
	case e.Wait.Kind != NoWait && !r.RetryNow:
		return VerdictWaiting, e.Wait.reason + "; " + WhyOwed(d)
	case d.Doubt != "" && r.Filter.Superseded != subject.Send:
		return VerdictDue, "not sent yet, because " + d.Doubt.Reason() + "; " + WhyOwed(d)
	}
	return VerdictDue, WhyOwed(d)
}

// skipsAnswer gives the reason to skip a delivery whose last attempt got this answer, or "".
func (r Rules) skipsAnswer(last answer.Answer) string {
	switch {
	case !r.IsFinal(last):
		return ""
	case last.TimedOut:
		return "timed out, which --final-status names"
	}
	return fmt.Sprintf("answered %d, which --final-status names", last.Code)
}

// IsFinal reports whether an answer means "seen, do not repeat".
func (r Rules) IsFinal(last answer.Answer) bool {
	return answer.Classify(last, r.Filter.FinalStatuses) == answer.Final
}

// WhyOwed says what went wrong with a delivery, for the reason of a decision.
func WhyOwed(d Delivery) string {
	switch {
	case d.Cause == CauseUnpulled:
		return d.Cause
	case d.Missing:
		return "missing: " + CauseMissing
	case d.IsOwedAgain():
		return "it had arrived, but " + CauseUndone
	case d.SettledAt > 0, d.OKAt > 0 && d.Cause == "":
		return "it has already been answered with a 2xx"
	}
	return "failed: " + cmp.Or(d.Cause, "a redelivery failed")
}

// IsInRange reports whether a delivery is in the range that the pass acts on and reports.
// That takes in an older one which got through in that time, since a backup from before then lacks it too.
func (r Rules) IsInRange(d Delivery) bool {
	return r.Since == 0 || d.FirstRead && (max(d.FirstAt, d.OKAt) >= r.Since || r.ForwardedLate[d.GUID])
}

// SkipReason gives the reason to skip a delivery, or "".
func (r Rules) SkipReason(d Delivery, now Time) string {
	named := slices.Contains(r.GUIDs, d.GUID)
	switch {
	case len(r.GUIDs) > 0 && !named:
		return "not named by --guid"
	case r.Until > 0 && d.FirstAt > r.Until:
		return "after --until"
	case r.Since == 0 && r.isBeforePull(d):
		return "from before the pull began; --since reaches back"
	case d.Event == "ping" && !named && !r.Pulls() && !includesEvent(r.Filter.Events, d):
		return "a ping, which only --event ping includes"
	}
	return cmp.Or(r.Filter.SkipReason(d, now), r.skipsForReceiver(d, now))
}

// skipsForReceiver gives the reason for which the hook's own receiver skips a delivery, or "".
func (r Rules) skipsForReceiver(d Delivery, now Time) string {
	reason := r.ReceiverFilter.SkipReason(d, now)
	if reason == "" {
		return ""
	}
	return reason + " in its receiver's settings"
}

// HasExpired also holds for a delivery of which the whole window shows only redeliveries.
func (r Rules) HasExpired(d Delivery, now Time) bool {
	edge := now.Add(-r.Window)
	return d.FirstAt < edge || !d.FirstRead && r.Coverage.From <= edge && d.FirstAt <= r.Coverage.To
}

// RequestLostAfter is how long a request may leave no trace in the log before it is taken to be lost.
func (r Rules) RequestLostAfter() time.Duration { return 3 * r.Grace }

// needsHistory reports whether the decision on a delivery can depend on its attempts and requests.
func (r Rules) needsHistory(d Delivery, now Time) bool {
	if len(r.Filter.FinalStatuses) > 0 {
		return true
	}
	return (r.NeedsAnswers || d.Redeliveries+d.Requests > 0) && !r.HasExpired(d, now)
}
