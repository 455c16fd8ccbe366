package outbox

import (
	"time"

	"github.com/hookmend/hookmend/ledger"
)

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
