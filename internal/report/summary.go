package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/hookmend/hookmend/internal/audit"
	"github.com/hookmend/hookmend/internal/group"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

// mostHooksShownInFull is the most hooks that are each shown, even with nothing to tell.
const mostHooksShownInFull = 5

// typedTime echoes a time that was typed, with the zone that it was read in.
const typedTime = "2006-01-02 15:04:05 MST (-07:00)"

const noReceiptsWarning = "none, so a delivery that got a 2xx but was lost cannot be seen (see --receipts)"

// Summary renders the result of reconcile.
type Summary view.Summary

type hookSummary view.HookSummary

// Text writes the summary so that the last line is the one to read.
func (s Summary) Text(p *Page) {
	if len(s.Hooks) == 0 {
		return // the error says it all
	}
	p.Line("Ledger %s", s.Ledger)
	if !s.TypedSince.IsZero() {
		p.Line("Since  %s", s.TypedSince.Format(typedTime))
	}
	if !s.TypedUntil.IsZero() {
		p.Line("Until  %s", s.TypedUntil.Format(typedTime))
	}
	var quiet, unchecked, due int
	var audits []*audit.Report
	for _, hook := range s.Hooks {
		h := hookSummary(hook)
		due += len(h.Due)
		if len(s.Hooks) <= mostHooksShownInFull || !h.quiet() {
			h.text(p, s.DryRun)
			continue
		}
		quiet++
		if h.Audit != nil {
			audits = append(audits, h.Audit)
		}
		if h.Pass.Receipts == "" {
			unchecked++
		}
	}
	p.Line("")
	if quiet > 0 {
		p.Line("Nothing known to be owed on %s of %d.", text.Count(quiet, "hook"), len(s.Hooks))
	}
	if unchecked > 0 {
		p.Line("Receipts for %s: %s.", text.Count(unchecked, "hook"), noReceiptsWarning)
	}
	sumUpAudits(p, audits)
	s.closing(p, due)
}

func (s Summary) closing(p *Page, due int) {
	for _, note := range s.Notes {
		p.Line("Note: %s.", note)
	}
	switch {
	case s.Stopped == "":
	case s.Forced:
		p.Line("Stopped early: %s.", s.Stopped)
	default:
		p.Line("Stopped early: %s. The rest waits for the next run.", s.Stopped)
	}
	if len(s.Unreached) > 0 {
		p.Line("Not reached: %s.", text.Some(s.Unreached, 20))
	}
	if s.DryRun {
		p.Line("Dry run: nothing was sent or changed. %s.", s.drain(due))
	}
	gaps, expiry := "", "none"
	if s.Totals.Gaps > 0 {
		gaps = ", " + text.Count(s.Totals.Gaps, "open gap")
	}
	if s.Totals.EarliestExpiry > 0 {
		expiry = p.when(s.Totals.EarliestExpiry)
	}
	var pulled string
	if s.pulls() {
		pulled = fmt.Sprint(s.Totals.Pulled, " pulled, ")
	}
	p.Line("%s%d recovered, %d pending%s; earliest expiry: %s", pulled, s.Totals.Recovered+s.Totals.Replayed+s.Totals.Rebuilt, s.Totals.Pending, gaps, expiry)
}

func (s Summary) pulls() bool {
	return slices.ContainsFunc(s.Hooks, func(h view.HookSummary) bool { return h.Pass.PulledFrom > 0 })
}

// drain says how long sending what is due would take.
func (s Summary) drain(due int) string {
	what, takes := text.Count(due, "request"), "as long as GitHub needs to answer"
	if s.Direct {
		what, takes = text.Count(due, "event")+" directly", "as long as the receiver needs to answer"
	}
	if s.pulls() {
		what = text.Count(due, "event") + " to the inbox"
	}
	switch estimate := s.Drain; {
	case due == 0:
		return "Nothing is due"
	case estimate.WaitsForQuota:
		takes = "about " + text.Span(estimate.Takes) + ", with the wait for more quota"
	case estimate.Takes > 0:
		takes = fmt.Sprintf("about %s at %s a second", text.Span(estimate.Takes), humanize.FtoaWithDigits(float64(due)/estimate.Takes.Seconds()+0.005, 2))
	}
	return "Sending " + what + " would take " + takes
}

