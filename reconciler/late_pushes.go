package reconciler

import (
	"slices"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/ledger"
)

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
func (l *latePushes) load(record *hookRecord, hookIDs []int64, since ledger.Time) error {
	l.newestArrived = map[int64]ledger.Time{}
	l.sent = map[int64]bool{}
	for _, hookID := range hookIDs {
		newest, err := sqldb.All[ledger.Delivery](sqldb.Of(record.ledger).Read(record.ctx), `
			SELECT repository_id, event, max(first_at) AS first_at FROM (
				SELECT repository_id, event, first_at FROM hookmend_deliveries WHERE hook_id = ? AND settled_at >= ?
				ORDER BY settled_at DESC LIMIT ?
			) AS latest WHERE event = 'push' GROUP BY repository_id, event`, hookID, since, mostInThread)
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
func (p *pass) countIfLate(d ledger.Delivery, since ledger.Time) error {
	if d.Event != "push" {
		return nil
	}
	late := &p.latePushes
	if late.newestArrived == nil {
		hookIDs, err := p.ownAndSuccessorHooks()
		if err != nil {
			return err
		}
		if err := late.load(p.record, hookIDs, since); err != nil {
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
	own := p.record.hook
	if p.presence != gone {
		return []int64{own.ID}, nil
	}
	hooks, err := p.record.ledger.Hooks(p.record.ctx)
	var ids []int64
	for _, hook := range hooks {
		coversSameRepositories := hook.Name == own.Name || hook.Kind != ledger.RepositoryHook || own.Kind != ledger.RepositoryHook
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
	start, _ := slices.BinarySearchFunc(t.arrived, d, compareAge)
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
