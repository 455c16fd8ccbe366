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
// That push is owed again before an older one goes, so any later pass sends it if this one fails or is killed.

// mostNewestSends bounds the chase of a ref that keeps moving.
const mostNewestSends = 5

// push is a delivery, with what its payload says.
type push struct {
	ledger.Delivery
	mark ledger.Mark
}

// refResend is the sending of one ref's pushes to one hook.
type refResend struct {
	*pass
	owed []push // oldest first
	// earliest is where the search for the newest push starts.
	earliest ledger.Mark
	// taken has the pushes that count as arrived, though they may be unsettled: those that are owed again, and those sent with no sign of failure.
	taken []push
	// madeOwed has the pushes that this pass has made owed again, as they were before.
	madeOwed []ledger.Delivery
	lastSent ledger.Delivery
}

// forceWithheld sends nothing unless it can end on the newest push.
func (p *pass) forceWithheld(ctx context.Context) error {
	ref := p.run.options.Withheld
	owed, err := p.owedPushes(ctx)
	if err != nil {
		return err
	}
	earliest, err := p.earliestPush(owed)
	if err != nil || earliest.GUID == "" {
		return err
	}
	p.forcing.foundRef = true
	r := &refResend{pass: p, owed: owed, earliest: earliest, taken: where(owed, push.IsOwedAgain)}
	newest, err := r.newestPush(ctx)
	if err != nil {
		return fmt.Errorf("nothing was sent for %s: %w", ref, err)
	}
	for _, d := range append(owed, newest) {
		if d.ID != 0 && p.needsPost(d.Delivery) && d.Saved && !p.mayReplay() {
			return fmt.Errorf("nothing was sent for %s, since GitHub can no longer redeliver all of its pushes: "+
				"add --replay-to with the receiver's URL, to send their saved payloads", ref)
		}
	}
	if err := r.sendAll(ctx, newest); err != nil {
		// Not wrapped: the end of the run's time is no error elsewhere, and here it is one.
		return fmt.Errorf("the receiver may be on an old commit of %s, so run this again: %s", ref, err.Error())
	}
	return nil
}

// sendAll sends the owed pushes, and then the newest. After each it looks for the newest again, since another may have arrived.
func (r *refResend) sendAll(ctx context.Context, newest push) (err error) {
	for _, next := range r.owed {
		if next.ID == newest.ID {
			continue // an earlier run left it owed, and it goes last
		}
		if _, err := r.send(ctx, next, newest); err != nil {
			return err
		}
		if newest, err = r.newestPush(ctx); err != nil {
			return err
		}
	}
	for sends := 0; newest.ID != 0 && newest.ID != r.lastSent.ID; sends++ {
		if sends == mostNewestSends {
			return errors.New("newer pushes keep arriving")
		}
		if hasFailed, err := r.send(ctx, newest, newest); hasFailed || err != nil {
			return cmp.Or(err, errors.New("its newest push did not get through, and stays owed"))
		}
		if newest, err = r.newestPush(ctx); err != nil {
			return err
		}
	}
	for _, before := range r.madeOwed {
		isUnconfirmed := before.ID == newest.ID && newest.OKAt == 0 && newest.SettledAt == 0
		if !isUnconfirmed {
			err = errors.Join(err, r.ledger.UndoOweAgain(r.ctx, before))
		}
	}
	return err
}

// send sends one push, once the ledger shows that the newest is owed.
func (r *refResend) send(ctx context.Context, next, newest push) (hasFailed bool, err error) {
	if err := cmp.Or(ctx.Err(), r.oweAgain(newest)); err != nil {
		return false, err
	}
	if next.Delivery, err = r.reload(next.Delivery); err != nil {
		return false, err
	}
	failures := len(r.forcing.failures)
	err = r.forceByAnyRoute(ctx, next.Delivery)
	hasFailed = len(r.forcing.failures) > failures
	if !hasFailed {
		r.taken = append(r.taken, next)
	}
	r.lastSent = next.Delivery
	return hasFailed, err
}

func (r *refResend) oweAgain(newest push) error {
	hasArrived := newest.SettledAt > 0 || awaitsReceipt(newest.Delivery)
	deliversToInbox := r.stale == nil // that drops a repeat, and its destinations withhold by themselves
	if !hasArrived || deliversToInbox || r.run.options.DryRun {
		return nil
	}
	r.taken, r.madeOwed = append(r.taken, newest), append(r.madeOwed, newest.Delivery)
	return r.ledger.OweAgain(r.ctx, newest.Delivery)
}

// reload returns a delivery as the ledger now has it, or the zero Delivery.
func (p *pass) reload(d ledger.Delivery) (ledger.Delivery, error) {
	found, err := p.ledger.HookDeliveries(p.ctx, d.HookID, []string{d.GUID})
	if len(found) == 0 {
		return ledger.Delivery{}, err
	}
	return found[0], nil
}

// owedPushes returns the pushes to the ref that are withheld or pending, oldest first. Those of the hooks that this one has replaced count too.
func (p *pass) owedPushes(ctx context.Context) (owed []push, err error) {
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
				owed = append(owed, push{Delivery: d, mark: mark})
			}
		}
	}
	slices.SortStableFunc(owed, func(a, b push) int { return cmp.Compare(a.mark.ChangedAt, b.mark.ChangedAt) })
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
func (p *pass) earliestPush(owed []push) (ledger.Mark, error) {
	if len(owed) > 0 {
		return slices.MinFunc(owed, func(a, b push) int { return ledger.CompareAge(a.Delivery, b.Delivery) }).mark, nil
	}
	known, err := p.ledger.LastPushesTo(p.ctx, p.hook.ID, p.run.options.Withheld)
	if len(known) == 0 {
		return ledger.Mark{}, err
	}
	return p.markOf(p.ctx, slices.MaxFunc(known, ledger.CompareAge))
}

