package report

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/hookmend/hookmend/internal/act"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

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
