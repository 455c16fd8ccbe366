package reconciler

import (
	"context"
	"slices"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

// prepareWithholding decides whether the pass looks for superseded deliveries.
// Behind the inbox it does not: the inbox takes everything, and only a destination withholds.
func (p *pass) prepareWithholding() error {
	if !p.rules.Filter.SkipSuperseded || p.run.options.Force {
		return nil
	}
	inboxSince, err := p.run.origin.InboxSince(p.ctx, p.hook)
	if err != nil {
		return err
	}
	if inboxSince > 0 {
		p.note("it delivers to hookmend's inbox, so --superseded skip withholds nothing here")
		return nil
	}
	p.stale = &staleFinder{pass: p, facts: map[string]subject.Facts{}, unfetchable: map[string]bool{}, edge: p.now().Add(-p.rules.Window)}
	return nil
}

// fetchFacts makes a detail call. It keeps the payload of an unsettled delivery, which would otherwise be fetched again to be saved.
func (p *pass) fetchFacts(ctx context.Context, d ledger.Delivery) (facts subject.Facts, found bool, err error) {
	if p.presence != listed || p.state != working {
		return facts, false, nil
	}
	keep := d.SettledAt == 0 && p.run.options.RescueAfter != Never
	facts, err = p.fetchPayload(ctx, d, keep)
	if isFetchFailure(err) && !p.run.stop.explains(err) {
		p.log.Warn("payload not read, so what it would prove stays in doubt", "guid", d.GUID, "error", err)
		return facts, false, nil
	}
	return facts, err == nil, err
}

// withholdStale takes out of the pass whatever has been superseded by what has arrived.
func (p *pass) withholdStale(ctx context.Context) error {
	if p.stale == nil {
		return nil
	}
	stale, err := p.stale.examine(ctx)
	for _, d := range stale {
		p.toHook.queue.close(d.ID)
		p.log.Info("superseded", "guid", d.GUID, "event", d.Name())
	}
	return err
}

// mustLookBeforeSending reports whether a newer event, which may have arrived a moment ago, could make a delivery stale.
func (p *pass) mustLookBeforeSending(d ledger.Delivery) bool {
	return p.stale != nil && p.presence == listed && subject.CanBeSuperseded(d.Event, d.Action)
}

// latePushes counts the pushes that a pass sends after a newer push to the same repository has arrived.
// It uses the log's rows alone, so it costs no call, and cannot tell whether they were to the same branch.
type latePushes struct {
	newestArrived map[int64]ledger.Time // by repository; nil until the first push is sent
	sent          map[int64]bool
}

func (l *latePushes) noteArrival(d ledger.Delivery) {
	if l.newestArrived != nil && d.Event == "push" {
		l.newestArrived[d.RepositoryID] = max(l.newestArrived[d.RepositoryID], d.FirstAt)
	}
}

// load reads the pushes that have reached the receiver by these hooks since a time.
func (l *latePushes) load(p *pass, hookIDs []int64, since ledger.Time) error {
	l.newestArrived = map[int64]ledger.Time{}
	l.sent = map[int64]bool{}
	for _, hookID := range hookIDs {
		newest, err := p.ledger.NewestPushes(p.ctx, hookID, since, mostInThread)
		if err != nil {
			return err
		}
		for _, arrived := range newest {
			l.noteArrival(arrived)
		}
	}
	return nil
}

// countIfLate must be called before a delivery is sent. since is the oldest time that the pass may send.
func (p *pass) countIfLate(c candidate, since ledger.Time) error {
	d := c.Delivery
	if d.Event != "push" || c.route == forward {
		return nil
	}
	late := &p.latePushes
	if late.newestArrived == nil {
		hookIDs, err := p.ownAndSuccessorHooks()
		if err != nil {
			return err
		}
		if err := late.load(p, hookIDs, since); err != nil {
			return err
		}
	}
	if late.newestArrived[d.RepositoryID] <= d.FirstAt {
		return nil
	}
	isProvenFresh := p.stale != nil && p.presence == listed && !p.stale.mayBeStale(d)
	if !isProvenFresh {
		late.sent[d.ID] = true
	}
	return nil
}

// ownAndSuccessorHooks returns the pass's hook. If that is gone, it adds the hooks that may have taken its place.
func (p *pass) ownAndSuccessorHooks() ([]int64, error) {
	own := p.hook
	if p.presence != gone {
		return []int64{own.ID}, nil
	}
	hooks, err := p.ledger.Hooks(p.ctx)
	var ids []int64
	for _, hook := range hooks {
		coversSameRepositories := hook.Name == own.Name || hook.IsShared() || own.IsShared()
		if hook.API == own.API && hook.URL == own.URL && coversSameRepositories {
			ids = append(ids, hook.ID)
		}
	}
	return ids, err
}

// mayBeStale reports whether anything that has arrived after a delivery is, or could be, about the same subject.
func (f *staleFinder) mayBeStale(d ledger.Delivery) bool {
	t := f.threads[threadKeyOf(d)]
	if t == nil {
		return true
	}
	own, isOwnKnown := f.facts[d.GUID]
	start, _ := slices.BinarySearchFunc(t.arrived, d, ledger.CompareAge)
	return slices.ContainsFunc(t.arrived[start:], func(arrived ledger.Delivery) bool {
		later, isKnown := f.facts[arrived.GUID]
		return !isOwnKnown || !isKnown || later.Subject == own.Subject
	})
}

// noteLatePushes tells of the late pushes. Behind the inbox, a pass that skips leaves them to the destinations.
func (p *pass) noteLatePushes() {
	count := len(p.latePushes.sent)
	late := text.Count(count, "push") + " went after a newer push to the same repository had arrived; "
	switch {
	case count == 0:
	case p.stale != nil:
		p.note(late + "--superseded skip sends what it could not prove stale, so check that the receiver is on the newest commits")
	case !p.rules.Filter.SkipSuperseded:
		p.note(late + "--superseded skip withholds those that are stale")
	}
}
