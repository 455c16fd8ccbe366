package ledger

import (
	"cmp"
	"context"
	"slices"

	"github.com/hookmend/hookmend/internal/base/sqldb"
)

// This file loads what the rule in decide.go needs, and asks it.

// progress is what a decision needs to know of a hook's other deliveries.
type progress struct {
	HookID      int64 `db:"hook_id"`
	LastSettled Time  `db:"last_settled"`
	// UncheckedSuccess is the newest 2xx whose receipt the last pass could not look for.
	UncheckedSuccess Time `db:"unchecked_success_at"`
	// The front is how far recovery has come: the youngest delivery that settled after a redelivery.
	FrontAt        Time  `db:"front_at"`
	FrontID        int64 `db:"front_id"`
	FrontSettledAt Time  `db:"front_settled_at"`
}

// hasPassed reports whether a delivery that is younger than d has been recovered.
func (p progress) hasPassed(d Delivery) bool {
	return CompareAge(d, Delivery{FirstAt: p.FrontAt, FirstID: p.FrontID}) < 0
}

// These end subqueries for the two settled deliveries of a hook h that decisions rest on. A dry run copies the same two.
const (
	lastSettledOfHook = `FROM hookmend_deliveries WHERE hook_id = h.id ORDER BY settled_at DESC LIMIT 1`
	// With settled_at > 0, SQLite would choose the index of settled deliveries, and sort them all.
	frontOfHook = `FROM hookmend_deliveries WHERE hook_id = h.id AND settled_at <> 0 AND redeliveries > 0
		ORDER BY first_at DESC, first_id DESC LIMIT 1`
)

// RulesOf returns the rules by which a reader judges a hook's deliveries: those of its last pass.
func RulesOf(hook Hook) (Rules, error) {
	policy, err := PolicyOf(hook)
	return Rules{Policy: policy, Coverage: hook.Reading.Coverage, hook: hook}, err
}

// LoadRules completes rules with what the ledger now knows of a hook.
func (l *Ledger) LoadRules(ctx context.Context, r Rules, hook Hook) (Rules, error) {
	return loadRules(l.db.Read(ctx), r, hook)
}

func loadRules(q sqldb.Querier, r Rules, hook Hook) (_ Rules, err error) {
	r.hook = hook
	r.goneAt = hook.goneSince()
	if r.dismissal, err = dismissedBefore(q); err != nil {
		return r, err
	}
	r.progress, err = sqldb.First[progress](q, `
		SELECT h.unchecked_success_at, COALESCE((SELECT settled_at `+lastSettledOfHook+`), 0) AS last_settled,
			COALESCE(front.first_at, 0) AS front_at, COALESCE(front.first_id, 0) AS front_id, COALESCE(front.settled_at, 0) AS front_settled_at
		FROM hookmend_hooks h LEFT JOIN hookmend_deliveries front ON front.id = (SELECT id `+frontOfHook+`)
		WHERE h.id = ?`, hook.ID)
	return r, err
}

func loadReadersRules(q sqldb.Querier, hook Hook) (Rules, error) {
	r, err := RulesOf(hook)
	if err != nil {
		return r, err
	}
	return loadRules(q, r, hook)
}

// sources are where a decision's evidence is read. They differ only in a dry run.
type sources struct {
	own, origin sqldb.Querier
	isCopy      bool
}

func (l *Ledger) sourcesFor(ctx context.Context, r Rules) sources {
	origin := cmp.Or(r.Origin, l)
	return sources{own: l.db.Read(ctx), origin: origin.db.Read(ctx), isCopy: origin != l}
}

func (s sources) oldestFirst() []sqldb.Querier {
	if s.isCopy {
		return []sqldb.Querier{s.origin, s.own}
	}
	return []sqldb.Querier{s.own}
}

// evidence is what bears on a batch of one hook's deliveries, beyond their own rows.
type evidence struct {
	histories map[int64]History
	forwards  map[string]Forward
}

func (r Rules) loadEvidence(from sources, batch []Delivery, now Time) (found evidence, err error) {
	withHistory := slices.DeleteFunc(slices.Clone(batch), func(d Delivery) bool { return d.SettledAt > 0 || !r.needsHistory(d, now) })
	if found.histories, err = histories(from.own, withHistory); err != nil {
		return found, err
	}
	found.forwards, err = r.loadForwards(from, batch)
	return found, err
}

