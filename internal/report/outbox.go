package report

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

// Outbox renders the result of outbox.
type Outbox struct {
	Destinations []view.Destination `json:"destinations"`
}

// outboxHeadings name the columns of destinationCells.
var outboxHeadings = []string{"DESTINATION", "UNSENT", "OLDEST", "DEAD", "TRIES (24H)", "FAILED", "MEAN", "SLOWEST", "STATE"}

// destinationCells is a destination as a row of a table.
func destinationCells(d view.Destination) []string {
	oldest := "-"
	if d.Depth > 0 {
		oldest = text.Span(time.Duration(d.OldestAge) * time.Second)
	}
	return []string{
		d.Name, fmt.Sprint(d.Depth), oldest, fmt.Sprint(d.Dead), fmt.Sprint(d.Tries),
		percent(d.FailureRate), fmt.Sprint(d.MeanLatency, " ms"), fmt.Sprint(d.MaxLatency, " ms"), string(d.Health.State),
	}
}

func percent(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }

// Text writes a table, and then how each destination is doing now.
func (o Outbox) Text(p *Page) {
	if len(o.Destinations) == 0 {
		p.Line("The outbox has nothing unsent, and nothing was tried in the last day.")
		return
	}
	p.Row(slices.Clone(outboxHeadings)...)
	for _, d := range o.Destinations {
		p.Row(destinationCells(d)...)
	}
	for _, d := range o.Destinations {
		p.Line("")
		p.Line("%s", d.Name)
		for _, line := range healthLines(d, p.Now) {
			p.Line("  %s", line)
		}
		if d.Health.PausedSince > 0 || d.Health.HeldUntil > 0 {
			p.Line("  To send now: %s", p.resumeCommand(d.Name))
		}
	}
	if slices.ContainsFunc(o.Destinations, func(d view.Destination) bool { return d.Depth > 0 }) {
		p.Line("To list what is waiting: %s", p.command("outbox --unsent"))
	}
	if slices.ContainsFunc(o.Destinations, func(d view.Destination) bool { return d.Dead > 0 }) {
		p.Line("To list the dead letters: %s", p.command("outbox --dead"))
	}
}

// DeadLetters renders the result of outbox --dead.
type DeadLetters struct {
	Letters []ledger.Letter `json:"dead_letters"`
}

// Text writes a table, and the cure.
func (d DeadLetters) Text(p *Page) {
	if len(d.Letters) == 0 {
		p.Line("No dead letters.")
		return
	}
	p.Row("ID", "DESTINATION", "GUID", "EVENT", "CREATED", "LAST TRY")
	for _, letter := range d.Letters {
		p.Row(fmt.Sprint(letter.ID), letter.Destination, cmp.Or(letter.GUID, "-"), letter.Event, letter.CreatedAt.String(), letter.LastError)
	}
	p.Line("%s. Once the destination can take them: %s", text.Count(len(d.Letters), "dead letter"), p.command("outbox retry --dead"))
}

// Requeued renders the result of outbox retry.
type Requeued struct {
	Rows int `json:"requeued"`
}

// Text writes one line.
func (r Requeued) Text(p *Page) { p.Line("Requeued %s.", text.Count(r.Rows, "row")) }

// Dropped renders the result of outbox drop.
type Dropped struct {
	Rows int `json:"dropped"`
}

// Text writes one line.
func (d Dropped) Text(p *Page) { p.Line("Dropped %s.", text.Count(d.Rows, "row")) }
