package reconciler

import (
	"slices"

	"github.com/hookmend/hookmend/internal/base/answer"
	"github.com/hookmend/hookmend/ledger"
)

// lineUp fills a queue from a hook's unsettled deliveries, which it must be given oldest first. It does no I/O.
//
// Besides what is due, it queues the older deliveries that a due one would overtake, whatever their backoff.
// And it queues nothing behind a delivery whose last redelivery may yet turn out to have failed.
type lineUp struct {
	queue *queue
	rules rules
	now   ledger.Time
	limit int

	// keepingPlace waits for a younger delivery that is due.
	keepingPlace   []candidate
	blocked        bool
	oldestTimedOut *candidate
	lastTriedAt    ledger.Time
	queued         int
}

func newLineUp(q *queue, rules rules, now ledger.Time, limit int) *lineUp {
	q.waiting = nil
	q.overflow = map[answer.Answer]candidate{}
	return &lineUp{queue: q, rules: rules, now: now, limit: limit}
}

func (l *lineUp) consider(c candidate) {
	if c.Requests > 0 && !isInTheFuture(c.RequestedAt, l.now) {
		l.lastTriedAt = max(l.lastTriedAt, c.RequestedAt)
	}
	keepsOrder := !l.queue.newestFirst && !c.looksLikePoison()
	switch {
	case l.blocked, !l.queue.isOpen(c):
	case c.State == Due, l.hasSecondChance(c):
		for _, older := range l.keepingPlace {
			l.add(older, "it goes early to keep the order")
		}
		l.keepingPlace = nil
		l.add(c, "")
	case l.awaitsOutcome(c):
		l.blocked = keepsOrder && !c.overtaken && !l.rules.retryNow
	case c.State != Waiting:
	case c.wait.kind == afterFailure && keepsOrder && len(l.keepingPlace) < l.limit:
		l.keepingPlace = append(l.keepingPlace, c)
	case c.wait.kind == afterTimeouts && l.oldestTimedOut == nil:
		l.oldestTimedOut = &c
	}
}

// hasSecondChance reports whether a delivery waits only because of an outage that this pass has seen end.
func (l *lineUp) hasSecondChance(c candidate) bool {
	if c.State != Waiting || c.wait.kind != afterFailure && c.wait.kind != afterTimeouts {
		return false
	}
	outage := l.queue.outage
	return l.queue.reopened[c.ID] || outage.From <= c.LastAt && c.LastAt <= outage.To
}

// awaitsOutcome reports whether an earlier pass's request has yet to show in the log, or to get its receipt.
func (l *lineUp) awaitsOutcome(c candidate) bool {
	if c.State == Waiting {
		return c.wait.kind == forLoggedResult
	}
	redeliveredJustNow := c.Redeliveries > 0 && l.now.Sub(c.OKAt) <= l.rules.Grace
	return c.State == Unjudged && redeliveredJustNow && l.rules.checksReceipts
}

func (l *lineUp) add(c candidate, whyEarly string) {
	if c.State != Due {
		c.Decision = Decision{State: Due, Reason: whyOwed(c.Delivery), ExpiresAt: c.ExpiresAt}
	}
	if whyEarly != "" {
		c.Reason += "; " + whyEarly
	}
	l.queued++
	q := l.queue
	q.waiting = append(q.waiting, c)
	if len(q.waiting) <= l.limit {
		return
	}
	left := c
	if q.newestFirst {
		left, q.waiting = q.waiting[0], q.waiting[1:]
	} else {
		q.waiting = q.waiting[:l.limit]
	}
	kept, known := q.overflow[left.lastAnswer]
	if !known || left.Requests < kept.Requests {
		q.overflow[left.lastAnswer] = left
	}
}

// finish completes the queue, and returns how many deliveries it has in all.
func (l *lineUp) finish() int {
	mayProbe := l.rules.MaxRedeliveries > mostTimeouts && l.now.Sub(l.lastTriedAt) >= timeoutProbeEvery
	if l.queued == 0 && l.oldestTimedOut != nil && mayProbe {
		l.add(*l.oldestTimedOut, "it probes a receiver that has only timed out")
	}
	if l.queue.newestFirst {
		slices.Reverse(l.queue.waiting)
	}
	return l.queued
}
