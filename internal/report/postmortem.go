package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

// The most that the Markdown shows. It says what it leaves out, and the JSON has all of it.
const (
	mostOutageSections = 20
	mostNamesInALine   = 5
	mostSubjectLines   = 200 // for one repository in one outage
	mostBlindSpots     = 20
)

// Postmortem is written in Markdown. Every word from elsewhere goes through codeSpan.
type Postmortem view.Postmortem

// Text implements Document.
func (m Postmortem) Text(p *Page) {
	p.Line("# Webhook deliveries, %s to %s", m.Since, m.Until)
	p.Line("")
	m.writeSummary(p)
	if len(m.Outages) > 1 {
		m.writeOverview(p)
	}
	described := m.worstOutages()
	for i, outage := range m.Outages {
		if slices.Contains(described, outage) {
			writeOutageSection(p, i+1, outage)
		}
	}
	m.writeWithheld(p)
	m.writeUnlogged(p)
	m.writeUnknowns(p)
	p.Line("")
	p.Line("Written by hookmend at %s, from its record of %s%s.", m.Time, text.Count(m.Hooks, "hook"), m.selection())
}

func (m Postmortem) selection() string {
	names := slices.Concat(m.Receivers, m.Repositories)
	if len(names) == 0 {
		return ""
	}
	for i, name := range names {
		names[i] = codeSpan(name)
	}
	return ", for " + strings.Join(names, ", ") + " only"
}

func (m Postmortem) writeSummary(p *Page) {
	if len(m.Outages) == 0 {
		p.Line("The ledger shows no failed delivery in this time.")
	} else {
		p.Line("%s failed in %s. %s", text.Count(m.Totals.Failed, "delivery"), text.Count(len(m.Outages), "outage"), m.verdict())
	}
	if len(m.Subjects) > 0 {
		p.Line("Events of %s were stale: see \"Withheld, or sent out of order\".", text.Count(len(m.Subjects)+m.MoreSubjects, "subject"))
	}
	m.writeUnloggedSummary(p)
	if m.hasUnknowns() {
		p.Line("This report is incomplete: see \"What is not known\".")
	}
}

func (m Postmortem) verdict() string {
	f := m.Totals
	if f.CameBack() == f.Failed && !m.HasAny() {
		return "Everything came back."
	}
	verdict := fmt.Sprintf("Came back: %s.", withCommas(f.CameBack()))
	if notSent := listFates(view.Fates{Superseded: f.Superseded, Skipped: f.Skipped, Dismissed: f.Dismissed}); notSent != "" {
		verdict += fmt.Sprintf(" Not sent, on purpose: %s.", notSent)
	}
	if f.Owed() > 0 {
		verdict += fmt.Sprintf(" **Still missing: %s.**", listFates(view.Fates{Pending: f.Pending, Gaps: f.Gaps}))
	}
	return verdict
}

func (m Postmortem) writeOverview(p *Page) {
	p.Line("")
	p.Line("| outage | first failure | lasted | failed | came back | not sent | still missing |")
	p.Line("|--:|---|---|--:|--:|--:|--:|")
	for i, o := range m.Outages {
		p.Line("| %d | %s | %s | %s | %s | %s | %s |",
			i+1, o.Start, lengthOf(o), withCommas(o.Failed), withCommas(o.CameBack()), withCommas(o.Failed-o.CameBack()-o.Owed()), withCommas(o.Owed()))
	}
	if len(m.Outages) > mostOutageSections {
		p.Line("")
		p.Line("The worst %d are described below. For the others, choose a shorter time or use `--json`.", mostOutageSections)
	}
}

func (m Postmortem) worstOutages() []*view.Outage {
	worst := slices.SortedStableFunc(slices.Values(m.Outages), func(a, b *view.Outage) int {
		return view.OwedFirst(a.Fates, b.Fates)
	})
	return worst[:min(len(worst), mostOutageSections)]
}

// lengthOf goes by the failures, since a quiet hook may not show for hours that its receiver is back.
func lengthOf(o *view.Outage) string {
	length := text.Span(o.LastFailure.Sub(o.Start))
	switch {
	case o.End == 0 && !o.WentOnLater:
		return length + " so far"
	case o.BeganEarlier || o.WentOnLater:
		return "over " + length
	case o.LastFailure == o.Start:
		return "a moment"
	}
	return length
}

func writeOutageSection(p *Page, number int, o *view.Outage) {
	p.heading("## Outage %d: %s", number, codeSpan(cmp.Or(o.Receiver, o.URL)))
	writeOutageTimes(p, o)
	p.Line("- **Cause:** %s", listShares(o.Causes))
	p.Line("- **Events:** %s", listShares(o.Events))
	p.Line("- **Hooks:** %s", listHooks(o.Hooks))
	p.Line("- **Came back:** %s", cmp.Or(listFates(view.Fates{Redelivered: o.Redelivered, Replayed: o.Replayed, Held: o.Held}), "none"))
	writeNotBack(p, o.Fates)
	p.heading("### Affected")
	for _, repository := range o.Repositories {
		writeAffected(p, repository)
	}
}

