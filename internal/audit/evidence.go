package audit

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/internal/audit/source"
	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
)

// kind is an event with one of its actions.
type kind struct{ event, action string }

func kindOf(f ledger.Fact) kind { return kind{event: f.Event, action: f.Action} }

// everyOutcome lets a query use the index hookmend_deliveries_repository. Its expression must stay the same text as there.
const everyOutcome = `(CASE WHEN settled_at = 0 THEN 0 WHEN requests > refusals OR proof = 'replay' THEN 1 ELSE 2 END) IN (0, 1, 2)`

// rowChoice selects rows of the log. Those that a fact has matched are never selected.
type rowChoice struct {
	kind kind
	ledger.Range
	// pairedUntil also selects the rows up to this time that a fact is paired with.
	pairedUntil ledger.Time
}

// rowsOfLog returns the repository's rows, oldest first, with what is known of their payloads.
// GitHub may leave a row's repository or action out, so such rows are included.
func (v *visit) rowsOfLog(choice rowChoice) ([]delivery, error) {
	rows, err := sqldb.All[delivery](v.read(), `
		SELECT guid, at, attempt_id, repository_id, taken IS NOT NULL AS is_paired FROM (
			SELECT guid, first_at AS at, attempt_id, repository_id, (
				SELECT min(status) FROM hookmend_facts f
				WHERE f.other_guid = d.guid AND f.other_guid <> '' AND f.hook_id + 0 = d.hook_id AND f.status || '' IN ('matched', 'paired')
			) AS taken
			FROM hookmend_deliveries d
			WHERE repository_id + 0 IN (?, 0) AND `+everyOutcome+` AND first_at BETWEEN ? AND ?
				AND hook_id + 0 = ? AND event = ? AND action IN (?, '')
		) AS listed WHERE taken IS NULL OR taken = 'paired' AND at <= ?`,
		v.repository.ID, choice.From, choice.To, v.hook.ID, choice.kind.event, choice.kind.action, choice.pairedUntil)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(rows, func(a, b delivery) int { return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.AttemptID, b.AttemptID)) })
	if err := v.addPayloads(rows); err != nil {
		return nil, err
	}
	isOfAnother := func(d delivery) bool { return d.isRead && d.RepositoryID == 0 && !v.hasName(d.payload.Repository) }
	return slices.DeleteFunc(rows, isOfAnother), nil
}

func (v *visit) names() []string {
	return append([]string{v.repository.Name}, v.repository.FormerNames...)
}

func (v *visit) hasName(name string) bool {
	isSame := func(own string) bool { return strings.EqualFold(own, name) }
	return v.hook.Kind == ledger.RepositoryHook || slices.ContainsFunc(v.names(), isSame)
}

func guidsOf(deliveries []delivery) []string {
	guids := make([]string, len(deliveries))
	for i, d := range deliveries {
		guids[i] = d.GUID
	}
	return guids
}

func (v *visit) addPayloads(rows []delivery) error {
	entries := map[string]ledger.IndexEntry{}
	for _, l := range slices.Compact([]*ledger.Ledger{v.origin, v.ledger}) {
		found, err := l.IndexEntries(v.ledgerCtx, guidsOf(rows))
		if err != nil {
			return err
		}
		maps.Copy(entries, found)
	}
	for i := range rows {
		entry, isRead := entries[rows[i].GUID]
		rows[i].isRead = isRead
		rows[i].payload = entry.Facts
	}
	return nil
}

// subjectKeys returns the keys of some facts' subjects, under each name that the repository has had.
func (v *visit) subjectKeys(open []ledger.Fact) []string {
	var keys []string
	for _, f := range open {
		thing := strings.TrimPrefix(string(f.Subject), f.Subject.Repository())
		for _, name := range v.names() {
			keys = append(keys, subject.Join(name, thing).Key())
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// deliveriesOfSubjects returns the hook's deliveries about the same subjects as some facts, if their payloads are known
// and no fact has matched them. The inbox has them even where the log does not.
func (v *visit) deliveriesOfSubjects(open []ledger.Fact) ([]delivery, error) {
	type row struct {
		GUID string      `db:"guid"`
		At   ledger.Time `db:"at"`
		subject.Facts
	}
	rows, err := sqldb.All[row](sqldb.Of(v.origin).Read(v.ledgerCtx), `
		SELECT guid, subject, repository, event, action, before_sha, after_sha, changed_at, attempt, COALESCE(
			(SELECT first_at FROM hookmend_deliveries d WHERE d.guid = s.guid AND d.hook_id + 0 = ?),
			(SELECT received_at FROM hookmend_events e WHERE e.guid = s.guid AND e.source || '' = ?), 0) AS at
		FROM hookmend_subjects s WHERE subject_key IN (?) AND subject_key <> '' AND event || '' = ? AND action = ? AND indexed_at >= ?`,
		v.hook.ID, v.inboxSource(), v.subjectKeys(open), open[0].Event, open[0].Action, earliestOf(open).Add(-latestDelivery))
	if err != nil {
		return nil, err
	}
	var found []delivery
	for _, r := range rows {
		if r.At > 0 {
			found = append(found, delivery{GUID: r.GUID, At: r.At, isRead: true, payload: r.Facts})
		}
	}
	return v.withoutMatched(found)
}

func (h *hookAudit) inboxSource() ledger.Source { return ledger.SourceOf(h.hook.Kind, h.hook.GitHubID) }

func earliestOf(open []ledger.Fact) ledger.Time {
	return slices.MinFunc(open, func(a, b ledger.Fact) int { return cmp.Compare(a.NotBefore, b.NotBefore) }).NotBefore
}

// withoutMatched also marks the deliveries that are paired.
func (v *visit) withoutMatched(deliveries []delivery) ([]delivery, error) {
	type taker struct {
		GUID   string            `db:"other_guid"`
		Status ledger.FactStatus `db:"status"`
	}
	taken := map[string]ledger.FactStatus{}
	for batch := range slices.Chunk(guidsOf(deliveries), sqldb.BatchSize) {
		takers, err := sqldb.All[taker](v.read(), `
			SELECT other_guid, status FROM hookmend_facts
			WHERE other_guid IN (?) AND other_guid <> '' AND hook_id + 0 = ? AND status || '' IN ('matched', 'paired')`, batch, v.hook.ID)
		if err != nil {
			return nil, err
		}
		for _, t := range takers {
			taken[t.GUID] = t.Status
		}
	}
	for i := range deliveries {
		deliveries[i].IsPaired = taken[deliveries[i].GUID] == ledger.FactPaired
	}
	return slices.DeleteFunc(deliveries, func(d delivery) bool { return taken[d.GUID] == ledger.FactMatched }), nil
}

// inboxMayHide reports whether the inbox took an event that may be a fact's, and pruned it before its subject was recorded.
func (v *visit) inboxMayHide(f ledger.Fact) (bool, error) {
	return sqldb.First[bool](sqldb.Of(v.origin).Read(v.ledgerCtx), `
		SELECT TRUE FROM hookmend_events e WHERE source = ? AND received_at BETWEEN ? AND ? AND event = ? AND action = ?
			AND (SELECT 1 FROM hookmend_subjects s WHERE s.guid = e.guid) IS NULL LIMIT 1`,
		v.inboxSource(), f.NotBefore.Add(-source.ClockSlack), f.At.Add(latestDelivery), f.Event, f.Action)
}
