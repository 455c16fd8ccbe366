package outbox

import (
	"time"

	"github.com/hookmend/hookmend/internal/answer"
	"github.com/hookmend/hookmend/ledger"
)

const (
	// downAfterFailures is how many tries in a row must find a destination unavailable before rows are held back.
	downAfterFailures = 3
	// probeEvery leaves room for polling, so that probes are at most 30 seconds apart.
	probeEvery = 29 * time.Second
	// probesBeforeAnother is how often the oldest row finds the destination unavailable before another is tried.
	probesBeforeAnother = 4
)

// breaker decides what a destination is sent, from its latest answers. It keeps a backlog from
// hammering one that is unavailable. No other answer holds anything back, since it may be about one event.
type breaker struct {
	longestWait   time.Duration // of the schedule
	restWhileAway time.Duration // the longest between probes, after a try that found the destination unavailable

	gettingThrough bool      // the latest try was taken
	catchingUp     bool      // the destination was unavailable, and the backlog from then has not drained
	heldUntil      time.Time // by Retry-After
	paused         bool
	probeAtOnce    bool // a pause or a hold has just been lifted
	probedAt       time.Time
	outage         outage
}

// outage is an unbroken run of tries that found the destination unavailable.
type outage struct {
	tries      int
	firstTries int // those of rows that had not failed before
	probes     int // since another row was last tried
	downAt     time.Time
}

func (b *breaker) note(s tryResult) {
	b.gettingThrough = s.gotThrough()
	if !s.gotThrough() {
		b.catchingUp = s.kind == answer.Unavailable
	}
	if s.kind != answer.Unavailable {
		b.outage = outage{}
		return
	}
	b.noteHold(s)
	b.outage.tries++
	if b.outage.tries == downAfterFailures {
		b.outage.downAt = s.finishedAt
	}
	if !s.isRetry() {
		b.outage.firstTries++
	}
	if s.row.IsProbe {
		b.outage.probes++
	}
}

// noteNothingDue is called when a claim has found no more rows. If the destination is up, its backlog has then drained.
func (b *breaker) noteNothingDue() {
	if b.gettingThrough {
		b.catchingUp = false
	}
}

func (b *breaker) noteHold(s tryResult) {
	until := s.finishedAt.Add(s.hold())
	if s.hold() > 0 && until.After(b.heldUntil) {
		b.heldUntil = until
	}
}

// noteStop takes the pause and the hold from the ledger, which does not yet know the unrecorded tries.
func (b *breaker) noteStop(stop ledger.Stop, unrecorded []tryResult, now time.Time) {
	wasStopped := b.isStopped(now)
	b.paused = stop.Paused
	b.heldUntil = stop.HeldUntil.UTC()
	for _, s := range unrecorded {
		b.noteHold(s)
	}
	if wasStopped && !b.isStopped(now) {
		b.probeAtOnce = true
	}
}

func (b *breaker) noteClaimed(j *job, wasDown bool, now time.Time) {
	if j.row.IsProbe {
		b.probedAt = now
	} else if wasDown && b.outage.probes >= probesBeforeAnother {
		b.outage.probes = 0
	}
}

// isStopped reports a pause or a hold, during which not even a probe goes.
func (b *breaker) isStopped(now time.Time) bool { return b.paused || now.Before(b.heldUntil) }

func (b *breaker) isDown() bool { return b.outage.tries >= downAfterFailures }

// nextProbe says whether to probe now, and how long ago any replica must last have tried the oldest row.
func (b *breaker) nextProbe(now time.Time) (interval time.Duration, wanted bool) {
	atOnce := b.probeAtOnce
	b.probeAtOnce = false
	switch {
	case b.gettingThrough, b.isStopped(now):
		return 0, false
	case atOnce:
		return 0, true
	}
	interval = b.probeInterval(now)
	return interval, now.Sub(b.probedAt) >= interval
}