// newestPush returns the newest push to the ref that the receiver has taken, or the zero push if there is none.
// It fails unless it is sure of that push, and able to send it.
func (r *refResend) newestPush(ctx context.Context) (push, error) {
	logged, droppedAt, err := r.newestInLog(ctx)
	if err != nil {
		return push{}, err
	}
	newest, err := r.newestOf(logged, r.taken)
	if err != nil {
		return push{}, err
	}
	// One that is still owed may be newer yet, and the receiver then ends on that.
	final, err := r.newestOf(logged, r.taken, r.owed)
	if err != nil {
		return push{}, err
	}
	isTip, err := r.checkTip(ctx, final.mark)
	switch {
	case err != nil:
		return push{}, err
	case !isTip && droppedAt > final.mark.At:
		return push{}, errors.New("GitHub has dropped later pushes that hookmend never read, so the newest is unknown; push a new commit, and run this again")
	case !isTip && final.SupersededBy != "":
		return push{}, errors.New("its newest push came by another hook; push a new commit, and run this again")
	case newest.GUID == "":
		return push{}, nil
	}
	newest.Delivery, err = r.reload(newest.Delivery)
	if newest.ID == 0 || r.needsPost(newest.Delivery) && !newest.Saved {
		return push{}, cmp.Or(err, errors.New("its newest push can no longer be sent; push a new commit, and run this again"))
	}
	return newest, nil
}

// newestInLog returns, oldest first, the last few pushes to the ref that have had a 2xx.
// droppedAt is the time of the newest push to the repository whose payload nobody has read.
func (r *refResend) newestInLog(ctx context.Context) (pushes []push, droppedAt ledger.Time, err error) {
	taken, err := r.pushesTakenSince(r.earliest)
	if err != nil {
		return nil, 0, err
	}
	for _, d := range taken {
		if len(pushes) > 0 && pushes[0].FirstAt.Sub(d.FirstAt) > r.rules.Grace {
			break // the log's order is only nearly that of the pushes, so the search has gone a little past its first find
		}
		mark, err := r.markOf(ctx, d)
		switch {
		case err != nil:
			return nil, 0, err
		case mark.Event == "":
			droppedAt = max(droppedAt, d.FirstAt)
		case mark.SharesMarkWith(r.earliest.Occurrence):
			pushes = append(pushes, push{Delivery: d, mark: mark})
		}
	}
	slices.Reverse(pushes)
	return pushes, droppedAt, nil
}

// newestOf returns the latest of some pushes and of the ref's mark. If it is the mark, its Delivery has only enough for reload.
func (r *refResend) newestOf(groups ...[]push) (push, error) {
	pushes := slices.Concat(groups...)
	slices.SortStableFunc(pushes, func(a, b push) int { return ledger.CompareAge(a.Delivery, b.Delivery) })
	marks := make([]ledger.Mark, len(pushes))
	for i, p := range pushes {
		marks[i] = p.mark
	}
	mark, err := r.ledger.NewestPush(r.ctx, ledger.HookRecipient(r.hook.ID), r.earliest, marks)
	newest := push{Delivery: ledger.Delivery{HookID: r.hook.ID, GUID: mark.GUID}, mark: mark}
	if i := slices.IndexFunc(pushes, func(p push) bool { return p.GUID == mark.GUID }); i >= 0 {
		newest.Delivery = pushes[i].Delivery
	}
	return newest, err
}

// checkTip fails if the ref is not where a push left it, since the log lags behind what the receiver has been sent.
// isTip is false if the ref is gone, or the credential cannot read it.
func (r *refResend) checkTip(ctx context.Context, final ledger.Mark) (isTip bool, err error) {
	if r.stale == nil {
		return false, nil
	}
	question := tipQuestion{ref: final.Subject}
	delete(r.stale.tips.byMark, question) // it may have moved since the last send
	now, err := r.tipOf(ctx, question)
	switch {
	case err != nil:
		return false, err
	case now.hasFailed:
		return false, errors.New("GitHub failed to say where the ref is now")
	case now.Commit == "", now.Commit == final.After:
		return now.Commit != "", nil
	}
	return false, fmt.Errorf("the ref has moved to %.7s, and the newest push in the hook's log is to %.7s. If that has just happened, give GitHub a few minutes to log it. "+
		"If the hook was never told, push a new commit first, or name the pushes with --guid in place of --withheld", now.Commit, final.After)
}

// pushesTakenSince returns the pushes of one push's repository that have had a 2xx since it, newest first.
func (p *pass) pushesTakenSince(earliest ledger.Mark) ([]ledger.Delivery, error) {
	since := ledger.Delivery{Event: "push", RepositoryID: earliest.RepositoryID, FirstAt: earliest.At}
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

func (p *pass) forceByAnyRoute(ctx context.Context, d ledger.Delivery) error {
	switch {
	case p.needsPost(d) && !d.Saved:
		p.forcing.fail(d, "cannot be sent: GitHub has dropped it, and its payload is not saved")
		return nil
	case p.run.options.DryRun:
		p.listAsForced(d, "chosen by --withheld")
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
	got, err := p.postPayload(d, payload)
	if err != nil {
		p.forcing.fail(d, "was replayed, and failed: "+text.Redact(err.Error()))
		return nil
	}
	p.note(fmt.Sprintf("%s was replayed, and the receiver answered %d", d.GUID, got.Code))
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
