package ledger

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

const (
	// busySubjectEvents is the number of events at which a subject counts as busy. For such a subject, walking through
	// the newest deliveries fills a page sooner than sorting all of its events.
	busySubjectEvents = 3000
	// fewHooks is how many hooks are worth naming one by one in a query.
	fewHooks = 20
	// factAttemptID is a fact's value for Cursor.AttemptID. It puts facts after the other rows of the same time.
	factAttemptID = -1
)

// ListQuery chooses the rows of a List. Each field that is set must match, and a list matches by any of its items.
type ListQuery struct {
	Since, Until Time // of the first attempt, both included
	// States are taken at the time Now. With none, no delivery or event is listed.
	States []State
	Now    Time
	// FactStatuses chooses among the facts that the audit has named. With none, no fact is listed.
	FactStatuses []FactStatus

	// Receivers and HookIDs, which are GitHub's, narrow the list. Hooks must be the hooks that they leave.
	Receivers []string
	HookIDs   []int64
	Hooks     []*Hook // a hook is large, and a fleet has thousands

	GUID         string
	Repositories []string // OWNER/NAME
	// RepositoryIDs adds repositories whose names are not known.
	RepositoryIDs []int64
	Events        []string // EVENT or EVENT.ACTION
	// Kinds is a second list like Events. A row must match both.
	Kinds      []string
	Subject    subject.Subject
	OnlyFailed bool // at first, whatever became of them
}

func (q ListQuery) narrowsHooks() bool { return len(q.Receivers)+len(q.HookIDs) > 0 }

// choosesAFleet reports whether the query names receivers with so many hooks that a list of them would be slow to send.
func (q ListQuery) choosesAFleet() bool {
	return len(q.Receivers) > 0 && len(q.HookIDs) == 0 && len(q.Hooks) > fewHooks
}

// ListRow is a delivery from GitHub's log, an event that only the inbox has, or a fact of the audit.
// For the last two, Delivery has only what describes the event.
type ListRow struct {
	Delivery
	// Source and Repository are set for an event that only the inbox has.
	Source     Source `db:"source"`
	Repository string `db:"repository"`
	Fact       *Fact  `db:"-"`
}

// Cursor is a place in a List. The zero Cursor is its start.
type Cursor struct {
	Time      Time
	AttemptID int64  // orders the deliveries that share a second
	RowID     int64  // for a fact, that of its hook
	GUID      string // only of a fact
}

// Cursor is the place just after the row.
func (r ListRow) Cursor() Cursor {
	if r.Fact != nil {
		return Cursor{Time: r.FirstAt, AttemptID: factAttemptID, RowID: r.HookID, GUID: r.GUID}
	}
	return Cursor{Time: r.FirstAt, AttemptID: r.FirstID, RowID: r.ID}
}

func newestRowFirst(x, y ListRow) int {
	a, b := x.Cursor(), y.Cursor()
	return cmp.Or(cmp.Compare(b.Time, a.Time), cmp.Compare(b.AttemptID, a.AttemptID), cmp.Compare(b.RowID, a.RowID), cmp.Compare(b.GUID, a.GUID))
}

// List gives the rows of a query, newest first. It holds no connection between calls.
type List struct {
	ledger *Ledger
	query  ListQuery
	// The log's ranges come first, since they bound the search for the events that are not in it.
	ranges []listRange
}

// listTable says how to list the deliveries or the events. Its rows are called r.
type listTable struct {
	name, columns string
	time          string
	attemptID     string // the row's value for Cursor.AttemptID
	tiebreak      string // orders the rows that share a time
}

var (
	loggedTable = listTable{
		name:      "hookmend_deliveries",
		columns:   deliveryColumns,
		time:      "first_at",
		attemptID: "first_id",
		tiebreak:  "first_id DESC, id DESC",
	}
	receivedTable = listTable{
		name:      "hookmend_events",
		columns:   `id, guid, event, action, received_at AS first_at, source, repository`,
		time:      "received_at",
		attemptID: "CAST(0 AS BIGINT)",
		tiebreak:  "id DESC",
	}
)

// listRange is a set of rows that one index gives in order of time. A List merges several.
type listRange struct {
	table listTable
	// subjectKey, if set, makes the query start from that subject's GUIDs, and sort what it finds.
	subjectKey string
	// index, if set, names the index to SQLite, which expects no fewer rows of it than of a less selective one.
	index      string
	conditions []string
	args       []any
}

