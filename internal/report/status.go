package report

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/mitchellh/go-wordwrap"

	"github.com/hookmend/hookmend/internal/httpsend"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

const (
	lineWidth  = 80
	nameWidth  = 22
	cells      = 18
	statusLine = "%-22s %-10s %-18s %4s %4s %4s %4s %7s"
)

var glyphs = map[Mark]string{"lost": "X", "recoverable": "X", "pending": "!", "recovered": "+", "unread": "?", "delivered": "=", "quiet": "."}

// Status renders the result of status.
type Status view.Status

// Text fits 80 columns and uses no colour. It ends with the totals, which a long fleet would otherwise scroll away.
func (s Status) Text(p *Page) {
	if len(s.Hooks) == 0 {
		if s.RetiredHooks > 0 {
			p.Line("No hook is watched: each one has been forgotten.")
		} else {
			p.Line("No pass has read a hook into this ledger yet: run reconcile.")
		}
		for _, receiver := range s.Receivers {
			p.wrapped("%s", s.receiverLine(receiver))
		}
	} else {
		s.table(p)
	}
	for _, problem := range s.Problems {
		if problem.Unwanted.Narrows() {
			p.Line("To retire what is no longer wanted: %s", p.command("forget "+problem.Unwanted.String()))
		}
	}
	s.destinations(p)
	for _, problem := range s.Problems {
		switch problem.Kind {
		case view.ProblemLedgerUnwritable, view.ProblemDiskFilling:
			p.wrapped("A person is needed, because %s: %s.", WordProblem(problem, s.Time).What, problem.Cause)
		case view.ProblemTokenExpiring:
			p.wrapped("A person is needed, because %s.", WordProblem(problem, s.Time).What)
		default: // the table and the headline show the others
		}
	}
	switch {
	case len(s.Hooks) > 0:
		p.wrapped("%s", s.Headline())
	case s.destinationTroubles() != "":
		p.wrapped("%s", strings.TrimSpace(s.destinationTroubles()))
	}
}

func (s Status) table(p *Page) {
	p.Line(statusLine, "HOOK", "HEALTH", fmt.Sprintf("%-15snow", "-"+text.Span(s.Time.Sub(s.Hooks[0].Timeline[0].From))), "OK", "REC", "PEND", "GAPS", "EXPIRY")
	for _, receiver := range s.Receivers {
		p.wrapped("%s", s.receiverLine(receiver))
		s.rows(p, receiver.Name)
	}
	if len(s.Receivers) > 0 && slices.ContainsFunc(s.Hooks, func(h view.HookStatus) bool { return h.Receiver == "" }) {
		p.Line("Without a named receiver:")
	}
	s.rows(p, "")
	p.Line("")
	p.Line("= delivered   + recovered   ! pending   X gap   ? unread   . no events")
	p.Line("")
	for _, h := range s.Hooks[:min(len(s.Hooks), 3)] {
		switch {
		case h.DownSince > 0:
			p.wrapped("%s is down since %s.", h.HookRef, h.DownSince)
		case h.Detail != "":
			p.wrapped("%s is %s: %s.", h.HookRef, h.Trouble, h.Detail)
		case h.Health == view.HealthStale:
			p.wrapped("%s is stale: no scheduled pass has read it lately.", h.HookRef)
		}
	}
	if note := s.DirectNote(); note != "" {
		p.wrapped("%s", note)
	}
	if slices.ContainsFunc(s.Hooks, func(h view.HookStatus) bool { return h.Gaps > 0 }) {
		p.Line("The open gaps, and their next steps: %s", p.command("gaps")) // not wrapped, so that it can be pasted
	}
	if s.LastSuccess > 0 && len(s.Receivers) == 0 {
		p.Line("The last run without errors ended %s ago.", text.Span(s.Time.Sub(s.LastSuccess)))
	}
}

// DirectNote keeps hooks that live on --direct from passing for mended. It is empty if there are none.
func (s Status) DirectNote() string {
	var (
		names  []string
		lastAt ledger.Time
	)
	for _, h := range s.Hooks {
		if h.OwnAttemptsFailAt > 0 && h.DownSince == 0 {
			names = append(names, h.String())
			lastAt = max(lastAt, h.OwnAttemptsFailAt)
		}
	}
	if len(names) == 0 {
		return ""
	}
	return fmt.Sprintf("GitHub's own last attempt failed for %s, at %s. What has arrived since was sent directly.", text.Some(names, 3), lastAt)
}

