package reconciler

import (
	"cmp"
	"fmt"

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

// note adds an attempt, which may be read in any order, to a delivery.
func note(f *ledger.Finding, a ghapi.Attempt) {
	at := ledger.At(a.At)
	f.Attempts = append(f.Attempts, ledger.Attempt{ID: a.ID, At: at, Redelivery: a.Redelivery, Code: a.Code, Status: a.Status})
	if at > f.LastAt || at == f.LastAt && a.ID > f.AttemptID {
		f.LastAt, f.AttemptID = at, a.ID
	}
	f.FirstAt, f.FirstID = min(cmp.Or(f.FirstAt, at), at), min(cmp.Or(f.FirstID, a.ID), a.ID)
	if a.Redelivery {
		f.Redeliveries++
	} else {
		f.FirstRead = true
	}
	if a.OK() && at >= f.OKAt {
		f.OKAt, f.Missing = at, false
	} else if !a.OK() && !a.Redelivery {
		f.Cause = cmp.Or(a.Status, fmt.Sprintf("status %d", a.Code))
	}
}

// judge settles an unsettled delivery, finds it missing, or leaves it as it is.
func (r rules) judge(d ledger.Delivery, has receipt, now ledger.Time) ledger.Delivery {
	switch succeeded := d.OKAt > 0; {
	case succeeded && has == held:
		d.SettledAt, d.SettledBy, d.Missing = d.OKAt, ledger.ByReceipt, false
	case succeeded && has == unchecked && !d.Missing: // not looking does not undo what was seen
		d.SettledAt, d.SettledBy, d.Missing = d.OKAt, ledger.ByLog, false
	case succeeded && has == absent && now.Sub(d.OKAt) > r.Grace:
		d.Missing, d.Cause = true, cmp.Or(d.Cause, causeMissing)
	case !succeeded && has == held && r.receiptSuffices(d, now):
		d.SettledAt, d.SettledBy = d.LastAt, ledger.ByReceipt
	}
	return d
}

// receiptSuffices reports whether a failed delivery that the receiver holds has had its one redelivery, or needs none.
// It gets one because a receiver may store a delivery and then fail to act on it.
func (r rules) receiptSuffices(d ledger.Delivery, now ledger.Time) bool {
	return r.trustReceipts || d.Redeliveries > 0 || r.expired(d, now) ||
		d.Requests > d.Refusals && now.Sub(d.RequestedAt) >= r.silence()
}
