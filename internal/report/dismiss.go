package report

import (
	"github.com/hookmend/hookmend/internal/act"
	"github.com/hookmend/hookmend/internal/base/text"
)

// Dismissed renders the result of dismiss.
type Dismissed act.Dismissed

// Text says what was dismissed.
func (d Dismissed) Text(p *Page) {
	counts := countDismissed(d.Deliveries, d.BlindGaps, d.Unlogged)
	before := d.TypedBefore.Format(typedTime)
	switch {
	case d.Before == 0:
		p.Line("Dismissed %s.", counts)
	case d.Scope.Narrows():
		p.Line("Dismissed %s older than %s, for %s.", counts, before, d.Scope)
		p.Line("That is only what the ledger knows now. A later pass may find more from before then.")
	default:
		p.Line("Dismissed everything older than %s, in the ledger %s.", before, d.Ledger)
	}
}

func countDismissed(deliveries, blindGaps, unlogged int) string {
	if unlogged == 0 {
		return text.Count(deliveries, "delivery") + " and " + text.Count(blindGaps, "blind gap")
	}
	return text.Count(deliveries, "delivery") + ", " + text.Count(blindGaps, "blind gap") + " and " + text.Count(unlogged, "unlogged event")
}

// Undismissed renders the result of dismiss --undo.
type Undismissed act.Undismissed

// Text says what is owed again, and what is not.
func (u Undismissed) Text(p *Page) {
	if u.Before > 0 {
		p.Line("Took back the dismissal of everything older than %s.", u.Before)
	}
	p.Line("No longer dismissed: %s.", countDismissed(u.Deliveries, u.BlindGaps, u.Unlogged))
	if u.Deliveries+u.BlindGaps+u.Unlogged > 0 {
		p.Line("Gaps are open again, and passes send what is pending.")
	}
	if u.StillBefore > 0 {
		p.Line("Everything older than %s is still dismissed, by a dismiss --before for the whole ledger.", u.StillBefore)
	}
	if u.StillDismissed > 0 {
		p.Line("Still dismissed by other commands: %d. To take those back, name them, or repeat those commands with --undo.", u.StillDismissed)
	}
}
