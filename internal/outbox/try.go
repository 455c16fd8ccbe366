package outbox

import (
	"context"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/base/answer"
	"github.com/hookmend/hookmend/internal/base/httpsend"
	"github.com/hookmend/hookmend/ledger"
)

const (
	// Small events are loaded when they are claimed. Larger ones take turns in a pool, which bounds memory.
	smallEvent = 256 << 10
	eventPool  = 32 << 20
)

// job is a claimed row.
type job struct {
	row     ledger.OutboxRow // as it stood before the try
	event   *ledger.Event    // the event that it forwards, if that has been loaded
	isProbe bool
	lease   *lease
}

// isRetry reports whether the row has failed before.
func (j *job) isRetry() bool { return j.row.TriedAt > 0 }

func (j *job) held() claimedRow { return claimedRow{id: j.row.ID, until: j.lease.until} }

// queuedSize is the memory that a row's content takes while it waits for a worker.
func queuedSize(bodySize, eventSize int64) int64 {
	if eventSize > smallEvent {
		return bodySize
	}
	return bodySize + eventSize
}

// tryResult is what a worker did with a job.
type tryResult struct {
	*job
	began      ledger.Time
	finishedAt time.Time
	result     httpsend.Result
	kind       answer.Kind
	after      rowStatus
	heldUntil  ledger.Time // the row's claim, at the time of recording
}

// rowStatus is the part of a row that a try changes.
type rowStatus struct {
	state ledger.OutboxState
	step  int
	dueAt ledger.Time
}

// notTried is the kind of a tryResult for which no request was made.
const notTried answer.Kind = "not tried"

// gotThrough reports a 2xx, or a final answer that finishes the row.
func (s tryResult) gotThrough() bool { return s.after.state == ledger.Sent }

// hold is how long the whole destination asked to be left alone. On a refusal, Retry-After is about that row only.
func (s tryResult) hold() time.Duration {
	if s.kind != answer.Unavailable {
		return 0
	}
	return s.result.RetryAfter
}

// loadSmallEvents ignores a failure, because a worker that lacks its event asks again.
func (s *store) loadSmallEvents(ctx context.Context, jobs []*job) {
	var ids []int64
	for _, j := range jobs {
		if j.row.ReceiptID > 0 && j.row.Size <= smallEvent {
			ids = append(ids, j.row.ReceiptID)
		}
	}
	byID := make(map[int64]*ledger.Event, len(ids))
	for batch := range slices.Chunk(ids, valuesPerStatement) {
		events, _ := s.ledger.WholeEvents(ctx, batch)
		for i := range events {
			byID[events[i].ID] = &events[i]
		}
	}
	for _, j := range jobs {
		j.event = byID[j.row.ReceiptID]
	}
}

// work tries a job, unless its event cannot be read. The row's claim then lapses.
func (d *dispatcher) work(j *job) tryResult {
	switch {
	case j.row.ReceiptID == 0:
		return d.try(j, ledger.Event{})
	case j.event != nil:
		return d.try(j, *j.event)
	}
	size := min(j.row.Size, eventPool)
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
	s.result = sender.Send(j.lease.ctx, http.MethodPost, d.URL, d.Compose(j.row, event))
	s.finishedAt = time.Now()
	s.kind = answer.Classify(s.result.Answer, d.Final)
	s.after = d.statusAfter(s)
	return s
}

func (d Destination) statusAfter(s tryResult) rowStatus {
	status := rowStatus{state: ledger.Unsent, step: s.row.Step, dueAt: s.row.DueAt}
	switch {
	case s.kind == answer.Final && d.CarriesAlerts:
		status.state = ledger.Dead
	case s.kind == answer.Taken, s.kind == answer.Final:
		status.state = ledger.Sent
	case s.began < status.dueAt:
		// A try before the row was due uses up none of its schedule.
	case status.step >= len(d.Schedule):
		status.state = ledger.Dead
	default:
		status.dueAt = ledger.At(s.finishedAt).Add(max(jitter(d.Schedule[status.step]), s.result.RetryAfter))
		status.step++
	}
	return status
}

// jitter moves a wait by up to a tenth either way, so that rows which failed together do not return together.
func jitter(wait time.Duration) time.Duration { return wait - wait/10 + rand.N(wait/5+1) } //nolint:gosec // not a secret
