package reconciler

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/answer"
	"github.com/hookmend/hookmend/internal/pause"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
)

// This file is the one sender. A queue says what is due, a gate how much of it may go, and a route (routes.go) takes it there.
// A follow-up then waits for the outcomes, which open the gate further.

const (
	// lookEvery is the longest that a pass sends or waits without a look at the head of the log.
	lookEvery = 10 * time.Second
	// lookAtReceiptsEvery is the same for the receipts of what was forwarded again, which cost no call.
	lookAtReceiptsEvery = 2 * time.Second
	// firstPause doubles up to those: a quick receiver is confirmed quickly, and a slow log costs few calls.
	firstPause = 250 * time.Millisecond
	// freshSuccess is how recent a first attempt must be to show that the receiver is up now.
	freshSuccess = 15 * time.Minute
)

// sender is a pass's sending to one place. A pass has one for the hook's own URL, and one for the destination behind the inbox,
// since either can be down while the other is up.
type sender struct {
	pass     *pass
	queue    queue
	gate     gate
	followUp followUp
	// readOutcomes looks for what has become of the tries.
	readOutcomes func(context.Context) error
	// probeSpacing is set where a failure leaves no trace. Probes then go this far apart.
	probeSpacing time.Duration
}

// send works on one sender of each of some passes that share a credential, until none has anything to send or to follow up.
// It makes one try at a time of those that need GitHub, as GitHub advises, and always the most urgent.
func (r *run) send(ctx context.Context, passes []*pass, pick func(*pass) *sender) {
	var senders []*sender
	for _, p := range where(passes, (*pass).hasLease) {
		senders = append(senders, pick(p))
	}
	for !r.stop.explains(ctx.Err()) {
		r.giveWay(ctx, passes)
		inParallel(r, where(senders, (*sender).isDueForLook), func(s *sender) { s.pass.fail(s.look(ctx)) })
		inParallel(r, where(senders, (*sender).canSendWithoutGitHub), func(s *sender) {
			for ctx.Err() == nil && s.canSendWithoutGitHub() {
				s.pass.fail(s.sendNext(ctx))
			}
		})
		if ready := where(senders, (*sender).canSend); len(ready) > 0 {
			slices.SortStableFunc(ready, byUrgency(r.clock.now()))
			for _, s := range ready[:min(len(ready), detailsAtOnce)] {
				s.fetchAhead()
			}
			ready[0].pass.fail(ready[0].sendNext(ctx))
			continue
		}
		following := where(senders, (*sender).isFollowingUp)
		if len(following) == 0 {
			return
		}
		soonest := slices.MinFunc(following, func(a, b *sender) int { return a.followUp.nextLook.Compare(b.followUp.nextLook) })
		_ = pause.For(ctx, min(time.Until(soonest.followUp.nextLook), r.longestNap())) // the loop's condition sees the end of the run
	}
}

// byUrgency orders senders as one queue orders its deliveries. One that has jobs goes first even to probe, since they wait for that.
func byUrgency(now ledger.Time) func(a, b *sender) int {
	rank := func(s *sender) (int, candidate) {
		next, _ := s.queue.firstOnceUp(now)
		switch {
		case s.queue.newestFirst, next.isNearExpiry(now):
			return 0, next
		case len(s.queue.jobs) > 0:
			return 1, next
		}
		return 2, next
	}
	return func(a, b *sender) int {
		rankOfA, nextOfA := rank(a)
		rankOfB, nextOfB := rank(b)
		return cmp.Or(rankOfA-rankOfB, a.queue.compare(nextOfA, nextOfB))
	}
}

func (s *sender) canSend() bool {
	return s.pass.state == working && s.gate.allows(s.awaitsProbe()) && !s.queue.isEmpty() && s.pass.run.requestsLeft.Load() > 0
}

func (s *sender) awaitsProbe() bool {
	if s.probeSpacing > 0 {
		return time.Since(s.followUp.sentAt) < s.probeSpacing
	}
	return s.followUp.isWaiting() && !s.gate.gaveUpWaiting
}

