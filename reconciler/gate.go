package reconciler

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/answer"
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
	awaitingReceipt         // it got a 2xx, or is with the outbox
	failed
	gotThrough
)

// try is one sending in this pass, and what the pass has seen of it.
type try struct {
	candidate // as it was before
	sentAt    time.Time
	at        ledger.Time // sentAt, by the run's clock
	outcome   outcome
	answer    answer.Answer // once it is known
	// request is set for a redelivery or a direct try. If GitHub refused that, the receiver has had no say.
	request ledger.Request
}

func (t *try) isUnknown() bool { return t.outcome == unlogged || t.outcome == awaitingReceipt }

func (t *try) wasRefusedByGitHub() bool { return t.request.Answer == ledger.Refused }

// gotNewAnswer reports whether the receiver answered differently than it last did to this delivery.
func (t *try) gotNewAnswer() bool {
	if t.route == post {
		return t.replays.LastAt > 0 && t.answer.Code != t.replays.LastCode
	}
	return t.route.needsGitHub() && t.outcome != unlogged && !t.wasRefusedByGitHub() && t.answer != t.LastAnswer
}

// phase is what a gate knows of its receiver.
type phase int

const (
	probing  phase = iota // it may be down
	draining              // it has been seen to be up
	stopped               // it went away in the middle of the expired deliveries, so the newer ones must wait for the rest
)

// gate decides what may be sent next, by any route, from what the pass has seen of the receiver. It does no I/O.
//
// Until the receiver is seen to be up, the pass probes: the oldest delivery, the next oldest, and then one
// out of order, in case those two are poison. It waits for each outcome. Once the receiver is up, the pass sends in order.
// If a whole allowance of that fails, one more probe goes out of order.
type gate struct {
	phase phase
	// unproven is the tries since the last one that got through, in order.
	unproven []*try
	// gaveUpWaiting is set once a probe has gone while an earlier one's outcome was still unknown.
	gaveUpWaiting bool
	// sawSuccess is set, until the next renew, by news that the receiver has just taken something.
	sawSuccess bool
}

func (g *gate) isUp() bool { return g.phase == draining }

// allows reports whether another try may go. awaitsProbe says whether the last probe has yet to have its time.
func (g *gate) allows(awaitsProbe bool) bool {
	sent := len(g.unproven)
	switch g.phase {
	case probing:
		return sent < probeAllowance && !awaitsProbe
	case draining:
		return sent < g.allowance() || sent == g.allowance() && !g.hasUnknown()
	}
	return false
}

// allowance is how many tries may go in order after the last that got through.
// Direct ones are answered at once, so a few in a row show that the receiver has gone.
func (g *gate) allowance() int {
	var answers []answer.Answer
	for i, t := range g.unproven {
		if t.route == direct && t.outcome == failed && t.OwnFailures == 0 {
			if answers = append(answers, t.answer); answer.ShowOutage(answers) {
				return i + 1
			}
		}
	}
	return drainAllowance
}

// failures counts the tries that are known to have failed since the last that got through.
func (g *gate) failures() int {
	return len(where(g.unproven, func(t *try) bool { return t.outcome == failed }))
}

// refusedJobs counts the queued jobs that the receiver has refused since the last try that got through.
func (g *gate) refusedJobs() int {
	return len(where(g.unproven, func(t *try) bool {
		return t.outcome == failed && t.IsQueuedJob() && !t.wasRefusedByGitHub() && answer.Classify(t.answer, nil) == answer.Refused
	}))
}

// isUsedUp reports whether only a success can allow another try.
func (g *gate) isUsedUp() bool { return !g.allows(false) }

func (g *gate) hasUnknown() bool { return slices.ContainsFunc(g.unproven, (*try).isUnknown) }

// choose picks the delivery for the next try. It changes nothing.
func (g *gate) choose(q *queue, now ledger.Time) (candidate, bool) {
	sent := len(g.unproven)
	_, hasExpired := q.firstOf(&q.expired)
	isLastProbe := sent >= probeAllowance-1
	switch {
	case g.isUp() && sent < g.allowance():
		if g.refusedJobs() >= probeAllowance { // another kind of event will show whether it refuses only jobs
			if i := slices.IndexFunc(q.waiting, func(c candidate) bool { return !q.isClosed(c) && !c.IsQueuedJob() }); i >= 0 {
				return q.waiting[i], true
			}
		}
		return q.firstOnceUp(now)
	case !isLastProbe && hasExpired:
		return q.first()
	case !isLastProbe:
		return q.firstTelling()
	case g.unproven[sent-1].route == post:
		return g.lastProbeAfterPosts(q)
	}
	rank := g.rankForLastProbe(q)
	all := slices.AppendSeq(slices.Clone(q.waiting), maps.Values(q.overflow))
	unlike, found := q.best(slices.Values(all), func(a, b candidate) int { return rank(a).compare(rank(b)) })
	switch {
	case !found:
		return q.first()
	case g.mayBreakOrder(unlike, now):
		return unlike, true
	}
	return q.firstTelling()
}

