package outbox

import (
	"time"

	"github.com/hookmend/hookmend/internal/base/sqldb"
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

// wakeUp says which waiting rows to wake, by when their last try began.
type wakeUp struct {
	allUntil            ledger.Time
	onceAfter, onceUpTo ledger.Time // these only if they have had no early try in this wait
}

func (u wakeUp) isZero() bool { return u == wakeUp{} }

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
func (w *waker) plan(now ledger.Time) (u wakeUp) {
	w.wokeAt = now
	if w.recovered && now.Sub(w.wokeAllAt) >= wakeAllEvery {
		w.recovered = false
		w.wakingAll = true
		w.wokeAllAt = now
	}
	if w.wakingAll {
		u.allUntil = w.wokeAllAt
	}
	if w.succeededAt > 0 {
		u.onceAfter = w.seenUntil
		u.onceUpTo = w.succeededAt
	}
	return u
}

func (w *waker) done(u wakeUp) {
	if u.allUntil > 0 {
		w.wakingAll = false
	}
	if u.onceUpTo == 0 {
		return
	}
	// A try that is still in flight is recorded later, under the time at which it began.
	w.seenUntil = u.onceUpTo.Add(-w.longestTry)
	if w.succeededAt == u.onceUpTo {
		w.succeededAt = 0
	}
}

// failedBetween selects the waiting rows whose last try began in a range of time.
const failedBetween = `
	SELECT id FROM hookmend_outbox o
	WHERE ` + isUnsent + ` AND due_at > 1 AND NOT woken AND destination = ? AND tried_at > ? AND tried_at <= ? `

// wake reports false if there were too many rows for one exchange.
func (s *store) wake(q sqldb.Querier, u wakeUp, now ledger.Time) (complete bool, err error) {
	if u.allUntil > 0 {
		ids, err := sqldb.All[int64](q, failedBetween+`ORDER BY tried_at LIMIT ?`, s.Name, 0, u.allUntil, rowsPerStep)
		if err != nil {
			return false, err
		}
		if err := s.markWoken(q, ids); err != nil || len(ids) == rowsPerStep {
			return false, err
		}
	}
	if u.onceUpTo == 0 {
		return true, nil
	}
	return s.wakeOncePerWait(q, u, now)
}

// wakeOncePerWait keeps its count in the ledger, so the limit holds across restarts and replicas.
// It passes over rows whose latest try is not yet recorded.
func (s *store) wakeOncePerWait(q sqldb.Querier, u wakeUp, now ledger.Time) (complete bool, err error) {
	ids, err := sqldb.All[int64](q, failedBetween+`AND due_at > ? AND held_until <= ?
			AND early_try_for <> due_at
		ORDER BY tried_at LIMIT ?`, s.Name, u.onceAfter, u.onceUpTo, now, now, rowsPerStep)
	if len(ids) == 0 {
		return true, err
	}
	err = q.Exec(`UPDATE hookmend_outbox SET early_try_for = due_at WHERE id IN ` + sqlList(ids...))
	if err != nil {
		return false, err
	}
	if err := s.markWoken(q, ids); err != nil {
		return false, err
	}
	return len(ids) < rowsPerStep, nil
}

// wakeDueRows moves the rows whose wait is over to where claims look.
func (s *store) wakeDueRows(q sqldb.Querier, now ledger.Time) error {
	ids, err := sqldb.All[int64](q, `
		SELECT id FROM hookmend_outbox WHERE `+isUnsent+` AND destination = ? AND `+laneOf+` > ? AND `+laneOf+` <= ?
		ORDER BY `+laneOf+` LIMIT ?`, s.Name, wokenLane, now, rowsPerStep)
	if err != nil {
		return err
	}
	return s.markWoken(q, ids)
}

func (s *store) markWoken(q sqldb.Querier, ids []int64) error {
	if len(ids) == 0 {
		return nil
	}
	s.afterID[wokenLane] = 0
	return q.Exec(`UPDATE hookmend_outbox SET woken = TRUE WHERE id IN ` + sqlList(ids...))
}
