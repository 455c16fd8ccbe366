package report

import (
	"github.com/hookmend/hookmend/internal/act"
	"github.com/hookmend/hookmend/internal/base/text"
)

// Resent renders the result of outbox resend.
type Resent act.Resent

// Text says what was queued, and why the rest was not.
func (r Resent) Text(p *Page) {
	verb := "Queued"
	if r.DryRun {
		verb = "Dry run: would queue"
	}
	if r.Queued == 0 {
		p.Line("%s no event for %s.", verb, r.Destination)
	} else {
		p.Line("%s %s for %s, received from %s to %s.", verb, text.Count(r.Queued, "event"), r.Destination, r.Oldest, r.Newest)
	}
	leftOut := func(n int, why string) {
		if n > 0 {
			p.field("left out", "%d, %s", n, why)
		}
	}
	leftOut(r.AlreadyQueued, "already waiting in the outbox")
	leftOut(r.Filtered, "by the destination's own filters")
	leftOut(r.Pruned, "whose bodies --keep-events has pruned")
	if r.Queued > 0 && !r.DryRun {
		p.Line("They go while serve or run is running. To watch: %s", p.command("outbox"))
	}
}
