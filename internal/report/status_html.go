package report

import (
	_ "embed"
	"html/template"
	"io"
	"strings"

	"github.com/hookmend/hookmend/internal/base/httpsend"
	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/internal/view/health"
	"github.com/hookmend/hookmend/ledger"
)

// listedProblems is how many problems stand under the headline.
const listedProblems = 10

//go:embed status.html
var statusSource string

var statusPage = template.Must(template.New("status").Funcs(template.FuncMap{
	"clean":         text.Clean,
	"words":         func(s string) []string { return strings.Fields(text.Clean(s)) },
	"heading":       func(s string) string { return s[:1] + strings.ToLower(s[1:]) },
	"comma":         withCommas,
	"span":          func(from, to ledger.Time) string { return text.Span(to.Sub(from)) },
	"day":           func(t ledger.Time) string { return t.UTC().Format("Jan 2 15:04") },
	"bars":          StackedBars,
	"strip":         JoinedBars,
	"ticks":         Ticks,
	"cells":         destinationCells,
	"health":        HealthLines,
	"troubled":      needsAttention,
	"step":          WordStep,
	"problem":       WordProblem,
	"withoutAnswer": httpsend.WithoutAnswer,
	"minus":         func(a, b int) int { return a - b },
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
		if len(s.Hooks) <= mostHooksShownInFull || h.Health != health.OK && h.Health != health.Stale || len(h.Outages) > 0 {
			page.Told = append(page.Told, h)
		} else {
			page.Quiet = append(page.Quiet, h)
		}
	}
	return statusPage.Execute(w, page)
}
