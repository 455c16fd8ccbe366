package view

import (
	"context"
	"slices"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/ledger"
)

const (
	// outcome must stay the same text as in the indexes hookmend_deliveries_listed and hookmend_deliveries_repository.
	outcome          = `(CASE WHEN settled_at = 0 THEN 0 WHEN requests > refusals OR proof = 'replay' THEN 1 ELSE 2 END)`
	outcomeUnsettled = 0
	outcomeRecovered = 1
	outcomeDelivered = 2

	// isNotLogged holds for a received event that no pass has read in its hook's log.
	isNotLogged = `COALESCE((
		SELECT FALSE FROM hookmend_deliveries d WHERE d.guid = r.guid
			AND r.source = (SELECT CASE kind WHEN 'app' THEN 'app:' ELSE 'hook:' END || github_id FROM hookmend_hooks WHERE id = d.hook_id)
		LIMIT 1), TRUE)`

	// busySubjectEvents is the number of events at which a subject counts as busy. For such a subject, walking through
	// the newest deliveries fills a page sooner than sorting all of its events.
	busySubjectEvents = 3000
	// fewHooks is how many repository hooks are worth a query each.
	fewHooks = 20
)

// findSources puts the log's sources first, since they bound the search for events that are not in it.
func (list *DeliveryList) findSources(ctx context.Context) ([]deliverySource, error) {
	if list.query.GUID != "" {
		return list.sourcesOfGUID(), nil
	}
	key := list.query.Subject.Key()
	if key == "" {
		return list.sourcesOf(ctx, deliverySource{}, chooseRepositories(list.query.Repositories...))
	}
	events, err := sqldb.First[int](sqldb.Of(list.ledger).Read(ctx), `
		SELECT count(*) FROM (SELECT 1 FROM hookmend_subjects WHERE subject_key = ? AND subject_key <> '' LIMIT ?) AS found`, key, busySubjectEvents)
	if err != nil {
		return nil, err
	}
	base := deliverySource{subjectKey: key}
	if events == busySubjectEvents {
		base = deliverySource{}.and(`(SELECT subject_key = ? FROM hookmend_subjects WHERE guid = r.guid)`, key)
	}
	return list.sourcesOf(ctx, base, chooseRepositories(list.query.Repositories...))
}

// sourcesOfGUID leaves out the query's repositories, subject and events, since a GUID names one event.
func (list *DeliveryList) sourcesOfGUID() []deliverySource {
	logged := deliverySource{table: loggedTable}.and(`r.guid = ?`, list.query.GUID)
	if list.choosesHooks() {
		logged = list.ofChosenHooks(logged)
	}
	received := deliverySource{table: receivedTable}.and(`r.guid = ?`, list.query.GUID).and(isNotLogged)
	return []deliverySource{logged, list.fromChosenHooks(received)}
}

// sourcesOf applies all of the query but its subject and repositories.
func (list *DeliveryList) sourcesOf(ctx context.Context, base deliverySource, repositories repositoryChoice) ([]deliverySource, error) {
	base = base.ofEvents(list.query.Events)
	logged, err := list.loggedSources(ctx, base, repositories)
	return append(logged, list.receivedSources(base, repositories)...), err
}

func (list *DeliveryList) choosesHooks() bool {
	return len(list.query.Receivers)+len(list.query.HookIDs) > 0
}

func (query DeliveryQuery) wantsHook(h *ledger.Hook) bool {
	return (len(query.Receivers) == 0 || slices.Contains(query.Receivers, h.Receiver)) &&
		(len(query.HookIDs) == 0 || slices.Contains(query.HookIDs, h.GitHubID))
}

func (list *DeliveryList) wantedOutcomes() (outcomes []int) {
	if list.wantsState(StateDelivered) {
		outcomes = append(outcomes, outcomeDelivered)
	}
	if list.wantsState(StateRecovered) {
		outcomes = append(outcomes, outcomeRecovered)
	}
	if list.wantsState(StatePending, StateSkipped, StateDismissed, StateGap) {
		outcomes = append(outcomes, outcomeUnsettled)
	}
	return outcomes
}

func (list *DeliveryList) loggedSources(ctx context.Context, base deliverySource, repositories repositoryChoice) ([]deliverySource, error) {
	base.table = loggedTable
	if list.query.OnlyFailed {
		base = base.and(`cause <> ''`)
	}
	parts, err := list.splitByRepository(ctx, base, repositories)
	if err != nil {
		return nil, err
	}
	var sources []deliverySource
	for _, part := range parts {
		sources = append(sources, list.splitByOutcome(part)...)
	}
	return sources, nil
}

