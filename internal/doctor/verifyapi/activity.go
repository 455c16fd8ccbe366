package verifyapi

import (
	"context"
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/audit/source"
	"github.com/hookmend/hookmend/internal/base/text"
)

const mostActivityPages = 3

type activityRow struct {
	push
	At   time.Time `json:"timestamp"`
	Kind string    `json:"activity_type"`
}

func (a activityRow) isBranchPush() bool {
	return a.isToBranch() && slices.Contains(source.PushActivities, a.Kind)
}

// activityList is the head of a repository's activity list. With err, nothing else is set.
type activityList struct {
	rows    []activityRow
	isWhole bool
	err     error
}

func (r *reader) readActivity(ctx context.Context, repo repository) activityList {
	var list activityList
	query := "per_page=100"
	for range mostActivityPages {
		rows, next, err := r.activityPage(ctx, repo, query)
		if err != nil {
			return activityList{err: err}
		}
		list.rows = append(list.rows, rows...)
		if next == "" {
			list.isWhole = true
			break
		}
		query = "per_page=100&" + next
	}
	return list
}

func (r *reader) activityPage(ctx context.Context, repo repository, query string) (rows []activityRow, next string, err error) {
	if repo.err != nil {
		return nil, "", repo.err
	}
	rows, next, err = get[[]activityRow](ctx, r, repo.client, repo.path+"/activity?"+query)
	if slices.ContainsFunc(rows, func(row activityRow) bool { return row.At.IsZero() }) {
		return nil, "", errWrongShape
	}
	return rows, next, err
}

func (l activityList) times() (times []time.Time) {
	for _, row := range l.rows {
		times = append(times, row.At)
	}
	return times
}

// reaches reports whether the list was read to well before a time, allowing for a delivery that came late.
func (l activityList) reaches(at time.Time) bool {
	return slices.ContainsFunc(l.rows, func(row activityRow) bool { return at.Sub(row.At) > latestDelivery })
}

func checkActivityOrder(list activityList) observation {
	if list.err != nil {
		return hinderedBy(list.err)
	}
	times := list.times()
	if len(slices.CompactFunc(slices.Clone(times), time.Time.Equal)) < 2 {
		return notObserved("the list has no two rows with different times")
	}
	if disorder := largestDisorder(times); disorder > sameMoment {
		return doesNotHold("a row is %s newer than one above it", text.Span(disorder))
	}
	if times[0].Sub(times[len(times)-1]) <= sameMoment {
		return notObserved("the list's rows are too close in time")
	}
	return holds("%s are in order", text.Count(len(times), "row"))
}

func (r *reader) checkActivityRetention(ctx context.Context, repo repository, list activityList, sample pushSample) observation {
	const kept = 30 * 24 * time.Hour
	if list.err != nil {
		return hinderedBy(list.err)
	}
	if !list.isWhole {
		first, _, err := r.activityPage(ctx, repo, "per_page=1&direction=asc")
		if err != nil {
			return hinderedBy(err)
		}
		list.rows = slices.Concat(list.rows, first)
	}
	if len(list.rows) == 0 {
		return notObserved("the list is empty")
	}
	oldest := slices.MinFunc(list.times(), time.Time.Compare)
	isEarlier := func(p loggedPush) bool { return oldest.Sub(p.at) > time.Hour }
	switch age := r.age(oldest); {
	case age >= kept:
		return holds("its oldest row is %s old", roughly(age))
	case list.isWhole && slices.ContainsFunc(sample.pushes, isEarlier):
		return doesNotHold("the list ends %s back, though the hook's log has an earlier push to a branch", roughly(age))
	default:
		return notObserved("its oldest row is only %s old, and the repository may have been quiet before that", roughly(age))
	}
}