func writeOutageTimes(p *Page, o *view.Outage) {
	p.Line("- **Failing:** %s to %s (%s)", o.Start, o.LastFailure, lengthOf(o))
	if o.BeganEarlier {
		p.Line("  - It began before the time of this report. Earlier failures are not counted.")
	}
	if o.WentOnLater {
		p.Line("  - It went on after the time of this report. Later failures are not counted.")
		return
	}
	if o.End == 0 {
		p.Line("- **Next success:** none yet")
		return
	}
	p.Line("- **Next success:** %s", o.End)
	stillDown := slices.DeleteFunc(slices.Clone(o.Hooks), func(h view.OutageHook) bool { return h.End > 0 })
	if len(stillDown) > 0 {
		p.Line("  - Nothing has got through since for %s.", listHooks(stillDown))
	}
	switch took := text.Span(o.RecoveryTook()); {
	case o.RecoveredAt == 0:
	case o.Pending > 0:
		p.Line("- **Recovery:** not over; the latest came back %s after that success, at %s", took, o.RecoveredAt)
	default:
		p.Line("- **Recovery:** took %s from that success, until %s", took, o.RecoveredAt)
	}
}

func writeNotBack(p *Page, f view.Fates) {
	if f.CameBack() == f.Failed {
		return
	}
	p.Line("- **Did not come back:**")
	for _, fate := range []struct {
		fates   view.Fates
		meaning string
	}{
		{fates: view.Fates{Gaps: f.Gaps}, meaning: "redelivery has given up or is no longer possible; `hookmend gaps` says what to do"},
		{fates: view.Fates{Pending: f.Pending}, meaning: "to be tried by later passes"},
		{fates: view.Fates{Superseded: f.Superseded}, meaning: "withheld, because a later event about the same thing had arrived"},
		{fates: view.Fates{Skipped: f.Skipped}, meaning: "left out by the receiver's policy"},
		{fates: view.Fates{Dismissed: f.Dismissed}, meaning: "given up by an operator"},
	} {
		if fate.fates != (view.Fates{}) {
			p.Line("  - %s: %s", listFates(fate.fates), fate.meaning)
		}
	}
}

func writeAffected(p *Page, r *view.AffectedRepository) {
	name := "Events of no repository"
	if r.Name != "" {
		name = codeSpan(r.Name)
	}
	p.Line("- %s: %s", name, listFates(r.Fates))
	others := r.Failed - r.UnknownSubjects - r.Unlisted
	for _, s := range r.Subjects {
		others -= s.Failed
	}
	for _, s := range r.Subjects[:min(len(r.Subjects), mostSubjectLines)] {
		name := s.Name
		if s.Kind == view.AffectedPullRequest || s.Kind == view.AffectedIssue {
			name = "#" + name
		}
		p.Line("  - %s %s: %s", s.Kind, codeSpan(name), listFates(s.Fates))
	}
	if len(r.Subjects) > mostSubjectLines {
		p.Line("  - %s, which `--json` lists", text.Count(len(r.Subjects)-mostSubjectLines, "more subject"))
	}
	if r.Unlisted > 0 {
		p.Line("  - %s about more subjects than fit in one report; choose a shorter time or one repository", text.Count(r.Unlisted, "delivery"))
	}
	if others > 0 && others < r.Failed {
		p.Line("  - %s about other things, such as runs, jobs and checks", text.Count(others, "delivery"))
	}
	if r.UnknownSubjects > 0 {
		p.Line("  - %s of unknown subject", text.Count(r.UnknownSubjects, "delivery"))
	}
}

func (m Postmortem) hasUnknowns() bool {
	return m.UnknownSubjects.Count > 0 || m.Unattributed > 0 || len(m.BlindSpots) > 0
}

var blindSpotMeanings = map[view.BlindSpotKind]string{
	view.BlindSpotDropped:  "GitHub dropped the log before any pass read it",
	view.BlindSpotUnread:   "no pass has read this part of the log",
	view.BlindSpotPruned:   "the deliveries that came back have been pruned from the ledger",
	view.BlindSpotDisabled: "the hook was disabled, so GitHub sent and logged nothing",
	view.BlindSpotGone:     "the hook was gone",
}