// probeInterval is how long the oldest row rests between probes. While rows are held back,
// it starts at a second and then doubles, so that a short outage ends in a short delay.
func (b *breaker) probeInterval(now time.Time) time.Duration {
	switch {
	case b.outage.tries == 0:
		return probeEvery
	case !b.isDown():
		return b.restWhileAway
	}
	doubling := max(time.Second, now.Sub(b.outage.downAt)/2)
	return min(doubling, b.restWhileAway, b.longestWait)
}

// order says which rows go first while the destination is not down.
func (b *breaker) order() ledger.ClaimOrder {
	if b.catchingUp {
		return ledger.OldestFirst
	}
	return ledger.UntriedFirst
}

// demandWhileDown says which rows the free workers should take, apart from the probe.
func (b *breaker) demandWhileDown(free int) ledger.Demand {
	switch {
	case free <= 0:
		return ledger.Demand{}
	case b.outage.probes >= probesBeforeAnother:
		// Even a 503 can be about one event, and the oldest must not block the rest until it is a dead letter.
		return ledger.Demand{Order: ledger.NewestFirst, Rows: 1, Retries: 1}
	case b.outage.firstTries < downAfterFailures:
		// So far it is mostly old rows that fail, and the fault may be theirs.
		return ledger.Demand{Order: ledger.UntriedFirst, Rows: free, Bytes: mostBytesAhead}
	}
	return ledger.Demand{}
}

// wakeAllEvery limits how often every failed row is woken. Otherwise a destination that fails now and then
// would be sent the rows that it refuses over and over.
const wakeAllEvery = 10 * time.Second

// waker lets failed rows go before they are due, once something has got through.
//
// Any success wakes the rows that failed before it, but each only once in each wait of its schedule.
// The success of a row that had itself failed shows that the fault was the destination's, and wakes them all.
type waker struct {
	// longestTry is how long after its start a try can be recorded.
	longestTry time.Duration

	succeededAt ledger.Time // of the latest success that has woken nothing yet, or zero
	recovered   bool        // a row that had failed got through, and waking them all has not begun
	wakingAll   bool        // it has begun, and is not complete
	wokeAt      ledger.Time
	wokeAllAt   ledger.Time
	seenUntil   ledger.Time // tries that began before this have been considered
}

func (w *waker) note(s tryResult) {
	if !s.gotThrough() {
		return
	}
	w.succeededAt = ledger.At(s.finishedAt)
	// A row that failed before all were woken is part of the same recovery, and shows nothing new.
	if s.row.TriedAt > w.wokeAllAt {
		w.recovered = true
	}
}

func (w *waker) pending() bool { return w.succeededAt > 0 || w.recovered || w.wakingAll }

// isDue allows one wake a poll, which keeps waking from slowing a drain.
func (w *waker) isDue(now ledger.Time) bool { return w.pending() && now.Sub(w.wokeAt) >= pollEvery }

// plan acts on the successes so far. It is repeated until done is called.
func (w *waker) plan(now ledger.Time) (u ledger.WakeUp) {
	w.wokeAt = now
	if w.recovered && now.Sub(w.wokeAllAt) >= wakeAllEvery {
		w.recovered = false
		w.wakingAll = true
		w.wokeAllAt = now
	}
	if w.wakingAll {
		u.AllUntil = w.wokeAllAt
	}
	if w.succeededAt > 0 {
		u.OnceAfter = w.seenUntil
		u.OnceUpTo = w.succeededAt
	}
	return u
}

func (w *waker) done(u ledger.WakeUp) {
	if u.AllUntil > 0 {
		w.wakingAll = false
	}
	if u.OnceUpTo == 0 {
		return
	}
	// A try that is still in flight is recorded later, under the time at which it began.
	w.seenUntil = u.OnceUpTo.Add(-w.longestTry)
	if w.succeededAt == u.OnceUpTo {
		w.succeededAt = 0
	}
}
