package ledger

import (
	"context"
	"slices"
)

// Alert is one kind of alert that holds for one subject.
type Alert struct {
	Subject   string `db:"subject"`
	Name      string `db:"name"` // the subject, for people
	Kind      string `db:"kind"`
	Incident  string `db:"incident"` // shared by the alerts that were told in one message; empty until it is told
	Channels  string `db:"channels"` // that were told, with spaces between
	Cause     string `db:"cause"`
	StartedAt Time   `db:"started_at"`
	NewsAt    Time   `db:"news_at"` // of the newest thing that has been told
	Repeats   int    `db:"repeats"`
	SeenAt    Time   `db:"seen_at"`
	View      string `db:"seen_with"` // the filter or scope through which it was last seen
}

// ChangeAlerts lets decide replace the firing alerts, and commits them with the messages that tell of the change.
// Callers take turns, so two passes cannot both fire one alert.
func (l *Ledger) ChangeAlerts(ctx context.Context, decide func(firing []Alert) ([]Alert, []OutboxRow)) error {
	return l.write(ctx, func(q querier) error {
		if err := q.exec(`SELECT 1 FROM hookmend_runs` + l.onPostgres(` FOR UPDATE`)); err != nil {
			return err
		}
		before, err := all[Alert](q, `SELECT * FROM hookmend_alerts ORDER BY kind, subject`)
		if err != nil {
			return err
		}
		after, messages := decide(slices.Clone(before))
		if !slices.Equal(before, after) {
			if err := replaceAlerts(q, after); err != nil {
				return err
			}
		}
		return enqueue(q, messages)
	})
}

func replaceAlerts(q querier, alerts []Alert) error {
	if err := q.exec(`DELETE FROM hookmend_alerts`); err != nil {
		return err
	}
	for batch := range slices.Chunk(alerts, batchSize) {
		err := insert(q, `
			INSERT INTO hookmend_alerts (subject, name, kind, incident, channels, cause, started_at, news_at, repeats, seen_at, seen_with)
			VALUES (:subject, :name, :kind, :incident, :channels, :cause, :started_at, :news_at, :repeats, :seen_at, :seen_with)`, batch)
		if err != nil {
			return err
		}
	}
	return nil
}
