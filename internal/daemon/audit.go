package daemon

import (
	"fmt"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/config"
)

// longestAudit bounds the audit of a run that has no --timeout, which may be a CronJob's.
const longestAudit = 2 * time.Minute

// auditDeadline ends the audit before the next pass is due, so that it never delays a redelivery.
func auditDeadline(receiver *config.Receiver, began time.Time) time.Time {
	deadline := time.Now().Add(longestAudit)
	if timeout := receiver.Options.Timeout; timeout > 0 {
		deadline = began.Add(timeout)
	}
	beforeNextPass := began.Add(max(receiver.Every-time.Minute, receiver.Every/2))
	if receiver.Every > 0 && beforeNextPass.Before(deadline) {
		return beforeNextPass
	}
	return deadline
}

// logAudits writes a line for each hook whose audit found something, or covers something else than the last one did.
func (r *Runner) logAudits(result Result) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.auditCoverage == nil {
		r.auditCoverage = map[int64]string{}
	}
	for _, pass := range result.Report.Hooks {
		found, wasAudited := result.Audits[pass.Hook.ID]
		events := strings.Join(found.Events, ", ")
		omitted := strings.Join(found.NotAudited, "; ")
		coverage := fmt.Sprint(events, len(found.NotAudited))
		if !wasAudited || !found.HasNews() && coverage == r.auditCoverage[pass.Hook.ID] {
			continue
		}
		r.auditCoverage[pass.Hook.ID] = coverage
		r.logOf(result.Receiver).Info("audit ended", "hook", pass.Hook.String(), "audited", events, "not_audited", omitted,
			"unlogged", found.Unlogged, "turned_up", found.TurnedUp, "rebuilt", found.Rebuilt, "withheld", found.Withheld,
			"started", found.Started, "uncertain", found.Uncertain, "rebuilds_wait", found.RebuildsWait)
	}
}
