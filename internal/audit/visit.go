package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sort"

	"github.com/hookmend/hookmend/internal/audit/source"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
)

// visit is the work on one of a hook's repositories.
type visit struct {
	*hookAudit
	repository *repositoryMemory
	// lists is false for a visit that only looks whether the deliveries of open gaps have turned up.
	lists bool
	// listed has the events that this visit has listed completely.
	listed map[string]bool
	// unreadable has the rows whose payloads GitHub did not give.
	unreadable map[string]bool
	// listedAt is the time up to which the repository's facts are known.
	listedAt ledger.Time
	// pairedFrom says from when the log had been read afresh, the last time that each kind was paired.
	pairedFrom map[ledger.FactKind]ledger.Time
}

func (h *hookAudit) newVisit(repository *repositoryMemory, lists bool) *visit {
	return &visit{
		hookAudit: h, repository: repository, lists: lists, listedAt: repository.ListedAt,
		listed: map[string]bool{}, unreadable: map[string]bool{}, pairedFrom: map[ledger.FactKind]ledger.Time{},
	}
}

func (v *visit) run(ctx context.Context) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	var listErr error
	if v.lists {
		listErr = v.listAll(ctx)
	}
	if reasonToStop(ctx, listErr) != "" {
		return listErr
	}
	for _, s := range source.All {
		for _, action := range s.Actions {
			if err := v.judge(ctx, v.kind(s.Event, action)); err != nil {
				return err
			}
		}
	}
	return listErr
}

// listAll goes on with the other kinds after one has failed, and records how far each has come.
func (v *visit) listAll(ctx context.Context) error {
	var failure error
	for _, s := range source.All {
		err := v.list(ctx, s)
		if reasonToStop(ctx, err) != "" {
			failure = err
			break
		}
		if failure == nil && err != nil {
			failure = fmt.Errorf("list what happened for %s: %w", s.Event, err)
		}
	}
	if failure == nil {
		v.listedAt = v.now
		v.repository.ListedAt = v.now
		v.repository.ListedFrom = v.records.wantedFrom
	}
	progress, err := v.repository.progress()
	if err == nil {
		err = v.ledger.SaveAuditProgress(v.ledgerCtx, v.hook.ID, []ledger.AuditProgress{progress}, nil)
	}
	return errors.Join(failure, err)
}

func (v *visit) subscription() *subscription {
	return v.memory.Subscriptions[v.repository.InstallationID]
}

// wants reports whether the filters let any of a source's actions through, once it is old enough to be judged.
func wants(filter ledger.Filter, s *source.Source, options Options) bool {
	for _, action := range s.Actions {
		due := ledger.Delivery{Event: s.Event, Action: action, FirstRead: true}
		if !filter.Skips(due, due.FirstAt.Add(options.After)+1) {
			return true
		}
	}
	return false
}

func (v *visit) list(ctx context.Context, s *source.Source) error {
	known := v.repository
	from := v.subscription().firstWanted(s.Event, max(v.records.wantedFrom, known.JoinedAt))
	delete(known.Refusals, s.Event)
	if from == 0 || !wants(v.policy.Filter, s, v.Options) {
		return nil
	}
	repository, err := v.open(ctx, known)
	if err != nil {
		return err
	}
	if known.Sources == nil {
		known.Sources = map[string]*source.Memory{}
	}
	if known.Sources[s.Event] == nil {
		known.Sources[s.Event] = &source.Memory{}
	}
	err = s.List(ctx, &source.Listing{Repository: repository, From: from, Now: v.now, Memory: known.Sources[s.Event], Store: v.store})
	if source.IsRefusal(err) {
		if known.Refusals == nil {
			known.Refusals = map[string]string{}
		}
		known.Refusals[s.Event] = err.Error()
		return nil
	}
	if err == nil {
		v.listed[s.Event] = true
	}
	return err
}

func (v *visit) store(found []ledger.Fact) error {
	for i := range found {
		found[i].HookID = v.hook.ID
	}
	return v.ledger.AddFacts(v.ledgerCtx, found...)
}

func (v *visit) kind(event, action string) ledger.FactKind {
	return ledger.FactKind{HookID: v.hook.ID, RepositoryID: v.repository.ID, Event: event, Action: action}
}

// judge decides what has become of the repository's open facts of one kind.
func (v *visit) judge(ctx context.Context, k ledger.FactKind) error {
	if err := v.findDeliveries(ctx, k); err != nil {
		return err
	}
	for open, err := range v.ledger.FactsOfKind(v.ledgerCtx, k, ledger.OpenFactStatuses...) {
		if err != nil {
			return err
		}
		if err := v.decide(ctx, open); err != nil {
			return err
		}
	}
	return nil
}

