package ledger

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/hookmend/hookmend/internal/group"
	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// This file loads what the rule in decide.go needs, and asks it. A screen or an alert can be about a whole fleet, so each query serves many hooks.

// progress is what a decision needs to know of a hook's other deliveries.
type progress struct {
	HookID      int64 `db:"hook_id"`
	LastSettled Time  `db:"last_settled"`
	// UncheckedSuccess is the newest 2xx whose receipt the last pass could not look for.
	UncheckedSuccess Time `db:"unchecked_success_at"`
	// Jobs are sent ahead of the rest, so they move only the front by which jobs are judged.
	Front       front `db:"front"`
	FrontOfJobs front `db:"jobs"`
}

// front is how far recovery has come: the youngest delivery that settled after a redelivery.
type front struct {
	At        Time  `db:"at"`
	ID        int64 `db:"id"`
	SettledAt Time  `db:"settled_at"`
}

func (p progress) frontFor(d Delivery) front {
	if !d.IsQueuedJob() {
		return p.Front
	}
	ofJobs := p.FrontOfJobs
	ofJobs.SettledAt = max(ofJobs.SettledAt, p.Front.SettledAt) // a recovery starts with the oldest of all
	return ofJobs
}

// hasPassed reports whether a delivery that is younger than d has been recovered.
func (p progress) hasPassed(d Delivery) bool {
	front := p.frontFor(d)
	return CompareAge(d, Delivery{FirstAt: front.At, FirstID: front.ID}) < 0
}

// These end subqueries for the three settled deliveries of a hook h that decisions rest on. A dry run copies the same three.
const (
	lastSettledOfHook = `FROM hookmend_deliveries WHERE hook_id = h.id ORDER BY settled_at DESC LIMIT 1`
	// With settled_at > 0, SQLite would choose the index of settled deliveries, and sort them all.
	recoveredOfHook = `FROM hookmend_deliveries WHERE hook_id = h.id AND settled_at <> 0 AND redeliveries > 0 `
	frontOfHook     = recoveredOfHook + `AND (event <> 'workflow_job' OR action <> 'queued') ORDER BY first_at DESC, first_id DESC LIMIT 1`
	frontOfJobs     = recoveredOfHook + `ORDER BY first_at DESC, first_id DESC LIMIT 1`
)

// RulesOf returns the rules by which a reader judges a hook's deliveries: those of its last pass.
func RulesOf(hook Hook) (Rules, error) {
	policy, err := PolicyOf(hook)
	return Rules{Policy: policy, Coverage: hook.Reading.Coverage, hook: hook, goneAt: hook.goneSince()}, err
}

// rulesByHook has the rules of some hooks, by their ids.
type rulesByHook map[int64]*Rules

// LoadRules completes a pass's rules with what the ledger now knows of its hook.
func (l *Ledger) LoadRules(ctx context.Context, r Rules, hook Hook) (Rules, error) {
	r.hook, r.goneAt = hook, hook.goneSince()
	err := rulesByHook{hook.ID: &r}.loadProgress(l.db.Read(ctx))
	return r, err
}

func rulesOfHooks(hooks []Hook) (rulesByHook, error) {
	rules := make(rulesByHook, len(hooks))
	for _, hook := range hooks {
		r, err := RulesOf(hook)
		if err != nil {
			return nil, err
		}
		rules[hook.ID] = &r
	}
	return rules, nil
}

// loadProgress completes the rules of each hook with what the ledger now knows of it.
func (rules rulesByHook) loadProgress(q sqldb.Querier) error {
	dismissal, err := dismissedBefore(q)
	if err != nil {
		return err
	}
	ofHooks, err := sqldb.AllIn[progress](q, `
		SELECT h.id AS hook_id, h.unchecked_success_at, COALESCE((SELECT settled_at `+lastSettledOfHook+`), 0) AS last_settled,
			COALESCE(front.first_at, 0) AS "front.at", COALESCE(front.first_id, 0) AS "front.id", COALESCE(front.settled_at, 0) AS "front.settled_at",
			COALESCE(jobs.first_at, 0) AS "jobs.at", COALESCE(jobs.first_id, 0) AS "jobs.id", COALESCE(jobs.settled_at, 0) AS "jobs.settled_at"
		FROM hookmend_hooks h LEFT JOIN hookmend_deliveries front ON front.id = (SELECT id `+frontOfHook+`)
			LEFT JOIN hookmend_deliveries jobs ON jobs.id = (SELECT id `+frontOfJobs+`)
		WHERE h.id IN (?)`, rules.hookIDs())
	for _, p := range ofHooks {
		rules[p.HookID].progress = p
		rules[p.HookID].dismissal = dismissal
	}
	return err
}

