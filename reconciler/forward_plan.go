package reconciler

import (
	"fmt"

	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/ledger"
)

// The inbox drops a redelivery of an event that it holds. If the receiver lacks such an event,
// only another forward can help. These rules decide on that, in place of the rules for redelivery.

// decideForward is the decision on a wanted delivery that the inbox holds.
func (r rules) decideForward(c candidate, now ledger.Time) Decision {
	f := c.forward
	decision := Decision{Destination: r.Destination}
	switch ending := f.ending(); {
	case ending == endedFiltered:
		decision.State, decision.Reason = Skipped, "left out by the filters of destination "+r.Destination
	case ending == endedSuperseded:
		decision.State, decision.Reason = Skipped, "withheld from destination "+r.Destination+", which had taken a later event"
	case ending == endedTwin:
		decision.State, decision.Reason = Skipped, "withheld from destination "+r.Destination+", since a rebuilt copy of it had arrived first"
	case ending == endedFinal:
		decision.State, decision.Reason = Skipped, "destination "+r.Destination+" gave an answer that its final-status names"
	case f.row.State == ledger.Unsent:
		decision.State, decision.Reason = Waiting, "the outbox has yet to get it to destination "+r.Destination
	case f.row.State == ledger.Dead:
		decision.State, decision.Reason = Waiting, fmt.Sprintf("it is dead letter %d of destination %s, which outbox retry sends again", f.row.ID, r.Destination)
	case !c.Missing, r.receiptsLost, now.Sub(c.lastForwardAt()) <= r.Grace:
		decision.State, decision.Reason = Unjudged, "the inbox has it for destination "+r.Destination+"; its receipt has not been seen yet"
	case f.event.Pruned:
		return Decision{State: Expired, Reason: "the inbox has pruned its body, and would drop a redelivery as a repeat; " + whyOwed(c.Delivery)}
	case r.goneAt > 0:
		return Decision{State: Expired, Reason: "its hook is gone, so no pass forwards it again; " + whyOwed(c.Delivery)}
	default:
		decision.State, decision.Reason, decision.NotBefore = r.stateOfLostForward(c, now)
	}
	return decision
}

// stateOfLostForward is for an event that the outbox has finished with, and that left no receipt.
// Once another delivery has got through, the repeats that went while nothing did no longer count against it.
func (r rules) stateOfLostForward(c candidate, now ledger.Time) (state State, reason string, notBefore ledger.Time) {
	note := c.forward.note
	counted := note.Repeats
	if r.othersGotThrough(c) {
		counted = note.OwnRepeats
	}
	missing := "missing: the receiver has no receipt, and the inbox holds it"
	backoffEnds := c.lastForwardAt().Add(nthBackoff(r.Backoff, counted))
	switch {
	case r.retryNow:
	case c.forward.ending() == endedDead:
		return Exhausted, "its dead letter at destination " + r.Destination + " was dropped; " + missing, 0
	case counted >= r.MaxRedeliveries:
		return Exhausted, fmt.Sprintf("forwarded to destination %s again %s; %s", r.Destination, text.Count(note.Repeats, "time"), missing), 0
	case counted > 0 && now < backoffEnds:
		return Waiting, "backing off after a forward to destination " + r.Destination + " that left no receipt; " + missing, backoffEnds
	}
	return Due, missing + ", so it is forwarded to destination " + r.Destination + " again", 0
}

// lastForwardAt is when the outbox last sent the event, or as near to that as the ledger still shows.
func (c candidate) lastForwardAt() ledger.Time {
	return max(c.forward.row.TriedAt, c.lastQueuedAt())
}

// lastQueuedAt is when the event was received, or when a pass last had it forwarded again.
func (c candidate) lastQueuedAt() ledger.Time {
	if c.forward.note.Repeats > 0 {
		return c.RequestedAt
	}
	return c.forward.event.ReceivedAt
}

// othersGotThrough reports whether a delivery that was sent no earlier than this one has left a receipt.
func (r rules) othersGotThrough(c candidate) bool { return r.facts.lastSettled >= c.lastQueuedAt() }

// isOpenProbe reports whether a delivery was forwarded again, nothing has got through since, and its next turn has not come.
func (r rules) isOpenProbe(c candidate) bool {
	isPending := c.State == Waiting || c.State == Unjudged
	return isPending && c.forward.note.Repeats > 0 && c.forward.ending() == "" && !r.othersGotThrough(c)
}

// forwardLine collects a hook's due forwards from deliveries that it is given oldest first.
// An open probe holds back everything younger. That keeps the order, and spares a destination that swallows everything.
type forwardLine struct {
	rules rules
	limit int

	due      []candidate
	blocked  bool
	heldBack bool // some are due behind an open probe
	overflow bool // more are due than the limit
}

func (l *forwardLine) consider(c candidate) {
	switch {
	case l.rules.isOpenProbe(c):
		l.blocked = !l.rules.retryNow
	case c.State != Due:
	case l.blocked:
		l.heldBack = true
	case len(l.due) < l.limit:
		l.due = append(l.due, c)
	default:
		l.overflow = true
	}
}
