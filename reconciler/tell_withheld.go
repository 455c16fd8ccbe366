package reconciler

import (
	"context"
	"slices"

	"github.com/hookmend/hookmend/internal/group"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
)

// At its end, a pass finds out what people need to know about the events that it has withheld.

const (
	// mostStaleSubjects bounds a hook's report.
	mostStaleSubjects = 1000
	// mostLaterPushesRead is how many details a pass reads to learn the newest pushes, and their paths.
	mostLaterPushesRead = 50
)

// noteWithheld takes each unsettled delivery as the pass leaves it.
func (p *pass) noteWithheld(e Entry) {
	switch {
	case e.State != ledger.VerdictSkipped, p.isListedAsForced(e.Delivery):
	case e.LaterGUID != "":
		p.result.staleEvents = append(p.result.staleEvents, e.AsStale(e.LaterGUID, false))
		if p.run.options.DryRun {
			p.result.withheld = append(p.result.withheld, e)
		}
	case e.Forward.Row.Skip == ledger.ForwardEnding(ledger.SkipSuperseded):
		forward := ledger.StaleEvent{Mark: e.AsStale("", false).Mark, Destination: p.rules.Destination, RowID: e.Forward.Row.ID}
		p.result.staleEvents = append(p.result.staleEvents, forward)
	}
}

// describeStale sums up what is withheld and what was sent late. It cannot wait for the report, since a dry run's ledger is gone by then.
func (p *pass) describeStale(ctx context.Context) error {
	events := p.result.staleEvents
	p.result.staleEvents = nil
	if len(events) == 0 {
		return nil
	}
	l, err := p.ledgerDescribing(events)
	if err != nil {
		return err
	}
	if err := l.AddStaleFacts(p.ctx, events); err != nil {
		return err
	}
	if err := p.catchUp(ctx, events); err != nil {
		return err
	}
	all := ledger.GroupStale(events)
	subjects := all[:min(len(all), mostStaleSubjects)]
	p.result.stale, p.result.moreStale = subjects, len(all)-len(subjects)
	if err := l.CompareWithLaterPushes(p.ctx, subjects); err != nil || !p.result.withheldAPush {
		return err
	}
	if err := p.readLaterPushes(ctx, subjects); err != nil {
		return err
	}
	return p.saveNewestPushes(ctx, subjects)
}

// ledgerDescribing returns the ledger that knows what arrived after some events. A dry run's copy has no outbox, and only the arrivals that it asks for.
func (p *pass) ledgerDescribing(events []ledger.StaleEvent) (*ledger.Ledger, error) {
	if !p.run.options.DryRun || !p.hasLease() || !slices.ContainsFunc(events, func(e ledger.StaleEvent) bool { return e.HookID != 0 }) {
		return p.run.origin, nil
	}
	pushes := where(p.result.withheld, func(e Entry) bool { return e.Event == "push" })
	for _, thread := range group.By(pushes, func(e Entry) ledger.Thread { return e.Thread() }) {
		if err := p.run.scratch.CopyArrivals(p.run.uncancelledCtx, p.hook.ID, thread[0].Delivery); err != nil {
			return nil, err
		}
	}
	return p.ledger, nil
}

// readLaterPushes reads, newest first, while a later push could change what is said of a ref. Judging has stopped at the nearest.
func (p *pass) readLaterPushes(ctx context.Context, subjects []ledger.StaleSubject) error {
	left := mostLaterPushesRead
	for i := range min(len(subjects), mostLaterPushesRead) {
		if subjects[i].Unread == 0 || left == 0 {
			continue
		}
		s, first := subjects[i:i+1], subjects[i].Events[0]
		_, unread, err := p.ledger.PushesArrivedSince(p.ctx, p.hook.ID, first.Mark, 10*mostLaterPushesRead)
		if err != nil {
			return err
		}
		for _, d := range unread[:min(len(unread), left)] {
			if err := p.ledger.CompareWithLaterPushes(p.ctx, s); err != nil {
				return err
			}
			namesFiles := slices.ContainsFunc(s[0].Untouched, func(path string) bool { return path != subject.AnyPath })
			if d.FirstAt < s[0].Newest.At && !namesFiles {
				break
			}
			left--
			if _, _, err := p.readIfAffordable(ctx, d, false); err != nil {
				return err
			}
		}
	}
	return p.ledger.CompareWithLaterPushes(p.ctx, subjects)
}

// saveNewestPushes keeps what has to follow the withheld pushes, if those are ever sent after the window.
func (p *pass) saveNewestPushes(ctx context.Context, subjects []ledger.StaleSubject) error {
	if p.run.options.RescueAfter == Never {
		return nil
	}
	var guids []string
	for _, s := range subjects[:min(len(subjects), ledger.BatchSize)] {
		guids = append(guids, s.Newest.GUID)
	}
	newest, err := p.ledger.HookDeliveries(p.ctx, p.hook.ID, guids)
	for _, d := range newest {
		if err == nil && !d.Saved {
			_, _, err = p.readIfAffordable(ctx, d, true)
		}
		p.details.rescued = slices.DeleteFunc(p.details.rescued, func(id int64) bool { return id == d.ID }) // or it would be dropped as recovered
	}
	return err
}

// readIfAffordable reads a detail that only the report needs. Failing to get it is no error.
func (p *pass) readIfAffordable(ctx context.Context, d ledger.Delivery, keep bool) (facts subject.Facts, wasRead bool, err error) {
	if p.presence != listed || p.state != working || ctx.Err() != nil || p.rules.HasExpired(d, p.now()) || !p.hasQuotaForDetails() {
		return facts, false, nil
	}
	facts, err = p.fetchPayload(ctx, d, keep)
	if isFetchFailure(err) {
		return facts, false, nil
	}
	return facts, err == nil, err
}
