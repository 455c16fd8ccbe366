package ledger

import (
	"context"
	"log/slog"
	"time"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// storedBodies is a table of payloads that earlier releases did not always index.
type storedBodies struct {
	name string
	// list takes the id to start after, and a limit. It reads no body, so a batch that is done already costs little.
	list string
	// read returns the JSON, or nil.
	read func(q sqldb.Querier, id int64) ([]byte, error)
}

var (
	receivedBodies = storedBodies{
		name: "events",
		list: `
			SELECT id, guid, event, (SELECT 1 FROM hookmend_subjects s WHERE s.guid = e.guid) IS NULL AND NOT pruned AS unindexed
			FROM hookmend_events e WHERE id > ? ORDER BY id LIMIT ?`,
		read: func(q sqldb.Querier, id int64) ([]byte, error) {
			event, err := wholeEvent(q, `id = ?`, id)
			return event.Payload(), err
		},
	}
	// A saved payload is JSON, whatever its headers say.
	savedBodies = storedBodies{
		name: "saved payloads",
		list: `
			SELECT d.id, d.guid, d.event, (SELECT 1 FROM hookmend_subjects s WHERE s.guid = d.guid) IS NULL AS unindexed
			FROM hookmend_payloads p JOIN hookmend_deliveries d ON d.id = p.delivery_id WHERE p.delivery_id > ? ORDER BY p.delivery_id LIMIT ?`,
		read: func(q sqldb.Querier, id int64) ([]byte, error) {
			return sqldb.First[[]byte](q, `SELECT body FROM hookmend_payloads WHERE delivery_id = ?`, id)
		},
	}
)

// listedBody is a row of storedBodies.list.
type listedBody struct {
	ID        int64  `db:"id"`
	GUID      string `db:"guid"`
	Event     string `db:"event"`
	Unindexed bool   `db:"unindexed"`
}

// progressEvery spaces out the log's lines about one long migration.
const progressEvery = 10 * time.Second

// completeIndex makes the index of subjects what this release would have written: an entry for every stored payload, and none that is orphaned.
func (l *Ledger) completeIndex(ctx context.Context, log *slog.Logger) error {
	if err := l.deleteOrphanedEntries(ctx); err != nil {
		return err
	}
	for _, bodies := range []storedBodies{savedBodies, receivedBodies} {
		if err := l.indexBodies(ctx, log, bodies); err != nil {
			return err
		}
	}
	// PostgreSQL knows nothing of the new columns and indexes, and would not look until many rows had changed.
	if analyze := l.db.OnPostgres(`ANALYZE hookmend_deliveries, hookmend_events, hookmend_outbox, hookmend_subjects`); analyze != "" {
		return l.db.Single(ctx).Exec(analyze)
	}
	return nil
}

func (l *Ledger) deleteOrphanedEntries(ctx context.Context) error {
	for guids, err := range inBatches(func(last string) ([]string, error) {
		return sqldb.All[string](l.db.Read(ctx), `SELECT guid FROM hookmend_subjects WHERE guid > ? ORDER BY guid LIMIT ?`, last, sqldb.BatchSize)
	}) {
		if err != nil {
			return err
		}
		// Looking before deleting leaves SQLite's lock free for an application most of the time.
		orphans, err := sqldb.All[string](l.db.Read(ctx), `SELECT guid FROM hookmend_subjects s WHERE guid IN (?) AND `+isOrphanedEntry, guids)
		if len(orphans) > 0 {
			err = l.db.Single(ctx).Exec(`DELETE FROM hookmend_subjects AS s WHERE guid IN (?) AND `+isOrphanedEntry, orphans)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *Ledger) indexBodies(ctx context.Context, log *slog.Logger, bodies storedBodies) error {
	done, loggedAt := 0, time.Now()
	for batch, err := range inBatches(func(last listedBody) ([]listedBody, error) {
		return sqldb.All[listedBody](l.db.Read(ctx), bodies.list, last.ID, sqldb.BatchSize)
	}) {
		if err != nil {
			return err
		}
		if err := l.indexBatch(ctx, bodies, batch); err != nil {
			return err
		}
		done += len(batch)
		if time.Since(loggedAt) >= progressEvery {
			log.InfoContext(ctx, "indexing "+bodies.name, "done", done)
			loggedAt = time.Now()
		}
	}
	return nil
}

// indexBatch holds one body at a time, outside any transaction, since each may be 25 MB.
func (l *Ledger) indexBatch(ctx context.Context, bodies storedBodies, batch []listedBody) error {
	var entries []IndexEntry
	for _, listed := range batch {
		if !listed.Unindexed {
			continue
		}
		payload, err := bodies.read(l.db.Read(ctx), listed.ID)
		if err != nil {
			return err
		}
		// A body that has just been pruned says nothing about its subject.
		if payload != nil {
			facts := subject.Of(listed.Event, payload)
			entries = append(entries, IndexEntry{GUID: listed.GUID, Facts: facts, IndexedAt: int64(Now())})
		}
	}
	if len(entries) == 0 {
		return nil
	}
	return l.Index(ctx, entries...)
}
