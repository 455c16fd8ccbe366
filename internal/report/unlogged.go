package report

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

// mostUnloggedLines is the most events with no delivery that a post-mortem's Markdown lists.
const mostUnloggedLines = 50

// writeAuditStory writes the part of explain that comes from the audit.
func writeAuditStory(p *Page, s view.AuditStory) {
	p.Line("")
	p.Line("%s: %s, seen by the audit", s.Hook.Label(), s.Name())
	p.field("happened", "%s", p.when(s.Time))
	if s.URL != "" {
		p.field("link", "%s", s.URL)
	}
	if s.OpenedAt > 0 {
		p.field("found", "%s", p.when(s.OpenedAt))
	}
	if s.ClosedAt > 0 {
		p.field("closed", "%s", p.when(s.ClosedAt))
	}
	p.field(auditStateOf(s.AuditedEvent), "%s", s.Reason)
	p.field("next", "%s", nextForAuditStory(p, s))
}

func auditStateOf(e view.AuditedEvent) string {
	switch {
	case e.Dismissed:
		return "dismissed"
	case e.IsOpenGap():
		return string(ledger.Unlogged)
	}
	return string(e.Status)
}

func nextForAuditStory(p *Page, s view.AuditStory) string {
	switch {
	case s.Dismissed:
		return "nothing"
	case s.IsOpenGap():
		return "an open gap: " + p.hookCommand(s.Hook, s.Cure)
	case s.Status == ledger.FactUncertain && s.Obstacle == "":
		return "it is not a gap; if the receiver lacks it: " + p.hookCommand(s.Hook, s.Cure)
	case s.Status == ledger.FactWaiting:
		return "a later audit looks for its delivery"
	case s.Status == ledger.FactRebuilt:
		return "nothing: it was recovered"
	case s.OtherGUID != "":
		return "nothing; see " + p.command("explain "+text.Quote(s.OtherGUID))
	}
	return "nothing"
}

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
	p.Line("")
	p.Line("## Events with no delivery")
	p.Line("")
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
