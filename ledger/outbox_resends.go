package ledger

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// A resend sends stale events on purpose. This file keeps that from leaving a destination on an old commit in silence.
// Whoever names the events is told which are stale. The rows of ResendInOrder promise more: the newest push follows them.

func (r OutboxRow) isResend() bool        { return strings.HasPrefix(r.EventID, resendPrefix) }
func (r OutboxRow) isOrderedResend() bool { return strings.HasPrefix(r.EventID, orderedResendPrefix) }

// StaleAt returns the GUIDs of those received events that would reach a destination after a later one, if they were queued now in this order.
// The later one may have been taken, be waiting in the outbox, or be among these.
func (l *Ledger) StaleAt(ctx context.Context, destination string, eventIDs []int64) ([]string, error) {
	q := l.db.Read(ctx)
	forecast := markForecast{markSet: newMarkSet(q), destination: destination, hasSeries: map[string]bool{}}
	guids := []string{}
	for batch := range slices.Chunk(eventIDs, sqldb.BatchSize) {
		events, err := eventsAsMarks(q, batch)
		if err != nil {
			return nil, err
		}
		if err := forecast.addSubjectsOf(events); err != nil {
			return nil, err
		}
		for _, e := range events {
			if _, isStale := forecast.superseding(e); isStale {
				guids = append(guids, e.GUID)
			}
			forecast.move(e)
		}
	}
	return guids, forecast.err
}

// markForecast is a destination's marks as they will stand once it has taken what is waiting.
type markForecast struct {
	*markSet
	destination string
	hasSeries   map[string]bool // those whose waiting rows have been added
}

func (f markForecast) addSubjectsOf(events []Mark) error {
	names := namesMovedBy(events)
	var series []string
	for _, e := range events {
		names = append(names, e.JudgedBy()...)
		if key := e.Subject.Key(); len(e.JudgedBy()) > 0 && !f.hasSeries[key] {
			f.hasSeries[key] = true
			series = append(series, key)
		}
	}
	if err := f.load(DestinationRecipient(f.destination), names); err != nil || len(series) == 0 {
		return err
	}
	waiting, err := sqldb.All[int64](f.q, `
		SELECT receipt_id FROM hookmend_outbox WHERE `+isUnsent+` AND series <> '' AND destination = ? AND series IN (?) ORDER BY id + 0`,
		f.destination, series)
	if err != nil {
		return err
	}
	for batch := range slices.Chunk(waiting, sqldb.BatchSize) {
		arrivals, err := eventsAsMarks(f.q, batch)
		if err != nil {
			return err
		}
		for _, arrival := range arrivals {
			f.move(arrival)
		}
	}
	return nil
}

// mayGoStale reports whether a row is sent although a mark supersedes it.
func (r OutboxRow) mayGoStale(q sqldb.Querier, mark Mark) (bool, error) {
	switch {
	case r.isOrderedResend():
		eventToFollow, err := unprunedEventID(q, mark.GUID)
		return eventToFollow != 0, err
	case r.isResend():
		// Whoever asked for it did not choose to undo what has overtaken it since it failed.
		wasOvertaken, err := r.wasOvertakenBy(q, mark)
		return !wasOvertaken, err
	}
	return false, nil
}

func (r OutboxRow) wasOvertakenBy(q sqldb.Querier, mark Mark) (bool, error) {
	// The || '' keeps both planners on the index of receipts.
	return sqldb.First[bool](q, `
		SELECT TRUE FROM hookmend_tries t WHERE outbox_id = ? AND (at + 0 < ? OR at + 0 < (
			SELECT max(tried_at) FROM hookmend_outbox
			WHERE receipt_id > 0 AND receipt_id = (SELECT max(id + 0) FROM hookmend_events WHERE guid = ?)
				AND destination || '' = t.destination AND state || '' = 'sent' AND skip_reason = '')) LIMIT 1`, r.ID, mark.At, mark.GUID)
}

// unprunedEventID returns the id of a received event that can still be sent, or zero.
func unprunedEventID(q sqldb.Querier, guid string) (int64, error) {
	return sqldb.First[int64](q, `SELECT id FROM hookmend_events WHERE guid = ? AND NOT pruned LIMIT 1`, guid)
}

// followWithNewest takes a row of ResendInOrder that has got through. If it was stale, and the destination would end on a stale push, it queues the newest again.
// That happens when the rows get through out of order, or a newer push gets through before them.
func (c *Claimer) followWithNewest(q sqldb.Querier, sent Outcome) error {
	marks, err := c.marksJudging(q, []Mark{sent.About})
	if err != nil {
		return err
	}
	newest, isStale := marks.superseding(sent.About)
	if !isStale {
		return marks.err
	}
	last, err := c.lastWaitingPush(q, sent.Row.Series)
	if err != nil {
		return err
	}
	if _, isLastStale := marks.superseding(last); last.SharesMarkWith(sent.About.Occurrence) && !isLastStale {
		return marks.err
	}
	eventID, err := unprunedEventID(q, newest.GUID)
	if err := cmp.Or(marks.err, err); err != nil || eventID == 0 {
		return err
	}
	return enqueueInOrder(q, c.rules.Name, sent.Row.Series, []Event{{ID: eventID, Event: newest.Event}})
}

// lastWaitingPush returns the zero Mark if no push of a series is unsent.
func (c *Claimer) lastWaitingPush(q sqldb.Querier, series string) (Mark, error) {
	eventID, err := sqldb.First[int64](q, `
		SELECT receipt_id FROM hookmend_outbox WHERE `+isUnsent+` AND series <> '' AND destination = ? AND series = ? AND event = 'push'
		ORDER BY id + 0 DESC LIMIT 1`, c.rules.Name, series)
	if eventID == 0 {
		return Mark{}, err
	}
	events, err := eventsAsMarks(q, []int64{eventID})
	return events[0], err
}
