package outbox

import (
	"context"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/hookmend/hookmend/internal/answer"
	"github.com/hookmend/hookmend/internal/httpsend"
	"github.com/hookmend/hookmend/ledger"
)

// eventPool bounds the memory of the events that are too large to load when they are claimed. They take turns in it.
const eventPool = 32 << 20

// job is a claimed row.
type job struct {
	row   ledger.ClaimedRow
	event *ledger.Event // the event that it forwards, if that has been loaded
	lease *lease
}

// isRetry reports whether the row has failed before.
func (j *job) isRetry() bool { return j.row.TriedAt > 0 }

func (j *job) held() ledger.HeldRow { return ledger.HeldRow{ID: j.row.ID, Until: j.lease.until} }

// tryResult is what a worker did with a job.
type tryResult struct {
	*job
	began      ledger.Time
	finishedAt time.Time
	result     httpsend.Result
	kind       answer.Kind
	after      ledger.OutboxRow // as the row should stand after the try, without its body
}

// notTried is the kind of a tryResult for which no request was made.
const notTried answer.Kind = "not tried"

// gotThrough reports a 2xx, or a final answer that finishes the row.
func (s tryResult) gotThrough() bool { return s.after.State == ledger.Sent }

// hold is how long the whole destination asked to be left alone. On a refusal, Retry-After is about that row only.
func (s tryResult) hold() time.Duration {
	if s.kind != answer.Unavailable {
		return 0
	}
	return s.result.RetryAfter
}

// outcome is the try as the ledger records it, under the claim that its row has now.
func (s tryResult) outcome() ledger.Outcome {
	o := ledger.Outcome{
		Row:     s.after,
		About:   s.row.About,
		Try:     ledger.Try{At: s.began, Code: s.result.Code, Duration: s.result.Took.Milliseconds()},
		EndedAt: ledger.At(s.finishedAt),
		IsFinal: s.gotThrough() && s.kind != answer.Taken,
		Answer:  s.result.Excerpt,
	}
	o.Row.HeldUntil = s.lease.until
	if s.kind != answer.Taken {
		o.Try.Error = s.result.Err.Error()
	}
	if s.hold() > 0 {
		o.Hold = ledger.At(s.finishedAt.Add(s.hold()))
	}
	return o
}

// jobsOf loads the small events of claimed rows. It ignores a failure, because a worker that lacks its event asks again.
func (d *dispatcher) jobsOf(ctx context.Context, rows []ledger.ClaimedRow) []*job {
	var ids []int64
	for _, row := range rows {
		if row.ReceiptID > 0 && row.EventSize <= ledger.SmallEvent {
			ids = append(ids, row.ReceiptID)
		}
	}
	byID := make(map[int64]*ledger.Event, len(ids))
	events, _ := d.ledger.WholeEvents(ctx, ids)
	for i := range events {
		byID[events[i].ID] = &events[i]
	}
	jobs := make([]*job, len(rows))
	for i, row := range rows {
		jobs[i] = &job{row: row, event: byID[row.ReceiptID]}
	}
	return jobs
}

// work tries a job, unless its event cannot be read. The row's claim then lapses.
func (d *dispatcher) work(j *job) tryResult {
	switch {
	case j.row.ReceiptID == 0:
		return d.try(j, ledger.Event{})
	case j.event != nil:
		return d.try(j, *j.event)
	}
	size := min(j.row.EventSize, eventPool)
	if d.largeEvents.Acquire(j.lease.ctx, size) != nil {
		return tryResult{job: j, kind: notTried}
	}
	defer d.largeEvents.Release(size)
	events, err := d.ledger.WholeEvents(j.lease.ctx, []int64{j.row.ReceiptID})
	if len(events) == 0 {
		d.log.Error("the event to forward was not read", "destination", d.Name, "id", j.row.ID, "error", err)
		return tryResult{job: j, kind: notTried}
	}
	return d.try(j, events[0])
}

// try sends a claimed row. It is not cut off when the Relay stops, only when its claim is about to lapse.
func (d *dispatcher) try(j *job, event ledger.Event) tryResult {
	sender := d.sender
	sender.Timeout = d.timeout()
	s := tryResult{job: j, began: ledger.Now()}
	s.result = sender.Send(j.lease.ctx, http.MethodPost, d.URL, d.Compose(j.row.OutboxRow, j.row.EventToSend(event)))
	s.finishedAt = time.Now()
	s.kind = d.classify(s.result.Answer)
	s.after = d.rowAfter(s)
	if d.Tell != nil {
		d.Tell(Sending{Event: event, Result: s.result, WillRetry: s.after.State == ledger.Unsent})
	}
	return s
}

func (d *dispatcher) tellOfWithheld(ctx context.Context, rows []ledger.ClaimedRow) {
	if d.Tell == nil {
		return
	}
	for _, row := range rows {
		event := ledger.Event{GUID: row.About.GUID, Event: row.Event}
		if events, _ := d.ledger.WholeEvents(ctx, []int64{row.ReceiptID}); len(events) > 0 { // otherwise the row says enough
			event = events[0]
		}
		d.Tell(Sending{Event: event, IsWithheld: true})
	}
}

func (d Destination) rowAfter(s tryResult) ledger.OutboxRow {
	row := s.row.OutboxRow
	row.Body = ""
	switch {
	case s.kind == answer.Final && d.CarriesAlerts:
		row.State = ledger.Dead
	case s.kind == answer.Taken, s.kind == answer.Final:
		row.State = ledger.Sent
	case s.began < row.DueAt:
		// A try before the row was due uses up none of its schedule.
	case row.Step >= len(d.Schedule):
		row.State = ledger.Dead
	default:
		row.DueAt = ledger.At(s.finishedAt).Add(max(jitter(d.Schedule[row.Step]), s.result.RetryAfter))
		row.Step++
	}
	return row
}

// jitter moves a wait by up to a tenth either way, so that rows which failed together do not return together.
func jitter(wait time.Duration) time.Duration { return wait - wait/10 + rand.N(wait/5+1) } //nolint:gosec // not a secret
