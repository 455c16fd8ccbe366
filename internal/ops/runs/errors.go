package runs

import (
	"context"
	"errors"
	"strings"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/ledger"
)

// How much of a run's error is kept.
const (
	mostErrorLines   = 5
	longestErrorLine = 400
)

// Failure is why a receiver's last run failed.
type Failure struct {
	Receiver string      `db:"receiver"` // empty for the one that flags alone describe
	EndedAt  ledger.Time `db:"ended_at"`
	Message  string      `db:"message"` // redacted; it can have several lines
}

// RecordError keeps why a receiver's run failed. A nil cause removes the last one.
func RecordError(ctx context.Context, l *ledger.Ledger, receiverName string, endedAt ledger.Time, cause error) error {
	db := sqldb.Of(l)
	if cause == nil {
		return db.Exec(ctx, `DELETE FROM hookmend_run_errors WHERE receiver = ?`, receiverName)
	}
	lines := strings.Split(cause.Error(), "\n")
	lines = lines[:min(len(lines), mostErrorLines)]
	for i, line := range lines {
		lines[i] = text.Clip(text.Redact(line), longestErrorLine)
	}
	return db.Exec(ctx, `
		INSERT INTO hookmend_run_errors (receiver, ended_at, message) VALUES (?, ?, ?)
		ON CONFLICT (receiver) DO UPDATE SET ended_at = excluded.ended_at, message = excluded.message`,
		receiverName, endedAt, strings.Join(lines, "\n"))
}

// Failures returns what RecordError has kept, by receiver. A ledger that lacks the table has none.
func Failures(ctx context.Context, l *ledger.Ledger) (map[string]Failure, error) {
	rows, err := sqldb.All[Failure](sqldb.Of(l).Read(ctx), `SELECT receiver, ended_at, message FROM hookmend_run_errors`)
	if err != nil && !errors.Is(err, sqldb.ErrNewTable) {
		return nil, err
	}
	byReceiver := map[string]Failure{}
	for _, row := range rows {
		byReceiver[row.Receiver] = row
	}
	return byReceiver, nil
}