// and returns the range with one more condition, which its index should serve.
func (r listRange) and(condition string, args ...any) listRange {
	r.conditions = slices.Concat(r.conditions, []string{condition})
	r.args = slices.Concat(r.args, args)
	return r
}

// filter returns the range with a condition that is checked on each row as the index gives it.
// The CASE hides it from both planners, which would otherwise choose another index, or expect so few rows that they sort them all.
func (r listRange) filter(condition string, args ...any) listRange {
	return r.and(`CASE WHEN `+condition+` THEN 1 END IS NOT NULL`, args...)
}

func (r listRange) ofEvents(events []string) listRange {
	if len(events) == 0 {
		return r
	}
	return r.filter(`event IN (?) OR event || '.' || action IN (?)`, events, events)
}

func (r listRange) ofHooks(hooks []*Hook) listRange {
	ids := []int64{0} // IN needs at least one
	for _, hook := range hooks {
		ids = append(ids, hook.ID)
	}
	return r.filter(`hook_id IN (?)`, ids)
}

// ofChosenHooks keeps the deliveries or facts of the query's hooks.
func (r listRange) ofChosenHooks(q ListQuery) listRange {
	switch {
	case !q.narrowsHooks():
		return r
	case q.choosesAFleet():
		return r.filter(`(SELECT receiver FROM hookmend_hooks WHERE id = r.hook_id) IN (?)`, q.Receivers)
	}
	return r.ofHooks(q.Hooks)
}

// List prepares a query.
func (l *Ledger) List(ctx context.Context, q ListQuery) (*List, error) {
	list := &List{ledger: l, query: q}
	if len(q.States) == 0 {
		return list, nil
	}
	if q.GUID != "" {
		// A GUID names one event, so what else describes the event is left out.
		named := listRange{}.and(`guid = ?`, q.GUID)
		list.ranges = append([]listRange{q.inAnyState(named).ofChosenHooks(q)}, q.receivedRanges(named)...)
		return list, nil
	}
	base, err := l.rangeOfSubject(ctx, q.Subject.Key())
	if err != nil {
		return nil, err
	}
	base = base.ofEvents(q.Events).ofEvents(q.Kinds)
	logged, err := l.loggedRanges(ctx, q, base)
	list.ranges = slices.Concat(logged, q.receivedRanges(base))
	return list, err
}

func (l *Ledger) rangeOfSubject(ctx context.Context, key string) (listRange, error) {
	if key == "" {
		return listRange{}, nil
	}
	events, err := sqldb.First[int](l.db.Read(ctx), `
		SELECT count(*) FROM (SELECT 1 FROM hookmend_subjects WHERE subject_key = ? AND subject_key <> '' LIMIT ?) AS found`, key, busySubjectEvents)
	if events < busySubjectEvents {
		return listRange{subjectKey: key}, err
	}
	return listRange{}.filter(`(SELECT subject_key = ? FROM hookmend_subjects WHERE guid = r.guid)`, key), err
}

// inAnyState keeps the logged deliveries that are now in one of the query's states.
func (q ListQuery) inAnyState(r listRange) listRange {
	r.table = loggedTable
	return r.filter(stateAt(q.Now)+` IN (?)`, q.States)
}

// AllStates returns every State, the most common first.
func AllStates() []State {
	return []State{StateDelivered, StateRecovered, StatePending, StateSkipped, StateDismissed, StateGap}
}

// loggedRanges returns a range for each repository and each stored state that the query can match.
func (l *Ledger) loggedRanges(ctx context.Context, q ListQuery, base listRange) (ranges []listRange, err error) {
	base = q.inAnyState(base)
	if q.OnlyFailed {
		base = base.filter(`cause <> ''`)
	}
	parts, err := l.splitByRepository(ctx, q, base)
	if err != nil || base.subjectKey != "" {
		return parts, err
	}
	for _, state := range q.States {
		for _, part := range parts {
			ranges = append(ranges, part.and(`state = ?`, state))
		}
	}
	// A row that has lapsed into a wanted state is still stored under its old one.
	// Knowing the newest of them spares the search from reading all that an outage has left pending.
	type lapsed struct {
		State  State `db:"state"`
		Newest Time  `db:"newest"`
	}
	others, err := sqldb.All[lapsed](l.db.Read(ctx), `
		SELECT state, max(first_at) AS newest FROM (
			SELECT state, first_at FROM hookmend_deliveries WHERE ? AND gap_from > 0 AND gap_from <= ?
			UNION ALL SELECT state, first_at FROM hookmend_deliveries WHERE ? AND skipped_from > 0 AND skipped_from <= ?
		) lapsed WHERE state NOT IN (?) GROUP BY state`,
		slices.Contains(q.States, StateGap), q.Now, slices.Contains(q.States, StateSkipped), q.Now, q.States)
	for _, other := range others {
		for _, part := range parts {
			ranges = append(ranges, part.and(`state = ? AND first_at <= ?`, other.State, other.Newest))
		}
	}
	return ranges, err
}