func (m Postmortem) writeUnknowns(p *Page) {
	if !m.hasUnknowns() {
		return
	}
	p.heading("## What is not known")
	if unknown := m.UnknownSubjects; unknown.Count > 0 {
		p.Line("- The subject of %s is unknown, so more branches and pull requests may have been affected.", text.Count(unknown.Count, "delivery"))
		if unknown.AtGitHub > 0 {
			p.Line("  - GitHub still has %s. To fill in the subjects, run `hookmend report` again with `--details`.", text.Count(unknown.AtGitHub, "payload"))
		}
		if unknown.Count > unknown.AtGitHub {
			p.Line("  - GitHub has dropped %s.", text.Count(unknown.Count-unknown.AtGitHub, "payload"))
		}
	}
	if m.Unattributed > 0 {
		p.Line("- Left out, since the name of their repository is unknown: %s. `--details` fills in those that GitHub still has.",
			text.Count(m.Unattributed, "failed delivery"))
	}
	for _, spot := range m.BlindSpots[:min(len(m.BlindSpots), mostBlindSpots)] {
		p.Line("- %s, %s: %s.", codeSpan(spot.Hook.String()), describeRange(spot.Range), blindSpotMeanings[spot.Kind])
	}
	if len(m.BlindSpots) > mostBlindSpots {
		p.Line("- `--json` lists %s like these.", text.Count(len(m.BlindSpots)-mostBlindSpots, "more range"))
	}
}

func describeRange(r ledger.Range) string {
	return fmt.Sprintf("%s to %s (%s)", r.From, r.To, text.Span(r.To.Sub(r.From)))
}

// listFates leaves out the fates that no delivery had.
func listFates(f view.Fates) string {
	var parts []string
	if f.Gaps > 0 {
		parts = append(parts, text.Count(f.Gaps, "open gap"))
	}
	add := func(count int, fate string) {
		if count > 0 {
			parts = append(parts, withCommas(count)+" "+fate)
		}
	}
	add(f.Pending, "pending")
	add(f.Redelivered, "redelivered")
	add(f.Replayed, "replayed")
	add(f.Held, "received despite the failure")
	add(f.Superseded, "superseded")
	add(f.Skipped, "skipped")
	add(f.Dismissed, "dismissed")
	return strings.Join(parts, ", ")
}

func listShares(tally ledger.Tally) string {
	var parts []string
	for _, share := range tally {
		parts = append(parts, fmt.Sprintf("%s (%s)", codeSpan(share.Name), withCommas(share.Count)))
	}
	return text.Some(parts, mostNamesInALine)
}

func listHooks(hooks []view.OutageHook) string {
	var names []string
	for _, hook := range hooks {
		names = append(names, codeSpan(hook.String()))
	}
	return text.Some(names, mostNamesInALine)
}

func withCommas(n int) string { return humanize.Comma(int64(n)) }

// mostUnloggedLines is the most events with no delivery that a post-mortem's Markdown lists.
const mostUnloggedLines = 50

// writeUnloggedSummary keeps "everything came back" from being the last word while an unlogged gap is open.
func (m Postmortem) writeUnloggedSummary(p *Page) {
	if m.Unlogged.Count == 0 {
		return
	}
	summary := fmt.Sprintf("The audit found %s with no delivery.", text.Count(m.Unlogged.Count, "event"))
	if m.Unlogged.Gaps > 0 {
		summary += fmt.Sprintf(" **Still open: %s.**", text.Count(m.Unlogged.Gaps, "unlogged gap"))
	}
	p.Line("%s", summary)
}

func (m Postmortem) writeUnlogged(p *Page) {
	u := m.Unlogged
	if u.Count == 0 {
		return
	}
	fates := []string{listFates(view.Fates{Gaps: u.Gaps, Superseded: u.Superseded, Skipped: u.Skipped, Dismissed: u.Dismissed})}
	if u.Rebuilt > 0 {
		fates = append(fates, withCommas(u.Rebuilt)+" rebuilt")
	}
	p.heading("## Events with no delivery")
	p.Line("These happened on GitHub, and no delivery of them can be found: %s.", strings.TrimPrefix(strings.Join(fates, ", "), ", "))
	if u.Gaps > 0 {
		p.Line("`hookmend gaps` says what to do about those that are open.")
	}
	p.Line("")
	shown := u.Events[:min(len(u.Events), mostUnloggedLines)]
	for _, e := range shown {
		link := ""
		if e.URL != "" {
			link = " <" + e.URL + ">"
		}
		about := cmp.Or(string(e.Subject), e.Repository)
		p.Line("- %s, %s of %s for %s: %s%s", e.Time, codeSpan(e.Name()), codeSpan(about), codeSpan(e.Hook.String()), auditStateOf(e.AuditedEvent), link)
	}
	if u.Count > len(shown) {
		p.Line("- %s, which `hookmend deliveries` lists", text.Count(u.Count-len(shown), "more event"))
	}
}

// codeSpan keeps words from elsewhere literal in Markdown: no emphasis, HTML, link or mention works inside one.
// It is not for the cell of a table, where renderers disagree about a | in a code span.
func codeSpan(words string) string {
	words = strings.TrimSpace(text.Clean(words))
	fence := "`"
	for strings.Contains(words, fence) {
		fence += "`"
	}
	if fence == "`" && words != "" {
		return fence + words + fence
	}
	return fence + " " + words + " " + fence
}

// heading writes a line of Markdown between two empty ones.
func (p *Page) heading(format string, args ...any) {
	p.Line("")
	p.Line(format, args...)
	p.Line("")
}
