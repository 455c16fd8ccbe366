package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

// Mark is the one thing that a step is shown as.
type Mark string

// markOf is the worst that a step holds.
func markOf(s view.Step) Mark {
	switch {
	case s.BeyondRecovery() > 0:
		return "lost"
	case s.Recoverable > 0:
		return "recoverable"
	case s.Pending > 0:
		return "pending"
	case s.Recovered > 0:
		return "recovered"
	case s.Unread:
		return "unread"
	case s.Delivered > 0:
		return "delivered"
	}
	return "quiet"
}

// Bar is one rectangle of a timeline, in a box that is a step wide for each step and 100 high.
type Bar struct {
	Mark                Mark
	X, Y, Width, Height int
	Title               string
}

// StackedBars stacks each step's deliveries, the worst on top. Even one is tall enough to see.
func StackedBars(steps []view.Step) (bars []Bar) {
	const leastHeight, room = 7, 64
	tallest := 1
	for _, s := range steps {
		tallest = max(tallest, s.Delivered+s.Recovered+s.Pending) // not the gaps, which pile up in the first step
	}
	for x, s := range steps {
		if s.Unread {
			bars = append(bars, Bar{Mark: "unread", X: x, Width: 1, Height: 100, Title: DescribeStep(s)})
		}
		parts := partsOf(s.Amounts)
		y := 100
		for i, part := range parts {
			roomForLaterParts := leastHeight * (len(parts) - i - 1)
			height := min(leastHeight+room*part.Count/tallest, y-roomForLaterParts)
			y -= height
			bars = append(bars, Bar{Mark: part.Mark, X: x, Y: y, Width: 1, Height: height, Title: DescribeStep(s)})
		}
	}
	return bars
}

// Part is the deliveries that share a mark.
type Part struct {
	Mark  Mark
	Count int
}

// partsOf returns the parts that are not empty, the best first.
func partsOf(a view.Amounts) []Part {
	parts := []Part{
		{Mark: "delivered", Count: a.Delivered},
		{Mark: "recovered", Count: a.Recovered},
		{Mark: "pending", Count: a.Pending},
		{Mark: "recoverable", Count: a.Recoverable},
		{Mark: "lost", Count: a.BeyondRecovery()},
	}
	return slices.DeleteFunc(parts, func(p Part) bool { return p.Count == 0 })
}

// DescribeStep says when a step starts, and what it holds.
func DescribeStep(s view.Step) string {
	var words []string
	for _, part := range partsOf(s.Amounts) {
		words = append(words, fmt.Sprint(part.Count, " ", part.Mark))
	}
	if s.Unread {
		words = append(words, "unread")
	}
	return "From " + s.From.UTC().Format("Jan 2 15:04") + ": " + cmp.Or(strings.Join(words, ", "), "no events")
}

// joinedBars joins the steps that share a mark, which keeps the page of a large fleet small.
func joinedBars(steps []view.Step) (bars []Bar) {
	for x, s := range steps {
		if last := len(bars) - 1; last >= 0 && bars[last].Mark == markOf(s) {
			bars[last].Width++
		} else {
			bars = append(bars, Bar{Mark: markOf(s), X: x, Width: 1, Height: 100})
		}
	}
	return bars
}

// Ticks are the times at the start of each third of a timeline.
func Ticks(steps []view.Step) []ledger.Time {
	return []ledger.Time{steps[0].From, steps[len(steps)/3].From, steps[2*len(steps)/3].From}
}