// decideAll decides on a batch of the hook's deliveries, and keeps their order.
func (l *Ledger) decideAll(ctx context.Context, r Rules, batch []Delivery, now Time) ([]Entry, error) {
	found, err := r.loadEvidence(l.sourcesFor(ctx, r), batch, now)
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, len(batch))
	for i, d := range batch {
		entries[i] = r.decide(d, found.histories[d.ID], found.forwards[d.GUID], now)
	}
	return entries, nil
}

// VisitUnsettled decides on each of a hook's unsettled deliveries in the rules' range, oldest first. The rules come from LoadRules.
// It returns how many older ones a pass over the whole window would send.
func (l *Ledger) VisitUnsettled(ctx context.Context, r Rules, now Time, visit func(Entry)) (olderOwed int, err error) {
	wholeWindow := r
	wholeWindow.Horizon = 0
	for batch, err := range l.Unsettled(ctx, r.hook.ID) {
		if err != nil {
			return 0, err
		}
		older := slices.DeleteFunc(slices.Clone(batch), r.IsInRange)
		forwards, err := r.loadForwards(l.sourcesFor(ctx, r), older)
		if err != nil {
			return 0, err
		}
		for _, d := range older {
			if wholeWindow.decide(d, History{}, forwards[d.GUID], now).State == VerdictDue && d.FirstRead {
				olderOwed++
			}
		}
		entries, err := l.decideAll(ctx, r, slices.DeleteFunc(batch, func(d Delivery) bool { return !r.IsInRange(d) }), now)
		if err == nil && !r.InPass {
			err = l.describe(ctx, r.hook, entries)
		}
		if err != nil {
			return 0, err
		}
		for _, e := range entries {
			visit(e)
		}
	}
	return olderOwed, nil
}

// Survey works out a hook's standing by the policy of its last pass. It reads every unsettled delivery, so counts come from Totals.
func (l *Ledger) Survey(ctx context.Context, hook Hook, now Time, visit func(Entry)) (Standing, error) {
	r, err := loadReadersRules(l.db.Read(ctx), hook)
	if err != nil {
		return Standing{}, err
	}
	return l.Standing(ctx, r, now, visit)
}

// Decide says what the policy of a hook's last pass does next with some of its deliveries. It keeps their order.
func (l *Ledger) Decide(ctx context.Context, hook Hook, deliveries []Delivery, now Time) ([]Entry, error) {
	r, err := RulesOf(hook)
	// Nothing but its own row bears on a settled delivery.
	if err == nil && slices.ContainsFunc(deliveries, func(d Delivery) bool { return d.SettledAt == 0 }) {
		r, err = l.LoadRules(ctx, r, hook)
	}
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, 0, len(deliveries))
	for batch := range slices.Chunk(deliveries, sqldb.BatchSize) {
		decided, err := l.decideAll(ctx, r, batch, now)
		if err != nil {
			return nil, err
		}
		entries = append(entries, decided...)
	}
	return entries, nil
}

// Explain is Decide for one delivery, with its history.
func (l *Ledger) Explain(ctx context.Context, hook Hook, d Delivery, now Time) (Entry, History, error) {
	entries, err := l.Decide(ctx, hook, []Delivery{d}, now)
	if err == nil {
		err = l.describe(ctx, hook, entries)
	}
	if err != nil {
		return Entry{}, History{}, err
	}
	histories, err := l.Histories(ctx, []Delivery{d})
	return entries[0], histories[d.ID], err
}

// describe adds to entries what people want to know, and no decision rests on.
func (l *Ledger) describe(ctx context.Context, hook Hook, entries []Entry) error {
	var (
		unsaved       []string
		repositoryIDs []int64
	)
	for _, e := range entries {
		if hook.Kind != RepositoryHook {
			repositoryIDs = append(repositoryIDs, e.RepositoryID)
		}
		if !e.Saved {
			unsaved = append(unsaved, e.GUID)
		}
	}
	names, err := l.RepositoryNames(ctx, hook.API, repositoryIDs)
	if err != nil {
		return err
	}
	newestEvent, err := l.LastEventID(ctx)
	if err != nil {
		return err
	}
	if newestEvent == 0 {
		unsaved = nil // there is no inbox to look in
	}
	copies, err := l.Copies(ctx, unsaved)
	for i := range entries {
		e := &entries[i]
		_, e.InInbox = BestCopy(hook, copies[e.GUID])
		if hook.Kind != RepositoryHook {
			e.Repository = names.Of(hook, e.RepositoryID)
		}
	}
	return err
}
