package view

import (
	"context"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/ledger"
)

// factAttemptID is a fact's value for DeliveryCursor.AttemptID. It puts facts after the other rows of the same time.
const factAttemptID = -1

// wantedStatuses returns the statuses of the facts that can be in one of the query's states.
func (list *DeliveryList) wantedStatuses() (statuses []ledger.FactStatus) {
	if list.wantsState(StateGap, StateDismissed) {
		statuses = append(statuses, ledger.FactMissing)
	}
	if list.wantsState(StateRecovered) {
		statuses = append(statuses, ledger.FactRebuilt)
	}
	if list.wantsState(StateSkipped, StateDismissed) {
		statuses = append(statuses, ledger.FactSkipped, ledger.FactSuperseded, ledger.FactOutdated)
	}
	return statuses
}

// readFactRows returns the newest named facts that come after a cursor and are not older than since.
// Each + 0 and || keeps both planners on the small index of named facts.
func (list *DeliveryList) readFactRows(ctx context.Context, after DeliveryCursor, since ledger.Time, limit int) ([]deliveryRow, error) {
	statuses := list.wantedStatuses()
	if !list.listsFacts || len(statuses) == 0 || len(list.chosenHooks) == 0 {
		return nil, nil
	}
	db := sqldb.Of(list.ledger)
	guid := `guid` + db.OnPostgres(` COLLATE "C"`) // the order of DeliveryCursor.compare
	source := deliverySource{}.
		and(`opened_at > 0 AND happened_at BETWEEN ? AND ?`, since, after.Time).
		and(`status || '' IN (?)`, statuses)
	if after.AttemptID == factAttemptID {
		source = source.and(`(happened_at < ? OR (hook_id + 0, `+guid+`) < (?, ?))`, after.Time, after.RowID, after.GUID)
	}
	if list.query.GUID != "" {
		source = source.and(`guid = ?`, list.query.GUID)
	}
	source = source.ofEvents(list.query.Events)
	if list.choosesHooks() {
		source = list.ofChosenHooks(source)
	}
	if names := chooseRepositories(list.query.Repositories...).names; len(names) > 0 {
		source = source.and(`lower(repository) IN (?)`, names)
	}
	if key := list.query.Subject.Key(); key != "" {
		source = source.and(`subject_key || '' = ?`, key)
	}
	condition := strings.Join(source.conditions, " AND ") + ` ORDER BY happened_at DESC, hook_id DESC, ` + guid + ` DESC LIMIT ?`
	found, err := ledger.SelectFacts(db.Read(ctx), condition, append(source.args, limit)...)
	rows := make([]deliveryRow, len(found))
	for i := range found {
		rows[i] = deliveryRow{Delivery: found[i].Delivery(), fact: &found[i]}
	}
	return rows, err
}

// describeFacts fills in the rows that are facts.
func (list *DeliveryList) describeFacts(ctx context.Context, listed []*ListedDelivery) error {
	if len(listed) == 0 {
		return nil
	}
	wholeLedger, err := list.ledger.DismissedBefore(ctx)
	if err != nil {
		return err
	}
	for _, d := range listed {
		hook, isKnown := list.directory.Hook(d.row.HookID)
		if !isKnown {
			continue
		}
		event := AuditedEventOf(*d.row.fact, wholeLedger)
		d.State = event.state()
		if d.State == StateGap {
			d.Next = nextStepOfFact(event.Obstacle)
		}
		d.Reason = event.Reason
		d.Cause = string(ledger.Unlogged)
		d.Unlogged = true
		d.Repository = event.Repository
		d.Subject = event.Subject
		d.SubjectKnown = true
		d.URL = event.URL
		d.HookID = hook.GitHubID
		d.Receiver = hook.Receiver
		d.inboxSource = ledger.SourceOf(hook.Kind, hook.GitHubID)
	}
	return nil
}

// withoutRebuiltCopies leaves out the inbox's copy of each rebuilt event, since its fact is listed.
func (list *DeliveryList) withoutRebuiltCopies(ctx context.Context, rows []deliveryRow) ([]deliveryRow, error) {
	var received []string
	for _, row := range rows {
		if row.Source != "" {
			received = append(received, row.GUID)
		}
	}
	found, err := list.ledger.Facts(ctx, received)
	if err != nil || len(found) == 0 {
		return rows, err
	}
	hasListedFact := map[string]bool{}
	for _, f := range found {
		hasListedFact[f.GUID] = hasListedFact[f.GUID] || isListed(f)
	}
	return slices.DeleteFunc(slices.Clone(rows), func(row deliveryRow) bool { return row.Source != "" && hasListedFact[row.GUID] }), nil
}