// lastProbeAfterPosts leaves the probe to a redelivery if there is one, so that a wrong URL or secret for posts
// cannot keep a quiet hook from recovering. But if the answer has just changed, the receiver has most likely
// come back and refuses those two, so the order is kept.
func (g *gate) lastProbeAfterPosts(q *queue) (candidate, bool) {
	if slices.ContainsFunc(g.unproven, (*try).gotNewAnswer) {
		return q.first()
	}
	if next, found := q.firstTelling(); found {
		return next, true
	}
	return q.best(slices.Values(q.expired), func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.replays.LastAt, b.replays.LastAt), ledger.CompareAge(a.Delivery, b.Delivery))
	})
}

// rankForLastProbe ranks first the delivery that is most likely to get through where the unproven tries did not:
// the least requested, with a head start for one that got a different answer.
// Requests from before the receiver's answer last changed do not count. The receiver has most likely come back
// since, so the oldest of those should go.
func (g *gate) rankForLastProbe(q *queue) func(candidate) probeRank {
	answers := map[answer.Answer]bool{}
	var changedAt ledger.Time
	for _, t := range g.unproven {
		latest := t.LastAnswer
		changedAt = max(changedAt, t.AnswerChangedAt)
		if t.gotNewAnswer() {
			latest = t.answer
			changedAt = max(changedAt, t.at)
		}
		answers[latest] = true
	}
	requestsOf := func(c candidate) int {
		if c.RequestedAt < changedAt {
			return 0
		}
		return c.Requests
	}
	requestsByAnswer := map[answer.Answer]int{}
	for _, c := range q.waiting {
		requestsByAnswer[c.LastAnswer] += requestsOf(c)
	}
	return func(c candidate) probeRank {
		if c.route == forward {
			return probeRank{requests: c.Forward.Note.Repeats} // the log has only the inbox's answers
		}
		rank := probeRank{requests: c.OwnFailures + requestsOf(c), requestsOfItsAnswer: requestsByAnswer[c.LastAnswer]}
		if !answers[c.LastAnswer] {
			rank.requests -= otherAnswerHeadStart
		}
		if answer.Classify(c.LastAnswer, nil) != answer.Unavailable {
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
func (g *gate) mayBreakOrder(unlike candidate, now ledger.Time) bool {
	first := g.unproven[0]
	var (
		logIsCurrent      = !g.hasUnknown() || first.outcome == awaitingReceipt
		nextMayHaveWorked = first.outcome == failed
		hasNoRecord       = first.FirstRedeliveryAt == 0
		mayHaveRecovered  = first.AnswerChangedAt > 0
		kind              = answer.Classify(first.LastAnswer, nil)
		wasNotRefused     = kind == answer.Unavailable || kind == answer.TimedOut
	)
	switch {
	case logIsCurrent:
		return true
	case nextMayHaveWorked, hasNoRecord, mayHaveRecovered, wasNotRefused:
		return false
	}
	return unlike.LastAnswer != first.LastAnswer || now.Sub(first.FirstRedeliveryAt) >= blindProbeAfter
}

func (g *gate) noteTry(t *try) {
	if g.phase == probing && g.hasUnknown() {
		g.gaveUpWaiting = true
	}
	g.unproven = append(g.unproven, t)
}

// postsFindNobody reports whether a receiver that was up has stopped answering posts, or has refused a whole drainAllowance of them.
func (g *gate) postsFindNobody() bool {
	var answers []answer.Answer
	for _, t := range g.unproven {
		if t.route == post {
			answers = append(answers, t.answer)
		}
	}
	return g.isUp() && (answer.ShowOutage(answers) || len(answers) >= drainAllowance)
}

// forgetPosts gives the redeliveries a whole allowance. A post that was refused may have had a wrong URL or secret, and holds up nothing.
func (g *gate) forgetPosts() {
	g.unproven = slices.DeleteFunc(g.unproven, func(t *try) bool { return t.route == post })
}

// recovery is what a pass must do now that a delivery has got through.
type recovery struct {
	cameUp bool
	// outageEnded is set if the pass had been sending, and nothing had got through.
	outageEnded bool
	// retry is the tries that failed only because the receiver was away.
	retry []*try
}

// renew takes in the outcomes so far.
func (g *gate) renew() recovery {
	sawSuccess := g.sawSuccess
	g.sawSuccess = false
	proven := 0
	for i, t := range g.unproven {
		if t.outcome == gotThrough || sawSuccess && t.outcome == failed {
			proven = i + 1
		}
	}
	if proven == 0 && !sawSuccess {
		return recovery{}
	}
	// Jobs go in a row, so their refusals alone show no outage.
	allowanceFailed := proven > g.allowance() && g.refusedJobs() < g.allowance()
	back := recovery{cameUp: !g.isUp(), outageEnded: len(g.unproven) > 0 && (!g.isUp() || allowanceFailed)}
	for _, t := range g.unproven[:proven] {
		if t.outcome != failed || t.wasRefusedByGitHub() {
			continue
		}
		if back.outageEnded || answer.Classify(t.answer, nil) == answer.Unavailable {
			back.retry = append(back.retry, t)
		}
	}
	g.phase = draining
	g.unproven = g.unproven[proven:]
	return back
}
