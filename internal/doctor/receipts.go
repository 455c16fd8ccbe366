package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// match counts recent 2xx deliveries, and those that have a receipt.
type match struct{ held, asked int }

func (m match) String() string {
	return fmt.Sprintf("%d of %d (%d%%)", m.held, m.asked, 100*m.held/max(m.asked, 1))
}

func (e *examination) checkReceipts(ctx context.Context, options reconciler.Options, samples []sample) {
	if source := options.ReceiptSource; source != nil {
		if _, err := source.Held(ctx, []string{"00000000-0000-0000-0000-000000000000"}); !e.outcome("receipts", "the query runs on "+source.String(), err) {
			return
		}
	}
	byEvent, checked := map[string]match{}, options.ReceiptSource != nil
	for _, s := range samples {
		source, from, err := options.ReceiptsFor(ctx, e.ledger, s.Hook)
		if source != nil {
			checked, err = true, matchReceipts(ctx, source, s, ledger.Range{From: from, To: ledger.At(time.Now().Add(-options.Grace))}, byEvent)
		}
		if err != nil {
			e.outcome("receipts", "", err)
			return
		}
	}
	if checked {
		e.judgeMatches(byEvent)
	} else {
		e.add("receipts", Note, "none, so a delivery that got a 2xx but was lost cannot be seen", "point --receipts at the receiver's table, or receive with hookmend serve")
	}
}

func matchReceipts(ctx context.Context, source reconciler.ReceiptSource, s sample, within ledger.Range, byEvent map[string]match) error {
	events := map[string]string{} // by GUID
	for _, a := range s.page.Attempts {
		if at := ledger.At(a.At); a.OK() && a.Event != "ping" && at >= within.From && at <= within.To {
			events[a.GUID] = a.Event
		}
	}
	if len(events) == 0 {
		return nil
	}
	held, err := source.Held(ctx, slices.Collect(maps.Keys(events)))
	for guid, event := range events {
		m := byEvent[event]
		if m.asked++; slices.ContainsFunc(held, func(h string) bool { return strings.EqualFold(strings.TrimSpace(h), guid) }) {
			m.held++
		}
		byEvent[event] = m
	}
	return err
}

func (e *examination) judgeMatches(byEvent map[string]match) {
	var total match
	for _, m := range byEvent {
		total = match{held: total.held + m.held, asked: total.asked + m.asked}
	}
	if total.asked == 0 {
		e.add("receipts", Note, "the log has no 2xx delivery older than --grace to match yet", "")
	} else if total.held == 0 {
		e.add("receipts", Failure, total.String()+" recent 2xx deliveries have a receipt, so it is most likely the wrong table",
			"check --receipts and --receipts-query: the column must hold X-GitHub-Delivery")
		return
	}
	for _, event := range slices.Sorted(maps.Keys(byEvent)) {
		switch m, detail := byEvent[event], event+": "+byEvent[event].String()+" have a receipt"; m.held {
		case m.asked:
			e.add("receipts", OK, detail, "")
		case 0:
			e.add("receipts", Warning, detail, "if the receiver does not store this event, add --skip-event "+event+", or each will be redelivered")
		default:
			e.add("receipts", Warning, detail, "reconcile redelivers the rest; check that receipts outlive the window")
		}
	}
}
