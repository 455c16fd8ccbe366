package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/act"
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

// healthLines says in whole sentences how a destination is doing.
func healthLines(d view.Destination, now ledger.Time) []string {
	h := d.Health
	when := (&Page{Now: now}).when
	var lines []string
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	if h.PausedSince > 0 {
		add("Paused since %s, until it is resumed.", when(h.PausedSince))
	}
	switch {
	case h.UntriedSince > 0:
		add("Down: rows wait, and none has been tried since %s.", when(h.UntriedSince))
		add(view.UntriedCure)
	case h.IsDown:
		add("Down: nothing has got through since %s.", when(h.FailingSince))
	case h.FailingSince > 0:
		add("Failing since %s. It counts as down in %s.", when(h.FailingSince), text.Span(h.DownAt.Sub(now)))
	case h.State == view.DestinationStalled:
		add("Stalled: rows wait, and none was sent in the last minute. Check that a serve has this destination.")
	case h.State == view.DestinationRetrying:
		add("Retrying: its latest try got through, but some events have failed, and wait for another.")
	}
	if h.HeldUntil > 0 {
		add("Held by its Retry-After until %s.", when(h.HeldUntil))
	}
	if h.LastSuccess > 0 {
		add("Last success: %s", when(h.LastSuccess))
	} else {
		add("Last success: none recorded")
	}
	if h.LastFinalAt > 0 {
		add("Last answer: %s: one that final-status names, so that event was not taken", when(h.LastFinalAt))
	}
	if h.LastErrorAt > 0 {
		add("Last error: %s: %s", when(h.LastErrorAt), h.LastError)
	}
	if h.LastAnswer != "" && !strings.Contains(h.LastError, h.LastAnswer) {
		add("Its answer: %s", h.LastAnswer)
	}
	return lines
}

// resumeCommand is safe to paste whatever the destination's name.
func (p *Page) resumeCommand(name string) string {
	return p.command("outbox resume " + text.Quote(name))
}

// needsAttention reports whether a destination is not sending as it should.
func needsAttention(d view.Destination) bool {
	return d.Health.State != view.DestinationOK && d.Health.State != view.DestinationUnknown && d.Health.State != ""
}

// Paused renders the result of outbox pause.
type Paused act.Paused

// Text says what the pause means, and how to end it.
func (r Paused) Text(p *Page) {
	if r.WasPaused {
		p.Line("%s was already paused.", r.Destination)
	} else {
		p.Line("Paused %s. Its events are kept, and wait.", r.Destination)
	}
	p.Line("To send them: %s", p.resumeCommand(r.Destination))
}

// Resumed renders the result of outbox resume.
type Resumed act.Resumed

// Text writes one line.
func (r Resumed) Text(p *Page) {
	switch {
	case r.WasHeld:
		p.Line("Resumed %s, and lifted its Retry-After hold.", r.Destination)
	case r.WasPaused:
		p.Line("Resumed %s.", r.Destination)
	default:
		p.Line("%s was not paused or held.", r.Destination)
	}
}

// Unsent renders the result of outbox --unsent.
type Unsent view.Unsent

// Text writes a table, and says how many rows it leaves out.
func (u Unsent) Text(p *Page) {
	if len(u.Rows) == 0 {
		p.Line("Nothing is unsent.")
		return
	}
	p.Row("ID", "DESTINATION", "GUID", "EVENT", "WAITED", "DUE", "LAST TRY")
	for _, row := range u.Rows {
		due := whenDue(row, p.Now)
		waited := text.Span(p.Now.Sub(row.CreatedAt))
		p.Row(fmt.Sprint(row.ID), row.Destination, cmp.Or(row.GUID, "-"), row.Event, waited, due, cmp.Or(row.LastError, "-"))
	}
	if u.Total > len(u.Rows) {
		p.Line("%d of %d unsent rows are shown: the oldest %d of each destination.", len(u.Rows), u.Total, view.UnsentShown)
	}
}

func whenDue(row view.UnsentRow, now ledger.Time) string {
	dueAt := max(row.DueAt, row.HeldUntil)
	switch {
	case row.Paused:
		return "when resumed"
	case row.AwaitsTurn:
		return "after an earlier row"
	case dueAt > now:
		return "in " + text.Span(dueAt.Sub(now))
	}
	return "now"
}
