package audit

import (
	"context"
	"slices"

	"github.com/hookmend/hookmend/internal/audit/source"
	"github.com/hookmend/hookmend/internal/replay"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
)

// laterEvent returns the GUID of an event that has arrived and supersedes a fact, or "". It makes no call.
// Later rows of the log that nobody has read leave no doubt here, since the audit has seen what happened after the fact.
func (v *visit) laterEvent(f ledger.Fact, isDryRun bool) (string, error) {
	if !v.Superseded.Withholds(f.Event, f.Action) {
		return "", nil
	}
	return v.findLaterEvent(f, isDryRun)
}

// cleared is the outcome for a fact that may go. Under the value send, it names the event for which the fact would have been withheld.
func (v *visit) cleared(f ledger.Fact) (cleared replay.Rebuilt, err error) {
	cleared.Outcome = replay.Unsent
	if f.Obstacle == ledger.ObstacleOvertaken {
		cleared.Reason = f.Obstacle.Reason()
	}
	switch {
	case v.Superseded != subject.Send:
	case f.Status == ledger.FactSuperseded:
		cleared.LaterGUID = f.OtherGUID
	case subject.Auto.Withholds(f.Event, f.Action):
		cleared.LaterGUID, err = v.findLaterEvent(f, true)
	}
	return cleared, err
}

func (v *visit) findLaterEvent(f ledger.Fact, isDryRun bool) (string, error) {
	logs, err := v.ledger.LogsJudging(v.ledgerCtx, v.hook, v.now)
	if err != nil {
		return "", err
	}
	arrived, err := v.ledger.ArrivedFacts(v.ledgerCtx, v.hook, logs[0], f, v.subjectKeys(f))
	if err != nil {
		return "", err
	}
	inquiry := ledger.Inquiry{Logs: logs, Now: v.now, Unlogged: map[string]subject.Facts{f.GUID: f.Facts}, Arrived: arrived, ChangesNothing: isDryRun}
	answers, err := v.ledger.JudgeStaleness(v.ledgerCtx, inquiry, []ledger.Delivery{f.Delivery()})
	return answers[f.GUID].Later.GUID, err
}

// checkNotOvertaken is for a push from before the audit's range, since the pushes that followed it may have been pruned or never listed.
// It may be sent only if the branch is still where it left it, or where a later push that is still owed left it.
func (v *visit) checkNotOvertaken(ctx context.Context, builder *source.Builder, f ledger.Fact) error {
	if f.Event != "push" || f.At >= v.records.wantedFrom {
		return nil
	}
	head, err := builder.HeadOfBranch(ctx, f)
	if err != nil || source.LeavesBranchAt(f, head) {
		return err
	}
	owed, err := v.ledger.LaterOwedFacts(v.ledgerCtx, f, v.subjectKeys(f))
	if err != nil || slices.ContainsFunc(owed, func(push ledger.Fact) bool { return source.LeavesBranchAt(push, head) }) {
		return err
	}
	return source.Unrebuildable{Obstacle: ledger.ObstacleOvertaken}
}
