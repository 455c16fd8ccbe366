package verifyapi

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/base/text"
)

// mostLogPages leaves calls for the other checks.
const mostLogPages = 40

// hookLog is as much of a hook's log as was read, in GitHub's order and with each row once.
type hookLog struct {
	rows    []ghapi.Attempt
	pages   int
	repeats int   // rows that had come before
	isWhole bool  // the last page had no link to another
	err     error // what stopped the reading after the first page
}

// readLog returns an error only if the first page cannot be read.
func (r *reader) readLog(ctx context.Context) (hookLog, error) {
	var log hookLog
	seen := map[int64]bool{}
	for cursor := ""; log.pages < mostLogPages && !log.isWhole && log.repeats == 0; {
		page, err := r.logPage(ctx, cursor, "")
		if err != nil && log.pages == 0 {
			return log, err
		}
		if err != nil {
			log.err = err
			break
		}
		for _, row := range page.Attempts {
			if seen[row.ID] {
				log.repeats++
				continue
			}
			seen[row.ID] = true
			log.rows = append(log.rows, row)
		}
		log.pages++
		log.isWhole = page.Next == ""
		cursor = page.Next
	}
	return log, nil
}

func (l hookLog) times() (times []time.Time) {
	for _, row := range l.rows {
		times = append(times, row.At)
	}
	return times
}

// oldest needs a log that has a row.
func (l hookLog) oldest() time.Time { return slices.MinFunc(l.times(), time.Time.Compare) }

// newest needs a log that has a row.
func (l hookLog) newest() time.Time { return slices.MaxFunc(l.times(), time.Time.Compare) }

func checkPaging(log hookLog) observation {
	switch {
	case errors.Is(log.err, ghapi.ErrBadCursor):
		return doesNotHold("GitHub refused the cursor that page %d gave", log.pages)
	case log.repeats > 0:
		return doesNotHold("page %d repeated %s", log.pages, text.Count(log.repeats, "row"))
	case log.err != nil:
		return notObserved("page %d could not be read: %s", log.pages+1, why(log.err))
	case log.pages == 1:
		return notObserved("the log has only one page; try a busier hook")
	}
	return holds("%s gave %s", text.Count(log.pages, "page"), text.Count(len(log.rows), "different row"))
}

func (r *reader) checkOrder(log hookLog) observation {
	if len(log.rows) == 0 || log.newest().Sub(log.oldest()) <= r.grace {
		return notObserved("the log has no two rows that are more than --grace apart")
	}
	disorder := largestDisorder(log.times())
	switch {
	case disorder > r.grace:
		return doesNotHold("a row is %s newer than one above it", text.Span(disorder))
	case disorder > 0:
		return holds("of %s, none is more than %s newer than one above it", text.Count(len(log.rows), "row"), text.Span(max(disorder, time.Second)))
	}
	return holds("%s are in order", text.Count(len(log.rows), "row"))
}

// largestDisorder is the most by which a time is later than one before it. It needs at least one time.
func largestDisorder(times []time.Time) (largest time.Duration) {
	earliest := times[0]
	for _, at := range times {
		largest = max(largest, at.Sub(earliest))
		if at.Before(earliest) {
			earliest = at
		}
	}
	return largest
}

// checkRetention cannot tell a short log from a quiet hook by the log alone. The activity list shows what the log should still have.
func (r *reader) checkRetention(log hookLog, settings hookSettings, activity activityList) observation {
	const (
		margin = time.Hour
		// enoughPushes keeps a push or two that GitHub never sent from being taken for a short log.
		enoughPushes = 3
	)
	if len(log.rows) == 0 {
		return notObserved("the log is empty")
	}
	reach := r.age(log.oldest())
	if reach >= r.window-margin {
		return holds("the oldest row is %s old, and --window is %s", roughly(reach), text.Span(r.window))
	}
	if !log.isWhole {
		return notObserved("the %s that could be read reach back only %s; try a quieter hook", text.Count(log.pages, "page"), roughly(reach))
	}
	earlierPushes := 0
	for _, row := range activity.rows {
		age := r.age(row.At)
		if row.isBranchPush() && settings.wantedPushAt(row.At) && age > reach+margin && age < r.window-margin {
			earlierPushes++
		}
	}
	if earlierPushes >= enoughPushes {
		return doesNotHold("the log ends %s back, though the activity list has %d earlier pushes in the window that the hook was subscribed to", roughly(reach), earlierPushes)
	}
	return notObserved("the oldest row is only %s old, and the hook may have been quiet before that", roughly(reach))
}
