package reconciler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

// With Options.Withheld, a forced pass sends a ref's withheld pushes after all, and then its newest push once more.
// It finds out which that is only now, since others may have arrived since anybody was told of the withheld ones.

// mostNewestSends bounds the chase of a ref that keeps moving.
const mostNewestSends = 5

// owedPush is a delivery, with what its payload says.
type owedPush struct {
	ledger.Delivery
	mark ledger.Mark
}

// forceWithheld sends nothing unless it can end on the newest push.
func (p *pass) forceWithheld(ctx context.Context) error {
	ref := p.run.options.Withheld
	owed, err := p.owedPushes(ctx)
	if err != nil {
		return err
	}
	like, err := p.earliestPush(owed)
	if err != nil || like.GUID == "" {
		return err
	}
	p.forcing.foundRef = true
	newest, err := p.newestPush(ctx, like)
	if err != nil {
		return fmt.Errorf("nothing was sent for %s: %w", ref, err)
	}
	for _, d := range append(owed, owedPush{Delivery: newest}) {
		if d.ID != 0 && p.needsPost(d.Delivery) && d.Saved && !p.mayReplay() {
			return fmt.Errorf("nothing was sent for %s, since GitHub can no longer redeliver all of its pushes: "+
				"add --replay-to with the receiver's URL, to send their saved payloads", ref)
		}
	}
	for _, d := range owed {
		if err = cmp.Or(err, ctx.Err()); err == nil {
			err = p.forceByAnyRoute(ctx, d.Delivery)
		}
	}
	if err == nil {
		err = p.endOnNewest(ctx, like, owed)
	}
	if err != nil {
		// Not wrapped: the end of the run's time is no error elsewhere, and here it is one.
		return fmt.Errorf("the receiver may be on an old commit of %s, so run this again: %s", ref, err.Error())
	}
	return nil
}

// owedPushes returns the pushes to the ref that are withheld or pending, oldest first. Those of the hooks that this one has replaced count too.
func (p *pass) owedPushes(ctx context.Context) (owed []owedPush, err error) {
	hooks, err := p.ledger.Hooks(p.ctx)
	if err != nil {
		return nil, err
	}
	hookIDs := []int64{p.hook.ID}
	for _, other := range hooks {
		if other.Trouble == ledger.Gone && p.hook.Replaces(other) {
			hookIDs = append(hookIDs, other.ID)
		}
	}
	for batch, err := range p.ledger.Unsettled(p.ctx, hookIDs...) {
		if err != nil {
			return nil, err
		}
		for _, d := range where(batch, p.isOwedPush) {
			mark, err := p.markOf(ctx, d)
			if err != nil {
				return nil, err
			}
			if mark.Subject.Key() == p.run.options.Withheld.Key() {
				owed = append(owed, owedPush{Delivery: d, mark: mark})
			}
		}
	}
	slices.SortStableFunc(owed, func(a, b owedPush) int { return cmp.Compare(a.mark.ChangedAt, b.mark.ChangedAt) })
	return owed, nil
}

// isOwedPush also takes what is pending, since after a dry run nothing is on record as withheld.
func (p *pass) isOwedPush(d ledger.Delivery) bool {
	isPending := p.rules.Filter.SkipReason(d, p.now()) == "" && (d.Saved || !p.needsPost(d))
	return d.Event == "push" && d.Stored != ledger.StateDismissed && !awaitsReceipt(d) && (d.SupersededBy != "" || isPending)
}

func awaitsReceipt(d ledger.Delivery) bool { return d.SettledAt == 0 && d.OKAt > 0 && !d.Missing }

func (p *pass) needsPost(d ledger.Delivery) bool {
	return d.HookID != p.hook.ID || p.rules.HasExpired(d, p.now())
}

// markOf reads a delivery's detail if need be. The mark has no subject if GitHub has dropped that.
func (p *pass) markOf(ctx context.Context, d ledger.Delivery) (ledger.Mark, error) {
	entries, err := p.ledger.IndexEntries(p.ctx, []string{d.GUID})
	entry, isKnown := entries[d.GUID]
	if err == nil && !isKnown && !p.needsPost(d) {
		entry.Facts, err = p.fetchPayload(ctx, d, false)
	}
	return ledger.Mark{Occurrence: subject.Occurrence{Facts: entry.Facts, GUID: d.GUID, RepositoryID: d.RepositoryID}, At: d.FirstAt}, err
}

// earliestPush is where the search for the newest starts. With nothing owed, an earlier run may have been cut short before the newest.
func (p *pass) earliestPush(owed []owedPush) (ledger.Mark, error) {
	if len(owed) > 0 {
		return slices.MinFunc(owed, func(a, b owedPush) int { return ledger.CompareAge(a.Delivery, b.Delivery) }).mark, nil
	}
	known, err := p.ledger.LastPushesTo(p.ctx, p.hook.ID, p.run.options.Withheld)
	if len(known) == 0 {
		return ledger.Mark{}, err
	}
	return p.markOf(p.ctx, slices.MaxFunc(known, ledger.CompareAge))
}