// splitByRepository returns a range for each repository if the query names them, or names only a few of their hooks.
func (l *Ledger) splitByRepository(ctx context.Context, q ListQuery, base listRange) (ranges []listRange, err error) {
	namesRepositories := len(q.Repositories)+len(q.RepositoryIDs) > 0
	if !namesRepositories && (!q.narrowsHooks() || len(q.Hooks) > fewHooks || slices.ContainsFunc(q.Hooks, (*Hook).IsShared)) {
		return []listRange{base.ofChosenHooks(q)}, nil
	}
	base.index = "hookmend_deliveries_repository"
	hooksOf, err := l.hooksByRepository(ctx, q)
	for id, hooks := range hooksOf {
		ranges = append(ranges, base.and(`repository_id = ?`, id).ofHooks(hooks))
	}
	return ranges, err
}

// repositoryOfHook selects the id of the repository that the hook h belongs to. Only its deliveries tell it.
const repositoryOfHook = `COALESCE((
	SELECT repository_id FROM hookmend_deliveries WHERE hook_id = h.id AND repository_id <> 0 ORDER BY settled_at DESC LIMIT 1), 0)`

// hooksByRepository gives the id of each of the query's repositories, with the chosen hooks that can have its deliveries.
func (l *Ledger) hooksByRepository(ctx context.Context, q ListQuery) (map[int64][]*Hook, error) {
	hooksOf := map[int64][]*Hook{}
	names := lowerCase(q.Repositories)
	wantsAll := len(names)+len(q.RepositoryIDs) == 0
	var shared []*Hook
	for _, hook := range q.Hooks {
		if hook.IsShared() {
			shared = append(shared, hook)
		} else if wantsAll || slices.Contains(names, strings.ToLower(hook.Name)) {
			id, err := sqldb.First[int64](l.db.Read(ctx), `SELECT `+repositoryOfHook+` FROM hookmend_hooks h WHERE id = ?`, hook.ID)
			if err != nil {
				return nil, err
			}
			hooksOf[id] = append(hooksOf[id], hook)
			hooksOf[0] = append(hooksOf[0], hook) // a row of the log may have no repository
		}
	}
	for _, id := range q.RepositoryIDs {
		hooksOf[id] = append(hooksOf[id], shared...)
	}
	if len(shared) == 0 || len(names) == 0 {
		return hooksOf, nil
	}
	named, err := sqldb.All[Repository](l.db.Read(ctx), `
		SELECT api, id FROM hookmend_repositories WHERE lower(name) IN (?)
		UNION SELECT api, `+repositoryOfHook+` FROM hookmend_hooks h WHERE kind = ? AND lower(name) IN (?)`, names, RepositoryHook, names)
	for _, repository := range named {
		for _, hook := range shared {
			if repository.ID != 0 && hook.API == repository.API {
				hooksOf[repository.ID] = append(hooksOf[repository.ID], hook)
			}
		}
	}
	return hooksOf, err
}

// lowerCase returns each name once.
func lowerCase(names []string) (lower []string) {
	for _, name := range names {
		lower = append(lower, strings.ToLower(name))
	}
	slices.Sort(lower)
	return slices.Compact(lower)
}

const (
	// sourceOfHook is SourceOf for a row of hookmend_hooks.
	sourceOfHook = `CASE kind WHEN 'app' THEN 'app:' ELSE 'hook:' END || github_id`
	// onlyInInbox holds for a received event that no pass has read in its hook's log, and that was not rebuilt from a listed fact.
	onlyInInbox = `COALESCE(
		(SELECT FALSE FROM hookmend_deliveries d
			WHERE d.guid = r.guid AND r.source = (SELECT ` + sourceOfHook + ` FROM hookmend_hooks WHERE id = d.hook_id) LIMIT 1),
		(SELECT opened_at = 0 OR status = 'uncertain' FROM hookmend_facts WHERE guid = r.guid ORDER BY 1 LIMIT 1),
		TRUE)`
)

