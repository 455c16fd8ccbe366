package view

import (
	"context"
	"math"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/ledger"
)

// deliveryRow is a delivery from GitHub's log, an event that only the inbox knows, or a fact of the audit.
type deliveryRow struct {
	ledger.Delivery
	Source     ledger.Source `db:"source"` // only of the inbox's event
	Repository string        `db:"repository"`
	fact       *ledger.Fact
}

func (r deliveryRow) cursor() DeliveryCursor {
	if r.fact != nil {
		return DeliveryCursor{Time: r.FirstAt, AttemptID: factAttemptID, RowID: r.HookID, GUID: r.GUID}
	}
	return DeliveryCursor{Time: r.FirstAt, AttemptID: r.FirstID, RowID: r.ID}
}

// deliveryTable says how to list one of the two tables. Its rows are called r.
type deliveryTable struct {
	name     string
	columns  string
	time     string
	tiebreak string // orders the rows that share a time
	// attemptID is the row's value for DeliveryCursor.AttemptID.
	attemptID string
}

var (
	loggedTable = deliveryTable{
		name: "hookmend_deliveries",
		columns: `r.id, hook_id, r.guid, r.event, r.action, repository_id, attempt_id, first_id, first_at, first_read,
			last_at, ok_at, redeliveries, cause, missing, settled_at, proof, reopened_at, requests, refusals, requested_at,
			gap, gap_at, dismissed_at, note, saved`,
		time:      "first_at",
		tiebreak:  "first_id DESC, r.id DESC",
		attemptID: "first_id",
	}
	receivedTable = deliveryTable{
		name:      "hookmend_events",
		columns:   `r.id, r.guid, r.event, r.action, received_at AS first_at, source, r.repository`,
		time:      "received_at",
		tiebreak:  "r.id DESC",
		attemptID: "CAST(0 AS BIGINT)",
	}
)

// deliverySource is a set of rows that the database can give in order of time without reading others. The list merges several.
type deliverySource struct {
	table deliveryTable
	// subjectKey, if set, makes the query start from that subject's GUIDs, and sort what it finds.
	subjectKey string
	conditions []string
	args       []any
}

// and returns the source with one more condition.
func (s deliverySource) and(condition string, args ...any) deliverySource {
	s.conditions = slices.Concat(s.conditions, []string{condition})
	s.args = slices.Concat(s.args, args)
	return s
}

// whereIn keeps the rows for which an expression has one of the values. With no values it keeps none, which SQL's IN cannot say.
func whereIn[T ~int | ~int64 | ~string](s deliverySource, expression string, values []T) deliverySource {
	if len(values) == 0 {
		return s.and(`FALSE`)
	}
	return s.and(expression+` IN (?)`, values)
}

// ofEvents keeps the rows of these events, each written EVENT or EVENT.ACTION. With none, it keeps all.
func (s deliverySource) ofEvents(events []string) deliverySource {
	if len(events) == 0 {
		return s
	}
	return s.and(`(r.event IN (?) OR r.event || '.' || r.action IN (?))`, events, events)
}

// newest is the query for the newest rows that come after a cursor and are not older than since.
func (s deliverySource) newest(db *sqldb.DB, columns string, after DeliveryCursor, since ledger.Time, limit int) (query string, args []any) {
	from := s.table.name + " r"
	time := s.table.time
	if s.subjectKey != "" {
		// PostgreSQL expects few rows from an array. A guess from a table without statistics would make it compile the query, which is slow.
		guids := db.OnPostgres(`unnest(ARRAY`) + `(SELECT guid FROM hookmend_subjects WHERE subject_key = ? AND subject_key <> '')` + db.OnPostgres(`)`)
		args = append(args, s.subjectKey)
		// These make both planners look up each of the subject's GUIDs, and not walk the large table.
		// The limit is above the number of hooks that can share a GUID, and keeps PostgreSQL's estimate low.
		lookUp := db.OnPostgres(`LATERAL (SELECT * FROM `) + s.table.name + db.OnPostgres(` WHERE guid = s.guid LIMIT 100)`)
		from = guids + ` AS s` + db.OnPostgres(` (guid)`) + ` CROSS JOIN ` + lookUp + ` r`
		s = s.and(`r.guid = s.guid`)
		time += " + 0"
	}
	s = s.and(time+` BETWEEN ? AND ?`, since, after.Time)
	s = s.and(`(`+time+` < ? OR (`+s.table.attemptID+`, r.id) < (?, ?))`, after.Time, after.AttemptID, after.RowID)
	// A limit that PostgreSQL cannot see makes it walk the index, even while it lacks the statistics to know that many rows match.
	query = `SELECT ` + columns + ` FROM ` + from + ` WHERE ` + strings.Join(s.conditions, " AND ") +
		` ORDER BY ` + time + ` DESC, ` + s.table.tiebreak + ` LIMIT (SELECT CAST(? AS BIGINT))`
	// The same limit in plain sight keeps its estimate low, so that it spends no time on compiling the query.
	args = append(args, s.args...)
	return `SELECT * FROM (` + query + `) AS newest LIMIT ?`, append(args, limit, limit)
}

// start is the cursor just before the newest delivery that the query allows.
func (list *DeliveryList) start() DeliveryCursor {
	if list.query.Until > 0 {
		return DeliveryCursor{Time: list.query.Until + 1, AttemptID: factAttemptID}
	}
	return DeliveryCursor{Time: math.MaxInt64}
}

// readRows returns the newest rows of all sources that come after a cursor.
func (list *DeliveryList) readRows(ctx context.Context, after DeliveryCursor, limit int) ([]deliveryRow, error) {
	if after == (DeliveryCursor{}) {
		after = list.start()
	}
	var newest []deliveryRow
	since := list.query.Since
	for _, source := range list.sources {
		query, args := source.newest(sqldb.Of(list.ledger), source.table.columns, after, since, limit)
		rows, err := sqldb.All[deliveryRow](sqldb.Of(list.ledger).Read(ctx), query, args...)
		if err != nil {
			return nil, err
		}
		newest = append(newest, rows...)
		slices.SortFunc(newest, newestRowFirst)
		// Once the batch is full, the other sources need look no further back than its oldest row.
		if len(newest) >= limit {
			newest = newest[:limit]
			since = newest[limit-1].FirstAt
		}
	}
	unlogged, err := list.readFactRows(ctx, after, since, limit)
	if err != nil || len(unlogged) == 0 {
		return newest, err
	}
	newest = append(newest, unlogged...)
	slices.SortFunc(newest, newestRowFirst)
	return newest[:min(len(newest), limit)], nil
}

func newestRowFirst(a, b deliveryRow) int {
	return b.cursor().compare(a.cursor())
}
