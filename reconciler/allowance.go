package reconciler

import (
	"cmp"
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/base/answer"
	"github.com/hookmend/hookmend/ledger"
)

const (
	// probeAllowance is how many requests a pass may make until the receiver is seen to be up.
	probeAllowance = 3
	// drainAllowance is how far a pass may run ahead of the last delivery that got through.
	drainAllowance = 100
	// otherAnswerHeadStart favours, for a probe, a delivery whose last answer differs from those of the failed probes.
	// It is ranked as if it had had this many fewer requests.
	otherAnswerHeadStart = 3
	// blindProbeAfter is how long the oldest deliveries may be refused before a probe risks the order to get past them.
	blindProbeAfter = 6 * time.Hour
)

// outcome is what became of a try.
type outcome int

const (
	unlogged        outcome = iota
	awaitingReceipt         // it got a 2xx
	failed
	gotThrough
)

// try is one request of this pass, and what the pass has seen of it.
type try struct {
	candidate // as it was before the request
	request   ledger.Request
	sentAt    time.Time
	outcome   outcome
	answer    answer.Answer // once it is logged
}

func (t *try) isUnknown() bool { return t.outcome == unlogged || t.outcome == awaitingReceipt }

// allowance decides which request a hook may get next, from what the pass has seen of its receiver. It does no I/O.
//
// Until the receiver is seen to be up, the pass probes: the oldest delivery, the next oldest, and then one
// out of order, in case those two are poison. It waits for each outcome. Once the receiver is up, the pass sends in order.
// If a whole drainAllowance of that fails, one more probe goes out of order.
type allowance struct {
	receiverUp bool
	// unproven is the tries since the last one that got through, in order.
	unproven []*try
	// replayProbes is how many of the probes went to replaying expired gaps.
	replayProbes int
	// gaveUpWaiting is set once a probe's outcome was still unknown at the confirm timeout.
	gaveUpWaiting bool
}

// allowsRequest reports whether another request may go. waiting says whether the pass still waits for an outcome.
func (a *allowance) allowsRequest(waiting bool) bool {
	sent := len(a.unproven)
	if !a.receiverUp {
		return sent+a.replayProbes < probeAllowance && (!waiting || a.gaveUpWaiting)
	}
	return sent < drainAllowance || sent == drainAllowance && !a.hasUnknown()
}

// isUsedUp reports whether only a success can allow another request.
func (a *allowance) isUsedUp() bool { return !a.allowsRequest(false) }

func (a *allowance) hasUnknown() bool { return slices.ContainsFunc(a.unproven, (*try).isUnknown) }

// choose picks the delivery for the next request.
func (a *allowance) choose(q *queue, now ledger.Time) (candidate, bool) {
	switch sent := len(a.unproven); {
	case a.receiverUp && sent < drainAllowance:
		return q.first()
	case sent < probeAllowance-1:
		return q.firstProbe()
	}
	unlike, found := q.best(a.rankForLastProbe(q))
	if found && a.mayBreakOrder(unlike, now) {
		return unlike, true
	}
	return q.firstProbe()
}

// rankForLastProbe ranks first the delivery that is most likely to get through where the unproven tries did not:
// the least requested, with a head start for one that got a different answer.
// Requests from before the receiver's answer last changed do not count. The receiver has most likely come back
// since, so the oldest of those should go.
func (a *allowance) rankForLastProbe(q *queue) func(candidate) probeRank {
	var (
		answers   []answer.Answer
		changedAt ledger.Time
	)
	for _, t := range a.unproven {
		latest := t.lastAnswer
		changedAt = max(changedAt, t.answerChangedAt)
		if t.outcome != unlogged && t.request.Answer != ledger.Refused && t.answer != latest {
			latest = t.answer
			changedAt = max(changedAt, t.request.At)
		}
		if !slices.Contains(answers, latest) {
			answers = append(answers, latest)
		}
	}
	requestsOf := func(c candidate) int {
		if c.RequestedAt < changedAt {
			return 0
		}
		return c.Requests
	}
	requestsByAnswer := map[answer.Answer]int{}
	for _, c := range q.waiting {
		requestsByAnswer[c.lastAnswer] += requestsOf(c)
	}
	return func(c candidate) probeRank {
		rank := probeRank{requests: c.ownFailures + requestsOf(c), requestsOfItsAnswer: requestsByAnswer[c.lastAnswer]}
		if !slices.Contains(answers, c.lastAnswer) {
			rank.requests -= otherAnswerHeadStart
		}
		if answer.Classify(c.lastAnswer, nil) != answer.Unavailable {
			rank.mayBeAboutTheEvent = 1
		}
		return rank
	}
}

// probeRank orders candidates for a probe, by its fields in turn. The lowest goes.
type probeRank struct {
	requests int
	// requestsOfItsAnswer sums the requests of all deliveries with the same last answer, so that many
	// deliveries with one refusal cannot hide one that got another answer.
	requestsOfItsAnswer int
	mayBeAboutTheEvent  int // 0 or 1
}

func (r probeRank) compare(other probeRank) int {
	return cmp.Or(r.requests-other.requests, r.requestsOfItsAnswer-other.requestsOfItsAnswer, r.mayBeAboutTheEvent-other.mayBeAboutTheEvent)
}

// mayBreakOrder reports whether a probe may overtake older deliveries. It may if the earlier probes are known to have come
// to nothing. If the log lags, they may well have got through, so it takes a long record of refusals.
func (a *allowance) mayBreakOrder(unlike candidate, now ledger.Time) bool {
	first := a.unproven[0]
	switch {
	case !a.hasUnknown(), first.outcome == awaitingReceipt:
		return true
	case first.outcome == failed, first.firstRedeliveryAt == 0, first.answerChangedAt > 0:
		return false
	}
	kind := answer.Classify(first.lastAnswer, nil)
	if kind == answer.Unavailable || kind == answer.TimedOut {
		return false
	}
	return unlike.lastAnswer != first.lastAnswer || now.Sub(first.firstRedeliveryAt) >= blindProbeAfter
}

func (a *allowance) noteTry(t *try) {
	if !a.receiverUp && a.hasUnknown() {
		a.gaveUpWaiting = true
	}
	a.unproven = append(a.unproven, t)
}

// recovery is what a pass must do now that a delivery has got through.
type recovery struct {
	// outageEnded is set if nothing had got through before: the pass was probing.
	outageEnded bool
	// retry is the tries that failed only because the receiver was away.
	retry []*try
}

// renew takes in the outcomes so far. logShowsSuccess says that the newest attempt in the log got through.
func (a *allowance) renew(logShowsSuccess bool) recovery {
	proven := 0
	for i, t := range a.unproven {
		if t.outcome == gotThrough || logShowsSuccess && t.outcome == failed {
			proven = i + 1
		}
	}
	if proven == 0 && !logShowsSuccess {
		return recovery{}
	}
	back := recovery{outageEnded: len(a.unproven) > 0 && (!a.receiverUp || proven > drainAllowance)}
	for _, t := range a.unproven[:proven] {
		if t.outcome != failed || t.request.Answer == ledger.Refused {
			continue
		}
		if back.outageEnded || answer.Classify(t.answer, nil) == answer.Unavailable {
			back.retry = append(back.retry, t)
		}
	}
	a.receiverUp = true
	a.unproven = a.unproven[proven:]
	return back
}