// receivedRanges gives the events that only the inbox has. For someone who runs only serve, that is all.
func (q ListQuery) receivedRanges(base listRange) (ranges []listRange) {
	if !slices.Contains(q.States, StateDelivered) || q.OnlyFailed {
		return nil
	}
	base.table = receivedTable
	switch {
	case q.choosesAFleet():
		base = base.filter(`source IN (SELECT `+sourceOfHook+` FROM hookmend_hooks WHERE receiver IN (?))`, q.Receivers)
	case q.narrowsHooks():
		base = base.filter(`source IN (?)`, q.sources())
	}
	base = base.filter(onlyInInbox)
	switch {
	case q.GUID != "":
		return []listRange{base}
	case len(q.Repositories)+len(q.RepositoryIDs) > 0:
		for _, name := range lowerCase(q.Repositories) {
			ranges = append(ranges, base.and(`upper(repository) = upper(?)`, name))
		}
		return ranges
	case base.subjectKey != "":
		return []listRange{base}
	}
	return []listRange{base.and(`pruned = FALSE`), base.and(`pruned = TRUE`)}
}

// sources returns how the inbox knows the chosen hooks.
func (q ListQuery) sources() []Source {
	sources := []Source{""} // IN needs at least one
	for _, hook := range q.Hooks {
		sources = append(sources, SourceOf(hook.Kind, hook.GitHubID))
	}
	// The inbox also takes from hooks that no pass knows, and that belong to no receiver.
	if len(q.Receivers) == 0 {
		for _, id := range q.HookIDs {
			sources = append(sources, sourcesOfID(id)...)
		}
	}
	return sources
}

// sourcesOfID returns both things that an id can name: a hook, or an App.
func sourcesOfID(id int64) []Source {
	return []Source{SourceOf(RepositoryHook, id), SourceOf(AppHook, id)}
}

// HasReceivedFrom reports whether the inbox has an event of the hook or the App with this id on GitHub.
func (l *Ledger) HasReceivedFrom(ctx context.Context, id int64) (bool, error) {
	return sqldb.First[bool](l.db.Read(ctx), `SELECT TRUE FROM hookmend_events WHERE source IN (?) LIMIT 1`, sourcesOfID(id))
}

// start is the cursor just before the newest row that the query allows.
func (q ListQuery) start() Cursor {
	if q.Until > 0 {
		return Cursor{Time: q.Until + 1, AttemptID: factAttemptID}
	}
	return Cursor{Time: math.MaxInt64}
}

// Rows returns up to limit rows that come after a cursor.
func (list *List) Rows(ctx context.Context, after Cursor, limit int) ([]ListRow, error) {
	after = cmp.Or(after, list.query.start())
	since := list.query.Since
	var newest []ListRow
	merge := func(rows []ListRow) {
		if len(rows) == 0 {
			return
		}
		newest = append(newest, rows...)
		slices.SortFunc(newest, newestRowFirst)
		// Once there are enough, the other ranges need look no further back than the oldest of them.
		if len(newest) >= limit {
			newest = newest[:limit]
			since = newest[limit-1].FirstAt
		}
	}
	q := list.ledger.db.Read(ctx)
	for _, r := range list.ranges {
		query, args := r.newest(q, r.table.columns, after, since, limit)
		rows, err := sqldb.All[ListRow](q, query, args...)
		if err != nil {
			return nil, err
		}
		merge(rows)
	}
	facts, err := list.query.factRows(q, after, since, limit)
	merge(facts)
	return newest, err
}

