package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/mitchellh/go-wordwrap"

	"github.com/hookmend/hookmend/internal/health"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

const (
	lineWidth  = 80
	nameWidth  = 22
	cells      = 18
	statusLine = "%-22s %-10s %-18s %4s %4s %4s %4s %7s"
)

var glyphs = map[Mark]string{"lost": "X", "pending": "!", "recovered": "+", "unread": "?", "delivered": "=", "quiet": "."}

// Text fits 80 columns and uses no colour. It ends with the totals, which a long fleet would otherwise scroll away.
func (s Status) Text(p *Page) {
	if len(s.Hooks) == 0 {
		p.Line("No pass has read a hook into this ledger yet: run reconcile.")
	} else {
		s.table(p)
	}
	for _, d := range s.Outbox {
		if d.Depth+d.Dead > 0 {
			p.wrapped("Outbox %s: %d unsent, %s.", d.Name, d.Depth, text.Count(d.Dead, "dead letter"))
		}
	}
	if len(s.Hooks) > 0 {
		p.wrapped("%s", s.Headline())
	}
}

func (s Status) table(p *Page) {
	p.Line(statusLine, "HOOK", "HEALTH", fmt.Sprintf("%-15snow", "-"+text.Span(s.Time.Sub(s.Hooks[0].Timeline[0].From))), "OK", "REC", "PEND", "GAPS", "EXPIRY")
	hooksNamed := map[string]int{}
	for _, h := range s.Hooks {
		hooksNamed[h.Name]++
	}
	for _, h := range s.Hooks {
		expiry := "-"
		if h.EarliestExpiry > 0 {
			expiry = text.Span(h.EarliestExpiry.Sub(s.Time))
		}
		p.Line(statusLine, h.shortName(hooksNamed[h.Name] > 1), h.Health, h.strip(), short(h.Delivered), short(h.Recovered), short(h.Pending), short(h.Gaps), expiry)
	}
	p.Line("")
	p.Line("= delivered   + recovered   ! pending   X lost   ? unread   . no events")
	p.Line("")
	for _, h := range s.Hooks[:min(len(s.Hooks), 3)] {
		switch {
		case h.DownSince > 0:
			p.wrapped("%s is down since %s.", h.HookRef, h.DownSince)
		case h.Detail != "":
			p.wrapped("%s is %s: %s.", h.HookRef, h.Trouble, h.Detail)
		case h.Health == health.Stale:
			p.wrapped("%s is stale: no scheduled pass has read it lately.", h.HookRef)
		}
	}
	if slices.ContainsFunc(s.Hooks, func(h HookStatus) bool { return h.Gaps > 0 }) {
		p.wrapped("The open gaps, and their cures: %s", p.command("gaps"))
	}
	if s.LastSuccess > 0 {
		p.Line("The last run without errors ended %s ago.", text.Span(s.Time.Sub(s.LastSuccess)))
	}
}

// Headline counts the hooks by health, and the deliveries by what became of them.
func (s Status) Headline() string {
	var counts []string
	for _, kind := range health.WorstFirst {
		if n := len(slices.DeleteFunc(slices.Clone(s.Hooks), func(h HookStatus) bool { return h.Health != kind })); n > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", n, strings.Replace(string(kind), string(health.Gap), "with gaps", 1)))
		}
	}
	blind, dismissed := -s.Totals.Lost, 0
	for _, h := range s.Hooks {
		blind, dismissed = blind+h.Gaps, dismissed+h.Dismissed
	}
	headline := fmt.Sprintf("%s: %s. %d delivered, %d recovered, %d pending, %d lost",
		text.Count(len(s.Hooks), "hook"), strings.Join(counts, ", "), s.Totals.Delivered, s.Totals.Recovered, s.Totals.Pending, s.Totals.Lost)
	if dismissed > 0 {
		headline += fmt.Sprintf(", %d dismissed", dismissed)
	}
	if blind > 0 {
		headline += ", " + text.Count(blind, "blind gap")
	}
	return headline + "."
}

// shortName keeps the end of a name, since a fleet's names differ there.
func (h HookStatus) shortName(withID bool) string {
	name := h.Name
	if h.Kind == ledger.AppHook {
		name = fmt.Sprint("App ", h.ID)
	} else if withID {
		name = fmt.Sprint(name, " ", h.ID)
	}
	if runes := []rune(text.Clean(name)); len(runes) > nameWidth {
		return "~" + string(runes[len(runes)-nameWidth+1:])
	}
	return text.Clean(name)
}

func (h HookStatus) strip() string {
	var strip strings.Builder
	for chunk := range slices.Chunk(h.Timeline, steps/cells) {
		var cell Step
		for _, step := range chunk {
			cell.add(step.Amounts)
			cell.Unread = cell.Unread || step.Unread
		}
		strip.WriteString(glyphs[cell.Mark()])
	}
	return strip.String()
}

// short writes a count in four characters.
func short(n int) string {
	if n < 10_000 {
		return fmt.Sprint(n)
	}
	value, prefix := humanize.ComputeSI(float64(n))
	if value < 10 {
		return fmt.Sprintf("%.1f%s", min(value, 9.9), prefix)
	}
	return fmt.Sprintf("%d%s", int(value), prefix)
}

// wrapped writes a sentence in lines that fit.
func (p *Page) wrapped(format string, args ...any) {
	for line := range strings.SplitSeq(wordwrap.WrapString(text.Clean(fmt.Sprintf(format, args...)), lineWidth), "\n") {
		p.Line("%s", line)
	}
}
