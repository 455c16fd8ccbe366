package report

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/hookmend/hookmend/internal/events"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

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
