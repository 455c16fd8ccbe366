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

// Under superseded: catch-up, a pass ends by posting each ref's newest push again, with the commits of those that were withheld.
// That would roll the receiver back if it were not the newest, so in any doubt it is left to a later pass.

// mostCatchUps bounds the work of one pass.
const mostCatchUps = 50

// notYet is why a catch-up waits for a later pass.
type notYet string

func (n notYet) Error() string { return string(n) }

func (p *pass) mayCatchUp() bool {
	isWanted := p.rules.Filter.Superseded == subject.CatchUp && !p.run.options.Force
	maySend := p.stale != nil && p.state == working && p.presence == listed && p.result.read.whole && p.mayReplay()
	seemsDown := !p.toHook.gate.isUp() && len(p.toHook.gate.unproven) > 0
	return isWanted && maySend && !seemsDown
}

// catchUp takes the pass's stale events, with their facts, and sets the CatchUp of those that it deals with.
func (p *pass) catchUp(ctx context.Context, events []ledger.StaleEvent) error {
	if !p.mayCatchUp() {
		return nil
	}
	refs := ledger.AwaitingCatchUp(where(events, func(e ledger.StaleEvent) bool { return e.HookID != 0 }))
	for _, ref := range refs[:min(len(refs), mostCatchUps)] {
		if p.result.catchUpsFailed == probeAllowance || p.run.requestsLeft.Load() <= 0 {
			break
		}
		sent, err := p.catchUpRef(ctx, ref)
		_, mustWait := errors.AsType[notYet](err)
		switch {
		case ledger.IsNoCatchUp(err):
			p.note(fmt.Sprintf("%s gets no catch-up, because %s", ref.Last().Subject, err))
			sent = ledger.CatchUp{GUID: ledger.NoCatchUp, For: ref.Events}
		case p.run.stop.explains(err):
			return nil
		case mustWait || isFetchFailure(err):
			p.note(fmt.Sprintf("the catch-up for %s waits for a later pass: %s", ref.Last().Subject, err))
			continue
		case err != nil:
			return err
		}
		if err := p.ledger.NoteCatchUp(p.ctx, sent.For, sent.GUID); err != nil {
			return err
		}
		for i, e := range events {
			if slices.ContainsFunc(sent.For, func(other ledger.StaleEvent) bool { return other.GUID == e.GUID }) {
				events[i].CatchUp = sent.GUID
			}
		}
	}
	return nil
}

// catchUpRef returns the zero CatchUp, and no error, if it has nothing to record or to say.
func (p *pass) catchUpRef(ctx context.Context, ref ledger.StaleSubject) (ledger.CatchUp, error) {
	last := ref.Last()
	past, err := p.ledger.Replays(p.ctx, last.RowID)
	if err != nil {
		return ledger.CatchUp{}, err
	}
	if p.rules.postMustWait(past, p.toHook.gate.isUp(), p.now()) {
		return ledger.CatchUp{}, notYet(fmt.Sprintf("the receiver has refused it %s, last with %d; check --replay-to and the webhook secret, and then give --retry-now",
			text.Count(past.Refusals, "time"), past.LastCode))
	}
	newest, err := p.newestBeyondDoubt(ctx, ref)
	if err != nil {
		return ledger.CatchUp{}, err
	}
	var payload ledger.Payload // the newest push is read last
	catchUp, err := p.ledger.BuildCatchUp(p.ctx, ref.Events, newest, func(guid string) (_ []byte, err error) {
		payload, err = p.payloadOfPush(ctx, guid)
		return payload.Body, err
	})
	if err != nil {
		return ledger.CatchUp{}, err
	}
	if p.run.options.DryRun {
		p.note(fmt.Sprintf("it would send a catch-up for %s to %s", text.Count(len(catchUp.For), "push"), last.Subject))
		return ledger.CatchUp{}, nil
	}
	// Fetching the payloads has taken time.
	if now, err := p.newestBeyondDoubt(ctx, ref); err != nil || now.GUID != newest.GUID {
		return ledger.CatchUp{}, cmp.Or(err, error(notYet("another push has just arrived")))
	}
	p.run.requestsLeft.Add(-1)
	payload.Headers, payload.Body = payload.Headers.ForCatchUp(catchUp.GUID), catchUp.Body
	got, err := p.postPayload(ledger.Delivery{GUID: catchUp.GUID, Event: "push"}, payload)
	p.log.Info("catch-up", "guid", catchUp.GUID, "ref", last.Subject, "pushes", len(catchUp.For), "code", got.Code)
	if err == nil {
		p.result.caughtUp++
		return catchUp, nil
	}
	p.result.catchUpsFailed++
	if got.TimedOut || p.rules.IsFinal(got) {
		p.note(fmt.Sprintf("the catch-up for %s failed (%s), and is not sent again, since the receiver may have acted on it", last.Subject, err))
		return ledger.CatchUp{GUID: ledger.NoCatchUp, For: catchUp.For}, nil
	}
	past.LastAt = p.now()
	_, saveErr := p.ledger.SaveReplays(p.ctx, last.RowID, p.withFailure(past, got))
	return ledger.CatchUp{}, cmp.Or(saveErr, error(notYet("it was sent, and failed: "+err.Error())))
}

