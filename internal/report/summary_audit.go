package report

import (
	"slices"
	"strings"

	"github.com/hookmend/hookmend/internal/audit"
	"github.com/hookmend/hookmend/internal/base/text"
)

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
	show := func(label string, n int, words string) {
		if n > 0 {
			p.field(label, "%d%s", n, words)
		}
	}
	show("turned up", a.TurnedUp, ", whose deliveries came late")
	show("rebuilt", a.Rebuilt, ", from what GitHub shows now")
	show("withheld", a.Withheld, " that GitHub never sent, and that later events have made stale")
	show("started", a.Started, " whose queued event was never sent; a job that has started is no gap")
	show("uncertain", a.Uncertain, " in a blind gap, which may have arrived; gaps lists them")
	if a.RebuildsWait != "" {
		p.field("rebuilds", "wait, since %s", a.RebuildsWait)
	}
}

// quietAudits sums up the audits of the hooks that are not shown one by one.
type quietAudits struct {
	audited int
	events  []string
	// omissions counts the hooks for each thing that was not audited, in the order of omitted.
	omissions map[string]int
	omitted   []string
}

func (q *quietAudits) add(a *audit.Report) {
	if a == nil {
		return
	}
	if len(a.Events) > 0 {
		q.audited++
	}
	q.events = slices.Compact(slices.Sorted(slices.Values(append(q.events, a.Events...))))
	if q.omissions == nil {
		q.omissions = map[string]int{}
	}
	for _, what := range a.NotAudited {
		if q.omissions[what] == 0 {
			q.omitted = append(q.omitted, what)
		}
		q.omissions[what]++
	}
}

func (q *quietAudits) text(p *Page) {
	const mostShown = 10
	if q.audited > 0 {
		p.Line("Audited for %s of those: %s.", text.Count(q.audited, "hook"), strings.Join(q.events, ", "))
	}
	slices.SortStableFunc(q.omitted, func(a, b string) int { return q.omissions[b] - q.omissions[a] })
	for _, what := range q.omitted[:min(len(q.omitted), mostShown)] {
		p.Line("Not audited for %s: %s.", text.Count(q.omissions[what], "hook"), what)
	}
	if more := len(q.omitted) - mostShown; more > 0 {
		p.Line("Not audited: %d more such things, which --json lists.", more)
	}
}