// splitByOutcome returns a source for each outcome that the query's states can have.
func (list *DeliveryList) splitByOutcome(base deliverySource) (sources []deliverySource) {
	if base.subjectKey != "" {
		// The + 0 keeps PostgreSQL off the indexes that are in order of time.
		return []deliverySource{whereIn(base, outcome+` + 0`, list.wantedOutcomes())}
	}
	for _, wanted := range list.wantedOutcomes() {
		source := base.and(outcome+` = ?`, wanted)
		if wanted == outcomeUnsettled {
			source = list.withoutPlainlyPending(source)
		}
		sources = append(sources, source)
	}
	return sources
}

// splitByRepository returns a source for each repository if the query names them, or names only a few of their hooks.
func (list *DeliveryList) splitByRepository(ctx context.Context, base deliverySource, repositories repositoryChoice) ([]deliverySource, error) {
	hooks := list.chosenHooks
	switch {
	case len(repositories.names) == 0 && !list.choosesHooks():
		return []deliverySource{base}, nil
	case len(repositories.names) == 0 && (slices.ContainsFunc(hooks, isShared) || len(hooks) > fewHooks):
		return []deliverySource{list.ofChosenHooks(base)}, nil
	}
	hooksByRepository, err := list.hooksByRepository(ctx, hooks, repositories)
	if err != nil {
		return nil, err
	}
	var sources []deliverySource
	for id, hooks := range hooksByRepository {
		sources = append(sources, base.and(`repository_id + 0 = ?`, id).ofHooks(hooks))
	}
	return sources, nil
}

// choosesAFleet reports whether the query names receivers with so many hooks that a list of them would be slow to send.
func (list *DeliveryList) choosesAFleet() bool {
	return len(list.query.Receivers) > 0 && len(list.query.HookIDs) == 0 && len(list.chosenHooks) > fewHooks
}

// ofChosenHooks keeps the deliveries or facts of the chosen hooks.
func (list *DeliveryList) ofChosenHooks(s deliverySource) deliverySource {
	if list.choosesAFleet() {
		return s.and(`(SELECT receiver FROM hookmend_hooks c WHERE c.id = r.hook_id) IN (?)`, list.query.Receivers)
	}
	return s.ofHooks(list.chosenHooks)
}

// fromChosenHooks keeps the received events of the chosen hooks. The || keeps both planners off the index that starts with the source.
func (list *DeliveryList) fromChosenHooks(s deliverySource) deliverySource {
	switch {
	case list.choosesAFleet():
		return s.and(`source || '' IN (
			SELECT CASE kind WHEN 'app' THEN 'app:' ELSE 'hook:' END || github_id
			FROM hookmend_hooks WHERE receiver IN (?))`, list.query.Receivers)
	case list.choosesHooks():
		return whereIn(s, `source || ''`, list.chosenInboxSources())
	}
	return s
}

// ofHooks asks for hook_id + 0, which keeps both planners off the indexes that start with the hook.
func (s deliverySource) ofHooks(hooks []ledger.Hook) deliverySource {
	ids := make([]int64, len(hooks))
	for i, hook := range hooks {
		ids[i] = hook.ID
	}
	return whereIn(s, `hook_id + 0`, ids)
}

// receivedSources gives the events that the inbox holds and no pass has read in the log. For someone who runs only serve, that is all.
func (list *DeliveryList) receivedSources(base deliverySource, repositories repositoryChoice) []deliverySource {
	if !list.wantsState(StateDelivered) || list.query.OnlyFailed {
		return nil
	}
	base.table = receivedTable
	base = list.fromChosenHooks(base).and(isNotLogged)
	var sources []deliverySource
	for _, name := range repositories.names {
		sources = append(sources, base.and(`upper(r.repository) = upper(?)`, name))
	}
	switch {
	case len(sources) > 0:
		return sources
	case base.subjectKey != "":
		return []deliverySource{base}
	}
	return []deliverySource{base.and(`pruned = FALSE`), base.and(`pruned = TRUE`)}
}

func (list *DeliveryList) chosenInboxSources() []ledger.Source {
	var sources []ledger.Source
	for _, hook := range list.chosenHooks {
		sources = append(sources, ledger.SourceOf(hook.Kind, hook.GitHubID))
	}
	// The inbox also takes from hooks that no pass knows, and that belong to no receiver.
	if len(list.query.Receivers) == 0 {
		for _, id := range list.query.HookIDs {
			sources = append(sources, sourcesOfID(id)...)
		}
	}
	return sources
}

// sourcesOfID returns both things that an id can name: a hook, or an App.
func sourcesOfID(id int64) []ledger.Source {
	return []ledger.Source{ledger.SourceOf(ledger.RepositoryHook, id), ledger.SourceOf(ledger.AppHook, id)}
}