func (s *sender) canSendWithoutGitHub() bool {
	if first, _ := s.queue.first(); first.route.needsGitHub() || !s.canSend() {
		return false
	}
	next, _ := s.choose()
	return !next.route.needsGitHub()
}

func (s *sender) isFollowingUp() bool {
	return s.pass.state == working && !s.canSend() && s.followUp.isWaiting()
}

func (s *sender) isDueForLook() bool {
	return s.isFollowingUp() && !s.followUp.nextLook.After(time.Now())
}

func (s *sender) choose() (candidate, bool) { return s.gate.choose(&s.queue, s.pass.now()) }

// sendNext makes the next try, after a last check that it is still wanted.
func (s *sender) sendNext(ctx context.Context) error {
	planned, _ := s.choose()
	if err := s.getReady(ctx, planned); err != nil {
		return err
	}
	if next, found := s.choose(); found && next.ID == planned.ID && next.route == planned.route && !s.gate.isUsedUp() {
		if err := s.sendIfWanted(ctx, next); err != nil {
			return err
		}
	}
	if _, hasExpired := s.queue.firstOf(&s.queue.expired); !hasExpired && s.gate.isUp() {
		s.gate.forgetPosts()
	}
	if s.queue.hasRunDry() {
		return s.pass.plan(ctx)
	}
	return nil
}

// getReady waits for a redelivery's turn, and takes in what may have made a delivery needless or stale. That closes it in the queue.
func (s *sender) getReady(ctx context.Context, next candidate) error {
	p := s.pass
	var couldUndoWork bool
	if p.mayWithhold(next.Entry) {
		answers, err := p.withholdStale(ctx, []Entry{next.Entry}, true)
		if err != nil || s.queue.isClosed(next) {
			return err
		}
		facts := answers[next.GUID].Facts
		hasNoSubject := facts.Event != "" && facts.Subject == ""
		couldUndoWork = subject.CanUndoWork(next.Event) && !hasNoSubject
	}
	if next.route == redeliver {
		if err := p.found.Client.AwaitTurn(ctx, couldUndoWork); err != nil {
			return err
		}
	}
	if next.route == direct && couldUndoWork {
		p.fetchToSendSoon(ctx, next.Delivery) // so that nothing slow comes between the look and the post
	}
	switch isTimeToLook := next.route.needsGitHub() && next.route != pull && time.Since(s.followUp.lookedAt) >= lookEvery; {
	case couldUndoWork && p.presence == gone:
		return p.lookAtSuccessors(ctx, next.Delivery)
	case !couldUndoWork && !isTimeToLook:
		return nil
	}
	// A newer event may have arrived a moment ago.
	if err := s.look(ctx); err != nil || !p.mayWithhold(next.Entry) || s.queue.isClosed(next) {
		return err
	}
	_, err := p.withholdStale(ctx, []Entry{next.Entry}, true)
	return err
}

func (s *sender) sendIfWanted(ctx context.Context, next candidate) error {
	p, now := s.pass, s.pass.now()
	hasJustExpired := next.route.needsGitHub() && p.rules.HasExpired(next.Delivery, now)
	if p.rules.SkipReason(next.Delivery, now) != "" || hasJustExpired && (!next.Saved || !p.mayReplay()) {
		s.queue.close(next.ID)
		return nil
	}
	if hasJustExpired {
		next.route = post
	}
	t, result, err := p.transport(ctx, next)
	if result == unwanted {
		s.queue.close(next.ID)
	}
	if result != sent {
		return err
	}
	p.noteSent(next.Entry)
	s.queue.noteRequest(next.ID)
	if t.route == pull {
		return err // the inbox is in the pass's own ledger, so the gate has nothing to find out
	}
	s.gate.noteTry(t)
	if t.isUnknown() {
		s.followUp.expect(t)
	}
	switch {
	case err == nil && t.route == direct:
		return s.takeDirectOutcome(ctx, t)
	case err == nil && t.route == post:
		return s.takeOutcomeOfPost(ctx)
	}
	return err
}

