package console

import (
	"maps"
	"net/url"
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

// chart is a timeline whose columns lead to their deliveries.
type chart struct {
	Columns []column
	Ticks   []ledger.Time
	Totals  view.Amounts
	Window  string
	// ListURL lists all deliveries of the chart's hooks. A state can be added to it.
	ListURL string
	GapsURL string
}

type column struct {
	Title, URL string
	Bars       []report.Bar
}

// chartTime is now in whole seconds, so that a column's link can name its bounds exactly.
func chartTime() ledger.Time { return ledger.At(time.Now().Truncate(time.Second).Add(time.Second)) }

// chartOf adds up the timelines that have the same window as the first. A receiver's hooks all do, once each has had a pass.
func chartOf(hooks []view.HookStatus, scope url.Values) chart {
	steps := slices.Clone(hooks[0].Timeline)
	for _, hook := range hooks[1:] {
		if hook.Timeline[0].From != steps[0].From {
			continue
		}
		for i, step := range hook.Timeline {
			steps[i].Add(step.Amounts)
			steps[i].Unread = steps[i].Unread || step.Unread
		}
	}
	width := steps[1].From.Sub(steps[0].From)
	drawn := chart{
		Columns: make([]column, len(steps)),
		Ticks:   report.Ticks(steps),
		Window:  text.Span(width * view.TimelineSteps),
		ListURL: "deliveries?" + scope.Encode(),
		GapsURL: "gaps?" + scope.Encode(),
	}
	for i, step := range steps {
		filter := maps.Clone(scope)
		filter.Set("until", typedTime(step.From.Add(width-time.Millisecond)))
		mayHoldOlder := i == 0 && step.Recovered+step.Pending+step.Lost+step.Unlogged > 0
		if mayHoldOlder {
			filter.Set("state", "recovered,pending,gap")
		} else {
			filter.Set("since", typedTime(step.From))
		}
		drawn.Columns[i] = column{Title: report.DescribeStep(step), URL: "deliveries?" + filter.Encode()}
		drawn.Totals.Add(step.Amounts)
	}
	for _, bar := range report.StackedBars(steps) {
		drawn.Columns[bar.X].Bars = append(drawn.Columns[bar.X].Bars, bar)
	}
	return drawn
}
