package ledger

import (
	"context"
	"time"

	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// Destination is how one destination is doing. A zero time means never, or not now.
type Destination struct {
	Name        string `db:"name"`
	PausedSince Time   `db:"paused_at"`
	// HeldUntil is the end of a wait that the destination asked for with Retry-After. It is zero once that has passed.
	HeldUntil Time `db:"held_until"`
	// FreeSince is when the latest pause or hold ended, or a serve started with this destination.
	FreeSince Time `db:"free_since"`
	// LastSuccess is the time of the latest 2xx.
	LastSuccess Time `db:"succeeded_at"`
	// FailingSince is the first failure since anything got through. A final answer counts as getting through.
	FailingSince Time `db:"failing_since"`
	// The latest failure stays after a success.
	LastErrorAt Time   `db:"failed_at"`
	LastError   string `db:"error"`
	// LastAnswer is the start of that failure's body, as one redacted line.
	LastAnswer string `db:"answer"`
	// DownAfter and the encoded Filter are as serve was last told. They are zero if no serve has had the destination.
	DownAfter time.Duration `db:"down_after"`
	Filter    string        `db:"event_filter"`
}

// Destinations returns, by name, every destination that has been relayed to, paused, held or given to serve.
func (l *Ledger) Destinations(ctx context.Context, now Time) ([]Destination, error) {
	return sqldb.All[Destination](l.db.Read(ctx), `
		SELECT name, CASE WHEN held_until > ? THEN held_until ELSE 0 END AS held_until,
			CASE WHEN held_until > resumed_at THEN held_until ELSE resumed_at END AS free_since,
			paused_at, succeeded_at, failing_since, failed_at, error, answer, down_after_ms * 1000000 AS down_after, event_filter
		FROM hookmend_destinations ORDER BY name`, now)
}

// Pause stops every replica from sending to a destination, within a second. It reports false if that was paused already.
func (l *Ledger) Pause(ctx context.Context, name string, now Time) (changed bool, err error) {
	paused, err := l.db.Single(ctx).Count(`
		INSERT INTO hookmend_destinations AS d (name, paused_at) VALUES (?, ?)
		ON CONFLICT (name) DO UPDATE SET paused_at = excluded.paused_at WHERE d.paused_at = 0`, name, now)
	return paused > 0, err
}

// Resumed says what Resume found to lift.
type Resumed struct{ WasPaused, WasHeld bool }

// Resume lifts a destination's pause and its Retry-After hold. Every replica sends again within a second.
func (l *Ledger) Resume(ctx context.Context, name string, now Time) (resumed Resumed, err error) {
	err = l.db.Write(ctx, func(q sqldb.Querier) error {
		pauses, err := q.Count(`UPDATE hookmend_destinations SET paused_at = 0, resumed_at = ? WHERE name = ? AND paused_at > 0`, now, name)
		if err != nil {
			return err
		}
		holds, err := q.Count(`UPDATE hookmend_destinations SET held_until = 0, resumed_at = ? WHERE name = ? AND held_until > ?`, now, name, now)
		resumed = Resumed{WasPaused: pauses > 0, WasHeld: holds > 0}
		return err
	})
	return resumed, err
}

// DefaultDownAfter is how long a destination may fail before it counts as down. A deployment can pass in that time.
const DefaultDownAfter = 30 * time.Minute

// SaveDownAfter records a destination's down-after, for every replica and command, and that a serve is starting with it.
func (l *Ledger) SaveDownAfter(ctx context.Context, name string, downAfter time.Duration) error {
	return l.db.Single(ctx).Exec(`
		INSERT INTO hookmend_destinations (name, down_after_ms, resumed_at) VALUES (?, ?, ?)
		ON CONFLICT (name) DO UPDATE SET down_after_ms = excluded.down_after_ms, resumed_at = excluded.resumed_at`,
		name, max(downAfter.Milliseconds(), 1), Now())
}

// DestinationRows is what a destination's outbox rows show of how it is doing.
type DestinationRows struct {
	// FirstDue is when the first unsent row may go. It leaves out those that wait for their turn in a series.
	FirstDue Time `db:"first_due"`
	// ClaimedUntil is when the claim on that row ends, if it has one.
	ClaimedUntil Time `db:"claimed_until"`
	// HasRetries is true if an unsent row has failed.
	HasRetries bool `db:"has_retries"`
	// LastFinalAt is the time of the latest final answer.
	LastFinalAt Time `db:"-"`
}

// DestinationRows looks at a destination's unsent rows, and at the final answers that it gave after a time.
func (l *Ledger) DestinationRows(ctx context.Context, name string, after Time) (DestinationRows, error) {
	q := l.db.Read(ctx)
	rows, err := sqldb.First[DestinationRows](q, `
		SELECT COALESCE((`+selectLanes+` >= 0 ORDER BY `+laneOf+` LIMIT 1), 0) AS first_due,
			COALESCE((SELECT held_until FROM hookmend_outbox WHERE `+isUnsent+` AND destination = ? AND `+laneOf+` >= 0
				ORDER BY `+laneOf+`, id + 0 LIMIT 1), 0) AS claimed_until,
			(`+selectLanes+` > 0 ORDER BY `+laneOf+` LIMIT 1) IS NOT NULL AS has_retries`, name, name, name)
	if err != nil {
		return DestinationRows{}, err
	}
	rows.LastFinalAt, err = sqldb.First[Time](q, `
		SELECT skipped_at FROM hookmend_outbox WHERE skipped_at > 0 AND skipped_at > ? AND skip_reason = ? AND destination = ?
		ORDER BY skipped_at DESC LIMIT 1`, after, SkipFinal, name)
	return rows, err
}

// SaveDestinationFilter leaves a destination's encoded filter in the ledger, for a resend that lacks the configuration file.
func (l *Ledger) SaveDestinationFilter(ctx context.Context, name, filter string) error {
	return l.db.Single(ctx).Exec(`
		INSERT INTO hookmend_destinations (name, event_filter) VALUES (?, ?)
		ON CONFLICT (name) DO UPDATE SET event_filter = excluded.event_filter`, name, filter)
}

// RecordedDestinationFilters returns what SaveDestinationFilter has left, by destination.
func (l *Ledger) RecordedDestinationFilters(ctx context.Context) (map[string]string, error) {
	return l.destinationFiltersSince(ctx, 0)
}

// ServedDestinationFilters is RecordedDestinationFilters for the destinations of the serve that started last.
func (l *Ledger) ServedDestinationFilters(ctx context.Context) (map[string]string, error) {
	inbox, err := l.Inbox(ctx)
	if err != nil {
		return nil, err
	}
	return l.destinationFiltersSince(ctx, inbox.LastStartedAt)
}

func (l *Ledger) destinationFiltersSince(ctx context.Context, since Time) (map[string]string, error) {
	destinations, err := l.Destinations(ctx, 0)
	filters := map[string]string{}
	for _, d := range destinations {
		if d.Filter != "" && d.FreeSince >= since { // each start of a serve moves that for its own destinations
			filters[d.Name] = d.Filter
		}
	}
	return filters, err
}

// adoptURL notes the destination's URL, and lifts a hold that another URL asked for.
func (c *Claimer) adoptURL(q sqldb.Querier) (liftedHold bool, err error) {
	previous, err := sqldb.First[string](q, `SELECT url_hash FROM hookmend_destinations WHERE name = ?`, c.rules.Name)
	if err != nil || previous == c.urlHash {
		return false, err
	}
	err = q.Exec(`
		INSERT INTO hookmend_destinations (name, url_hash) VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET url_hash = excluded.url_hash`,
		c.rules.Name, c.urlHash)
	if err != nil || previous == "" {
		return false, err
	}
	lifted, err := q.Count(`UPDATE hookmend_destinations SET held_until = 0 WHERE name = ? AND held_until > 0`, c.rules.Name)
	return lifted > 0, err
}

// recordHealth keeps what Destinations shows of the latest tries.
func (c *Claimer) recordHealth(q sqldb.Querier, finished []Outcome) error {
	if len(finished) == 0 {
		return nil
	}
	var d Destination
	gotThrough := false
	for _, o := range finished {
		if o.isSuccess() {
			d.LastSuccess = o.EndedAt
		}
		if o.Row.State == Sent {
			gotThrough = true
			d.FailingSince = 0
			continue
		}
		d.FailingSince = Earliest(d.FailingSince, o.EndedAt)
		d.LastErrorAt = o.EndedAt
		d.LastError = o.Try.Error
		d.LastAnswer = o.Answer
	}
	return q.Exec(`
		INSERT INTO hookmend_destinations AS d (name, succeeded_at, failing_since, failed_at, error, answer) VALUES (?, ?, ?, ?, ?, ?)
		ON CONFLICT (name) DO UPDATE SET
			succeeded_at = CASE WHEN excluded.succeeded_at > d.succeeded_at THEN excluded.succeeded_at ELSE d.succeeded_at END,
			failing_since = CASE WHEN ? OR d.failing_since = 0 THEN excluded.failing_since ELSE d.failing_since END,
			failed_at = CASE WHEN excluded.failed_at > 0 THEN excluded.failed_at ELSE d.failed_at END,
			error = CASE WHEN excluded.failed_at > 0 THEN excluded.error ELSE d.error END,
			answer = CASE WHEN excluded.failed_at > 0 THEN excluded.answer ELSE d.answer END`,
		c.rules.Name, d.LastSuccess, d.FailingSince, d.LastErrorAt, d.LastError, d.LastAnswer, gotThrough)
}
