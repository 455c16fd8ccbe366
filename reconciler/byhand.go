package reconciler

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/ledger"
)

// A pass by hand is one that a person runs on a hook with other options than those of the hook's receiver.
// It records the attempts that it reads and the requests that it makes. It does not record what follows
// from its options, such as a policy or a gap.

// prepareByHand keeps a run that lacks the receiver's file from sending anything that the receiver would not.
func (p *pass) prepareByHand() error {
	p.rules.byHand = true
	stored, err := PolicyOf(p.record.hook)
	if err != nil {
		return err
	}
	p.rules.Destination = cmp.Or(p.rules.Destination, stored.Destination)
	if p.run.options.Receiver.ByHand {
		return nil
	}
	p.rules.receiverFilter = stored.Filter
	p.rules.Filter.SkipSuperseded = p.rules.Filter.SkipSuperseded || stored.Filter.SkipSuperseded
	p.rules.Filter.FinalStatuses = slices.Concat(p.rules.Filter.FinalStatuses, stored.Filter.FinalStatuses)
	p.rules.MaxRedeliveries = min(p.rules.MaxRedeliveries, stored.MaxRedeliveries)
	p.rules.Grace = max(p.rules.Grace, stored.Grace)
	return nil
}

// skipsForReceiver gives the reason for which the hook's own receiver skips a delivery, or "".
func (r rules) skipsForReceiver(d ledger.Delivery, now ledger.Time) string {
	reason := r.receiverFilter.skips(d, now)
	if reason == "" {
		return ""
	}
	return reason + " in its receiver's settings"
}

// keepUsualReceipts stops a pass by hand from settling a 2xx without the hook's usual receipts, whatever --receipts says.
// The receiver would otherwise never learn that such a delivery was lost.
func (p *pass) keepUsualReceipts() error {
	opened := p.settler.receipts
	missed, err := p.run.usualReceiptsMissedByHand(p.run.uncancelledCtx, p.record.hook, opened)
	if missed != "" {
		p.settler.receipts = receipts{use: opened.use, storedUse: opened.storedUse, unseenUsual: missed}
	}
	return err
}

// usualReceiptsMissedByHand names the hook's usual receipts if a pass by hand would judge with less.
func (r *run) usualReceiptsMissedByHand(ctx context.Context, hook ledger.Hook, opened receipts) (string, error) {
	use := opened.use
	switch {
	case opened.external:
		return "", nil
	case r.isRecentUse(use):
		return use.ReceiptsSource, nil
	case opened.source != nil || hook.ProvenReceipts != ledger.InboxReceipts:
		return "", nil
	}
	from, err := r.originLedger.FirstReceiptFrom(ctx, hook, hook.URLChangedAt)
	if from == 0 {
		return "", err
	}
	return ledger.InboxReceipts, nil
}

// withChangesByHand returns a hook as it was stored, with what a pass by hand may add to it.
func withChangesByHand(stored, seen ledger.Hook) ledger.Hook {
	stored.Recovered = seen.Recovered
	stored.Reading.ByHand = seen.Reading.ByHand
	stored.Reading.ScansByHand = seen.Reading.ScansByHand
	return stored
}

// notesOfRunByHand returns a note for each named receiver whose hooks the run worked on by hand.
func (r *run) notesOfRunByHand(passes []*pass) (notes []string) {
	for _, p := range passes {
		receiver := r.options.Receiver
		if receiver.Name == "" {
			receiver.Name = p.record.hook.Receiver
			receiver.ConfigFile = p.record.hook.ConfigFile
		}
		if p.access.role != byHand || receiver.Name == "" {
			continue
		}
		limit := "kept to the filters of"
		if receiver.ByHand {
			limit = "overrode settings of"
		}
		notes = append(notes, fmt.Sprintf("this run by hand %s receiver %s, and left its policy, health, retention and alerts as they were; "+
			"for the receiver's own run: hookmend reconcile --config %s --receiver %s",
			limit, receiver.Name, text.Quote(receiver.ConfigFile), text.Quote(receiver.Name)))
	}
	slices.Sort(notes)
	return slices.Compact(notes)
}