// newestPush returns the newest push to the ref that the receiver has taken, or the zero Delivery if there is none.
// It fails unless it is sure of that push, and able to send it.
func (p *pass) newestPush(ctx context.Context, like ledger.Mark) (ledger.Delivery, error) {
	taken, err := p.pushesTakenSince(like)
	if err != nil {
		return ledger.Delivery{}, err
	}
	var (
		arrivals  []ledger.Mark
		droppedAt ledger.Time // of the newest whose payload nobody has read
	)
	for _, d := range taken {
		if len(arrivals) > 0 && arrivals[0].At.Sub(d.FirstAt) > p.rules.Grace {
			break // the log's order is only nearly that of the pushes, so the search has gone a little past its first find
		}
		mark, err := p.markOf(ctx, d)
		switch {
		case err != nil:
			return ledger.Delivery{}, err
		case mark.Event == "":
			droppedAt = max(droppedAt, d.FirstAt)
		case mark.SharesMarkWith(like.Occurrence):
			arrivals = append(arrivals, mark)
		}
	}
	slices.Reverse(arrivals)
	newest, err := p.ledger.NewestPush(p.ctx, ledger.HookRecipient(p.hook.ID), like, arrivals)
	if err != nil {
		return ledger.Delivery{}, err
	}
	if droppedAt > newest.At && !p.isTip(ctx, newest) {
		return ledger.Delivery{}, errors.New("GitHub has dropped later pushes that hookmend never read, so the newest is unknown; push a new commit, and run this again")
	}
	if newest.GUID == "" {
		return ledger.Delivery{}, nil
	}
	found, err := p.ledger.HookDeliveries(p.ctx, p.hook.ID, []string{newest.GUID})
	if len(found) == 0 || p.needsPost(found[0]) && !found[0].Saved {
		return ledger.Delivery{}, cmp.Or(err, errors.New("its newest push can no longer be sent; push a new commit, and run this again"))
	}
	return found[0], nil
}

// pushesTakenSince returns the pushes of one push's repository that have had a 2xx since it, newest first.
func (p *pass) pushesTakenSince(push ledger.Mark) ([]ledger.Delivery, error) {
	since := ledger.Delivery{Event: "push", RepositoryID: push.RepositoryID, FirstAt: push.At}
	if p.run.options.DryRun {
		if err := p.run.scratch.CopyArrivals(p.run.uncancelledCtx, p.hook.ID, since); err != nil {
			return nil, err
		}
	}
	taken, err := p.ledger.ArrivedAfter(p.ctx, p.hook.ID, since, math.MaxInt32)
	for batch, batchErr := range p.ledger.UnsettledSuccesses(p.ctx, p.hook.ID) {
		err = cmp.Or(err, batchErr)
		taken = append(taken, where(batch, func(d ledger.Delivery) bool { return d.Thread() == since.Thread() && awaitsReceipt(d) })...)
	}
	slices.SortFunc(taken, func(a, b ledger.Delivery) int { return ledger.CompareAge(b, a) })
	return taken, err
}

// isTip is false if the credential cannot read the ref.
func (p *pass) isTip(ctx context.Context, push ledger.Mark) bool {
	if push.After == "" {
		return false
	}
	tip, err := p.found.Client.Tip(ctx, push.Subject.Repository(), push.Subject.Ref(), false)
	return err == nil && tip.Commit == push.After
}

// endOnNewest sends the newest push, and does so again if another arrives meanwhile.
func (p *pass) endOnNewest(ctx context.Context, like ledger.Mark, sent []owedPush) error {
	var last ledger.Delivery
	if len(sent) > 0 {
		last = sent[len(sent)-1].Delivery
	}
	for range mostNewestSends {
		newest, err := p.newestPush(ctx, like)
		if err != nil || newest.ID == 0 || newest.ID == last.ID {
			return err
		}
		failures := len(p.forcing.failures)
		if err := p.forceByAnyRoute(ctx, newest); err != nil {
			return err
		}
		if len(p.forcing.failures) > failures {
			return errors.New("its newest push did not get through")
		}
		last = newest
	}
	return errors.New("newer pushes keep arriving")
}

func (p *pass) forceByAnyRoute(ctx context.Context, d ledger.Delivery) error {
	switch {
	case p.needsPost(d) && !d.Saved:
		p.forcing.fail(d, "cannot be sent: GitHub has dropped it, and its payload is not saved")
		return nil
	case p.run.options.DryRun:
		p.listAsForced(d)
		return nil
	case p.run.requestsLeft.Load() <= 0:
		return errors.New("--limit was reached")
	case !p.needsPost(d):
		return p.force(ctx, d)
	}
	payload, err := p.ledger.Payload(p.ctx, d.ID)
	if err != nil {
		return err
	}
	p.run.requestsLeft.Add(-1)
	code, err := p.run.options.Replay(p.run.uncancelledCtx, p.hook, d, payload)
	if err != nil {
		p.forcing.fail(d, "was replayed, and failed: "+text.Redact(err.Error()))
		return nil
	}
	p.note(fmt.Sprintf("%s was replayed, and the receiver answered %d", d.GUID, code))
	if d.SettledAt == 0 {
		p.result.replayed++
		err = p.ledger.SettleByReplay(p.ctx, d, p.now())
	}
	return errors.Join(err, p.readLogHead(ctx)) // as after a redelivery, so that a push which arrives meanwhile is seen
}

// unforcedRef is the failure of a run with Options.Withheld in which no hook got as far as that ref.
func (r *run) unforcedRef(passes []*pass) (failures []Failure) {
	if ref := r.options.Withheld; ref != "" && !slices.ContainsFunc(passes, func(p *pass) bool { return p.forcing.foundRef }) {
		return []Failure{{Err: fmt.Errorf("--force sent nothing for %s: it found no push to that ref in what it could read of these hooks' logs", ref)}}
	}
	return nil
}
