package outbox

import (
	"context"
	"log/slog"
	"strconv"
	"time"

	"github.com/hookmend/hookmend/internal/base/answer"
	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/ledger"
)

// store is all that a dispatcher asks of the ledger. It runs one exchange at a time.
type store struct {
	Destination
	ledger *ledger.Ledger
	db     *sqldb.DB
	log    *slog.Logger

	// A claim goes on where the last one stopped, because PostgreSQL's index keeps finished rows until a vacuum.
	// Each poll starts over, to find rows that were committed late or whose claim has lapsed.
	afterID map[lane]int64
	// extraCandidates widens the next claim after one that had to pass over rows.
	extraCandidates              int
	sweptAt                      ledger.Time
	sweptSeries                  string
	needsNewFormat, raisedFormat bool
}

func newStore(l *ledger.Ledger, log *slog.Logger, d Destination) *store {
	return &store{Destination: d, ledger: l, db: sqldb.Of(l), log: log, afterID: map[lane]int64{}}
}

// exchange is one transaction of a dispatcher with the ledger, which records finished tries and claims more rows.
// Its steps are done in the order of these fields.
type exchange struct {
	finished []tryResult
	giveBack []claimedRow
	renew    []claimedRow
	wake     wakeUp
	// isPoll also looks for the rows that time or another process has made ready.
	isPoll bool
	// probe claims the oldest row, due or not, unless it was tried within probeInterval.
	probe         bool
	probeInterval time.Duration
	claim         claim
	// heldUntil is when the renewed and the new claims lapse.
	heldUntil ledger.Time
}

// claimedRow identifies a claim by its row and by when it lapses. The ledger's row is changed only while that claim stands.
type claimedRow struct {
	id    int64
	until ledger.Time
}

// exchangeResult is the result of an exchange.
type exchangeResult struct {
	destinationStatus
	jobs []*job
	// more says that another exchange may find rows at once.
	more bool
	// wokeAll is false if there were too many rows to wake in one exchange.
	wokeAll bool
}

// run does an exchange. If it fails, the same exchange can be tried again.
func (s *store) run(ctx context.Context, e exchange) (exchangeResult, error) {
	if err := s.raiseFormat(ctx); err != nil {
		return exchangeResult{}, err
	}
	if e.isPoll || len(e.giveBack) > 0 {
		clear(s.afterID)
	}
	if len(e.finished)+len(e.giveBack)+len(e.renew) == 0 && e.wake.isZero() {
		// An idle destination costs one read, and takes no lock.
		st, err := s.readIdleStatus(s.db.Read(ctx), ledger.Now())
		if err != nil || !s.hasWork(e, st, ledger.Now()) {
			return exchangeResult{destinationStatus: st.destinationStatus}, err
		}
	}
	var result exchangeResult
	err := s.write(ctx, func(q sqldb.Querier) (err error) {
		result, err = s.recordAndClaim(q, e, ledger.Now())
		return err
	})
	if err != nil {
		clear(s.afterID)
		return exchangeResult{}, err
	}
	s.loadSmallEvents(ctx, result.jobs)
	return result, nil
}

func (s *store) hasWork(e exchange, st idleStatus, now ledger.Time) bool {
	switch {
	case st.stopsSending(now):
		return false
	case e.isPoll && s.sweepIsDue(st.destinationStatus, now):
		return true
	case e.probe:
		return st.NextDue >= 0
	}
	return e.claim.limit > 0 && st.NextDue >= 0 && st.NextDue <= now
}

// recordAndClaim is the transaction of an exchange.
func (s *store) recordAndClaim(q sqldb.Querier, e exchange, now ledger.Time) (result exchangeResult, err error) {
	if err := s.record(q, e.finished, now); err != nil {
		return result, err
	}
	if err := moveClaims(q, e.giveBack, 0); err != nil {
		return result, err
	}
	if err := moveClaims(q, e.renew, e.heldUntil); err != nil {
		return result, err
	}
	result.wokeAll, err = s.wake(q, e.wake, now)
	if err != nil {
		return result, err
	}
	result.destinationStatus, err = s.readDestinationStatus(q, now)
	if err != nil || result.stopsSending(now) {
		return result, err
	}
	if e.isPoll {
		if err := s.findReadyRows(q, result.destinationStatus, now); err != nil {
			return result, err
		}
	}
	result.jobs, result.more, err = s.claimJobs(q, e, now)
	return result, err
}

