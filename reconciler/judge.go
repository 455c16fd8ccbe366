package reconciler

import (
	"cmp"
	"fmt"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/ledger"
)

// receipt is what is known of one delivery's receipt.
type receipt int

const (
	unchecked receipt = iota // no source applies, so status alone decides
	unknown                  // the source cannot be read, or cannot be believed
	absent
	held
)

const causeMissing = "answered 2xx, but no receipt"

// addAttempt adds an attempt to a delivery. Attempts may be read in any order.
func addAttempt(f *ledger.Finding, a ghapi.Attempt) {
	at := ledger.At(a.At)
	f.Attempts = append(f.Attempts, ledger.Attempt{ID: a.ID, At: at, Redelivery: a.Redelivery, Code: a.Code, Status: a.Status})
	isNewest := at > f.LastAt || at == f.LastAt && a.ID > f.AttemptID
	if isNewest {
		f.LastAt = at
		f.AttemptID = a.ID
	}
	if f.FirstAt == 0 || at < f.FirstAt {
		f.FirstAt = at
	}
	if f.FirstID == 0 || a.ID < f.FirstID {
		f.FirstID = a.ID
	}
	if a.Redelivery {
		f.Redeliveries++
	} else {
		f.FirstRead = true
	}
	if a.OK() && at >= f.OKAt {
		f.OKAt = at
		f.Missing = false
	} else if !a.OK() && !a.Redelivery {
		f.Cause = cmp.Or(a.Status, fmt.Sprintf("status %d", a.Code))
	}
}

// judge settles an unsettled delivery, finds it missing, or leaves it as it is.
func (r rules) judge(f ledger.Finding, has receipt, now ledger.Time) ledger.Delivery {
	d := f.Delivery
	succeeded := d.OKAt > 0
	switch {
	case d.Missing && has == held:
		d.SettledAt = r.receivedAt(f)
		d.SettledBy = ledger.ByReceipt
		d.Missing = false
	case succeeded && has == held:
		d.SettledAt = d.OKAt
		d.SettledBy = ledger.ByReceipt
	case succeeded && has == unchecked && !d.Missing:
		// A delivery that an earlier pass found missing stays so, even if this pass checks no receipts.
		d.SettledAt = d.OKAt
		d.SettledBy = ledger.ByLog
	case succeeded && has == absent && now.Sub(d.OKAt) > r.Grace:
		d.Missing = true
		d.Cause = cmp.Or(d.Cause, causeMissing)
	case !succeeded && has == held && r.receiptSuffices(d, now):
		d.SettledAt = r.receivedAt(f)
		d.SettledBy = ledger.ByReceipt
	}
	return d
}

// receivedAt is when the receiver most likely took a delivery that it holds, although the log shows no attempt that worked.
// That time counts as a sign that the receiver was up, so it must not fall inside an outage.
func (r rules) receivedAt(f ledger.Finding) ledger.Time {
	last, _ := verdict{Finding: f}.newAnswer()
	isAheadOfLog := f.RequestedAt.Sub(f.LastAt) > time.Second // old rows are stamped in whole seconds
	switch {
	case isAheadOfLog && (f.Redeliveries > 0 || f.Missing || r.trustReceipts):
		return f.RequestedAt // a receipt from before that request would have settled it already
	case f.Redeliveries == 1 && !last.TimedOut:
		return f.FirstAt // the receipt was waiting for this one redelivery, whatever became of it
	}
	return f.LastAt
}

// receiptSuffices reports whether a failed delivery that the receiver holds has had its one redelivery, or needs none.
// It gets one because a receiver may store a delivery and then fail to act on it.
func (r rules) receiptSuffices(d ledger.Delivery, now ledger.Time) bool {
	cannotBeRedelivered := r.expired(d, now) && !r.byHand
	requestWasNeverLogged := d.Requests > d.Refusals && now.Sub(d.RequestedAt) >= r.requestLostAfter()
	return r.trustReceipts || d.Redeliveries > 0 || cannotBeRedelivered || requestWasNeverLogged
}
