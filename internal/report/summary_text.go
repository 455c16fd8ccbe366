package report

import (
	"fmt"
	"time"

	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

// shownWhole is the most hooks that are each shown, even with nothing to tell.
const shownWhole = 5

// TypedTime echoes a time that was typed, with the zone that it was read in.
const TypedTime = "2006-01-02 15:04:05 MST (-07:00)"

const statusAlone = "none, so a delivery that got a 2xx but was lost cannot be seen (see --receipts)"

// Text writes the summary so that the last line is the one to read.
func (s Summary) Text(p *Page) {
	if len(s.Hooks) == 0 {
		return // the error says it all
	}
	p.Line("Ledger %s", s.Ledger)
	if !s.since.IsZero() {
		p.Line("Since  %s", s.since.Format(TypedTime))
	}
	if !s.until.IsZero() {
		p.Line("Until  %s", s.until.Format(TypedTime))
	}
	var quiet, unchecked, due int
	for _, h := range s.Hooks {
		if due += len(h.Due); len(s.Hooks) <= shownWhole || !h.quiet() {
			h.text(p, s.DryRun)
		} else if quiet++; h.pass.Receipts == "" {
			unchecked++
		}
	}
	p.Line("")
	if quiet > 0 {
		p.Line("Nothing known to be owed on %s of %d.", text.Count(quiet, "hook"), len(s.Hooks))
	}
	if unchecked > 0 {
		p.Line("Receipts for %s: %s.", text.Count(unchecked, "hook"), statusAlone)
	}
	s.closing(p, due)
}

func (s Summary) closing(p *Page, due int) {
	for _, note := range s.Notes {
		p.Line("Note: %s.", note)
	}
	if s.Stopped != "" {
		p.Line("Stopped early: %s. The rest waits for the next run.", s.Stopped)
	}
	if len(s.Unreached) > 0 {
		p.Line("Not reached: %s.", text.Some(s.Unreached, 20))
	}
	if s.DryRun {
		takes := "as fast as GitHub answers"
		if s.rate > 0 {
			takes = fmt.Sprintf("about %s at %g a second", text.Span(time.Duration(float64(due)/s.rate*float64(time.Second))), s.rate)
		}
		p.Line("Dry run: nothing was sent or changed. Sending %s would take %s.", text.Count(due, "request"), takes)
	}
	gaps, expiry := "", "none"
	if s.Totals.Gaps > 0 {
		gaps = ", " + text.Count(s.Totals.Gaps, "open gap")
	}
	if s.Totals.EarliestExpiry > 0 {
		expiry = p.when(s.Totals.EarliestExpiry)
	}
	p.Line("%d recovered, %d pending%s; earliest expiry: %s", s.Totals.Recovered, s.Totals.Pending, gaps, expiry)
}

// quiet hooks are counted, not shown. So are those with nothing to tell but an error, which the errors name together.
func (h HookSummary) quiet() bool {
	return h.Requested+h.Recovered+h.Pending+h.Gaps == 0 && !h.HeldElsewhere && h.Trouble != ledger.Gone && h.Trouble != ledger.Disabled
}

func (h HookSummary) text(p *Page, dryRun bool) {
	pass := h.pass
	p.Line("")
	p.Line("%s -> %s", h.HookRef, h.URL)
	p.field("read", "%s", h.reading())
	if h.Trouble != "" {
		p.field(string(h.Trouble), "%s", pass.Hook.TroubleDetail)
	}
	switch {
	case !pass.Reached:
	case pass.Receipts == "":
		p.field("receipts", statusAlone)
	case pass.ReceiptsFrom > 0:
		p.field("receipts", "%s, from %s on", pass.Receipts, pass.ReceiptsFrom)
	default:
		p.field("receipts", "%s", pass.Receipts)
	}
	for i, share := range h.Failures[:min(len(h.Failures), 5)] {
		p.field([]string{"failed", ""}[min(i, 1)], "%d × %s", share.Count, share.Name)
	}
	for _, due := range h.Due {
		p.field("due", "%s  %s  %s  %s", due.GUID, due.Time, due.Event, due.Reason)
	}
	h.counts(p)
	if next := h.next(p); next != "" && !dryRun {
		p.field("next", "%s", next)
	}
	if h.Gaps > 0 {
		p.field("next", "see what is lost, and its cure: %s", p.command("gaps"))
	}
}

func (h HookSummary) reading() string {
	switch read := h.pass.Read; {
	case h.HeldElsewhere:
		return "nothing: another pass holds the lease, and the hook is left to it"
	case !h.pass.Reached:
		return "nothing"
	case read == ledger.Range{}:
		return "by another pass, just now"
	case !h.ReadWhole:
		return fmt.Sprintf("%s, back to %s; unfinished, and the next pass goes on from there", text.Count(h.Listed, "attempt"), read.From)
	default:
		return fmt.Sprintf("%s, back to %s", text.Count(h.Listed, "attempt"), read.From)
	}
}

func (h HookSummary) counts(p *Page) {
	show := func(label string, n int, format string, args ...any) {
		if n > 0 {
			p.field(label, "%d%s", n, fmt.Sprintf(format, args...))
		}
	}
	pass := h.pass
	show("requested", h.Requested, "")
	show("refused", h.Refused, ": %s", pass.Refusal)
	show("recovered", h.Recovered, "")
	show("pending", h.Pending, " (%s); the first expires %s", pass.Pending.Events, p.when(h.EarliestExpiry))
	show("saved", h.Rescued, ", in case GitHub drops their payloads first")
	show("skipped", h.Skipped, ", by the filters")
	show("dismissed", h.Dismissed, "")
	show("lost", pass.Lost.Count, " (%s); payloads saved: %d", pass.Lost.Events, pass.Lost.Saved)
	for _, gap := range pass.Blind {
		p.field("blind", "%s to %s left GitHub's log unread", gap.From, gap.To)
	}
	if h.DownSince > 0 {
		p.field("down", "nothing has got through since %s", p.when(h.DownSince))
	}
}

func (h HookSummary) next(p *Page) string {
	switch pass := h.pass; {
	case h.Pending == 0 || h.HeldElsewhere || h.Trouble != "":
		return ""
	case h.Refused > 0:
		return "check that the credential has write access to Webhooks, then run again with --retry-now"
	case h.Error != "":
		return "mend the error below, then run again"
	case pass.Unconfirmed > 0 && pass.NoAnswer != "":
		return "GitHub failed to answer a request (" + pass.NoAnswer + "); run again later"
	case pass.Unconfirmed > 0:
		return "the log or the receipts do not yet show the outcome of " + text.Count(pass.Unconfirmed, "request") + "; run again in a few minutes"
	case pass.Probing:
		return "the receiver still seems to be down, so the rest was held back; run again once it is up"
	case pass.NextRequest > 0:
		return fmt.Sprintf("run again after %s, or with --retry-now; for one delivery's story: %s",
			p.when(pass.NextRequest), p.command("explain "+text.Quote(pass.Pending.GUIDs[0])))
	}
	return "run again"
}
