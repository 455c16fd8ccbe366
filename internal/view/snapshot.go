package view

import (
	"cmp"
	"context"
	"slices"

	"github.com/hookmend/hookmend/ledger"
)

// Fleet is how the chosen hooks and their receivers are doing at one time.
// It is counted from the stored states, so it reads no hook's deliveries one by one. Nothing changes it, and it is safe to share.
type Fleet struct {
	Time       ledger.Time
	Chosen     Selection
	LastRun    ledger.LastRun // of any receiver
	Hooks      []*Hook        // by name
	WorstFirst []*Hook
	Receivers  []Receiver // worst first
	// Retired has the hooks that are left out of all those: forgotten ones, and deleted ones that are replaced and owed nothing.
	Retired []*Hook
}

// Snapshot is a Fleet together with the outbox, and all that is wrong with either.
type Snapshot struct {
	Fleet
	// Destinations leaves out the alert channels that have nothing to send, and the figures of tries.
	Destinations []Destination
	Problems     []Problem // those worth showing, the most urgent first

	allDestinations []Destination
}

// Hook is how one hook is doing, by the policy of its last pass.
type Hook struct {
	HookRef
	ledger.Totals
	Health   Health
	Problems []Problem
	Record   *ledger.Hook
	Policy   *ledger.Policy
}

// NextExpiry is when GitHub next drops a delivery that the hook is owed, or zero.
func (h *Hook) NextExpiry() ledger.Time { return ledger.Earliest(h.EarliestExpiry, h.GapExpiry) }

// Receiver is how a receiver and its runs are doing. The hooks that have no named receiver are under the empty name.
type Receiver struct {
	Name        string      `json:"name"`
	Health      Health      `json:"health"` // the worst of its hooks and its runs
	Hooks       int         `json:"hooks"`
	LastRun     ledger.Time `json:"last_run"`
	LastSuccess ledger.Time `json:"last_success"`
	LastFailed  bool        `json:"last_run_failed"` // it had an error, or was interrupted
	LastOld     bool        `json:"last_run_old"`    // no run has ended for --down-after

	ledger.Totals `json:"-"`
	WorstFirst    []*Hook   `json:"-"`
	Problems      []Problem `json:"-"` // of its runs
}

// ReadSnapshot describes the hooks and receivers of a scope, and the whole outbox.
func ReadSnapshot(ctx context.Context, l *ledger.Ledger, scope Scope, now ledger.Time) (s Snapshot, err error) {
	s.Fleet, err = ReadFleet(ctx, l, scope, now)
	if err != nil {
		return s, err
	}
	s.allDestinations, err = ReadDestinations(ctx, l, now)
	if err != nil {
		return s, err
	}
	problems, err := problemsOfLedger(ctx, l, now)
	if err != nil {
		return s, err
	}
	for _, receiver := range s.Receivers {
		problems = append(problems, receiver.Problems...)
		problems = append(problems, receiver.problemsOfHooks()...)
	}
	for _, d := range s.allDestinations {
		if !ledger.IsAlertChannel(d.Name) || d.Depth+d.Dead > 0 {
			s.Destinations = append(s.Destinations, d)
			problems = append(problems, d.Problems()...)
		}
	}
	if len(s.Receivers) == 0 {
		problems = append(problems, Problem{Kind: ProblemNothingRead})
	}
	s.Problems, err = rankProblems(ctx, l, problems)
	return s, err
}

// ReadFleet describes the hooks and receivers of a scope.
func ReadFleet(ctx context.Context, l *ledger.Ledger, scope Scope, now ledger.Time) (Fleet, error) {
	chosen, err := scope.Resolve(ctx, l)
	if err != nil {
		return Fleet{}, err
	}
	f := Fleet{Time: now, Chosen: chosen}
	f.Hooks, err = chosen.assessHooks(ctx, now)
	if err != nil {
		return Fleet{}, err
	}
	f.setAsideRetired()
	f.WorstFirst = slices.SortedStableFunc(slices.Values(f.Hooks), func(a, b *Hook) int {
		return cmp.Or(compareHealth(a.Health, b.Health), CompareDeadlines(a.NextExpiry(), b.NextExpiry()), cmp.Compare(b.Gaps, a.Gaps))
	})
	f.LastRun, err = l.LastRun(ctx)
	if err != nil {
		return Fleet{}, err
	}
	failures, err := l.RunFailures(ctx)
	f.addReceivers(chosen.receivers, failures)
	return f, err
}