// newest is the query for the newest rows that come after a cursor and are not older than since.
func (r listRange) newest(q sqldb.Querier, columns string, after Cursor, since Time, limit int) (query string, args []any) {
	from := r.table.name + " r"
	time := r.table.time
	if r.subjectKey != "" {
		// PostgreSQL expects few rows from an array. A guess from a table without statistics would make it compile the query, which is slow.
		guids := q.OnPostgres(`unnest(ARRAY`) + `(SELECT guid AS wanted FROM hookmend_subjects WHERE subject_key = ? AND subject_key <> '')` + q.OnPostgres(`)`)
		args = append(args, r.subjectKey)
		// These make both planners look up each of the subject's GUIDs, and not walk the large table.
		// The limit is above the number of hooks that can share a GUID, and keeps PostgreSQL's estimate low.
		lookUp := q.OnPostgres(`LATERAL (SELECT * FROM `) + r.table.name + q.OnPostgres(` WHERE guid = wanted LIMIT 100)`)
		from = guids + ` AS s` + q.OnPostgres(` (wanted)`) + ` CROSS JOIN ` + lookUp + ` r`
		r = r.and(`guid = wanted`)
		time += " + 0"
	} else if r.index != "" {
		from += q.OnSQLite(` INDEXED BY ` + r.index)
	}
	r = r.and(time+` >= ? AND (`+time+`, `+r.table.attemptID+`, id) < (?, ?, ?)`, since, after.Time, after.AttemptID, after.RowID)
	// A limit that PostgreSQL cannot see makes it walk the index, even while it lacks the statistics to know that many rows match.
	query = `SELECT ` + columns + ` FROM ` + from + ` WHERE ` + strings.Join(r.conditions, " AND ") +
		` ORDER BY ` + time + ` DESC, ` + r.table.tiebreak + ` LIMIT (SELECT CAST(? AS BIGINT))`
	// The same limit in plain sight keeps its estimate low, so that it spends no time on compiling the query.
	return `SELECT * FROM (` + query + `) AS newest LIMIT ?`, slices.Concat(args, r.args, []any{limit, limit})
}

// factRows returns the newest named facts that come after a cursor and are not older than since.
func (q ListQuery) factRows(db sqldb.Querier, after Cursor, since Time, limit int) ([]ListRow, error) {
	if len(q.FactStatuses) == 0 {
		return nil, nil
	}
	guid := `guid` + db.OnPostgres(` COLLATE "C"`) // the order of newestRowFirst
	r := listRange{}.ofEvents(q.Events).ofChosenHooks(q).
		filter(`status IN (?)`, q.FactStatuses).
		and(`opened_at > 0 AND happened_at BETWEEN ? AND ?`, since, after.Time)
	if after.AttemptID == factAttemptID {
		r = r.filter(`(happened_at, hook_id, `+guid+`) < (?, ?, ?)`, after.Time, after.RowID, after.GUID)
	}
	if q.GUID != "" {
		r = r.and(`guid = ?`, q.GUID)
	}
	if len(q.Repositories) > 0 {
		r = r.filter(`lower(repository) IN (?)`, lowerCase(q.Repositories))
	}
	if q.Subject != "" {
		r = r.filter(`subject_key = ?`, q.Subject.Key())
	}
	condition := strings.Join(r.conditions, " AND ") + ` ORDER BY happened_at DESC, hook_id DESC, ` + guid + ` DESC LIMIT ?`
	facts, err := selectFacts(db, condition, append(r.args, limit)...)
	rows := make([]ListRow, len(facts))
	for i := range facts {
		rows[i] = facts[i].ListRow()
	}
	return rows, err
}

// ListRow returns the fact as a List has it.
func (f *Fact) ListRow() ListRow { return ListRow{Delivery: f.Delivery(), Fact: f} }

// CountUnindexed counts the deliveries and events of the list that can have a subject, but are not in the index of subjects.
// It looks at the newest most of each of its ranges, and reports whether that left any out.
func (list *List) CountUnindexed(ctx context.Context, most int) (unindexed int, isPartial bool, err error) {
	type counts struct {
		Checked int `db:"checked"`
		Indexed int `db:"indexed_rows"`
	}
	indexEntry := `CASE WHEN event IN ('` + strings.Join(subject.EventsWithOne, `', '`) + `')
		THEN (SELECT 1 FROM hookmend_subjects WHERE guid = r.guid) ELSE 1 END AS entry`
	q := list.ledger.db.Read(ctx)
	for _, r := range list.ranges {
		newest, args := r.newest(q, indexEntry, list.query.start(), list.query.Since, most)
		counted, err := sqldb.First[counts](q, `SELECT count(*) AS checked, count(entry) AS indexed_rows FROM (`+newest+`) AS newest`, args...)
		if err != nil {
			return 0, false, err
		}
		unindexed += counted.Checked - counted.Indexed
		isPartial = isPartial || counted.Checked == most
	}
	return unindexed, isPartial, nil
}
