package view

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/hookmend/hookmend/internal/base/channel"
	"github.com/hookmend/hookmend/internal/view/health"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// Overview is how everything in a ledger is doing. Unlike Status, it reads no hook's deliveries one by one.
type Overview struct {
	Time         ledger.Time
	Directory    *Directory
	Problems     []Problem      // the most urgent first
	Hooks        []HookOverview // worst first
	Receivers    []ReceiverOverview
	Destinations []Destination // without the figures of their tries
}

// HookOverview is one hook's health and counts.
type HookOverview struct {
	HookRef
	reconciler.Totals
	Health health.Health
	ReadAt ledger.Time

	hook   *ledger.Hook
	policy reconciler.Policy
}

// ReceiverOverview sums up a receiver's hooks. The hooks that have no named receiver are under the empty name.
type ReceiverOverview struct {
	ReceiverStatus
	Pending, Gaps int
	WorstFirst    []*HookOverview
}

// ReadOverview describes the whole ledger.
func ReadOverview(ctx context.Context, l *ledger.Ledger, now ledger.Time) (*Overview, error) {
	chosen, err := Scope{}.Resolve(ctx, l)
	if err != nil {
		return nil, err
	}
	return chosen.overview(ctx, now)
}

func (s Selection) overview(ctx context.Context, now ledger.Time) (o *Overview, err error) {
	o = &Overview{Time: now, Directory: s.directory}
	o.Hooks, err = s.hookOverviews(ctx, now)
	if err != nil {
		return nil, err
	}
	o.Receivers, err = s.receiverOverviews(ctx, o.Hooks, now)
	if err != nil {
		return nil, err
	}
	o.Destinations, err = readDestinations(ctx, s.ledger, now)
	if err != nil {
		return nil, err
	}
	o.Problems, err = o.findProblems(ctx, s.ledger)
	return o, err
}

func (s Selection) hookOverviews(ctx context.Context, now ledger.Time) ([]HookOverview, error) {
	totals, err := reconciler.SurveyTotals(ctx, s.ledger, s.hooks, now)
	if err != nil {
		return nil, err
	}
	overviews := make([]HookOverview, len(s.hooks))
	for i, hook := range s.hooks {
		policy, err := reconciler.PolicyOf(hook)
		if err != nil {
			return nil, err
		}
		overviews[i] = HookOverview{
			HookRef: s.RefOf(hook),
			Totals:  totals[i],
			Health:  health.OfTotals(hook, policy, totals[i], now),
			ReadAt:  hook.ReadAt,
			hook:    &s.hooks[i],
			policy:  policy,
		}
	}
	slices.SortStableFunc(overviews, func(a, b HookOverview) int {
		return cmp.Or(health.Compare(a.Health, b.Health), CompareDeadlines(a.NextExpiry(), b.NextExpiry()), cmp.Compare(b.Gaps, a.Gaps))
	})
	return overviews, nil
}

// NextExpiry is when GitHub next drops a delivery that the hook is owed, or zero.
func (h HookOverview) NextExpiry() ledger.Time { return ledger.Earliest(h.EarliestExpiry, h.GapExpiry) }

// CompareDeadlines puts the earlier time first, and zero, which is never, last.
func CompareDeadlines(a, b ledger.Time) int {
	if a == 0 || b == 0 {
		return cmp.Compare(b, a)
	}
	return cmp.Compare(a, b)
}

func (s Selection) receiverOverviews(ctx context.Context, hooks []HookOverview, now ledger.Time) ([]ReceiverOverview, error) {
	hooksOf := map[string][]*HookOverview{}
	for i := range hooks {
		hooksOf[hooks[i].Receiver] = append(hooksOf[hooks[i].Receiver], &hooks[i])
	}
	allRuns, err := s.runsWithUnnamed(ctx, len(hooksOf[""]) > 0)
	if err != nil {
		return nil, err
	}
	var receivers []ReceiverOverview
	for _, run := range allRuns {
		receiver := ReceiverOverview{WorstFirst: hooksOf[run.Name]}
		var ofHooks []health.Health
		for _, hook := range receiver.WorstFirst {
			receiver.Pending += hook.Pending
			receiver.Gaps += hook.Gaps
			ofHooks = append(ofHooks, hook.Health)
		}
		receiver.ReceiverStatus, err = s.receiverStatus(run, ofHooks, now)
		if err != nil {
			return nil, err
		}
		receivers = append(receivers, receiver)
	}
	slices.SortStableFunc(receivers, func(a, b ReceiverOverview) int { return health.Compare(a.Health, b.Health) })
	return receivers, nil
}

