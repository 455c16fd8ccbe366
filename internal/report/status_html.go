package report

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/hookmend/hookmend/internal/health"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

//go:embed status.html
var statusSource string

var statusPage = template.Must(template.New("status").Funcs(template.FuncMap{
	"clean":   text.Clean,
	"words":   func(s string) []string { return strings.Fields(text.Clean(s)) },
	"heading": func(s string) string { return s[:1] + strings.ToLower(s[1:]) },
	"comma":   func(n int) string { return humanize.Comma(int64(n)) },
	"span":    func(from, to ledger.Time) string { return text.Span(to.Sub(from)) },
	"day":     func(t ledger.Time) string { return t.UTC().Format("Jan 2 15:04") },
	"minus":   func(a, b int) int { return a - b },
}).Parse(statusSource))

// WriteHTML writes one page that loads nothing and runs nothing. A live one reloads itself.
func (s Status) WriteHTML(w io.Writer, live bool) error {
	page := struct {
		Status
		Live           bool
		Told, Quiet    []HookStatus
		OutboxHeadings []string
	}{Status: s, Live: live, OutboxHeadings: OutboxHeadings}
	for _, h := range s.Hooks {
		if len(s.Hooks) <= shownWhole || h.Health != health.OK && h.Health != health.Stale || len(h.Outages) > 0 {
			page.Told = append(page.Told, h)
		} else {
			page.Quiet = append(page.Quiet, h)
		}
	}
	return statusPage.Execute(w, page)
}

// Bar is one rectangle of a timeline, in a box that is a step wide for each step and 100 high.
type Bar struct {
	Mark                Mark
	X, Y, Width, Height int
	Title               string
}

// Bars stacks each step's deliveries, the worst on top. Even one is tall enough to see.
func (h HookStatus) Bars() (bars []Bar) {
	const leastHeight, room = 9, 64
	tallest := 1
	for _, s := range h.Timeline {
		tallest = max(tallest, s.Delivered+s.Recovered+s.Pending) // not the lost, which pile up in the first step
	}
	for x, s := range h.Timeline {
		when, y := s.From.UTC().Format("Jan 2 15:04"), 100
		if s.Unread {
			bars = append(bars, Bar{"unread", x, 0, 1, 100, "from " + when + ": unread"})
		}
		for i, count := range []int{s.Delivered, s.Recovered, s.Pending, s.Lost} {
			if mark, height := []Mark{"delivered", "recovered", "pending", "lost"}[i], min(leastHeight+room*count/tallest, y); count > 0 {
				y -= height
				bars = append(bars, Bar{mark, x, y, 1, height, fmt.Sprintf("from %s: %d %s", when, count, mark)})
			}
		}
	}
	return bars
}

// Strip joins the steps that share a mark, which keeps the page of a large fleet small.
func (h HookStatus) Strip() (bars []Bar) {
	for x, s := range h.Timeline {
		if last := len(bars) - 1; last >= 0 && bars[last].Mark == s.Mark() {
			bars[last].Width++
		} else {
			bars = append(bars, Bar{Mark: s.Mark(), X: x, Width: 1, Height: 100})
		}
	}
	return bars
}

// Ticks are the times at the start of each third of the timeline.
func (h HookStatus) Ticks() []ledger.Time {
	return []ledger.Time{h.Timeline[0].From, h.Timeline[steps/3].From, h.Timeline[2*steps/3].From}
}