// payloadOfPush has no body if neither the ledger nor GitHub has it.
func (p *pass) payloadOfPush(ctx context.Context, guid string) (ledger.Payload, error) {
	d, err := p.reload(ledger.Delivery{HookID: p.hook.ID, GUID: guid})
	if err != nil || d.ID == 0 || !d.Saved && p.rules.HasExpired(d, p.now()) {
		return ledger.Payload{}, err
	}
	if d.Saved && p.run.options.DryRun { // its copy of the ledger has no payloads
		original, err := p.run.origin.HookDeliveries(p.ctx, p.hook.ID, []string{guid})
		if len(original) > 0 && original[0].Saved {
			return p.run.origin.Payload(p.ctx, original[0].ID)
		} else if err != nil {
			return ledger.Payload{}, err
		}
	}
	return p.payloadToSend(ctx, d)
}

// newestBeyondDoubt returns the newest push to a ref that has arrived. It reads every push since the withheld ones, since any of them may have been forced.
func (p *pass) newestBeyondDoubt(ctx context.Context, ref ledger.StaleSubject) (ledger.Mark, error) {
	first := ref.Events[0].Mark
	if err := p.readLogHead(ctx); err != nil {
		return ledger.Mark{}, err
	}
	_, unread, err := p.ledger.PushesArrivedSince(p.ctx, p.hook.ID, first, math.MaxInt32)
	if err != nil {
		return ledger.Mark{}, err
	}
	isReadable := func(d ledger.Delivery) bool { return !p.rules.HasExpired(d, p.now()) }
	if _, err := p.readDetails(ctx, where(unread, isReadable), false, func() bool { return !p.found.Client.Usage().Low }); err != nil {
		return ledger.Mark{}, err
	}
	known, unread, err := p.ledger.PushesArrivedSince(p.ctx, p.hook.ID, first, math.MaxInt32)
	if err != nil {
		return ledger.Mark{}, err
	}
	newest, err := p.ledger.NewestPush(p.ctx, ledger.HookRecipient(p.hook.ID), first, known)
	if err == nil {
		err = p.checkNoPushIsInDoubt(first, newest)
	}
	if err != nil {
		return ledger.Mark{}, err
	}
	question := tipQuestion{ref: first.Subject, markGUID: newest.GUID, forDeletion: true}
	delete(p.stale.tips.byMark, question) // an earlier answer may be out of date
	now, err := p.tipOf(ctx, question)
	switch {
	case err != nil, subject.IsNoCommit(newest.After):
	case now.hasFailed:
		err = notYet("GitHub failed to say where the ref is now")
	case now.IsDeleted, now.Commit != "" && now.Commit != newest.After:
		err = notYet("the ref has moved, and that push has yet to arrive")
	case slices.ContainsFunc(unread, func(d ledger.Delivery) bool { return isReadable(d) || d.FirstAt >= newest.At && now.Commit == "" }):
		err = notYet("the later pushes have not all been read")
	}
	return newest, err
}

// checkNoPushIsInDoubt fails while a push to a ref may yet arrive or be withheld, or if a newer one may have been acted on without a 2xx.
func (p *pass) checkNoPushIsInDoubt(ref, newest ledger.Mark) error {
	for batch, err := range p.ledger.Unsettled(p.ctx, p.hook.ID) {
		if err != nil {
			return err
		}
		pushes := where(batch, func(d ledger.Delivery) bool {
			return d.Event == "push" && d.RepositoryID == ref.RepositoryID && d.SupersededBy == ""
		})
		entries, err := p.ledger.IndexEntries(p.ctx, ledger.GUIDsOf(pushes))
		if err != nil {
			return err
		}
		for _, d := range pushes {
			entry, isKnown := entries[d.GUID]
			latestPossible := cmp.Or(entry.ChangedAt, int64(d.FirstAt)/1000)
			switch {
			case isKnown && entry.Subject.Ref() != ref.Subject.Ref():
			case d.StateAt(p.now()) == ledger.StatePending:
				return notYet("the push " + d.GUID + " is still pending")
			case latestPossible >= newest.ChangedAt:
				return notYet("the receiver may have acted on the push " + d.GUID + ", which is newer than any that it has taken")
			}
		}
	}
	return nil
}
