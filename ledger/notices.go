package ledger

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// noticeEvery is the least time between two notices about one hook or destination. What is withheld meanwhile waits for the next.
const noticeEvery = time.Hour

// RecentlyAnnounced returns the hooks and destinations about which it is too soon for another notice.
func (l *Ledger) RecentlyAnnounced(ctx context.Context, now Time) (map[Recipient]bool, error) {
	recipients, err := sqldb.All[Recipient](l.db.Read(ctx), `SELECT recipient FROM hookmend_notices WHERE at > ? AND at < ?`,
		now.Add(-noticeEvery), now.Add(noticeEvery))
	isRecent := map[Recipient]bool{}
	for _, recipient := range recipients {
		isRecent[recipient] = true
	}
	return isRecent, err
}

var errAnnouncedMeanwhile = errors.New("another process has sent that notice")

// Announce queues the messages of a notice, and records that they tell of these events.
// It does nothing if another process has just sent a notice about any of their hooks or destinations.
func (l *Ledger) Announce(ctx context.Context, events []StaleEvent, messages []OutboxRow, now Time) error {
	var (
		recipients           []Recipient
		deliveries, forwards []int64
		facts                []string
	)
	for _, e := range events {
		recipients = append(recipients, e.Recipient())
		switch {
		case e.HookID == 0:
			forwards = append(forwards, e.RowID)
		case e.RowID == 0:
			facts = append(facts, e.GUID)
		default:
			deliveries = append(deliveries, e.RowID)
		}
	}
	slices.Sort(recipients)
	err := l.db.Write(ctx, func(q sqldb.Querier) error {
		if err := takeTurnsAtNotices(q, slices.Compact(recipients), now); err != nil {
			return err
		}
		for batch := range slices.Chunk(slices.Sorted(slices.Values(deliveries)), sqldb.BatchSize) {
			if err := lockDeliveries(q, `id IN (?)`, batch); err != nil {
				return err
			}
		}
		return errors.Join(
			setAnnounced(q, `hookmend_deliveries`, `id`, deliveries),
			setAnnounced(q, `hookmend_outbox`, `id`, forwards),
			setAnnounced(q, `hookmend_facts`, `guid`, facts),
			enqueue(q, messages))
	})
	if errors.Is(err, errAnnouncedMeanwhile) {
		return nil
	}
	return err
}

func takeTurnsAtNotices(q sqldb.Querier, recipients []Recipient, now Time) error {
	// A time that is far ahead came from a wrong clock, and must not silence the notices until then.
	if err := q.Exec(`DELETE FROM hookmend_notices WHERE at <= ? OR at >= ?`, now.Add(-noticeEvery), now.Add(noticeEvery)); err != nil {
		return err
	}
	for _, recipient := range recipients {
		added, err := q.Count(`INSERT INTO hookmend_notices (recipient, at) VALUES (?, ?) ON CONFLICT DO NOTHING`, recipient, now)
		if err != nil {
			return err
		}
		if added == 0 {
			return errAnnouncedMeanwhile
		}
	}
	return nil
}

func setAnnounced[T any](q sqldb.Querier, table, key string, keys []T) error {
	for batch := range slices.Chunk(keys, sqldb.BatchSize) {
		if err := q.Exec(`UPDATE `+table+` SET announced = TRUE WHERE `+key+` IN (?)`, batch); err != nil {
			return err
		}
	}
	return nil
}