// takeOutcomeOfPost needs no look, since a post is answered at once.
func (s *sender) takeOutcomeOfPost(ctx context.Context) error {
	if err := s.renewAndReplan(ctx); err != nil || !s.gate.postsFindNobody() {
		return err
	}
	for _, c := range s.queue.expired {
		s.queue.close(c.ID)
	}
	s.gate.forgetPosts()
	if s.pass.result.replayed > 0 {
		s.gate.phase = stopped
	}
	return nil
}

// look learns the outcomes of the tries, and acts on what they show.
func (s *sender) look(ctx context.Context) error {
	if err := s.readOutcomes(ctx); err != nil {
		return err
	}
	return s.renewAndReplan(ctx)
}

func (s *sender) renewAndReplan(ctx context.Context) error {
	if s.renew() {
		return s.pass.plan(ctx)
	}
	return nil
}

// renew acts on any success that the pass has seen, and reports whether that changes the plan.
func (s *sender) renew() (changed bool) {
	back := s.gate.renew()
	if back.outageEnded {
		s.queue.outage = ledger.Range{From: s.queue.lastSuccess, To: s.pass.rules.SeenSuccess}
	}
	changed = back.outageEnded || s.queue.hasNewJob && s.gate.isUp() || back.cameUp && (s.pass.mayReplay() || s.pass.mayForward())
	if back.cameUp && s == s.pass.toHook {
		changed = s.pass.endDoubtsAboutTimeouts() || changed
	}
	for _, t := range back.retry {
		changed = s.queue.reopen(t.ID) || changed
	}
	return changed
}

// readLogHead reads the head of the log, and learns the outcomes of our redeliveries.
func (p *pass) readLogHead(ctx context.Context) error {
	began, followUp := time.Now(), &p.toHook.followUp
	err := p.readHead(ctx, followUp.lookBack(p.rules.Grace), func(attempts []ghapi.Attempt) error {
		added, err := p.storePage(attempts)
		p.result.read.listed += added
		return err
	})
	if err != nil {
		return err
	}
	return p.lookForReceipts(followUp, began)
}

// lookForReceipts ends a look that began at a time. It judges the awaited deliveries again, since their receipts may have come.
func (p *pass) lookForReceipts(f *followUp, began time.Time) error {
	f.noteLook(began)
	for guids := range slices.Chunk(slices.Sorted(maps.Keys(f.outstanding)), drainAllowance) {
		deliveries, err := p.ledger.HookDeliveries(p.ctx, p.hook.ID, guids)
		if err != nil {
			return err
		}
		if err := p.judgeAndStore(asFindings(deliveries)); err != nil {
			return err
		}
	}
	return nil
}

// takeNews counts what was recovered, and tells the senders what it shows of their tries and of the receiver.
func (p *pass) takeNews(n news) {
	p.stale.noteNews(n)
	if n.settledNow && n.Recovered() && p.rules.IsInRange(n.Delivery) {
		p.result.recovered++
		p.result.recoveredCauses.Add(n.Cause, 1)
	}
	if n.settledNow && n.Recovered() && n.inInbox {
		p.toDestination.noteReceipt(n.GUID)
	}
	if len(n.Attempts) > 0 && p.result.planned {
		p.toHook.queue.close(n.ID) // it has been tried since the plan was made, by us or by someone else
	}
	if n.ID == 0 && n.OKAt == 0 && n.IsQueuedJob() && p.result.planned {
		p.toHook.queue.hasNewJob = true // it should not have to wait for the end of a long drain
	}
	through := p.gotThrough(n)
	if through {
		p.rules.SeenSuccess = max(p.rules.SeenSuccess, n.LastAt, n.SettledAt)
	}
	newestInLog := p.hook.Reading.Head.Newest
	isFresh := n.Redeliveries > 0 || p.now().Sub(n.LastAt) <= freshSuccess
	if through && isFresh && len(newestInLog) > 0 && newestInLog[0] == n.GUID {
		p.toHook.gate.sawSuccess = true
	}
	p.toHook.noteOutcome(n, through)
}

