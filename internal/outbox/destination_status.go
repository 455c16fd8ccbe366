package outbox

import (
	"crypto/sha256"
	"fmt"

	"github.com/hookmend/hookmend/internal/base/answer"
	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/ledger"
)

// destinationStatus is what the ledger says about a destination as a whole.
type destinationStatus struct {
	Paused    bool        `db:"paused"`
	HeldUntil ledger.Time `db:"held_until"` // by Retry-After
	HasParked bool        `db:"has_parked"`
}

// idleStatus also tells a dispatcher with nothing to record whether any row is ready.
// A busy one does not ask, because PostgreSQL would walk past every row that was sent since its last vacuum.
type idleStatus struct {
	destinationStatus
	// NextDue is the lowest lane of the rows that are not parked, or -1 if there are none.
	NextDue ledger.Time `db:"next_due"`
}

func (st destinationStatus) stopsSending(now ledger.Time) bool {
	return st.Paused || st.HeldUntil > now
}

// selectDestinationStatus ignores a hold that another URL asked for, as happens during a rolling update.
const selectDestinationStatus = `
	SELECT EXISTS (SELECT 1 FROM hookmend_destinations WHERE name = ? AND paused_at > 0) AS paused,
		COALESCE((SELECT held_until FROM hookmend_destinations WHERE name = ? AND held_until > ? AND url_hash IN ('', ?)), 0) AS held_until,
		(SELECT ` + laneOf + ` FROM hookmend_outbox WHERE ` + isUnsent + ` AND destination = ? AND ` + laneOf + ` < 0
			ORDER BY ` + laneOf + ` DESC LIMIT 1) IS NOT NULL AS has_parked`

func (s *store) readDestinationStatus(q sqldb.Querier, now ledger.Time) (destinationStatus, error) {
	return sqldb.First[destinationStatus](q, selectDestinationStatus, s.Name, s.Name, now, s.urlHash(), s.Name)
}

func (s *store) readIdleStatus(q sqldb.Querier, now ledger.Time) (idleStatus, error) {
	return sqldb.First[idleStatus](q, selectDestinationStatus+`,
		COALESCE((SELECT `+laneOf+` FROM hookmend_outbox WHERE `+isUnsent+` AND destination = ? AND `+laneOf+` >= 0
			ORDER BY `+laneOf+` LIMIT 1), -1) AS next_due`,
		s.Name, s.Name, now, s.urlHash(), s.Name, s.Name)
}

// urlHash stands for the URL in the ledger, since a URL can hold a secret.
func (d Destination) urlHash() string { return fmt.Sprintf("%x", sha256.Sum256([]byte(d.URL))) }

// adoptURL notes the destination's URL, and lifts a hold that another URL asked for.
func (s *store) adoptURL(q sqldb.Querier) (liftedHold bool, err error) {
	previous, err := sqldb.First[string](q, `SELECT url_hash FROM hookmend_destinations WHERE name = ?`, s.Name)
	if err != nil || previous == s.urlHash() {
		return false, err
	}
	err = q.Exec(`
		INSERT INTO hookmend_destinations (name, url_hash) VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET url_hash = excluded.url_hash`,
		s.Name, s.urlHash())
	if err != nil || previous == "" {
		return false, err
	}
	lifted, err := q.Count(`UPDATE hookmend_destinations SET held_until = 0 WHERE name = ? AND held_until > 0`, s.Name)
	return lifted > 0, err
}

// extendHold binds every replica to a wait that the destination asked for.
func (s *store) extendHold(q sqldb.Querier, until ledger.Time) error {
	if _, err := s.adoptURL(q); err != nil {
		return err
	}
	return q.Exec(`UPDATE hookmend_destinations SET held_until = ? WHERE name = ? AND held_until < ?`, until, s.Name, until)
}

// recordHealth keeps what state.Read shows. The tries come in the order in which they finished.
func (s *store) recordHealth(q sqldb.Querier, finished []tryResult) error {
	var (
		succeededAt, failingSince, failedAt ledger.Time
		gotThrough                          bool
		failure, excerpt                    string
	)
	for _, f := range finished {
		at := ledger.At(f.finishedAt)
		if f.kind == answer.Taken {
			succeededAt = at
		}
		if f.gotThrough() {
			gotThrough = true
			failingSince = 0
			continue
		}
		failingSince = ledger.Earliest(failingSince, at)
		failedAt = at
		failure = f.result.Err.Error()
		excerpt = f.result.Excerpt
	}
	return q.Exec(`
		INSERT INTO hookmend_destinations AS d (name, succeeded_at, failing_since, failed_at, error, answer) VALUES (?, ?, ?, ?, ?, ?)
		ON CONFLICT (name) DO UPDATE SET
			succeeded_at = CASE WHEN excluded.succeeded_at > d.succeeded_at THEN excluded.succeeded_at ELSE d.succeeded_at END,
			failing_since = CASE WHEN ? OR d.failing_since = 0 THEN excluded.failing_since ELSE d.failing_since END,
			failed_at = CASE WHEN excluded.failed_at > 0 THEN excluded.failed_at ELSE d.failed_at END,
			error = CASE WHEN excluded.failed_at > 0 THEN excluded.error ELSE d.error END,
			answer = CASE WHEN excluded.failed_at > 0 THEN excluded.answer ELSE d.answer END`,
		s.Name, succeededAt, failingSince, failedAt, failure, excerpt, gotThrough)
}