// rows writes the hooks of one receiver, or with no name those that have none.
func (s Status) rows(p *Page, receiver string) {
	hooksNamed := map[string]int{}
	for _, h := range s.Hooks {
		hooksNamed[h.Name]++
	}
	for _, h := range s.Hooks {
		if h.Receiver != receiver {
			continue
		}
		expiry := "-"
		if h.EarliestExpiry > 0 {
			expiry = text.Span(h.EarliestExpiry.Sub(s.Time))
		}
		name := shortName(h, hooksNamed[h.Name] > 1)
		p.Line(statusLine, name, h.Health, glyphStrip(h), short(h.Delivered), short(h.Recovered), short(h.Pending), short(h.Gaps), expiry)
	}
}

func (s Status) receiverLine(r view.Receiver) string {
	return fmt.Sprintf("Receiver %s: %s. %s", r.Name, r.Health, s.LastRunOf(r))
}

// LastRunOf says how a receiver's last run went.
func (s Status) LastRunOf(r view.Receiver) string {
	ago := func(t ledger.Time) string { return text.Span(s.Time.Sub(t)) + " ago" }
	switch {
	case r.LastRun == 0:
		return "None of its runs has ended yet."
	case r.LastFailed && r.LastSuccess == 0:
		return "Its last run failed " + ago(r.LastRun) + ", and none has succeeded."
	case r.LastFailed:
		return "Its last run failed " + ago(r.LastRun) + "; one succeeded " + ago(r.LastSuccess) + "."
	case r.LastOld:
		return "Its last run is old: it ended " + ago(r.LastRun) + "."
	}
	return "Its last run succeeded " + ago(r.LastRun) + "."
}

// runTroubles is the end of the headline, which keeps healthy hooks from hiding runs that fail or have stopped.
func (s Status) runTroubles() string {
	var failed, old, empty []string
	for _, r := range s.Receivers {
		switch {
		case r.LastFailed:
			failed = append(failed, r.Name)
		case r.LastOld:
			old = append(old, r.Name)
		case r.Hooks == 0:
			empty = append(empty, r.Name)
		}
	}
	troubles := ""
	if len(failed) > 0 {
		troubles += ". The last run failed or was interrupted for " + text.Some(failed, 5)
	} else if s.LastFailed {
		troubles += ". The last run failed or was interrupted"
	}
	if len(old) > 0 {
		troubles += ". No run has ended lately for " + text.Some(old, 5)
	}
	if len(empty) > 0 {
		troubles += ". No hook belongs to " + text.Some(empty, 5)
	}
	return troubles
}

// Headline counts the hooks by health, and the deliveries by what became of them.
func (s Status) Headline() string {
	var counts []string
	for _, kind := range view.HealthsWorstFirst {
		if n := len(slices.DeleteFunc(slices.Clone(s.Hooks), func(h view.HookStatus) bool { return h.Health != kind })); n > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", n, s.wordFor(kind)))
		}
	}
	var blind, dismissed, final int
	for _, h := range s.Hooks {
		blind += h.Gaps - h.Lost - h.Unlogged
		dismissed += h.Dismissed
		final += h.Final
	}
	headline := fmt.Sprintf("%s: %s. %d delivered, %d recovered, %d pending, %d lost",
		text.Count(len(s.Hooks), "hook"), strings.Join(counts, ", "), s.Totals.Delivered, s.Totals.Recovered, s.Totals.Pending, s.Totals.BeyondRecovery())
	if s.Totals.Recoverable > 0 {
		headline += ", " + text.Count(s.Totals.Recoverable, "recoverable gap")
	}
	if dismissed > 0 {
		headline += fmt.Sprintf(", %d dismissed", dismissed)
	}
	switch skipped := s.Totals.Skipped; {
	case skipped == 0:
	case final == 0:
		headline += fmt.Sprintf(", %d skipped", skipped)
	case final == skipped:
		headline += fmt.Sprintf(", %d skipped by --final-status", final)
	default:
		headline += fmt.Sprintf(", %d skipped (%d by --final-status)", skipped, final)
	}
	if blind > 0 {
		headline += ", " + text.Count(blind, "blind gap")
	}
	if s.Totals.Unlogged > 0 {
		headline += ". The audit found " + text.Count(s.Totals.Unlogged, "gap") + " of these"
	}
	return s.destinationTroubles() + headline + s.runTroubles() + "."
}

