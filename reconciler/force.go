package reconciler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/pause"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

// forcing is what a forced pass has made of the deliveries that it names.
type forcing struct {
	// handled has the GUIDs that the pass has requested, or has found that it cannot request.
	handled []string
	// failures has one error for each delivery that went wrong, since no later pass will tell of it.
	failures []error
	// foundRef is set once the pass has found a push to Options.Withheld.
	foundRef bool
}

// fail records what went wrong with a delivery. The problem is the rest of a sentence that starts with its GUID.
func (f *forcing) fail(d ledger.Delivery, problem string) {
	f.handled = append(f.handled, d.GUID)
	f.failures = append(f.failures, errors.New(d.GUID+" "+problem))
}

// forceNamed redelivers the deliveries that Options.GUIDs names, once each and oldest first. It takes the place of the queue and the gate.
func (p *pass) forceNamed(ctx context.Context) error {
	if p.run.options.Withheld != "" {
		return p.forceWithheld(ctx)
	}
	if err := p.copyForDryRun(p.rules.GUIDs); err != nil {
		return err
	}
	named, err := p.namedDeliveries()
	if err != nil {
		return err
	}
	if err := p.noteStale(ctx, named); err != nil {
		return err
	}
	for _, d := range named {
		switch {
		case p.rules.HasExpired(d, p.now()):
			p.forcing.fail(d, "is older than the window, so GitHub cannot redeliver it")
		case d.Stored == ledger.StateDismissed:
			p.forcing.fail(d, "is dismissed; dismiss --undo takes that back")
		case p.run.options.DryRun:
			p.listAsForced(d, "named with --force")
		default:
			if err := p.force(ctx, d); err != nil {
				return err
			}
		}
	}
	return nil
}

// noteStale says which of the deliveries that are forced would otherwise be withheld.
func (p *pass) noteStale(ctx context.Context, named []ledger.Delivery) error {
	if p.stale == nil {
		return nil
	}
	judged := where(named, func(d ledger.Delivery) bool { return subject.CanBeSuperseded(d.Event, d.Action) })
	inquiry, err := p.inquiryInto(ctx, judged, true)
	if err != nil {
		return err
	}
	answers, err := p.ledger.JudgeStaleness(p.ctx, inquiry, judged)
	for _, d := range judged {
		switch answer := answers[d.GUID]; {
		case answer.Later.GUID != "" && slices.Contains(p.rules.GUIDs, answer.Later.GUID):
			p.note(fmt.Sprintf("%s is stale, and goes before the later %s", d.GUID, answer.Later.GUID))
		case answer.Later.GUID != "" && d.Event == "push":
			p.note(fmt.Sprintf("%s is stale, so sending it can undo newer work: the later %s has already arrived, and --withheld %s in place of --guid ends on the newest push",
				d.GUID, answer.Later.GUID, text.Quote(string(answer.Later.Subject))))
		case answer.Later.GUID != "":
			p.note(fmt.Sprintf("%s is stale, so sending it can undo newer work: the later %s has already arrived, and --guid with that too sends it last", d.GUID, answer.Later.GUID))
		case answer.Doubt != "":
			p.note(fmt.Sprintf("%s may be stale: %s", d.GUID, answer.Doubt.Reason()))
		}
	}
	return err
}

func (p *pass) listAsForced(d ledger.Delivery, reason string) {
	decision := ledger.Decision{State: ledger.VerdictDue, Reason: reason, ExpiresAt: d.FirstAt.Add(p.rules.Window)}
	p.result.due = append(p.result.due, Entry{Delivery: d, Decision: decision})
}

// isListedAsForced reports whether a dry run has found that --force would send a delivery.
func (p *pass) isListedAsForced(d ledger.Delivery) bool {
	return p.run.options.Force && slices.ContainsFunc(p.result.due, func(due Entry) bool { return due.ID == d.ID })
}

// namedDeliveries returns the hook's deliveries that Options.GUIDs names, oldest first.
func (p *pass) namedDeliveries() ([]ledger.Delivery, error) {
	named, err := p.ledger.HookDeliveries(p.ctx, p.hook.ID, p.rules.GUIDs)
	slices.SortFunc(named, ledger.CompareAge)
	return named, err
}

