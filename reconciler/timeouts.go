package reconciler

import (
	"slices"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
)

// A deployer may do its work and answer too late. Every push then looks lost, and each old one that is sent again rolls it back.
// So once a redelivery has timed out too, the events that timed out may have arrived, and only the newest about each subject is sent.

// mostTimedOut is how many of the newest in a thread can hold back older ones. Each judgement looks at all of them.
const mostTimedOut = 100

// timeouts is what a pass knows of a thread of pushes or pull request events whose last attempts timed out.
type timeouts struct {
	deliveries []ledger.Delivery
	// redeliveredAt is when a redelivery last timed out.
	redeliveredAt ledger.Time
	// amongSuccesses is set if one did while other deliveries got through, so that no outage explains it.
	amongSuccesses bool
}

// noteTimeout takes an unsettled delivery whose last attempt timed out.
func (w *withholding) noteTimeout(d ledger.Delivery, amongSuccesses bool) {
	if !subject.CanUndoWork(d.Event) {
		return
	}
	thread := w.timeouts[d.Thread()]
	if !slices.ContainsFunc(thread.deliveries, func(other ledger.Delivery) bool { return other.ID == d.ID }) {
		thread.deliveries = append(thread.deliveries, d)
		slices.SortFunc(thread.deliveries, ledger.CompareAge)
		thread.deliveries = thread.deliveries[max(0, len(thread.deliveries)-mostTimedOut):]
	}
	if d.Redeliveries > 0 {
		thread.redeliveredAt = max(thread.redeliveredAt, d.LastAt)
		thread.amongSuccesses = thread.amongSuccesses || amongSuccesses
	}
	w.timeouts[d.Thread()] = thread
}

// mayHaveArrivedLate returns the deliveries that timed out at a receiver which still seems to be slow.
func (p *pass) mayHaveArrivedLate() (deliveries []ledger.Delivery) {
	lastSuccess := max(p.plannedBy.LastSuccess(), p.rules.SeenSuccess)
	for _, thread := range p.stale.timeouts {
		if thread.amongSuccesses || thread.redeliveredAt > lastSuccess {
			deliveries = append(deliveries, thread.deliveries...)
		}
	}
	return deliveries
}

// endDoubtsAboutTimeouts lets the next plan send what they held back, once the receiver has taken something. It reports whether there was any.
func (p *pass) endDoubtsAboutTimeouts() (hasEnded bool) {
	if p.stale == nil {
		return false
	}
	for id, doubt := range p.stale.inDoubt {
		if doubt == ledger.DoubtTimedOut {
			hasEnded = p.toHook.queue.reopen(id) || hasEnded
		}
	}
	return hasEnded
}