// wordFor is how the headline calls a hook's health. It does not say ok while events stop at the outbox.
func (s Status) wordFor(kind view.Health) string {
	anyDown := slices.ContainsFunc(s.Outbox, func(d view.Destination) bool { return d.Health.IsDown })
	switch {
	case kind == view.HealthGap:
		return "with gaps"
	case kind == view.HealthOK && anyDown:
		return "with nothing to recover from GitHub"
	}
	return string(kind)
}

// shortName keeps the end of a name, since a fleet's names differ there.
func shortName(h view.HookStatus, withID bool) string {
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

func glyphStrip(h view.HookStatus) string {
	var strip strings.Builder
	for chunk := range slices.Chunk(h.Timeline, view.TimelineSteps/cells) {
		var cell view.Step
		for _, step := range chunk {
			cell.Add(step.Amounts)
			cell.Unread = cell.Unread || step.Unread
		}
		strip.WriteString(glyphs[markOf(cell)])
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

// destinationTroubles is the start of the headline, which keeps healthy hooks from hiding a destination that gets nothing.
func (s Status) destinationTroubles() string {
	var troubles []string
	for _, d := range s.Outbox {
		switch {
		case d.Health.IsDown && d.Health.State == view.DestinationPaused:
			troubles = append(troubles, d.Name+" is down and paused")
		case needsAttention(d):
			troubles = append(troubles, d.Name+" is "+string(d.Health.State))
		case d.Dead > 0:
			troubles = append(troubles, d.Name+" has "+text.Count(d.Dead, "dead letter"))
		}
	}
	if len(troubles) == 0 {
		return ""
	}
	return "Destination " + text.Some(troubles, 5) + ". "
}

// destinations writes each destination of the outbox: one line if all is well, and otherwise the details too.
func (s Status) destinations(p *Page) {
	for _, d := range s.Outbox {
		if ledger.IsAlertChannel(d.Name) && d.Depth+d.Dead == 0 {
			continue
		}
		p.wrapped("Outbox %s: %d unsent, %s. State: %s.", d.Name, d.Depth, text.Count(d.Dead, "dead letter"), d.Health.State)
		if !needsAttention(d) {
			continue
		}
		for _, line := range healthLines(d, s.Time) {
			p.wrapped("  %s", line)
		}
	}
}

// listedProblems is how many problems stand under the headline.
const listedProblems = 10

// PageFuncs are the template functions that the status page and the console share.
var PageFuncs = template.FuncMap{
	"comma":  withCommas,
	"minus":  func(a, b int) int { return a - b },
	"span":   func(from, to ledger.Time) string { return text.Span(to.Sub(from)) },
	"minute": func(t ledger.Time) string { return t.UTC().Format("Jan 2 15:04") },
	"step":   WordStep,
	"strip":  joinedBars,
}

//go:embed status.html
var statusSource string

var statusPage = template.Must(template.New("status").Funcs(PageFuncs).Funcs(template.FuncMap{
	"clean":         text.Clean,
	"words":         func(s string) []string { return strings.Fields(text.Clean(s)) },
	"heading":       func(s string) string { return s[:1] + strings.ToLower(s[1:]) },
	"bars":          StackedBars,
	"ticks":         Ticks,
	"cells":         destinationCells,
	"health":        healthLines,
	"troubled":      needsAttention,
	"problem":       WordProblem,
	"withoutAnswer": httpsend.WithoutAnswer,
}).Parse(statusSource))

// WriteStatusPage writes one page that loads nothing and runs nothing.
func WriteStatusPage(w io.Writer, s view.Status) error {
	page := struct {
		Status
		Verdict        Verdict
		Leading        []view.Problem
		Told, Quiet    []view.HookStatus
		OutboxHeadings []string
	}{Status: Status(s), Verdict: VerdictOf(s.Problems, s.Time), Leading: s.Problems[:min(len(s.Problems), listedProblems)], OutboxHeadings: outboxHeadings}
	for _, h := range s.Hooks {
		if len(s.Hooks) <= mostHooksShownInFull || h.Health != view.HealthOK && h.Health != view.HealthStale || len(h.Outages) > 0 {
			page.Told = append(page.Told, h)
		} else {
			page.Quiet = append(page.Quiet, h)
		}
	}
	return statusPage.Execute(w, page)
}
