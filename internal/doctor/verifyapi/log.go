package verifyapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/text"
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

func checkStatuses(log hookLog) observation {
	successes, odd := 0, 0
	for _, row := range log.rows {
		if row.Code/100 != 2 {
			continue
		}
		successes++
		if !row.OK() {
			odd++
		}
	}
	switch {
	case successes == 0:
		return notObserved("no row has a 2xx code")
	case odd > 0:
		return doesNotHold("another status is in %d of %s", odd, text.Count(successes, "such row"))
	}
	return holds("seen in %s", text.Count(successes, "row"))
}

func checkRedeliveries(log hookLog) observation {
	firstAttempts := map[string]int{}
	unmarked, paired := 0, 0
	for _, row := range log.rows {
		if row.Redelivery {
			continue
		}
		firstAttempts[row.GUID]++
		if firstAttempts[row.GUID] > 1 {
			unmarked++
		}
	}
	for _, row := range log.rows {
		if row.Redelivery && firstAttempts[row.GUID] > 0 {
			paired++
		}
	}
	switch {
	case unmarked > 0:
		return doesNotHold("a GUID is repeated without the mark in %s", text.Count(unmarked, "row"))
	case paired == 0:
		return notObserved("the log has no redelivery beside its first attempt")
	}
	return holds("seen in %s", text.Count(paired, "redelivery"))
}

// detail is what GitHub sent in an attempt.
type detail[Payload any] struct {
	Request struct {
		Headers map[string]string `json:"headers"`
		Payload *Payload          `json:"payload"`
	} `json:"request"`
}

func readDetail[Payload any](ctx context.Context, r *reader, row ghapi.Attempt) (detail[Payload], error) {
	shown, _, err := get[detail[Payload]](ctx, r, r.client, fmt.Sprintf("%s/deliveries/%d", r.hook.Path(), row.ID))
	return shown, err
}

// checkPayloads tries several rows, since GitHub is known to lose the detail of one now and then.
func (r *reader) checkPayloads(ctx context.Context, log hookLog) observation {
	const rowsTried = 3
	rows := slices.DeleteFunc(slices.Clone(log.rows), func(row ghapi.Attempt) bool {
		age := r.age(row.At)
		return age < time.Hour || age > r.window-r.grace
	})
	slices.SortFunc(rows, func(a, b ghapi.Attempt) int { return a.At.Compare(b.At) })
	if len(rows) < rowsTried {
		return notObserved("the window has fewer than %d rows that are over an hour old", rowsTried)
	}
	for _, row := range rows[:rowsTried] {
		shown, err := readDetail[json.RawMessage](ctx, r, row)
		refusal, isRefusal := errors.AsType[*ghapi.Error](err)
		switch {
		case isRefusal && refusal.Status == http.StatusNotFound:
		case err != nil:
			return hinderedBy(err)
		case shown.Request.Payload != nil && len(shown.Request.Headers) > 0:
			return holds("a row that is %s old has both", roughly(r.age(row.At)))
		}
	}
	return doesNotHold("none of the %d oldest rows in the window has both", rowsTried)
}

// rounds is how often a comparison is tried, since a new delivery, a new token or another user of the credential can spoil one.
const rounds = 3

func (r *reader) checkNotModified(ctx context.Context) observation {
	before, err := r.logPage(ctx, "", "")
	if err != nil {
		return hinderedBy(err)
	}
	answeredInFull := 0
	for range rounds {
		if before.ETag == "" {
			return doesNotHold("the first page came with no ETag")
		}
		after, err := r.logPage(ctx, "", before.ETag)
		switch {
		case err != nil:
			return hinderedBy(err)
		case after.Unchanged:
			return holds("the first page, asked for again, answered 304")
		case slices.EqualFunc(before.Attempts, after.Attempts, isSameRow):
			answeredInFull++
		}
		before = after
	}
	if answeredInFull == rounds {
		return doesNotHold("the first page, asked for again, answered 200 with the same rows, %d times over", rounds)
	}
	return notObserved("the log changed between reads; try a quieter hook")
}

func isSameRow(a, b ghapi.Attempt) bool { return a.ID == b.ID && a.Code == b.Code }

// checkNotModifiedIsFree compares the quota that two full answers state, with 304s between them.
// A 304's own headers prove nothing, since they could be absent or repeat an older figure.
func (r *reader) checkNotModifiedIsFree(ctx context.Context, notModified observation) observation {
	const conditionalReads = 2
	if notModified.Verdict != Holds {
		return notObserved("no 304 was seen")
	}
	if r.client.Usage().Limit == 0 {
		return notObserved("GitHub states no quota for this credential")
	}
	charged := 0
	for range rounds {
		cost, allUnchanged, err := r.costOfReads(ctx, conditionalReads)
		switch {
		case err != nil:
			return hinderedBy(err)
		case allUnchanged && cost == 1:
			return holds("%d answers of 304 and one of 200 took 1 from the quota", conditionalReads)
		case allUnchanged && cost == conditionalReads+1:
			charged++
		}
	}
	if charged == rounds {
		return doesNotHold("%d answers of 304 and one of 200 took %d from the quota, %d times over", conditionalReads, conditionalReads+1, rounds)
	}
	return notObserved("the log or the quota moved for other reasons; try a quieter hook, or a credential that nothing else uses")
}

// costOfReads returns how far the quota falls over some conditional reads and one full read.
func (r *reader) costOfReads(ctx context.Context, conditionalReads int) (cost int, allUnchanged bool, err error) {
	first, err := r.logPage(ctx, "", "")
	if err != nil {
		return 0, false, err
	}
	remaining := r.client.Usage().Remaining
	for range conditionalReads {
		page, err := r.logPage(ctx, "", first.ETag)
		if err != nil || !page.Unchanged {
			return 0, false, err
		}
	}
	_, err = r.logPage(ctx, "", "")
	return remaining - r.client.Usage().Remaining, true, err
}