func (s Selection) assessHooks(ctx context.Context, now ledger.Time) ([]*Hook, error) {
	totals, err := s.Ledger.Totals(ctx, s.Hooks, now)
	if err != nil {
		return nil, err
	}
	hooks := make([]*Hook, len(s.Hooks))
	policies := map[string]*ledger.Policy{} // a fleet has few
	for i, record := range s.Hooks {
		h := &Hook{HookRef: s.RefOf(record), Totals: totals[i], Record: &s.Hooks[i]}
		if policies[record.Policy] == nil {
			policy, err := ledger.PolicyOf(record)
			if err != nil {
				return nil, err
			}
			policies[record.Policy] = &policy
		}
		h.Policy = policies[record.Policy]
		h.Health = HealthForgotten
		if record.ForgottenAt == 0 {
			h.Problems = h.findProblems(now)
			h.Health = healthOf(h.Problems)
		}
		hooks[i] = h
	}
	return hooks, nil
}

func (f *Fleet) setAsideRetired() {
	all := f.Hooks
	f.Hooks = make([]*Hook, 0, len(all))
	for _, h := range all {
		isReplaced := h.Record.Trouble == ledger.Gone &&
			slices.ContainsFunc(all, func(other *Hook) bool { return other.Record.MakesNeedless(*h.Record) })
		if isReplaced {
			h.Problems = slices.DeleteFunc(h.Problems, func(p Problem) bool { return p.Kind == ProblemGone })
		}
		if isReplaced && h.Pending+h.Gaps == 0 || f.Chosen.leavesOutAsForgotten(h.Record) {
			h.Problems = nil
			f.Retired = append(f.Retired, h)
		} else {
			f.Hooks = append(f.Hooks, h)
		}
	}
}

func (f *Fleet) addReceivers(named []ledger.ReceiverRun, failures map[string]ledger.RunFailure) {
	hooksOf := map[string][]*Hook{}
	for _, h := range f.WorstFirst {
		hooksOf[h.Receiver] = append(hooksOf[h.Receiver], h)
	}
	for _, run := range slices.Concat(named, f.unnamedRun(hooksOf[""], failures[""])) {
		hooks := hooksOf[run.Name]
		r := Receiver{
			Name:        run.Name,
			Hooks:       len(hooks),
			LastRun:     run.EndedAt,
			LastSuccess: run.SucceededAt,
			LastFailed:  run.EndedAt > run.SucceededAt,
			LastOld:     f.Time.Sub(run.EndedAt) > latestPolicy(hooks).StaleAfter(),
			WorstFirst:  hooks,
		}
		if run.ForgottenAt > 0 {
			if len(f.Chosen.Scope.Receivers) > 0 {
				r.Health, r.LastFailed, r.LastOld = HealthForgotten, false, false
				f.Receivers = append(f.Receivers, r)
			}
			continue
		}
		r.Problems = r.findProblems(failures[run.Name], f.Time)
		r.Health = healthOf(r.Problems)
		for _, h := range hooks {
			r.Add(h.Totals)
			r.Health = worse(r.Health, h.Health)
		}
		f.Receivers = append(f.Receivers, r)
	}
	slices.SortStableFunc(f.Receivers, func(a, b Receiver) int { return compareHealth(a.Health, b.Health) })
}

// unnamedRun returns the last run of the receiver that flags alone describe, if there is such a receiver.
func (f *Fleet) unnamedRun(hooks []*Hook, failure ledger.RunFailure) []ledger.ReceiverRun {
	wasForgottenSince := func(h *Hook) bool { return h.Record.ForgottenAt >= f.LastRun.EndedAt }
	switch {
	case len(hooks) == 0 && slices.ContainsFunc(f.Retired, wasForgottenSince):
		return nil
	case !f.Chosen.hasNamedReceivers && f.LastRun.EndedAt > 0:
		return []ledger.ReceiverRun{{EndedAt: f.LastRun.EndedAt, SucceededAt: f.LastRun.SucceededAt}}
	case len(hooks) == 0:
		return nil
	case failure.Message != "":
		return []ledger.ReceiverRun{{EndedAt: failure.EndedAt}}
	}
	// The ledger's last run may be a named receiver's, so this goes by the passes over the hooks.
	passedAt := slices.MaxFunc(hooks, byLastPass).Record.PassedAt
	return []ledger.ReceiverRun{{EndedAt: passedAt, SucceededAt: passedAt}}
}

func byLastPass(a, b *Hook) int { return cmp.Compare(a.Record.PassedAt, b.Record.PassedAt) }

// latestPolicy returns the policy of the latest pass over any of the hooks, or with no hook the default one.
func latestPolicy(hooks []*Hook) ledger.Policy {
	if len(hooks) == 0 {
		return ledger.DefaultPolicy()
	}
	return *slices.MaxFunc(hooks, byLastPass).Policy
}

// CompareDeadlines puts the earlier time first, and zero, which is never, last.
func CompareDeadlines(a, b ledger.Time) int {
	if a == 0 || b == 0 {
		return cmp.Compare(b, a)
	}
	return cmp.Compare(a, b)
}
