package reconciler

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/ledger"
)

// sender makes a hook's requests to GitHub. Each is in the ledger before it is sent.
type sender struct {
	client *ghapi.Client
	github ghapi.Hook
	record *hookRecord
}

// sendResult is what became of one try to make a request.
type sendResult int

const (
	// sent means that the request reached GitHub, or may have.
	sent sendResult = iota
	// unwanted means that the delivery has settled, been dismissed or been tried again since the plan was made.
	unwanted
	// notSent means that nothing reached GitHub, so the delivery is still due.
	notSent
)

// send commits a request to the ledger, and only then sends it.
func (s *sender) send(ctx context.Context, d ledger.Delivery) (ledger.Request, sendResult, error) {
	record := s.record
	request, committed, err := record.ledger.CommitRequest(record.ctx, record.lease, d, record.clock.now())
	if !committed {
		return request, unwanted, err
	}
	metShortLimit, err := s.client.Redeliver(ctx, s.github, d.AttemptID)
	if errors.Is(err, ghapi.ErrNotSent) {
		if metShortLimit {
			err = nil // the next turn waits it out
		}
		return request, notSent, errors.Join(err, record.ledger.WithdrawRequest(record.ctx, request, d))
	}
	request.Answer, request.Message = answerOf(err)
	return request, sent, record.ledger.AnswerRequest(record.ctx, request)
}

// sendSettled requests a delivery that has settled. No later pass would repeat that, so the request can be recorded afterwards.
// The delivery's own count of requests stays as it is, so that it does not come to look recovered.
func (s *sender) sendSettled(ctx context.Context, d ledger.Delivery) (ledger.Request, sendResult, error) {
	record := s.record
	request := ledger.Request{DeliveryID: d.ID, At: record.clock.now(), Redeliveries: d.Redeliveries}
	metShortLimit, err := s.client.Redeliver(ctx, s.github, d.AttemptID)
	if metShortLimit {
		return request, notSent, nil
	}
	if errors.Is(err, ghapi.ErrNotSent) {
		return request, notSent, err
	}
	request.Answer, request.Message = answerOf(err)
	return request, sent, sqldb.Of(record.ledger).Exec(record.ctx,
		`INSERT INTO hookmend_requests (delivery_id, at, redeliveries, answer, message) VALUES (?, ?, ?, ?, ?)`,
		request.DeliveryID, request.At, request.Redeliveries, request.Answer, request.Message)
}

// answerOf says what an error from the redeliver endpoint means for the request.
func answerOf(err error) (ledger.Answer, string) {
	if err == nil {
		return ledger.Accepted, ""
	}
	answered, ok := errors.AsType[*ghapi.Error](err)
	if !ok {
		return ledger.Unanswered, err.Error()
	}
	message := (&ghapi.Error{Status: answered.Status, Message: answered.Message}).Error()
	if answered.Status >= http.StatusInternalServerError {
		return ledger.Unanswered, message
	}
	return ledger.Refused, message
}

// requestCounts adds up the requests of one pass.
type requestCounts struct {
	requested    int
	refused      int
	lastRefusal  string
	lastNoAnswer string
}

func (c *requestCounts) add(request ledger.Request) {
	c.requested++
	if request.Answer == ledger.Refused {
		c.refused++
		c.lastRefusal = request.Message
		return
	}
	c.lastNoAnswer = cmp.Or(request.Message, c.lastNoAnswer)
}