// force makes one request, if --limit allows another, and waits for its outcome.
func (p *pass) force(ctx context.Context, d ledger.Delivery) error {
	if p.run.requestsLeft.Load() <= 0 {
		p.result.leftSome = true
		return nil
	}
	route := p.run.options.usualRoute()
	if route == redeliver {
		if err := p.found.Client.AwaitTurn(ctx, false); err != nil {
			return err
		}
	}
	t, result, err := p.transport(ctx, candidate{Entry: Entry{Delivery: d}, route: route})
	if result == sent {
		p.forcing.handled = append(p.forcing.handled, d.GUID)
	}
	switch {
	case err != nil:
		return err
	case result == notSent:
		return p.force(ctx, d) // a short rate limit got in the way
	case result == unwanted && slices.Contains(p.result.unfetched, d.GUID):
		p.forcing.fail(d, "was not sent, because GitHub did not give its payload")
	case result == unwanted:
		p.forcing.fail(d, "was redelivered or dismissed while this run was under way, so it was not sent")
	case t.wasRefusedByGitHub():
		p.forcing.fail(d, "was not sent, because GitHub refused to redeliver it: "+t.request.Message)
	default:
		return p.reportForced(ctx, t)
	}
	return nil
}

// reportForced says what came of a request, even if the wait for it is cut short.
// A failure leaves a settled delivery settled, so nothing repeats it.
func (p *pass) reportForced(ctx context.Context, t *try) error {
	d, request := t.Delivery, t.request
	attempt, isLogged, err := p.awaitAttempt(ctx, t)
	switch {
	case isLogged && attempt.Code/100 == 2:
		p.note(fmt.Sprintf("%s was sent again, and the receiver answered %d", d.GUID, attempt.Code))
	case isLogged:
		p.forcing.fail(d, "was sent again, and failed: "+attempt.Status)
	case request.Answer == ledger.Unanswered:
		p.forcing.fail(d, "may not have been sent: the request failed ("+request.Message+"), and the log shows no new attempt")
	default:
		p.note(d.GUID + " was requested again; the log does not show the outcome yet")
	}
	return err
}

// awaitAttempt waits up to --confirm-timeout for the log to show a new attempt of a delivery.
func (p *pass) awaitAttempt(ctx context.Context, t *try) (attempt ledger.Attempt, isLogged bool, err error) {
	if t.route == direct { // the log is read all the same, so that a push which arrives meanwhile is seen
		return t.request.DirectAttempt(t.answer, t.at), true, errors.Join(p.storeDirectAnswer(t), p.readLogHead(ctx))
	}
	d := t.Delivery
	giveUpAt := time.Now().Add(p.run.options.ConfirmTimeout)
	for wait := firstPause; ; wait = min(2*wait, lookEvery) {
		if err := p.readLogHead(ctx); err != nil {
			return attempt, false, err
		}
		histories, err := p.ledger.Histories(p.ctx, []ledger.Delivery{d})
		if err != nil {
			return attempt, false, err
		}
		if last := histories[d.ID].LastLogged(); last.ID != d.AttemptID {
			return last, true, nil
		}
		if !time.Now().Before(giveUpAt) {
			return attempt, false, nil
		}
		if err := pause.For(ctx, min(wait, time.Until(giveUpAt))); err != nil {
			return attempt, false, err
		}
	}
}

// finishForcing puts the failures of a forced pass into its error, with the named deliveries that it never got to.
func (p *pass) finishForcing() {
	if !p.run.options.Force {
		return
	}
	p.result.err = errors.Join(p.result.err, errors.Join(p.forcing.failures...), p.unforcedError())
}

// unforcedError names all that is left, whatever stopped the pass. Other work can wait for the next pass, but that will force nothing.
func (p *pass) unforcedError() error {
	if p.run.options.DryRun {
		return nil
	}
	named, err := p.namedDeliveries()
	unsent := slices.DeleteFunc(ledger.GUIDsOf(named), func(guid string) bool { return slices.Contains(p.forcing.handled, guid) })
	switch {
	case len(unsent) == 0:
		return err
	case p.presence == gone:
		return fmt.Errorf("--force did not send %s by this hook, which is gone", strings.Join(unsent, ", "))
	}
	return fmt.Errorf("--force did not send %s, and later passes force nothing", strings.Join(unsent, ", "))
}
