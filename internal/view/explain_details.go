package view

import (
	"context"
	"errors"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
)

// Response is the start of the body that the receiver answered an attempt with, redacted.
type Response struct {
	AttemptID int64  `db:"attempt_id" json:"attempt_id,string"`
	Body      string `db:"excerpt" json:"body"`
}

// ReplayTries is how passes have fared with replaying a delivery by themselves.
type ReplayTries struct {
	LastAt   ledger.Time `db:"last_at" json:"last_at"`
	LastCode int         `db:"last_code" json:"last_status_code"` // of the last failure; zero if there was no answer
	Refusals int         `db:"refusals" json:"refusals"`          // failures while the receiver was up
	Timeouts int         `db:"timeouts" json:"timeouts"`
}

// unlessNewTable lets explain go on for a user who can read only the previous release's tables.
func unlessNewTable(err error) error {
	if errors.Is(err, sqldb.ErrNewTable) {
		return nil
	}
	return err
}

func readResponses(ctx context.Context, l *ledger.Ledger, d ledger.Delivery) ([]Response, error) {
	responses, err := sqldb.All[Response](sqldb.Of(l).Read(ctx),
		`SELECT id AS attempt_id, response AS excerpt FROM hookmend_attempts WHERE delivery_id = ? AND response <> '' ORDER BY id`, d.ID)
	return responses, unlessNewTable(err)
}

// readReplayTries finds nothing for a settled delivery, whose row a pass may or may not have deleted yet.
func readReplayTries(ctx context.Context, l *ledger.Ledger, d ledger.Delivery) (ReplayTries, error) {
	if d.SettledAt > 0 {
		return ReplayTries{}, nil
	}
	tries, err := sqldb.First[ReplayTries](sqldb.Of(l).Read(ctx),
		`SELECT replayed_at AS last_at, replay_code AS last_code, replay_refusals AS refusals, replay_timeouts AS timeouts FROM hookmend_deliveries WHERE id = ?`, d.ID)
	return tries, unlessNewTable(err)
}

// readFacts asks the index, and else reads a payload that is not in it yet. It writes nothing.
func (s Selection) readFacts(ctx context.Context, guid, event string) (subject.Facts, error) {
	indexed, err := s.ledger.IndexEntries(ctx, []string{guid})
	if err != nil {
		return subject.Facts{}, err
	}
	if entry, found := indexed[guid]; found {
		return entry.Facts, nil
	}
	payload, err := s.heldPayload(ctx, guid)
	return subject.Of(event, payload), err
}
