package ledger

import (
	"context"
	"maps"
	"slices"

	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// Alert is one kind of alert that holds for one subject.
type Alert struct {
	Subject   string `db:"subject"`
	Name      string `db:"name"` // the subject, for people
	Kind      string `db:"kind"`
	Incident  string `db:"incident"`  // shared by the alerts that were told in one message; empty until it is told
	Channels  string `db:"channels"`  // that were told, with spaces between
	Addresses string `db:"addresses"` // a digest of where each of those sends, with spaces between
	Cause     string `db:"cause"`
	StartedAt Time   `db:"started_at"`
	NewsAt    Time   `db:"news_at"` // of the newest thing that has been told
	Repeats   int    `db:"repeats"`
	SeenAt    Time   `db:"seen_at"`
	View      string `db:"seen_with"` // its owner: a named receiver, or the filter or scope of the run that last saw it
	Backlog   int    `db:"backlog"`   // what a hook that is down was owed when it was last seen so
	// SeenBeforeAt is the SeenAt before the last, for an alert about a run. The two show how often such runs come.
	SeenBeforeAt Time `db:"seen_before_at"`
}

const alertColumns = `subject, name, kind, incident, channels, addresses, cause, started_at, news_at, repeats, seen_at, seen_with, backlog, seen_before_at`

// ChangeAlerts lets decide replace the firing alerts, and commits them with the messages that tell of the change.
// Callers take turns, so two passes cannot both fire one alert.
func (l *Ledger) ChangeAlerts(ctx context.Context, decide func(firing []Alert) ([]Alert, []OutboxRow)) error {
	return l.db.Write(ctx, func(q sqldb.Querier) error {
		if err := q.Exec(`SELECT 1 FROM hookmend_receivers WHERE name = ''` + l.db.OnPostgres(` FOR UPDATE`)); err != nil {
			return err
		}
		before, err := sqldb.All[Alert](q, `SELECT `+alertColumns+` FROM hookmend_alerts ORDER BY kind, subject`)
		if err != nil {
			return err
		}
		after, messages := decide(slices.Clone(before))
		if err := writeAlerts(q, before, after); err != nil {
			return err
		}
		return enqueue(q, messages)
	})
}

// alertsPerInsert is small, because the SQLite driver's time to bind a statement grows with the square of its values.
const alertsPerInsert = 25

// alertKey is Alert.key in SQL. No kind has a space in it.
const alertKey = `kind || ' ' || subject`

func (a Alert) key() string { return a.Kind + " " + a.Subject }

// writeAlerts writes only what differs. In most rounds, that is the time at which each alert was last seen.
func writeAlerts(q sqldb.Querier, before, after []Alert) error {
	outdated := make(map[string]Alert, len(before))
	for _, a := range before {
		outdated[a.key()] = a
	}
	seenAgain := map[Time][]string{}
	var rewritten []Alert
	for _, a := range after {
		stored := outdated[a.key()]
		wasSeenAt := stored.SeenAt
		stored.SeenAt = a.SeenAt
		if stored != a {
			rewritten = append(rewritten, a)
			continue
		}
		delete(outdated, a.key())
		if wasSeenAt != a.SeenAt {
			seenAgain[a.SeenAt] = append(seenAgain[a.SeenAt], a.key())
		}
	}
	for batch := range slices.Chunk(slices.Collect(maps.Keys(outdated)), sqldb.BatchSize) {
		if err := q.Exec(`DELETE FROM hookmend_alerts WHERE `+alertKey+` IN (?)`, batch); err != nil {
			return err
		}
	}
	for at, keys := range seenAgain {
		for batch := range slices.Chunk(keys, sqldb.BatchSize) {
			if err := q.Exec(`UPDATE hookmend_alerts SET seen_at = ? WHERE `+alertKey+` IN (?)`, at, batch); err != nil {
				return err
			}
		}
	}
	return insertAlerts(q, rewritten)
}

func insertAlerts(q sqldb.Querier, alerts []Alert) error {
	for batch := range slices.Chunk(alerts, alertsPerInsert) {
		err := sqldb.Insert(q, `
			INSERT INTO hookmend_alerts (`+alertColumns+`)
			VALUES (:subject, :name, :kind, :incident, :channels, :addresses, :cause, :started_at, :news_at, :repeats, :seen_at, :seen_with, :backlog, :seen_before_at)`, batch)
		if err != nil {
			return err
		}
	}
	return nil
}
