package ledger

import (
	"context"
	"slices"

	"github.com/hookmend/hookmend/internal/answer"
	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// Answer is what GitHub said to a request.
type Answer string

// The answers to a request.
const (
	Unanswered Answer = "unanswered" // a crash, a timeout or a 5xx: it may have been carried out
	Accepted   Answer = "accepted"
	Refused    Answer = "refused"
	Direct     Answer = "direct" // GitHub was not asked: the pass posted the payload itself
)

// Request is one call of ours to the redeliver endpoint, or a post in its place.
type Request struct {
	ID         int64 `db:"id" json:"-"`
	DeliveryID int64 `db:"delivery_id" json:"-"`
	At         Time  `db:"at" json:"at"`
	// Redeliveries is how many the log held before it. That pairs a request with its attempt, with no trust in clocks.
	Redeliveries int    `db:"redeliveries" json:"-"`
	Answer       Answer `db:"answer" json:"answer"`
	Message      string `db:"message" json:"message"`
}

const requestColumns = `id, delivery_id, at, redeliveries, answer, message`

// CommitRequest records a request before it is sent, as Unanswered or Direct. It records nothing, and returns false, if
// the delivery has settled, been dismissed or been tried again since d was read.
//
// A delivery that had settled already is being forced. Its own count of requests stays, so that it does not come to look recovered.
func (l *Ledger) CommitRequest(ctx context.Context, lease Lease, d Delivery, soFar Answer, now Time) (request Request, committed bool, err error) {
	err = l.writeUnder(ctx, lease, func(q sqldb.Querier) error {
		if d.SettledAt == 0 {
			if counted, err := countRequest(q, d, now); !counted {
				return err
			}
		}
		request, err = sqldb.First[Request](q, `
			INSERT INTO hookmend_requests (delivery_id, at, redeliveries, answer, message) VALUES (?, ?, ?, ?, '') RETURNING `+requestColumns,
			d.ID, now, d.Redeliveries, soFar)
		return err
	})
	return request, err == nil && request.ID != 0, err
}

// DirectAttempt is the attempt that GitHub would have logged for a Direct request. Its id is negative, so that it is none of GitHub's.
func (r Request) DirectAttempt(got answer.Answer, at Time) Attempt {
	code, status := got.AsLogged()
	return Attempt{ID: -r.ID, At: at, Redelivery: true, Direct: true, Code: code, Status: status}
}

// countRequest adds one to a delivery's requests, unless it has settled, been dismissed or been tried again since d was read.
func countRequest(q sqldb.Querier, d Delivery, now Time) (counted bool, err error) {
	repeats, err := sqldb.All[int](q, `
		UPDATE hookmend_deliveries SET requests = requests + 1, requested_at = ?
		WHERE id = ? AND settled_at = 0 AND state <> 'dismissed' AND redeliveries = ? AND requests = ?
		RETURNING forward_repeats`, now, d.ID, d.Redeliveries, d.Requests)
	if len(repeats) == 0 {
		return false, err
	}
	if repeats[0] > 0 { // only the grace of a forward runs from the last request
		err = rejudge(q, `id = ?`, d.ID)
	}
	return err == nil, err
}

// AnswerRequest records a request's Answer and Message.
func (l *Ledger) AnswerRequest(ctx context.Context, r Request) error {
	return l.db.Write(ctx, func(q sqldb.Querier) error {
		if r.Answer == Refused {
			if err := q.Exec(`UPDATE hookmend_deliveries SET refusals = refusals + 1 WHERE id = ? AND settled_at = 0`, r.DeliveryID); err != nil {
				return err
			}
		}
		return q.Exec(`UPDATE hookmend_requests SET answer = ?, message = ? WHERE id = ?`, r.Answer, r.Message, r.ID)
	})
}

// WithdrawRequest forgets a request that GitHub certainly did not carry out, and puts d back as it was.
func (l *Ledger) WithdrawRequest(ctx context.Context, r Request, d Delivery) error {
	return l.db.Write(ctx, func(q sqldb.Querier) error {
		if err := q.Exec(`DELETE FROM hookmend_requests WHERE id = ?`, r.ID); err != nil {
			return err
		}
		return changeDeliveries(q, []int64{d.ID}, `requests = ?, requested_at = ? WHERE id IN (?)`, d.Requests, d.RequestedAt)
	})
}

// History is all that has happened to a delivery, oldest first.
type History struct {
	Attempts []Attempt `json:"attempts"`
	Requests []Request `json:"requests"`
}

// LastLogged is the newest of the attempts that GitHub made.
func (h History) LastLogged() Attempt {
	for _, a := range slices.Backward(h.Attempts) {
		if !a.Direct {
			return a
		}
	}
	return Attempt{}
}

// Histories returns the history of each of a batch of one hook's deliveries, by delivery id.
func (l *Ledger) Histories(ctx context.Context, deliveries []Delivery) (map[int64]History, error) {
	return histories(l.db.Read(ctx), deliveries)
}

func histories(q sqldb.Querier, deliveries []Delivery) (map[int64]History, error) {
	if len(deliveries) == 0 {
		return nil, nil
	}
	ids := deliveryIDs(deliveries)
	attempts, err := sqldb.All[Attempt](q, `
		SELECT delivery_id, id, at, redelivery, id < 0 AS direct, code, status, COALESCE((
			SELECT settled_at FROM hookmend_deliveries WHERE hook_id = ? AND settled_at <= a.at ORDER BY settled_at DESC LIMIT 1
		), 0) AS settled_before
		FROM hookmend_attempts a WHERE delivery_id IN (?) ORDER BY at, redelivery, id`, deliveries[0].HookID, ids)
	if err != nil {
		return nil, err
	}
	requests, err := sqldb.All[Request](q, `SELECT `+requestColumns+` FROM hookmend_requests WHERE delivery_id IN (?) ORDER BY id`, ids)
	histories := make(map[int64]History, len(ids))
	for _, a := range attempts {
		h := histories[a.DeliveryID]
		h.Attempts = append(h.Attempts, a)
		histories[a.DeliveryID] = h
	}
	for _, r := range requests {
		h := histories[r.DeliveryID]
		h.Requests = append(h.Requests, r)
		histories[r.DeliveryID] = h
	}
	return histories, err
}
