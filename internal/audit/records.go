package audit

import (
	"slices"
	"time"

	"github.com/hookmend/hookmend/ledger"
)

const (
	// latestDelivery is how late GitHub has been seen to send an event, with some to spare.
	latestDelivery = 6 * time.Hour
	// edgeOfLog is the oldest part of the window, whose rows may leave the log while a first pass is reading its way down.
	edgeOfLog = time.Hour
)

// records says for which times there is a record of what a hook was sent.
type records struct {
	// logFrom is when the ledger's copy of the log begins. Its blind gaps are holes in it.
	logFrom ledger.Time
	blind   []ledger.BlindGap
	// inboxFrom is when the inbox's record of the hook begins, or zero if the hook does not deliver to the inbox.
	inboxFrom ledger.Time
	// wantedFrom is the start of the audit's range.
	wantedFrom ledger.Time
	// dismissedBefore is the time before which everything has been given up.
	dismissedBefore ledger.Time
}

func (h *hookAudit) readRecords() (r records, err error) {
	r.inboxFrom, err = h.origin.InboxSince(h.ledgerCtx, h.hook)
	if err != nil {
		return r, err
	}
	r.blind, err = h.origin.BlindGaps(h.ledgerCtx, h.hook.ID)
	if err != nil {
		return r, err
	}
	dismissal, err := h.origin.DismissedBefore(h.ledgerCtx)
	if err != nil {
		return r, err
	}
	r.dismissedBefore = dismissal.Before
	edge := h.now.Add(-h.policy.Window)
	margin := min(edgeOfLog, h.policy.Window/10)
	// What GitHub still has can be read again, whatever the passes have covered.
	r.logFrom = edge
	if covered := h.hook.Reading.Coverage; covered.To >= edge && !h.pass.DryRun {
		r.logFrom = min(edge, covered.From)
	}
	r.logFrom = max(r.logFrom.Add(margin), h.hook.PrunedBefore)

	r.wantedFrom = edge
	for i, gap := range r.blind {
		if gap.To <= dismissal.Before {
			r.blind[i].DismissedAt = h.now
		} else if gap.DismissedAt == 0 {
			r.wantedFrom = min(r.wantedFrom, gap.From)
		}
	}
	if since := ledger.At(h.pass.Since); since > 0 && h.memory.CheckedAt == 0 {
		r.wantedFrom = max(r.wantedFrom, since)
	}
	r.wantedFrom = max(r.wantedFrom, h.now.Add(-longestLookBack), h.memory.PrunedBefore, dismissal.Before)
	return r, nil
}

// inInbox reports whether the inbox would hold a fact's delivery, if that had arrived.
func (r records) inInbox(f ledger.Fact) bool { return r.inboxFrom > 0 && f.NotBefore >= r.inboxFrom }

// inLog reports whether the ledger's copy of the log would show a fact's delivery.
func (r records) inLog(f ledger.Fact) bool {
	return f.NotBefore >= r.logFrom && !slices.ContainsFunc(r.blind, mayHideDeliveryOf(f))
}

func (r records) inOpenBlindGap(f ledger.Fact) bool {
	return slices.ContainsFunc(r.blind, func(gap ledger.BlindGap) bool { return gap.DismissedAt == 0 && mayHideDeliveryOf(f)(gap) })
}

// mayHideDeliveryOf returns the test of whether a fact's delivery may have been made within a blind gap.
func mayHideDeliveryOf(f ledger.Fact) func(ledger.BlindGap) bool {
	return func(gap ledger.BlindGap) bool {
		return f.NotBefore <= gap.To.Add(edgeOfLog) && f.At.Add(latestDelivery) >= gap.From
	}
}