func (s *store) findReadyRows(q sqldb.Querier, st destinationStatus, now ledger.Time) error {
	if s.sweepIsDue(st, now) {
		if err := s.sweepSeries(q, now); err != nil {
			return err
		}
	}
	return s.wakeDueRows(q, now)
}

// write runs a transaction. The replicas take turns at each destination, as all writers do on SQLite, so no claim races with another.
// Every query here has an index that gives its order. PostgreSQL is told to use it, because its statistics of a queue are always out of date.
func (s *store) write(ctx context.Context, change func(sqldb.Querier) error) error {
	takeTurn := s.db.OnPostgres(`
		SELECT pg_advisory_xact_lock(CAST(CAST(CAST('hookmend_outbox' AS regclass) AS oid) AS INTEGER), hashtext(?)),
			set_config('enable_seqscan', 'off', TRUE), set_config('enable_bitmapscan', 'off', TRUE),
			set_config('enable_sort', 'off', TRUE), set_config('jit', 'off', TRUE)`)
	return s.db.Write(ctx, func(q sqldb.Querier) error {
		if takeTurn != "" {
			if err := q.Exec(takeTurn, s.Name); err != nil {
				return err
			}
		}
		return change(q)
	})
}

// prepare is done once, before the first exchange. It reports whether it lifted a hold that another URL had asked for.
func (s *store) prepare(ctx context.Context) (liftedHold bool, err error) {
	s.needsNewFormat = s.OrderBySubject || s.SkipSuperseded
	if err := s.raiseFormat(ctx); err != nil {
		return false, err
	}
	if s.OrderBySubject {
		if err := s.labelTriedRows(ctx); err != nil {
			return false, err
		}
	}
	err = s.write(ctx, func(q sqldb.Querier) (err error) {
		liftedHold, err = s.adoptURL(q)
		return err
	})
	return liftedHold, err
}

func (s *store) raiseFormat(ctx context.Context) error {
	if s.raisedFormat || !s.needsNewFormat {
		return nil
	}
	err := s.db.RequireNewFormat(ctx, s.log, "a destination that orders or skips events")
	s.raisedFormat = err == nil
	return err
}

// wasUnavailable reports whether the latest try of the oldest unsent row found the destination unavailable.
func (s *store) wasUnavailable(ctx context.Context) (bool, error) {
	tries, err := sqldb.All[ledger.Try](s.db.Read(ctx), `
		SELECT code, duration_ms FROM hookmend_tries WHERE outbox_id = `+oldestUnsentID+` ORDER BY at + 0 DESC LIMIT 1`, s.Name, s.Name)
	if len(tries) == 0 {
		return false, err
	}
	latest := answer.Answer{Code: tries[0].Code, TimedOut: tries[0].Duration >= s.timeout().Milliseconds()}
	return answer.Classify(latest, nil) == answer.Unavailable, nil
}

// updateMany starts an UPDATE of many rows. An error ends the whole exchange anyway.
// Telling SQLite so saves it from copying each page to a temporary file, in order to undo this one statement.
func (s *store) updateMany() string {
	return `UPDATE ` + s.db.OnSQLite(`OR ROLLBACK `) + `hookmend_outbox`
}

// sqlList writes numbers as (1,2,3). Binding hundreds of values would cost more than running the statement.
func sqlList(numbers ...int64) string {
	list := []byte{'('}
	for i, number := range numbers {
		if i > 0 {
			list = append(list, ',')
		}
		list = strconv.AppendInt(list, number, 10)
	}
	return string(append(list, ')'))
}
