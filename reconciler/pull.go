package reconciler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/ledger"
)

// Pulling is the direct route with the inbox as its target. A delivery is owed until the inbox holds it,
// so the one rule, queue and view serve here too, and health is about what has not been pulled.

// Pull says whether a run pulls, and where the events go from the inbox. All but IsOn is optional.
type Pull struct {
	IsOn bool
	// From moves the start back, for good.
	From time.Time
	// Route names the destinations that an event is forwarded to, and Stored is called once it is in the inbox.
	Route  func(ledger.Event) []string
	Stored func()
}

// pullProbeEvery is how often the oldest payload is asked for while GitHub gives none. That lasts as long as knocks do.
const pullProbeEvery = 30 * time.Second

// waitsForDetail holds later events back for a payload that GitHub has listed and does not give yet, so that they keep their order.
var waitsForDetail = []time.Duration{500 * time.Millisecond, time.Second, 2 * time.Second, 4 * time.Second, 8 * time.Second}

var errForcedPull = errors.New("it is pulled, so nothing is redelivered: hookmend outbox resend sends an event again from the inbox")

// neverPulls reports whether a row need not be stored. A pass can come every few seconds, and would go through all that are skipped.
func (p *pass) neverPulls(a ghapi.Attempt) bool {
	hasUsualFilter := p.role == owner && !p.run.options.Narrow()
	return p.rules.Pulls() && hasUsualFilter && p.rules.Filter.Skips(failureOf(a).Delivery, p.now())
}

// judgePulled is judge for a hook that is pulled. With a destination, event is set once the inbox has it, and the receipt is the receiver's own.
func (r rules) judgePulled(d ledger.Delivery, event ledger.HeldEvent, has receipt, now ledger.Time) ledger.Delivery {
	d.FirstRead = true // a redelivery is as good as a first attempt
	switch {
	case event.ID != 0:
		d = r.judgeHeldByInbox(d, event, has, now)
		if d.Missing {
			d.Cause = ledger.CauseMissing
		} else if d.Cause != ledger.CauseMissing {
			d.Cause = ""
		}
	case has == held && r.Destination == "":
		d.SettledAt, d.SettledBy, d.Cause, d.Missing = d.LastAt, ledger.ByReceipt, "", false
	case r.SkipReason(d, now) == "":
		d.Cause = ledger.CauseUnpulled
	}
	return d
}

// considerPull lines up what is due, and notes what waits although GitHub has given no later payload since it failed.
func (pl *planner) considerPull(e Entry) {
	queue := &pl.toHook.queue
	waits := e.State == ledger.VerdictWaiting && !queue.reopened[e.ID]
	isProbe := waits && len(pl.stuck) == 0 && pl.now.Sub(e.RescueAt) >= pullProbeEvery && pl.now.Sub(e.FirstAt) < knockFor
	switch {
	case queue.closed[e.ID], e.State != ledger.VerdictDue && e.State != ledger.VerdictWaiting:
	case !waits, isProbe && !pl.isPassedOver(e):
		pl.forHook.add(candidate{Entry: e, route: pull}, "")
	}
	if waits && !pl.isPassedOver(e) {
		pl.stuck = append(pl.stuck, e.ID)
	}
}

// isPassedOver reports whether a later event has been pulled, so that the fault is this payload's own.
func (p *pass) isPassedOver(e Entry) bool { return p.plannedBy.LastSuccess() > e.LastAt }

func (p *pass) pull(ctx context.Context, t *try) (sendResult, error) {
	waits := waitsForDetail
	if t.RescueTries > 0 || len(p.stuck) > 0 {
		waits = nil
	}
	payload, result, err := p.fetchToSend(ctx, t.Delivery, waits)
	if result == unwanted && !p.isPassedOver(t.Entry) && !p.toHook.queue.reopened[t.ID] {
		p.stuck = append(p.stuck, t.ID)
	}
	if result != sent {
		return result, err
	}
	if others := slices.DeleteFunc(p.stuck, func(id int64) bool { return id == t.ID }); len(others) > 0 {
		// GitHub gives payloads again. Those that it did not give go first, or a destination would take them for stale.
		for _, id := range append(others, t.ID) {
			p.toHook.queue.reopen(id)
		}
		return notSent, p.plan(ctx)
	}
	p.stuck = nil
	d, err := p.reload(t.Delivery)
	if err != nil || d.Stored == ledger.StateDismissed {
		return unwanted, err
	}
	options := p.run.options.Pull
	arrival := ledger.NewPulledArrival(p.hook, d, payload, ledger.Now())
	if options.Route != nil {
		arrival.Destinations = options.Route(arrival.Event)
	}
	if err := p.ledger.ReceivePulled(p.ctx, p.hook.ID, arrival); err != nil {
		return notSent, fmt.Errorf("store %s in the inbox: %w", d.GUID, err)
	}
	if options.Stored != nil {
		options.Stored()
	}
	p.result.pulled++
	p.run.progress.request()
	return sent, p.judgeAndStore(asFindings([]ledger.Delivery{d}))
}
