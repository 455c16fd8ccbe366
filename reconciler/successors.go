package reconciler

import (
	"context"
	"errors"
	"slices"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/ledger"
)

// A deleted hook's receiver goes on hearing from the hook that replaced it. So its saved payloads are also judged by that hook's marks and log,
// and its pass comes after the other's.

// findSuccessors gives the pass over a deleted hook a way to read the logs of those that replaced it.
func (p *pass) findSuccessors() {
	if p.stale == nil || p.presence != gone {
		return
	}
	for _, other := range p.run.all {
		if other.presence == gone || !other.hook.Replaces(p.hook) {
			continue
		}
		// The other pass has ended, and given up its lease. This one stores what it reads under the lease of the deleted hook.
		reader := p.run.newPass(other.found, other.presence)
		reader.ctx = p.ctx
		reader.result.read, reader.result.underWay = other.result.read, other.result.underWay
		p.stale.successors = append(p.stale.successors, reader)
	}
}

// readerOf returns the pass that can fetch a hook's details, or nil.
func (p *pass) readerOf(hookID int64) *pass {
	for _, reader := range append([]*pass{p}, p.stale.successors...) {
		if reader.hook.ID == hookID && reader.presence == listed && p.state == working {
			return reader
		}
	}
	return nil
}

// lookAtSuccessors takes the place of a look at the head of the log. It holds a delivery back if something like it
// may have reached the receiver by another hook, and the ledger has not heard of that yet.
func (p *pass) lookAtSuccessors(ctx context.Context, d ledger.Delivery) error {
	for _, successor := range p.stale.successors {
		hasNews, err := successor.hasUnrecordedArrival(ctx, d)
		if hasNews || err != nil {
			return errors.Join(err, p.noteDoubt(d, ledger.DoubtUnread))
		}
	}
	return nil
}

func (p *pass) hasUnrecordedArrival(ctx context.Context, like ledger.Delivery) (bool, error) {
	if !p.result.read.whole {
		return true, nil
	}
	head, err := p.found.Client.Attempts(ctx, p.found.GitHub, "", "")
	if err != nil || len(head.Attempts) == 0 {
		return false, err
	}
	recorded, err := p.ledger.HookDeliveries(p.ctx, p.hook.ID, guidsOfAttempts(head.Attempts))
	settled := map[string]bool{}
	for _, d := range recorded {
		settled[d.GUID] = d.SettledAt > 0 || d.Missing
	}
	_, reachesKnownRows := settled[head.Attempts[len(head.Attempts)-1].GUID]
	return !reachesKnownRows && head.Next != "" || slices.ContainsFunc(head.Attempts, func(a ghapi.Attempt) bool {
		return a.OK() && a.Event == like.Event && a.RepositoryID == like.RepositoryID && !settled[a.GUID]
	}), err
}