// readDestinations describes every destination that the ledger knows, except alert channels with nothing to send.
func readDestinations(ctx context.Context, l *ledger.Ledger, now ledger.Time) ([]Destination, error) {
	backlogs, err := l.Backlogs(ctx)
	if err != nil {
		return nil, err
	}
	healthOf, err := HealthOfDestinations(ctx, l, backlogs, now)
	if err != nil {
		return nil, err
	}
	byName := destinationsWithBacklogs(backlogs, now)
	var destinations []Destination
	for _, name := range slices.Sorted(maps.Keys(healthOf)) {
		d := byName[name]
		d.Name = name
		d.Health = healthOf[name]
		if !channel.IsAlert(name) || d.Depth+d.Dead > 0 {
			destinations = append(destinations, d)
		}
	}
	return destinations, nil
}

// ReadHooks describes the window of each of these hooks, as ReadStatus does.
func (d *Directory) ReadHooks(ctx context.Context, l *ledger.Ledger, hooks []*HookOverview, now ledger.Time) ([]HookStatus, error) {
	chosen := d.selectionOf(l)
	for _, h := range hooks {
		chosen.hooks = append(chosen.hooks, *h.hook)
	}
	return chosen.hookStatuses(ctx, now)
}

// ReceiverStatus is how a named receiver and its runs are doing.
type ReceiverStatus struct {
	Name        string        `json:"name"`
	Health      health.Health `json:"health"` // the worst of its hooks and its last run
	Hooks       int           `json:"hooks"`
	LastRun     ledger.Time   `json:"last_run"`
	LastSuccess ledger.Time   `json:"last_success"`
	LastFailed  bool          `json:"last_run_failed"` // it had an error, or was interrupted
	LastOld     bool          `json:"last_run_old"`    // no run has ended for --down-after
}

func (s Selection) receiverStatus(run ledger.ReceiverRun, ofHooks []health.Health, now ledger.Time) (ReceiverStatus, error) {
	policy, err := s.policyOfReceiver(run.Name)
	receiver := ReceiverStatus{
		Name:        run.Name,
		Hooks:       len(ofHooks),
		LastRun:     run.EndedAt,
		LastSuccess: run.SucceededAt,
		LastFailed:  run.EndedAt > run.SucceededAt,
		LastOld:     now.Sub(run.EndedAt) > health.StaleAfter(policy),
	}
	receiver.Health = slices.MinFunc(append(ofHooks, receiver.healthOfRuns()), health.Compare)
	return receiver, err
}

// runsWithUnnamed adds to the named receivers' runs those of the receiver that flags alone describe, if there is one.
func (s Selection) runsWithUnnamed(ctx context.Context, hasHooks bool) ([]ledger.ReceiverRun, error) {
	last, err := s.ledger.LastRun(ctx)
	if err != nil {
		return nil, err
	}
	unnamed := ledger.ReceiverRun{EndedAt: last.EndedAt, SucceededAt: last.SucceededAt}
	isAlone := len(s.directory.receivers) == 0
	if !hasHooks && (!isAlone || last.EndedAt == 0) {
		return s.receivers, nil
	}
	if isAlone && last.EndedAt > 0 {
		return []ledger.ReceiverRun{unnamed}, nil
	}
	// The ledger's last run may be a named receiver's, so this goes by the passes over the hooks.
	unnamed.EndedAt = 0
	for _, hook := range s.hooks {
		if hook.Receiver == "" {
			unnamed.EndedAt = max(unnamed.EndedAt, hook.PassedAt)
		}
	}
	unnamed.SucceededAt = unnamed.EndedAt
	failures, err := s.ledger.RunFailures(ctx)
	if failure, failed := failures[""]; failed {
		unnamed = ledger.ReceiverRun{EndedAt: failure.EndedAt}
	}
	return append(slices.Clone(s.receivers), unnamed), err
}

// policyOfReceiver returns the policy of the receiver's latest pass, or the default one if it has no hook.
func (s Selection) policyOfReceiver(name string) (reconciler.Policy, error) {
	var latest ledger.Hook
	for _, hook := range s.hooks {
		if hook.Receiver == name && hook.PassedAt >= latest.PassedAt {
			latest = hook
		}
	}
	return reconciler.PolicyOf(latest)
}

func (r ReceiverStatus) healthOfRuns() health.Health {
	switch {
	case r.LastFailed:
		return health.Failing
	case r.LastOld:
		return health.Stale
	case r.Hooks == 0:
		return health.Empty
	}
	return health.OK
}

// worstRun returns the oldest of the receivers' last successes, and whether the last run of any of them failed.
func worstRun(receivers []ReceiverStatus) (lastSuccess ledger.Time, failed bool) {
	for i, receiver := range receivers {
		if i == 0 || receiver.LastSuccess < lastSuccess {
			lastSuccess = receiver.LastSuccess
		}
		failed = failed || receiver.LastFailed
	}
	return lastSuccess, failed
}
