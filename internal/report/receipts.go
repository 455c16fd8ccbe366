package report

import (
	"cmp"
	"fmt"

	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

func writeReceipt(p *Page, r view.Receipt) {
	const shownTries = 15
	p.Line("")
	p.Line("Received from hook %d at %s: %s", r.HookID, r.ReceivedAt, ledger.Delivery{Event: r.Event, Action: r.Action}.Name())
	for _, f := range r.Forwards {
		switch {
		case f.State == ledger.Dead:
			p.field("forward", "to %s: a dead letter; %s", f.Destination, p.command(fmt.Sprint("outbox retry ", f.ID)))
		case f.Skipped == ledger.SkipSuperseded:
			p.field("forward", "to %s: withheld, since it had taken the later event %s", f.Destination, f.SupersededBy)
		case f.Skipped == ledger.SkipTwin:
			p.field("forward", "to %s: withheld, since the same event arrived earlier as %s; one of the two was rebuilt", f.Destination, f.TwinOf)
		case f.Skipped == ledger.SkipFinal:
			p.field("forward", "to %s: not taken, and not tried again, since final-status names its answer", f.Destination)
		case f.DueAt > p.Now:
			p.field("forward", "to %s: unsent; due %s", f.Destination, p.when(f.DueAt))
		default:
			p.field("forward", "to %s: %s", f.Destination, f.State)
		}
		if earlier := len(f.Tries) - shownTries; earlier > 0 {
			p.Line("    %d earlier tries are in --json", earlier)
		}
		for _, try := range f.Tries[max(len(f.Tries)-shownTries, 0):] {
			p.Row("    "+try.At.String(), fmt.Sprint(try.Duration, " ms"), cmp.Or(try.Error, fmt.Sprint("answered ", try.Code)))
		}
	}
}
