package report

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/hookmend/hookmend/internal/events"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

// Deliveries is one page of the list of deliveries.
type Deliveries struct {
	Rows []view.Item
	// IsFirst is set for the page that has the heading.
	IsFirst bool
}

// Text writes a table.
func (d Deliveries) Text(p *Page) {
	if d.IsFirst && len(d.Rows) > 0 {
		p.Row("TIME", "GUID", "HOOK", "EVENT", "ABOUT", "STATE", "REASON")
	}
	for _, row := range d.Rows {
		about := cmp.Or(string(row.Subject), row.Repository, "-")
		p.Row(row.Time.String(), row.GUID, strconv.FormatInt(row.HookID, 10), row.Name(), about, string(row.State), deliveryReason(row))
	}
}

func deliveryReason(row view.Item) string {
	parts := []string{row.Reason}
	if row.State == ledger.StateRecovered && row.Cause != "" {
		parts = append(parts, "at first: "+row.Cause)
	}
	for _, forward := range row.Unforwarded {
		if forward.Dead {
			parts = append(parts, "a dead letter for "+forward.Destination)
		} else {
			parts = append(parts, "not yet forwarded to "+forward.Destination)
		}
	}
	if row.URL != "" {
		parts = append(parts, row.URL)
	}
	return strings.Join(parts, "; ")
}

// DeliveryNotes says what a list of deliveries leaves out.
type DeliveryNotes struct {
	view.Unsearchable
	Listed int
	Cut    bool // older deliveries match too
	// Fetched is set if --details was given.
	Fetched bool
}

// Text writes a line for each thing that is worth saying.
func (n DeliveryNotes) Text(p *Page) {
	if n.Listed == 0 {
		p.Line("No deliveries match.")
	}
	if n.Cut {
		p.Line("Only the newest %d are shown. For more, raise --limit, or give --limit 0 for all.", n.Listed)
	}
	n.unknownSubjects(p)
	if n.UnnamedRepositories > 0 {
		p.Line("--repo cannot match the deliveries of %s with no known name. --details learns names from the payloads that GitHub still has.",
			text.Count(n.UnnamedRepositories, "repository"))
	}
}

func (n DeliveryNotes) unknownSubjects(p *Page) {
	cure := "--details fetches the payloads that GitHub still has."
	if n.Fetched {
		cure = "--details could not get those payloads."
	}
	count := text.Count(n.NoSubject, "delivery")
	switch {
	case n.NoSubject > 0 && n.Partial:
		p.Line("No subject is known for at least %s in this range that could match. %s", count, cure)
	case n.NoSubject > 0:
		p.Line("No subject is known for %s in this range that could match. %s", count, cure)
	case n.Partial && !n.Cut:
		p.Line("Only the newest deliveries were checked for unknown subjects. To check older ones, give --until.")
	}
}

// EventLine is a received event for people. It starts with the cursor that resumes after it.
func EventLine(e events.Event) string {
	line := text.Clean(fmt.Sprintf("%-6d %s  %s  %s  %s  %s", e.Cursor, e.ReceivedAt, e.GUID,
		cmp.Or(e.Repository, "-"), ledger.Delivery{Event: e.Event, Action: e.Action}.Name(), cmp.Or(e.Sender, "-")))
	if e.Rebuilt {
		line += "  (rebuilt)"
	}
	if e.TwinOf != "" {
		line += "  (the same event as " + e.TwinOf + ")"
	}
	return line
}

// Stats is the result of stats.
type Stats struct {
	events.Stats
	Filtered bool `json:"-"`
}

// Text writes a table, and what the filter would match.
func (s Stats) Text(p *Page) {
	if s.Total.Count == 0 {
		p.Line("No events.")
		return
	}
	columns := 4
	if s.Filtered {
		columns++
	}
	size := func(a events.Amount) string { return humanize.Bytes(uint64(max(a.Bytes, 0))) }
	p.Row([]string{strings.ToUpper(string(s.By)), "COUNT", "SHARE", "BYTES", "MATCHED"}[:columns]...)
	for _, g := range s.Groups {
		p.Row([]string{cmp.Or(g.Name, "(none)"), fmt.Sprint(g.Count), percent(g.Share), size(g.Amount), fmt.Sprint(g.Matched)}[:columns]...)
	}
	p.Line("%s, %s.", text.Count(s.Total.Count, "event"), size(s.Total))
	if s.Filtered {
		p.Line("The filter matches %d (%s), %s.", s.Matched.Count, percent(s.Matched.Share), size(s.Matched))
	}
}
