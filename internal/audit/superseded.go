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
// All of the audit's evidence for "superseded" is behind this function.
func (v *visit) laterEvent(f ledger.Fact) (string, error) {
	if v.Superseded == replay.SendSuperseded || !subject.CanBeSuperseded(f.Event, f.Action) {
		return "", nil
	}
	events, err := v.eventsAround(f)
	if err != nil {
		return "", err
	}
	if err := replay.MarkArrived(v.ledgerCtx, v.ledger, v.hook, events); err != nil {
		return "", err
	}
	events = slices.DeleteFunc(events, func(e subject.Event) bool { return e.GUID == f.GUID })
	later := subject.Superseded(append(events, subject.Event{Facts: f.Facts, GUID: f.GUID}))[f.GUID]
	if later == "" && f.Event == "push" {
		return v.laterPush(f)
	}
	return later, nil
}

// laterPush returns the GUID of a later push to the same branch that has arrived, or "".
// The activity list gives each push its own time, so no chain of commits is needed between the two.
func (v *visit) laterPush(f ledger.Fact) (string, error) {
	later, err := v.ledger.LaterArrivedFacts(v.ledgerCtx, f, v.subjectKeys(f))
	if err != nil {
		return "", err
	}
	events := make([]subject.Event, len(later))
	for i, other := range later {
		events[i].GUID = other.OtherGUID
		if other.Status == ledger.FactRebuilt {
			events[i].GUID = other.GUID
		}
	}
	if err := replay.MarkArrived(v.ledgerCtx, v.ledger, v.hook, events); err != nil {
		return "", err
	}
	for _, e := range events {
		if e.Arrived {
			return e.GUID, nil
		}
	}
	return "", nil
}

// checkNotOvertaken is for a push from before the audit's range, since the pushes that followed it may have been pruned or never listed.
// It may be sent only if the branch is still where it left it, or where a later push that is still owed left it.
func (v *visit) checkNotOvertaken(ctx context.Context, builder *source.Builder, f ledger.Fact) error {
	if v.Superseded == replay.SendSuperseded || f.Event != "push" || f.At >= v.records.wantedFrom {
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

// eventsAround returns the later events about a fact's subject, by their payloads where those are known and else by the audit's facts.
// Without the inbox few payloads are known, so a fact that is paired by time stands for its row.
func (v *visit) eventsAround(f ledger.Fact) ([]subject.Event, error) {
	var events []subject.Event
	isKnown := map[string]bool{}
	add := func(guid string, about subject.Facts) {
		about.Subject = f.Subject // it may be under another of the repository's names
		if !isKnown[guid] {
			isKnown[guid] = true
			events = append(events, subject.Event{Facts: about, GUID: guid})
		}
	}
	keys := v.subjectKeys(f)
	for _, key := range keys {
		about := f.Facts
		about.Subject = subject.Subject(key)
		entries, err := v.ledger.EventsAround(v.ledgerCtx, []subject.Facts{about})
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			add(entry.GUID, entry.Facts)
		}
	}
	later, err := v.ledger.LaterFacts(v.ledgerCtx, f, keys)
	for _, other := range later {
		if other.Status == ledger.FactPaired || other.Status == ledger.FactMatched {
			add(other.OtherGUID, other.Facts)
		} else {
			add(other.GUID, other.Facts)
		}
	}
	return events, err
}