// gotThrough reports whether news shows that the receiver was up at the delivery's last attempt.
func (p *pass) gotThrough(n news) bool {
	got, isNew := newAnswer(n.Finding)
	switch answer.Classify(got, p.rules.Filter.FinalStatuses) {
	case answer.Taken:
		// Where receipts cannot be checked nothing settles, and a 2xx is the best sign there is.
		// A redelivery that the inbox has stored has done its job, even if the destination filters it out.
		return n.settledNow || isNew && (!p.receipts.canJudge() || n.inInbox && n.Redeliveries > 0)
	case answer.Final:
		return n.settledNow || n.Redeliveries > 0
	default:
		return n.settledNow && n.SettledAt >= n.LastAt // a receipt from an earlier attempt is no news
	}
}

// noteOutcome takes news from the log of a delivery that may have been requested.
func (s *sender) noteOutcome(n news, through bool) {
	t := s.followUp.outstanding[n.GUID]
	if t == nil {
		return
	}
	if got, isNew := newAnswer(n.Finding); isNew {
		t.answer = got
	}
	switch {
	case through, n.SettledAt >= n.LastAt:
		t.outcome = gotThrough
	case n.Redeliveries <= t.request.Redeliveries:
		return
	case n.OKAt == n.LastAt && !n.Missing:
		t.outcome = awaitingReceipt
		return
	default:
		t.outcome = failed
	}
	delete(s.followUp.outstanding, n.GUID)
}

// noteReceipt takes the receipt of a delivery that was forwarded again. Those that went before it are not waited for any longer.
func (s *sender) noteReceipt(guid string) {
	s.gate.sawSuccess = true
	i := slices.IndexFunc(s.gate.unproven, func(t *try) bool { return t.GUID == guid })
	for _, t := range s.gate.unproven[:i+1] {
		delete(s.followUp.outstanding, t.GUID)
	}
	if i >= 0 {
		s.gate.unproven[i].outcome = gotThrough
	}
}

// followUp is a sender's wait for the outcomes of its tries.
type followUp struct {
	timeout, longestPause time.Duration
	outstanding           map[string]*try // by GUID
	sentAt, lookedAt      time.Time
	// sentSinceLook earns a try one look, even with no time to wait for it.
	sentSinceLook bool
	nextLook      time.Time
	pause         time.Duration
}

func newFollowUp(timeout, longestPause time.Duration) followUp {
	return followUp{timeout: timeout, longestPause: longestPause, outstanding: map[string]*try{}}
}

// expect starts the wait for a try's outcome.
func (f *followUp) expect(t *try) {
	f.outstanding[t.GUID] = t
	f.sentSinceLook = true
	f.sentAt = time.Now()
	f.nextLook = f.sentAt
	f.pause = firstPause
}

func (f *followUp) giveUpAt() time.Time { return f.sentAt.Add(f.timeout) }

// isWaiting reports whether an outcome is unknown and still worth another look.
func (f *followUp) isWaiting() bool {
	return len(f.outstanding) > 0 && (f.sentSinceLook || f.lookedAt.Before(f.giveUpAt()))
}

// noteLook records a look that began at a time, and sets the next.
func (f *followUp) noteLook(began time.Time) {
	f.lookedAt = began
	f.sentSinceLook = false
	f.nextLook = time.Now().Add(min(f.pause, time.Until(f.giveUpAt())))
	f.pause = min(2*f.pause, f.longestPause)
}

// lookBack is how far back a look must read: to the last look, or to the oldest try whose attempt may yet appear below that.
func (f *followUp) lookBack(grace time.Duration) time.Duration {
	back := time.Since(f.lookedAt)
	for _, t := range f.outstanding {
		back = max(back, min(time.Since(t.sentAt), grace))
	}
	return back
}