// quiet hooks are counted, not shown. So are those with nothing to tell but an error, which the errors name together.
func (h hookSummary) quiet() bool {
	if h.Audit != nil && h.Audit.HasNews() {
		return false
	}
	return h.Requested+h.SentDirectly+h.Pulled+h.Recovered+h.Pending+h.Gaps+h.Final+h.Superseded+h.Replayed+h.Forwarded+len(h.Due)+len(h.Subjects) == 0 && !h.HeldElsewhere && h.Trouble != ledger.Gone && h.Trouble != ledger.Disabled
}

func (h hookSummary) text(p *Page, dryRun bool) {
	pass := h.Pass
	p.Line("")
	p.Line("%s -> %s", h.Label(), h.URL)
	p.field("read", "%s", h.reading())
	if h.Trouble != "" {
		p.field(string(h.Trouble), "%s", pass.Hook.TroubleDetail)
	}
	switch {
	case !pass.Reached:
	case pass.PulledFrom > 0:
		p.field("pulled", "%d into the inbox; it has been pulled since %s", h.Pulled, pass.PulledFrom)
	case pass.UsualReceipts != "":
		p.field("receipts", "usually %s, which this run was not given, so no 2xx was settled", pass.UsualReceipts)
		if pass.Hook.Receiver == "" {
			p.field("", "give the usual --receipts, or --receipts none to go by status alone")
		} else {
			p.field("", "the receiver's own next run settles them")
		}
	case pass.Receipts == "":
		p.field("receipts", noReceiptsWarning)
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
	for _, stale := range h.Stale[:min(len(h.Stale), mostWithheldEntries)] {
		p.field("withheld", "%s  %s  %s  %s", stale.GUID, stale.Time, stale.Event, stale.Reason)
	}
	p.countField("withheld", len(h.Stale)-mostWithheldEntries, " more, which --json lists")
	if h.Audit != nil {
		auditFindings(p, *h.Audit)
	}
	h.counts(p)
	p.withheldFields(h.Withheld)
	if next := h.next(p); next != "" && !dryRun {
		p.field("next", "%s", next)
	}
	if h.Gaps > 0 {
		p.field("next", "see what is lost, and its cure: %s", p.suggest(h.HookRef, "gaps"))
	}
}

func (h hookSummary) reading() string {
	switch read := h.Pass.Read; {
	case h.HeldElsewhere:
		return "nothing: another pass holds the lease, and the hook is left to it"
	case !h.Pass.Reached:
		return "nothing"
	case read == ledger.Range{}:
		return "by another pass, just now"
	case !h.ReadWhole:
		return fmt.Sprintf("%s, back to %s; unfinished, and the next pass goes on from there", text.Count(h.Listed, "attempt"), read.From)
	default:
		return fmt.Sprintf("%s, back to %s", text.Count(h.Listed, "attempt"), read.From)
	}
}

func (h hookSummary) counts(p *Page) {
	pass := h.Pass
	p.countField("replayed", h.Replayed, ", from saved payloads")
	p.countField("replays", pass.ReplaysFailed, " failed")
	p.countField("forwarded", h.Forwarded, ", again from the inbox")
	p.countField("catch-ups", h.CatchUps, ", which made up for withheld pushes")
	p.countField("requested", h.Requested, "")
	p.countField("sent", h.SentDirectly, ", directly")
	p.countField("refused", h.Refused, ": %s", pass.Refusal)
	p.countField("recovered", h.Recovered, "")
	expiry := "the inbox holds them, so they do not expire"
	if h.EarliestExpiry > 0 {
		expiry = "the first expires " + p.when(h.EarliestExpiry)
	}
	p.countField("pending", h.Pending, " (%s); %s", pass.Pending.Events, expiry)
	p.countField("saved", h.Rescued, ", in case GitHub drops their payloads first")
	skippedBy := ", by the filters"
	if pass.PulledFrom > 0 {
		skippedBy += ", or as older than that"
	}
	p.countField("skipped", h.Skipped-h.Final-h.Superseded, "%s", skippedBy)
	p.countField("skipped", h.Superseded, ", superseded by a later event that has arrived")
	p.countField("skipped", h.Final, ", with an answer that --final-status names")
	p.countField("dismissed", h.Dismissed, "")
	p.countField("lost", pass.Lost.Count, " (%s); payloads saved: %d", pass.Lost.Events, pass.Lost.Saved)
	p.countField("unlogged", pass.Unlogged.Count, " (%s), which GitHub never sent", pass.Unlogged.Events)
	for _, gap := range pass.Blind {
		p.field("blind", "%s to %s left GitHub's log unread", gap.From, gap.To)
	}
	if h.SomeGetThrough {
		p.field("down", "most deliveries have failed since %s", p.when(h.DownSince))
	} else if h.DownSince > 0 {
		p.field("down", "nothing has got through since %s", p.when(h.DownSince))
	}
}

func (h hookSummary) next(p *Page) string {
	switch pass := h.Pass; {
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
	case pass.UsualReceipts != "":
		return "the next pass with the usual receipts settles what arrived, and sends the rest"
	case pass.NextRequest > 0:
		return fmt.Sprintf("run again after %s, or with --retry-now; for one delivery's story: %s",
			p.when(pass.NextRequest), p.suggest(h.HookRef, "explain", text.Quote(pass.Pending.GUIDs[0])))
	}
	return "run again later, or with --retry-now; for one delivery's story: " + p.suggest(h.HookRef, "explain", text.Quote(h.Pass.Pending.GUIDs[0]))
}

// auditFindings writes what the audit of one hook covered, what it did not, and what it found.
func auditFindings(p *Page, a audit.Report) {
	if len(a.Events) > 0 {
		method := "by time, without the inbox"
		if a.Exact {
			method = "exactly, by the inbox"
		}
		p.field("audited", "%s in %s", strings.Join(a.Events, ", "), text.Count(a.Repositories, "repository"))
		p.field("", "from %s to %s; matched %s", a.From, a.Until, method)
	} else if len(a.NotAudited) == 0 {
		p.field("audited", "nothing, since the hook covers no repository")
	}
	for _, what := range a.NotAudited {
		p.field("audit", "not audited: %s", what)
	}
	for _, found := range a.Found {
		p.field("found", "%s  %s  %s  %s", found.GUID, found.Time, found.Event, found.URL)
	}
	p.countField("turned up", a.TurnedUp, ", whose deliveries came late")
	p.countField("rebuilt", a.Rebuilt, ", from what GitHub shows now")
	p.countField("withheld", a.Withheld, " that GitHub never sent, and that later events have made stale: %s", text.Some(a.WithheldSubjects, mostWithheldEntries))
	p.countField("started", a.Started, " whose queued event was never sent; a job that has started is no gap")
	p.countField("uncertain", a.Uncertain, " in a blind gap, which may have arrived; gaps lists them")
	if a.RebuildsWait != "" {
		p.field("rebuilds", "wait, since %s", a.RebuildsWait)
	}
}

// sumUpAudits writes the audits of the hooks that are not shown one by one.
func sumUpAudits(p *Page, audits []*audit.Report) {
	const mostShown = 10
	var audited int
	var events, omitted []string
	for _, a := range audits {
		if len(a.Events) > 0 {
			audited++
		}
		events = append(events, a.Events...)
		omitted = append(omitted, a.NotAudited...)
	}
	if audited > 0 {
		slices.Sort(events)
		p.Line("Audited for %s of those: %s.", text.Count(audited, "hook"), strings.Join(slices.Compact(events), ", "))
	}
	omissions := group.By(omitted, func(what string) string { return what })
	slices.SortStableFunc(omissions, func(a, b []string) int { return len(b) - len(a) })
	for _, alike := range omissions[:min(len(omissions), mostShown)] {
		p.Line("Not audited for %s: %s.", text.Count(len(alike), "hook"), alike[0])
	}
	p.countLine("Not audited: %d more such things, which --json lists.", len(omissions)-mostShown)
}
