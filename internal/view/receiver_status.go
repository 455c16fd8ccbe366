package view

import (
	"context"
	"slices"

	"github.com/hookmend/hookmend/internal/view/health"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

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