// findDeliveries pairs and searches in turn, until a search learns nothing more.
func (v *visit) findDeliveries(ctx context.Context, k ledger.FactKind) error {
	for {
		if err := v.pairAll(k); err != nil {
			return err
		}
		learned, err := v.search(ctx, k)
		if !learned || err != nil {
			return err
		}
	}
}

// statusWithoutDelivery is what a fact is, if no delivery of it can be found.
func (v *visit) statusWithoutDelivery(f ledger.Fact) ledger.FactStatus {
	isSkipped := v.policy.Filter.Skips(f.Delivery(), v.now)
	switch {
	case f.Status == ledger.FactMissing && f.Obstacle.EndsGap():
		return ledger.FactOutdated
	case f.Status != ledger.FactWaiting && isSkipped:
		return ledger.FactSkipped
	case f.Status == ledger.FactMissing:
		return ledger.FactMissing
	case f.Status == ledger.FactSkipped:
		return ledger.FactWaiting
	case v.now.Sub(f.At) < v.After, f.At > v.subscription().knownUntil():
		return ledger.FactWaiting
	case !v.subscription().covers(f.Event, ledger.Range{From: f.NotBefore, To: f.At}):
		return ledger.FactIgnored
	case isSkipped:
		return ledger.FactSkipped
	case !v.listed[f.Event]:
		return ledger.FactWaiting
	}
	return v.statusByRecords(f)
}

func (v *visit) statusByRecords(f ledger.Fact) ledger.FactStatus {
	isRecorded := v.records.inLog(f) || v.records.inInbox(f)
	switch {
	case isRecorded && f.Obstacle.EndsGap():
		return ledger.FactOutdated
	case isRecorded:
		return ledger.FactMissing
	case v.records.inOpenBlindGap(f) && !f.Obstacle.EndsGap():
		return ledger.FactUncertain
	}
	return ledger.FactIgnored
}

// isSuspect reports whether a fact is about to be called undelivered.
func (v *visit) isSuspect(f ledger.Fact) bool {
	status := v.statusWithoutDelivery(f)
	return f.Status == ledger.FactWaiting && (status == ledger.FactMissing || status == ledger.FactOutdated)
}

// search reads the log and the payloads that may hold an open fact's delivery. It reports whether that is worth another pairing.
func (v *visit) search(ctx context.Context, k ledger.FactKind) (learned bool, err error) {
	var oldestGap ledger.Time
	for open, err := range v.ledger.FactsOfKind(v.ledgerCtx, k, ledger.FactWaiting, ledger.FactMissing) {
		if err != nil {
			return false, err
		}
		for _, f := range open {
			if f.Status == ledger.FactMissing {
				oldestGap = ledger.Earliest(oldestGap, f.NotBefore)
			}
		}
		suspects := slices.DeleteFunc(open, func(f ledger.Fact) bool { return !v.isSuspect(f) })
		if len(suspects) == 0 {
			continue
		}
		learned, err = v.searchFor(ctx, suspects)
		if learned || err != nil {
			return learned, err
		}
	}
	if oldestGap == 0 {
		return false, nil
	}
	// A late delivery is a row that no fact has taken. Rows since the last listing have not had the chance.
	during := ledger.Range{From: oldestGap.Add(-pairingSlack), To: v.listedAt}
	rows, err := v.rowsOfLog(k, during, 0)
	if err != nil {
		return false, err
	}
	return v.readUntilFound(ctx, k, rows, nil)
}

func (v *visit) searchFor(ctx context.Context, suspects []ledger.Fact) (learned bool, err error) {
	from := earliestOf(suspects).Add(-pairingSlack)
	if _, err := v.readLogFrom(ctx, from); err != nil {
		return false, err
	}
	// Visits share the reading, so this one pairs again whoever has read.
	k := suspects[0].Kind()
	if v.pairedFrom[k] == 0 || from < v.pairedFrom[k] {
		v.pairedFrom[k] = from
		return true, nil
	}
	for _, f := range suspects {
		rows, err := v.possibleRows(f)
		if err != nil {
			return false, err
		}
		readSome, err := v.readUntilFound(ctx, k, rows, &f)
		if err != nil {
			return false, err
		}
		learned = learned || readSome
	}
	return learned, nil
}

