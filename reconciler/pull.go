package reconciler

import (
	"context"
	"errors"
	"fmt"
	"reflect"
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

// pullAgainAfter is the watch's wait after a pass that could not pull all that was due.
const pullAgainAfter = 10 * time.Second

// waitsForDetail holds later events back for a payload that GitHub has listed and does not give yet, so that they keep their order.
var waitsForDetail = []time.Duration{500 * time.Millisecond, time.Second, 2 * time.Second, 4 * time.Second, 8 * time.Second}

var errForcedPull = errors.New("it is pulled, so nothing is redelivered: hookmend outbox resend sends an event again from the inbox")

// firstPullOf returns when a receiver began to pull, or zero.
func firstPullOf(receiver string, known []ledger.Hook) (first ledger.Time) {
	for _, hook := range known {
		if policy, _ := ledger.PolicyOf(hook); hook.Receiver == receiver { // the hook's own pass tells of an error
			first = ledger.Earliest(first, policy.PulledFrom)
		}
	}
	return first
}

// preparePull settles whether the pass pulls, and from when. It reports whether the hook was not pulled before.
func (p *pass) preparePull() (starts bool, err error) {
	wanted := p.run.options.Pull
	p.rules.PulledFrom = 0
	if !wanted.IsOn && p.role == owner {
		return false, nil
	}
	stored, err := ledger.PolicyOf(p.hook)
	switch {
	case err != nil:
		return false, err
	case p.role == byHand && wanted.IsOn && !stored.Pulls() && p.hook.Policy != "":
		// What is pulled counts as having arrived, so its receiver would never get it.
		return false, errors.New("its scheduled runs do not pull it, so this run did not: give it a ledger of its own with --ledger, or use listen")
	case p.role == byHand && (stored.Pulls() || !wanted.IsOn):
		p.rules.PulledFrom = stored.PulledFrom
		return false, nil
	}
	start, err := p.startOfPull(stored)
	p.rules.PulledFrom = start
	if !wanted.From.IsZero() {
		p.rules.PulledFrom = min(start, p.inLogTime(wanted.From))
	}
	return !stored.Pulls(), err
}

func (p *pass) startOfPull(stored ledger.Policy) (start ledger.Time, err error) {
	began := p.run.pullBegan
	isNewOnGitHub := began > 0 && p.hook.Policy == "" && ledger.At(p.found.GitHub.UpdatedAt) > began
	switch {
	case isNewOnGitHub:
		return began, nil // it can take an hour to notice a fleet's new hook
	case !stored.Pulls():
		return p.inLogTime(p.run.began), nil
	case reflect.DeepEqual(stored.Filter, p.rules.Filter):
		return stored.PulledFrom, nil
	}
	// A wider filter must not bring days of events that the last one left out.
	start = p.hook.Reading.Coverage.To.Add(-stored.Grace)
	_, err = p.run.origin.Survey(p.ctx, p.hook, p.now(), func(e Entry) {
		if state := e.Summary(); state == ledger.StatePending || state == ledger.StateGap {
			start = min(start, e.FirstAt)
		}
	})
	start = max(start, stored.PulledFrom)
	// Those events were not stored, so a start that is moved back must have the log read again.
	p.hook.Reading.Coverage.From, p.hook.Reading.Head.ETag = p.hook.Reading.Coverage.To, ""
	return start, err
}

// inLogTime is a time of this machine's by GitHub's clock, and errs on the early side.
func (p *pass) inLogTime(t time.Time) ledger.Time {
	const measuredTo = 2 * time.Second
	if skew, _ := p.run.clock.measuredSkew(); skew.Abs() > measuredTo {
		t = t.Add(skew - measuredTo)
	}
	return ledger.At(t)
}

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

func (p *pass) pull(ctx context.Context, t *try) (sendResult, error) {
	waits := waitsForDetail
	if t.RescueTries > 0 {
		waits = nil
	}
	payload, result, err := p.fetchToSend(ctx, t.Delivery, waits)
	if result != sent {
		return result, err
	}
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

// hasReadAllBefore reports whether earlier passes have read the log without a break, up to the newest row that they saw.
func (p *pass) hasReadAllBefore() bool {
	reading := p.hook.Reading
	return len(reading.Scans) == 0 && reading.Coverage.To > 0 && reading.Coverage.From <= p.rules.oldestWanted(p.now())
}

// readNewRows reads down to the newest row that was known. It leaves coverage, and so the search for late rows, to the scheduled passes.
func (p *pass) readNewRows(ctx context.Context) {
	now := p.now()
	floor := max(p.hook.Reading.Head.NewestAt, p.rules.oldestWanted(now))
	head := p.hook.Reading.Head
	err := p.scan(ctx, newScanner(floor, p.logTime(), nil), never, func(page scannedPage) error {
		if page.head != nil {
			// It is saved only after the last page, so that a pass which fails on the way leaves no hole below it.
			head, p.hook.Reading.Head = *page.head, p.atStart.Reading.Head
		}
		_, err := p.storePage(page.attempts)
		return err
	})
	if err == nil {
		p.hook.Reading.Head = head
		p.rules.Horizon = 0
		p.result.read = readResult{reached: true, whole: true}
		err = p.save(nil)
	}
	p.result.readErr = err
	p.fail(err)
}

// cueToPull is for the hooks whose logs have changed, and those that a pass has left something of. The caller has the lock.
func (w *Watch) cueToPull() Cue {
	due := w.hooksInOrder(func(h *watchedHook) bool {
		return h.pulls && !h.isTaken() && (h.newPage != nil || !h.pullAt.IsZero() && !time.Now().Before(h.pullAt))
	})
	cue := w.cueFor(due...)
	cue.pages = map[int64]*ghapi.Page{}
	for _, h := range due {
		cue.pages[h.Hook.ID] = h.newPage
		h.newPage, h.pullAt = nil, time.Now().Add(pullAgainAfter) // in case the run never comes to the hook
	}
	return cue
}

// notePullEnded sets when the hook needs a pass even if its log stays as it is.
func (h *watchedHook) notePullEnded(p *pass) {
	result := p.result
	if h.etag == "" {
		h.etag = p.hook.Reading.Head.ETag // so that no look after a restart costs quota
	}
	switch {
	case p.presence == gone:
		h.pullAt = time.Time{}
	case !result.read.whole, result.leftSome, result.err != nil:
		h.cuesInVain++
		h.pullAt = time.Now().Add(ledger.NthBackoff(pullAgainAfter, h.cuesInVain/mostCuesInVain))
	case result.standing.NextRequest > 0:
		h.cuesInVain, h.pullAt = 0, time.Now().Add(result.standing.NextRequest.Sub(p.now()))
	default:
		h.cuesInVain, h.pullAt = 0, time.Time{}
	}
}