func (rules rulesByHook) hookIDs() []int64 { return slices.Sorted(maps.Keys(rules)) }

// loadReadersRules returns the complete rules of the hooks' last passes.
func loadReadersRules(q sqldb.Querier, hooks ...Hook) (rulesByHook, error) {
	rules, err := rulesOfHooks(hooks)
	if err != nil {
		return nil, err
	}
	return rules, rules.loadProgress(q)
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

func (l *Ledger) decideAll(ctx context.Context, rules rulesByHook, batch []Delivery, now Time) ([]Entry, error) {
	evidenceOf := map[int64]evidence{}
	for _, ofHook := range group.By(batch, func(d Delivery) int64 { return d.HookID }) {
		r := rules[ofHook[0].HookID]
		found, err := r.loadEvidence(l.sourcesFor(ctx, *r), ofHook, now)
		if err != nil {
			return nil, err
		}
		evidenceOf[r.hook.ID] = found
	}
	entries := make([]Entry, len(batch))
	for i, d := range batch {
		entries[i] = rules[d.HookID].decide(d, evidenceOf[d.HookID], now)
	}
	return entries, l.describe(ctx, rules, entries)
}

// Judge says what the policies of their hooks' last passes do next with a batch of deliveries. It keeps their order.
// hooks must have the hook of each.
func (l *Ledger) Judge(ctx context.Context, hooks []Hook, batch []Delivery, now Time) ([]Entry, error) {
	rules, err := rulesOfHooks(hooks)
	// Nothing but its own row bears on a settled delivery.
	if err == nil && slices.ContainsFunc(batch, func(d Delivery) bool { return d.SettledAt == 0 }) {
		err = rules.loadProgress(l.db.Read(ctx))
	}
	if err != nil {
		return nil, err
	}
	return l.decideAll(ctx, rules, batch, now)
}

// VisitUnsettled decides on each of a hook's unsettled deliveries in a pass's range, oldest first. The rules come from LoadRules.
// visitOlder takes those from before the range that a pass over the whole window would send.
func (l *Ledger) VisitUnsettled(ctx context.Context, r Rules, now Time, visit, visitOlder func(Entry)) error {
	rules := rulesByHook{r.hook.ID: &r}
	wholeWindow := r
	wholeWindow.Horizon = 0
	return l.visitUnsettled(ctx, rules, now, func(e Entry) {
		if r.IsInRange(e.Delivery) {
			visit(e)
			return
		}
		e.Tries = Tries{} // whatever it waits for
		if e.FirstRead && wholeWindow.withDecision(e, now).State == VerdictDue {
			visitOlder(e)
		}
	})
}

func (l *Ledger) visitUnsettled(ctx context.Context, rules rulesByHook, now Time, visit func(Entry)) error {
	for batch, err := range l.Unsettled(ctx, rules.hookIDs()...) {
		if err != nil {
			return err
		}
		entries, err := l.decideAll(ctx, rules, batch, now)
		if err != nil {
			return err
		}
		for _, e := range entries {
			visit(e)
		}
	}
	return nil
}

// describe adds what people want to know, and no decision rests on. A pass has no use for it.
func (l *Ledger) describe(ctx context.Context, rules rulesByHook, entries []Entry) (err error) {
	if len(entries) == 0 || rules[entries[0].HookID].InPass {
		return nil
	}
	var unsaved []string
	repositoryIDs := map[string][]int64{} // by API
	for _, e := range entries {
		if hook := &rules[e.HookID].hook; hook.IsShared() {
			repositoryIDs[hook.API] = append(repositoryIDs[hook.API], e.RepositoryID)
		}
		if !e.Saved {
			unsaved = append(unsaved, e.GUID)
		}
	}
	names := map[string]RepositoryNames{}
	for api, ids := range repositoryIDs {
		if names[api], err = l.RepositoryNames(ctx, api, ids); err != nil {
			return err
		}
	}
	copies, err := l.copiesIfInbox(ctx, unsaved)
	for i := range entries {
		e := &entries[i]
		hook := rules[e.HookID].hook
		_, e.InInbox = BestCopy(hook, copies[e.GUID])
		if hook.IsShared() {
			e.Repository = names[hook.API].Of(hook, e.RepositoryID)
		}
	}
	return err
}

// copiesIfInbox is Copies, but spares a ledger that has no inbox the search for each GUID.
func (l *Ledger) copiesIfInbox(ctx context.Context, guids []string) (map[string][]Copy, error) {
	if len(guids) == 0 {
		return nil, nil
	}
	if newest, err := l.LastEventID(ctx); err != nil || newest == 0 {
		return nil, err
	}
	return l.Copies(ctx, guids)
}