// possibleRows returns the rows that may be a fact's delivery, likeliest first. A row that is paired may be this fact's, and late.
func (v *visit) possibleRows(f ledger.Fact) ([]delivery, error) {
	during := ledger.Range{From: f.NotBefore.Add(-pairingSlack), To: math.MaxInt64}
	rows, err := v.rowsOfLog(f.Kind(), during, f.At.Add(latestDelivery))
	rank := func(row delivery) int {
		isNear := row.At.Sub(f.At).Abs() <= pairingWindow
		if isNear || !row.IsPaired {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(rows, func(a, b delivery) int { return cmp.Compare(rank(a), rank(b)) })
	return rows, err
}

// readUntilFound reads the payloads of rows until one is the wanted fact's, or with none wanted all of them.
func (v *visit) readUntilFound(ctx context.Context, k ledger.FactKind, rows []delivery, wanted *ledger.Fact) (readSome bool, err error) {
	for _, row := range rows {
		if row.IsRead || v.unreadable[row.GUID] {
			continue
		}
		if len(v.unreadable) >= mostUnreadable {
			break
		}
		if err := v.readPayload(ctx, k, &row); err != nil {
			return readSome, err
		}
		readSome = readSome || row.IsRead
		if wanted != nil && row.IsRead && subject.SameEvent(wanted.Facts, row.Facts) {
			break
		}
	}
	return readSome, nil
}

// mostUnreadable ends a visit's calls for payloads while GitHub's route for them is failing.
const mostUnreadable = 20

// decide gives a new status to the facts that still have no delivery.
func (v *visit) decide(ctx context.Context, open []ledger.Fact) error {
	inDoubt, err := v.matchLoosely(open)
	if err != nil {
		return err
	}
	var changes []ledger.FactChange
	for _, f := range open {
		if !slices.Contains(ledger.OpenFactStatuses, f.Status) || inDoubt[f.GUID] {
			continue
		}
		had, status := f.Status, v.statusWithoutDelivery(f)
		if v.isSuspect(f) {
			status, err = v.confirm(ctx, f, status)
		}
		if err != nil {
			return err
		}
		if status != had {
			changes = append(changes, ledger.FactChange{Fact: withStatus(f, status, v.now), Had: had})
		}
	}
	return v.save(changes...)
}

func withStatus(f ledger.Fact, status ledger.FactStatus, now ledger.Time) ledger.Fact {
	f.Status = status
	switch status {
	case ledger.FactMissing, ledger.FactUncertain:
		f.OpenedAt = cmp.Or(f.OpenedAt, now)
	case ledger.FactRebuilt, ledger.FactSuperseded, ledger.FactOutdated:
		f.ClosedAt = now
	case ledger.FactWaiting, ledger.FactIgnored:
		f.OpenedAt = 0
	}
	return f
}

// matchLoosely gives due facts whose key repeats any payload with that key that no other fact has wanted.
// A recent payload may belong to a fact that has yet to be listed. Its fact is in doubt until then.
func (v *visit) matchLoosely(open []ledger.Fact) (inDoubt map[string]bool, err error) {
	due := open[:sort.Search(len(open), func(i int) bool { return v.now.Sub(open[i].At) < v.After })]
	if len(due) == 0 || !subject.Repeats(due[0].Facts) {
		return nil, nil
	}
	deliveries, _, err := v.knownDeliveries(due)
	if err != nil {
		return nil, err
	}
	inDoubt = map[string]bool{}
	matches := slices.DeleteFunc(matchByKey(due, deliveries, true), func(match pair) bool {
		isRecent := match.delivery.At >= v.listedAt.Add(-subject.ClockSlack)
		inDoubt[due[match.fact].GUID] = isRecent
		return isRecent
	})
	_, err = v.saveMatches(due, matches)
	return inDoubt, err
}

// confirm returns status if nothing that may be the fact's delivery is unread. Otherwise the fact waits, while that can still change.
func (v *visit) confirm(ctx context.Context, f ledger.Fact, status ledger.FactStatus) (ledger.FactStatus, error) {
	isLogRead, err := v.readLogFrom(ctx, f.NotBefore.Add(-pairingSlack))
	if err != nil || !isLogRead {
		return ledger.FactWaiting, err
	}
	rows, err := v.possibleRows(f)
	if err != nil {
		return ledger.FactWaiting, err
	}
	for _, row := range rows {
		isFound := row.IsRead && subject.SameEvent(f.Facts, row.Facts) // since the last pairing
		mayBeIt := !row.IsRead && row.At.Sub(f.At) <= latestDelivery
		switch {
		case mayBeIt && v.now.Sub(row.At) >= v.policy.Window:
			return ledger.FactIgnored, nil
		case mayBeIt, isFound:
			return ledger.FactWaiting, nil
		}
	}
	if v.records.inLog(f) {
		return status, nil
	}
	during := ledger.Range{From: f.NotBefore.Add(-subject.ClockSlack), To: f.At.Add(latestDelivery)}
	isHidden, err := v.origin.HasUnindexedEvent(v.ledgerCtx, v.hook, f.Kind(), during)
	if isHidden {
		return ledger.FactIgnored, err
	}
	return status, err
}
