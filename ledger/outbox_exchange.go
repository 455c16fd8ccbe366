package ledger

import (
	"cmp"
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// ClaimPeriod is how long a claim keeps other workers off an outbox row.
const ClaimPeriod = 25 * time.Second

// DestinationRules is what claiming a destination's rows depends on.
type DestinationRules struct {
	Name, URL  string
	Order      Order
	Superseded subject.WhenSuperseded
	// IsRetired is set if it takes no received events, so that its forwards are left over, as after a rename.
	// They are also judged by what its URL has taken under other names.
	IsRetired bool
	// CarriesAlerts makes a sent row delete the earlier dead letters of its series, which would arrive out of order if they were retried.
	CarriesAlerts bool
}

// Claimer is one relay's way to the outbox rows of one destination. It runs one exchange at a time.
type Claimer struct {
	rules DestinationRules
	db    *sqldb.DB
	// urlHash stands for the URL in the ledger, since a URL can hold a secret.
	urlHash string

	// A claim goes on where the last one stopped, because PostgreSQL's index keeps finished rows until a vacuum.
	// Each poll starts over, to find rows that were committed late or whose claim has lapsed.
	afterID map[lane]int64
	// extraCandidates widens the next claim after one that had to pass over rows.
	extraCandidates int
	sweptAt         Time
	sweptSeries     string
	// stoppedAt is when the destination was last seen to be paused or held.
	stoppedAt Time
}

// NewClaimer returns a Claimer, which needs no closing.
func (l *Ledger) NewClaimer(rules DestinationRules) *Claimer {
	return &Claimer{rules: rules, db: l.db, urlHash: HashOf(rules.URL), afterID: map[lane]int64{}}
}

// Exchange is one transaction of a relay with the ledger, which records finished tries and claims more rows.
// Its steps are done in the order of these fields.
type Exchange struct {
	Finished []Outcome // in the order in which they ended
	GiveBack []HeldRow
	Renew    []HeldRow
	Wake     WakeUp
	// IsPoll also looks for the rows that time or another process has made ready.
	IsPoll bool
	// Probe claims the oldest row, due or not, unless it was tried within ProbeInterval.
	Probe         bool
	ProbeInterval time.Duration
	Demand        Demand
	// HeldUntil is when the renewed and the new claims lapse.
	HeldUntil Time
}

// Outcome is a finished try.
type Outcome struct {
	// Row is the row as it should stand after the try. Its HeldUntil is the claim under which it was tried.
	Row     OutboxRow
	About   Mark // as it was claimed
	Try     Try
	EndedAt Time
	// IsFinal is set if the row is Sent because of a final answer, and not a 2xx.
	IsFinal bool
	// Answer is the start of a failure's body, as one redacted line.
	Answer string
	// Hold is the end of the wait that the destination asked for, or zero.
	Hold Time
}

func (o Outcome) isSuccess() bool { return o.Row.State == Sent && !o.IsFinal }

// HeldRow identifies a claim by its row and by when it lapses. The row is changed only while that claim stands.
type HeldRow struct {
	ID    int64
	Until Time
}

// Exchanged is the result of an exchange.
type Exchanged struct {
	Stop
	Rows []ClaimedRow
	// Withheld has the rows that were finished unsent, because the destination has taken a later event.
	Withheld []ClaimedRow
	// More says that another exchange may find rows at once.
	More bool
	// WokeAll is false if there were too many rows to wake in one exchange.
	WokeAll bool
}

// Stop says whether a whole destination is to be left alone.
type Stop struct {
	Paused    bool `db:"paused"`
	HeldUntil Time `db:"held_until"` // by Retry-After
}

// Holds reports a pause or a hold, during which not even a probe goes.
func (s Stop) Holds(now Time) bool { return s.Paused || s.HeldUntil > now }

// Exchange does an exchange. If it fails, the same one can be tried again. It reads the clock only once it has its turn.
func (c *Claimer) Exchange(ctx context.Context, e Exchange, clock func() Time) (result Exchanged, err error) {
	if e.IsPoll || len(e.GiveBack) > 0 {
		clear(c.afterID)
	}
	if len(e.Finished)+len(e.GiveBack)+len(e.Renew) == 0 && e.Wake.IsZero() {
		// An idle destination costs one read, and takes no lock.
		status, err := c.readIdleStatus(c.db.Read(ctx), clock())
		if status.Holds(clock()) {
			c.stoppedAt = clock()
		}
		if err != nil || !c.hasWork(e, status, clock()) {
			return Exchanged{Stop: status.Stop}, err
		}
	}
	err = c.write(ctx, func(q sqldb.Querier) (err error) {
		result, err = c.recordAndClaim(q, e, clock())
		return err
	})
	if err != nil {
		clear(c.afterID)
		return Exchanged{}, err
	}
	return result, nil
}

func (c *Claimer) hasWork(e Exchange, status queueStatus, now Time) bool {
	switch {
	case status.Holds(now):
		return false
	case e.IsPoll && c.sweepIsDue(status, now):
		return true
	case e.Probe:
		return status.NextDue >= 0
	}
	return e.Demand.Rows > 0 && status.NextDue >= 0 && status.NextDue <= now
}

// recordAndClaim is the transaction of an exchange.
func (c *Claimer) recordAndClaim(q sqldb.Querier, e Exchange, now Time) (result Exchanged, err error) {
	if err := c.recordHealth(q, e.Finished); err != nil {
		return result, err
	}
	if err := c.recordTries(q, e.Finished, now); err != nil {
		return result, err
	}
	if err := moveClaims(q, e.GiveBack, 0); err != nil {
		return result, err
	}
	if err := moveClaims(q, e.Renew, e.HeldUntil); err != nil {
		return result, err
	}
	result.WokeAll, err = c.wake(q, e.Wake, now)
	if err != nil {
		return result, err
	}
	status, err := c.readStatus(q, now)
	result.Stop = status.Stop
	if err != nil || status.Holds(now) {
		return result, err
	}
	if e.IsPoll {
		if err := c.sweepSeries(q, status, now); err != nil {
			return result, err
		}
		if err := c.wakeDueRows(q, now); err != nil {
			return result, err
		}
	}
	claimed, more, err := c.claimRows(q, e, now)
	if err == nil {
		result.Rows, result.Withheld, err = c.withholdStale(q, claimed, now)
	}
	result.More = more || len(result.Rows) < len(claimed)
	return result, err
}

// write runs a transaction. The replicas take turns at each destination, as all writers do on SQLite, so no claim races with another.
// Every query here has an index that gives its order. PostgreSQL is told to use it, because its statistics of a queue are always out of date.
func (c *Claimer) write(ctx context.Context, change func(sqldb.Querier) error) error {
	takeTurn := c.db.OnPostgres(`
		SELECT pg_advisory_xact_lock(CAST(CAST(CAST('hookmend_outbox' AS regclass) AS oid) AS INTEGER), hashtext(?)),
			set_config('enable_seqscan', 'off', TRUE), set_config('enable_bitmapscan', 'off', TRUE),
			set_config('enable_sort', 'off', TRUE), set_config('jit', 'off', TRUE)`)
	return c.db.Write(ctx, func(q sqldb.Querier) error {
		if takeTurn != "" {
			if err := q.Exec(takeTurn, c.rules.Name); err != nil {
				return err
			}
		}
		return change(q)
	})
}

// Prepare is done once, before the first exchange. It reports whether it lifted a hold that another URL had asked for.
func (c *Claimer) Prepare(ctx context.Context) (liftedHold bool, err error) {
	for _, state := range []OutboxState{Unsent, Dead} {
		if err := c.labelOldRows(ctx, state); err != nil {
			return false, err
		}
	}
	err = c.write(ctx, func(q sqldb.Querier) (err error) {
		liftedHold, err = c.adoptURL(q)
		return err
	})
	return liftedHold, err
}

// LastTryOfOldest returns the latest try of the oldest unsent row, or the zero Try.
func (c *Claimer) LastTryOfOldest(ctx context.Context) (Try, error) {
	// The + 0 keeps both planners off the index of all tries by time.
	return sqldb.First[Try](c.db.Read(ctx), `
		SELECT outbox_id, code, duration_ms FROM hookmend_tries WHERE outbox_id = `+oldestUnsentID+` ORDER BY at + 0 DESC LIMIT 1`,
		c.rules.Name, c.rules.Name)
}

// queueStatus is what the ledger says about a destination's rows as a whole.
type queueStatus struct {
	Stop
	HasParked bool `db:"has_parked"`
	// NextDue is the lowest lane of the rows that are not parked, or -1 if there are none. Only readIdleStatus sets it.
	NextDue Time `db:"next_due"`
}

// selectQueueStatus ignores a hold that another URL asked for, as happens during a rolling update.
const selectQueueStatus = `
	SELECT EXISTS (SELECT 1 FROM hookmend_destinations WHERE name = ? AND paused_at > 0) AS paused,
		COALESCE((SELECT held_until FROM hookmend_destinations WHERE name = ? AND held_until > ? AND url_hash IN ('', ?)), 0) AS held_until,
		(` + selectLanes + ` < 0 ORDER BY ` + laneOf + ` DESC LIMIT 1) IS NOT NULL AS has_parked`

func (c *Claimer) readStatus(q sqldb.Querier, now Time) (queueStatus, error) {
	name := c.rules.Name
	return sqldb.First[queueStatus](q, selectQueueStatus, name, name, now, c.urlHash, name)
}

// readIdleStatus also tells a relay with nothing to record whether any row is ready.
// A busy one does not ask, because PostgreSQL would walk past every row that was sent since its last vacuum.
func (c *Claimer) readIdleStatus(q sqldb.Querier, now Time) (queueStatus, error) {
	name := c.rules.Name
	return sqldb.First[queueStatus](q, selectQueueStatus+`, COALESCE((`+selectLanes+` >= 0 ORDER BY `+laneOf+` LIMIT 1), -1) AS next_due`,
		name, name, now, c.urlHash, name, name)
}

// recordTries stores every try. A row that got through is finished, even if another replica has claimed it since.
// A failure changes its row only while the claim under which it was tried still stands.
func (c *Claimer) recordTries(q sqldb.Querier, finished []Outcome, now Time) (err error) {
	var sent, ordered, endedEvents []int64
	var successes []string
	var arrivals []Mark
	var pullRequests []int64
	for _, o := range finished {
		if o.Row.Series != "" {
			ordered = append(ordered, o.Row.ID)
		}
		if o.Row.ReceiptID > 0 && o.Row.State != Unsent {
			endedEvents = append(endedEvents, o.Row.ReceiptID)
		}
		if o.isSuccess() {
			sent = append(sent, o.Row.ID)
			if o.About.Subject != "" {
				arrivals = append(arrivals, o.About)
			}
			if o.About.Event == "pull_request" {
				pullRequests = append(pullRequests, o.Row.ID)
			}
			successes = append(successes, numberList(o.Row.ID, int64(o.Try.At), int64(o.Try.Code), o.Try.Duration))
			err = cmp.Or(c.dropEarlierDeadLetters(q, o.Row), c.noteIfCatchUp(q, o.Row))
		} else {
			err = c.recordFailure(q, o, now)
		}
		if err != nil {
			return err
		}
	}
	if err := noteLateForwards(q, pullRequests); err != nil {
		return err
	}
	if len(sent) > 0 {
		if err := q.Exec(updateManyRows(q)+` SET state = 'sent', tried_at = ? WHERE id IN `+numberList(sent...), now); err != nil {
			return err
		}
		err := q.Exec(insertTries+`SELECT column1, ?, column2, column3, column4, '' FROM (VALUES `+strings.Join(successes, ",")+`) AS tries`, c.rules.Name)
		if err != nil {
			return err
		}
	}
	if err := moveMarks(q, c.recipient(), arrivals); err != nil {
		return err
	}
	for _, o := range finished {
		if o.Row.State == Sent && o.Row.isOrderedResend() {
			if err := c.followWithNewest(q, o); err != nil {
				return err
			}
		}
	}
	if err := rejudgeForwards(q, endedEvents); err != nil {
		return err
	}
	return c.passTurns(q, ordered, now)
}

const insertTries = `INSERT INTO hookmend_tries (outbox_id, destination, at, code, duration_ms, error) `

// recordFailure stores a try without a 2xx, and binds every replica to any wait that the destination asked for.
func (c *Claimer) recordFailure(q sqldb.Querier, o Outcome, now Time) error {
	err := q.Exec(insertTries+`VALUES (?, ?, ?, ?, ?, ?)`, o.Row.ID, c.rules.Name, o.Try.At, o.Try.Code, o.Try.Duration, o.Try.Error)
	if err != nil {
		return err
	}
	if o.IsFinal {
		return skipRows(q, Skip{OutboxID: o.Row.ID, Reason: SkipFinal, Code: o.Try.Code, At: now})
	}
	// The || '' matches no index, so that both planners use the primary key.
	err = q.Exec(`
		UPDATE hookmend_outbox SET state = ?, step = ?, due_at = ?, held_until = 0, tried_at = ?, woken = FALSE
		WHERE id = ? AND state || '' = 'unsent' AND held_until = ?`, o.Row.State, o.Row.Step, o.Row.DueAt, o.Try.At, o.Row.ID, o.Row.HeldUntil)
	if err != nil || o.Hold == 0 {
		return err
	}
	if _, err := c.adoptURL(q); err != nil {
		return err
	}
	return q.Exec(`UPDATE hookmend_destinations SET held_until = ? WHERE name = ? AND held_until < ?`, o.Hold, c.rules.Name, o.Hold)
}

// dropEarlierDeadLetters deletes the dead letters that come before a sent alert in its incident.
func (c *Claimer) dropEarlierDeadLetters(q sqldb.Querier, sent OutboxRow) error {
	if !c.rules.CarriesAlerts || sent.Series == "" {
		return nil
	}
	// The + 0 keeps both planners from walking the primary key.
	ids, err := sqldb.All[int64](q, `
		DELETE FROM hookmend_outbox WHERE state = 'dead' AND destination = ? AND id + 0 < ? AND series = ? RETURNING id`,
		c.rules.Name, sent.ID, sent.Series)
	if len(ids) == 0 {
		return err
	}
	return q.Exec(`DELETE FROM hookmend_tries WHERE outbox_id IN ` + numberList(ids...))
}

// updateManyRows starts an UPDATE of many rows. An error ends the whole exchange anyway.
// Telling SQLite so saves it from copying each page in order to undo this one statement.
func updateManyRows(q sqldb.Querier) string {
	return `UPDATE ` + q.OnSQLite(`OR ROLLBACK `) + `hookmend_outbox`
}

// numberList writes numbers as (1,2,3). Binding hundreds of values would cost more than running the statement.
func numberList(numbers ...int64) string {
	list := []byte{'('}
	for i, number := range numbers {
		if i > 0 {
			list = append(list, ',')
		}
		list = strconv.AppendInt(list, number, 10)
	}
	return string(append(list, ')'))
}
