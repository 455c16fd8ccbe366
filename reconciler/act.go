package reconciler

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/pause"
	"github.com/hookmend/hookmend/ledger"
)

// act sends the requests of hooks that share a credential, one at a time as GitHub advises,
// always the one that expires first. It returns when no hook has anything to send or to watch for.
func (r *run) act(ctx context.Context, passes []*pass) {
	for !r.stoppedBy(ctx.Err()) {
		r.each(where(passes, func(p *pass) bool { return p.watching() && !p.nextLook.After(time.Now()) }),
			func(p *pass) { p.fail(p.look(ctx)) })
		if senders := where(passes, (*pass).canSend); len(senders) > 0 {
			p := slices.MinFunc(senders, compareNext)
			p.fail(p.send(ctx))
		} else if watchers := where(passes, (*pass).watching); len(watchers) > 0 {
			p := slices.MinFunc(watchers, func(a, b *pass) int { return a.nextLook.Compare(b.nextLook) })
			_ = pause.For(ctx, time.Until(p.nextLook))
		} else {
			return
		}
	}
}

func compareNext(a, b *pass) int {
	first, _ := a.queue.peek()
	second, _ := b.queue.peek()
	return a.queue.compare(first, second)
}

func (p *pass) canSend() bool {
	return !p.halted && p.queue.allowance > 0 && !p.queue.empty() && p.run.budget.Load() > 0
}

// send makes the hook's next request, after a last check that it is still wanted.
func (p *pass) send(ctx context.Context) error {
	if err := p.client.AwaitTurn(ctx); err != nil {
		return err
	}
	if ledger.Now().Sub(p.lookedAt) >= lookEvery {
		if err := p.look(ctx); err != nil {
			return err
		}
	}
	d, found := p.queue.peek()
	if !found {
		return nil
	}
	if now := ledger.Now(); p.rules.skips(d, now) != "" || p.rules.expired(d, now) {
		p.queue.drop(d.ID)
	} else if err := p.request(ctx, d); err != nil {
		return err
	}
	if p.queue.overflowed && p.queue.empty() {
		return p.plan()
	}
	return nil
}

// request commits a request to the ledger, and only then sends it.
func (p *pass) request(ctx context.Context, d ledger.Delivery) error {
	l, budget, spent := p.run.ledger, &p.run.budget, false
	defer func() {
		if !spent {
			budget.Add(1)
		}
	}()
	if budget.Add(-1) < 0 {
		return nil
	}
	request, committed, err := l.CommitRequest(p.run.lasting, p.lease, d, ledger.Now())
	if !committed {
		p.queue.drop(d.ID)
		return err
	}
	again, err := p.client.Redeliver(ctx, p.github, d.AttemptID)
	if errors.Is(err, ghapi.ErrNotSent) {
		if again {
			err = nil
		}
		return errors.Join(err, l.WithdrawRequest(p.run.lasting, request, d))
	}
	spent = true
	request.Answer, request.Message = answerOf(err)
	p.noteRequest(d, request)
	return l.AnswerRequest(p.run.lasting, request)
}

func answerOf(err error) (ledger.Answer, string) {
	answered, ok := errors.AsType[*ghapi.Error](err)
	switch {
	case err == nil:
		return ledger.Accepted, ""
	case !ok:
		return ledger.Unanswered, err.Error()
	}
	message := (&ghapi.Error{Status: answered.Status, Message: answered.Message}).Error()
	if answered.Status >= http.StatusInternalServerError {
		return ledger.Unanswered, message
	}
	return ledger.Refused, message
}

func (p *pass) noteRequest(d ledger.Delivery, request ledger.Request) {
	p.queue.drop(d.ID)
	p.queue.allowance--
	p.report.Requested++
	if request.Answer == ledger.Refused {
		p.report.Refused++
		p.report.Refusal = request.Message
	} else {
		p.report.NoAnswer = cmp.Or(request.Message, p.report.NoAnswer)
		p.expect(d, request)
	}
	p.log.Info("requested", "guid", d.GUID, "event", d.Name(), "reason", fault(d), "answer", request.Answer)
	p.run.progress.request(p)
}

// renewAllowance lets the hook have a full allowance if its receiver has been seen to be up.
func (p *pass) renewAllowance() (renewed bool) {
	if renewed, p.receiverUp = p.receiverUp, false; renewed {
		p.queue.open()
	}
	return renewed
}
