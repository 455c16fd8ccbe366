package outbox

import (
	"strings"

	"github.com/hookmend/hookmend/internal/base/answer"
	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/ledger"
)

// valuesPerStatement is small, because the SQLite driver's time to bind a statement grows with the square of its values.
const valuesPerStatement = 100

// record stores every try. A row that got through is finished, even if another replica has claimed it since.
// A failure changes its row only while the claim under which it was tried still stands.
func (s *store) record(q sqldb.Querier, finished []tryResult, now ledger.Time) error {
	if len(finished) == 0 {
		return nil
	}
	if err := s.recordHealth(q, finished); err != nil {
		return err
	}
	var sent, inSeries []int64
	for _, f := range finished {
		if f.gotThrough() {
			sent = append(sent, f.row.ID)
		}
		if f.row.Series != "" {
			inSeries = append(inSeries, f.row.ID)
		}
		if err := s.recordOneTry(q, f, now); err != nil {
			return err
		}
	}
	if err := s.markSent(q, sent, now); err != nil {
		return err
	}
	if err := s.recordSuccessfulTries(q, finished); err != nil {
		return err
	}
	return s.passTurns(q, inSeries)
}

// recordOneTry makes the writes that cannot be batched with those of other tries. A plain success needs none.
func (s *store) recordOneTry(q sqldb.Querier, f tryResult, now ledger.Time) error {
	if f.kind == answer.Taken {
		if s.CarriesAlerts && f.row.Series != "" {
			return dropEarlierDeadLetters(q, f.row)
		}
		return nil
	}
	err := q.Exec(`INSERT INTO hookmend_tries (outbox_id, destination, at, code, duration_ms, error) VALUES (?, ?, ?, ?, ?, ?)`,
		f.row.ID, s.Name, f.began, f.result.Code, f.result.Took.Milliseconds(), f.result.Err.Error())
	if err != nil {
		return err
	}
	if f.gotThrough() {
		return ledger.RecordSkips(q, ledger.Skip{OutboxID: f.row.ID, Reason: ledger.SkipFinal, Code: f.result.Code, At: now})
	}
	err = q.Exec(`
		UPDATE hookmend_outbox SET state = ?, step = ?, due_at = ?, held_until = 0, tried_at = ?, woken = FALSE
		WHERE id = ? AND `+stillUnsent+` AND held_until = ?`, f.after.state, f.after.step, f.after.dueAt, f.began, f.row.ID, f.heldUntil)
	if err != nil || f.hold() == 0 {
		return err
	}
	return s.extendHold(q, ledger.At(f.finishedAt.Add(f.hold())))
}

func (s *store) recordSuccessfulTries(q sqldb.Querier, finished []tryResult) error {
	var tries []string
	for _, f := range finished {
		if f.kind == answer.Taken {
			tries = append(tries, sqlList(f.row.ID, int64(f.began), int64(f.result.Code), f.result.Took.Milliseconds()))
		}
	}
	if len(tries) == 0 {
		return nil
	}
	return q.Exec(`
		INSERT INTO hookmend_tries (outbox_id, destination, at, code, duration_ms, error)
		SELECT column1, ?, column2, column3, column4, '' FROM (VALUES `+strings.Join(tries, ",")+`) AS tries`, s.Name)
}

func (s *store) markSent(q sqldb.Querier, ids []int64, now ledger.Time) error {
	if len(ids) == 0 {
		return nil
	}
	return q.Exec(s.updateMany()+` SET state = 'sent', tried_at = ? WHERE id IN `+sqlList(ids...), now)
}

// dropEarlierDeadLetters deletes the dead letters that come before a sent alert in its incident.
// If someone retried them, they would arrive out of order.
func dropEarlierDeadLetters(q sqldb.Querier, row ledger.OutboxRow) error {
	ids, err := sqldb.All[int64](q, `
		DELETE FROM hookmend_outbox WHERE state = 'dead' AND destination = ? AND id + 0 < ? AND series = ? RETURNING id`,
		row.Destination, row.ID, row.Series)
	if len(ids) == 0 {
		return err
	}
	return q.Exec(`DELETE FROM hookmend_tries WHERE outbox_id IN ` + sqlList(ids...))
}
