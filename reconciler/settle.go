package reconciler

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/answer"
	"github.com/hookmend/hookmend/ledger"
)

// news is a delivery as it stands after it was judged, with the attempts that were new to the ledger.
type news struct {
	ledger.Finding
	// settledNow is set if this judgement is the one that settled it.
	settledNow bool
	// inInbox is set if it was unsettled, and the inbox holds it for the receiver's destination.
	inInbox bool
}

// newAnswer returns the answer to a delivery's last attempt, if that attempt is new to the ledger.
func newAnswer(f ledger.Finding) (got answer.Answer, isNew bool) {
	for _, a := range f.Attempts {
		if a.Direct || a.ID == f.AttemptID {
			return answer.FromLog(a.Code, a.Status), true
		}
	}
	return answer.Answer{}, false
}

// storePage stores and judges what is new in a page of the log, and returns how many attempts that is.
func (p *pass) storePage(attempts []ghapi.Attempt) (added int, err error) {
	if err := p.copyForDryRun(guidsOfAttempts(attempts)); err != nil {
		return 0, err
	}
	p.sightings.noteAttempts(attempts)
	if slices.ContainsFunc(attempts, func(a ghapi.Attempt) bool { return a.OK() && ledger.At(a.At) > p.hook.Reading.OnlyDirectSince }) {
		p.hook.Reading.OnlyDirectSince = 0
	}
	findings, err := p.findNew(attempts)
	if err != nil || len(findings) == 0 {
		return 0, err
	}
	for _, f := range findings {
		added += len(f.Attempts)
	}
	return added, p.judgeAndStore(findings)
}

// findNew returns the deliveries that these attempts add to or change.
func (p *pass) findNew(attempts []ghapi.Attempt) ([]ledger.Finding, error) {
	known, err := p.ledger.HookDeliveries(p.ctx, p.hook.ID, guidsOfAttempts(attempts))
	if err != nil {
		return nil, err
	}
	seen, err := p.ledger.AttemptIDs(p.ctx, known)
	if err != nil {
		return nil, err
	}
	// Only a pass with a wrong clock or a short window prunes inside the window. The rows that it pruned there are stored again.
	prunedBefore := min(p.hook.PrunedBefore, p.rules.logCompleteFrom(p.now()))
	findings := asFindings(known)
	for _, a := range attempts {
		i := slices.IndexFunc(findings, func(f ledger.Finding) bool { return f.GUID == a.GUID })
		wasPruned := i < 0 && ledger.At(a.At) < prunedBefore
		if wasPruned || i < 0 && p.neverPulls(a) || slices.Contains(seen, a.ID) {
			continue
		}
		if i < 0 {
			i = len(findings)
			findings = append(findings, ledger.Finding{Delivery: ledger.Delivery{
				HookID: p.hook.ID, GUID: a.GUID, Event: a.Event, Action: a.Action, RepositoryID: a.RepositoryID,
			}})
		}
		seen = append(seen, a.ID)
		addAttempt(&findings[i], a)
	}
	return slices.DeleteFunc(findings, func(f ledger.Finding) bool { return len(f.Attempts) == 0 }), nil
}

// judgeAndStore judges the unsettled among findings, stores every one that has changed, and passes on the news.
func (p *pass) judgeAndStore(findings []ledger.Finding) error {
	var unsettled []string
	for _, f := range findings {
		if f.SettledAt == 0 {
			unsettled = append(unsettled, f.GUID)
		}
	}
	inInbox, err := p.heldByInbox(unsettled)
	if err != nil {
		return err
	}
	receiptOf := p.receipts.ask(p.ctx, unsettled)
	now := p.now()
	var changed []ledger.Finding
	for _, f := range findings {
		before := f.Delivery
		event, isHeld := inInbox[f.GUID]
		switch {
		case before.SettledAt > 0:
		case p.rules.Pulls():
			f.Delivery = p.rules.judgePulled(before, event, receiptOf(before), now)
		case isHeld && f.OKAt == 0:
			f.Delivery = p.rules.judgeHeldByInbox(before, event, receiptOf(before), now)
		default:
			f.Delivery = p.rules.judge(f, receiptOf(before), now)
		}
		settledNow := before.SettledAt == 0 && f.SettledAt > 0
		if settledNow && f.Recovered() {
			p.hook.Recovered++
		}
		if f.SettledAt == 0 && !f.Missing && !p.receipts.canJudge() {
			p.uncheckedSuccessAt = max(p.uncheckedSuccessAt, f.OKAt)
		}
		if f.Delivery != before || len(f.Attempts) > 0 {
			changed = append(changed, f)
		}
		p.takeNews(news{Finding: f, settledNow: settledNow, inInbox: isHeld})
	}
	p.noteProvenReceipts()
	if len(changed) == 0 {
		return nil
	}
	return p.save(changed)
}

// heldByInbox returns those of a batch of deliveries that the inbox holds for the receiver's destination, if it has one.
func (p *pass) heldByInbox(guids []string) (map[string]ledger.HeldEvent, error) {
	if p.rules.Destination == "" {
		return nil, nil
	}
	return p.run.origin.HeldEvents(p.ctx, p.hook, guids)
}

// judge judges everything that is still unsettled, since receipts may have come and time has passed.
func (p *pass) judge() error {
	believedBefore := p.receipts.believed
	if err := p.judgeUnsettled(); err != nil {
		return err
	}
	if err := p.decideWhetherToBelieve(); err != nil {
		return err
	}
	if !believedBefore && p.receipts.believed {
		// The source has only now proved itself, so the receipts that it lacks have come to mean something.
		if err := p.judgeUnsettled(); err != nil {
			return err
		}
		p.noteProvenReceipts()
		if err := p.save(nil); err != nil {
			return err
		}
	}
	if !p.result.read.reached {
		return nil
	}
	return p.reopenLost()
}

func (p *pass) judgeUnsettled() error {
	batches := p.ledger.Unsettled(p.ctx, p.hook.ID)
	if p.receipts.source == nil {
		batches = p.ledger.UnsettledSuccesses(p.ctx, p.hook.ID) // with no receipts, nothing else can settle
	}
	for batch, err := range batches {
		if err != nil {
			return err
		}
		if err := p.judgeAndStore(asFindings(batch)); err != nil {
			return err
		}
	}
	return nil
}

// reopenLost unsettles the deliveries in the range of --since whose receipts are no longer there.
func (p *pass) reopenLost() error {
	if p.rules.Since == 0 || p.receipts.source == nil {
		return nil
	}
	from := max(p.rules.Since, p.now().Add(-p.rules.Window))
	if p.rules.Destination != "" {
		from = p.rules.Since // the inbox outlasts the window
		if err := p.reopenForwardedLate(); err != nil {
			return err
		}
	}
	for batch, err := range p.ledger.Settled(p.ctx, p.hook.ID, from) {
		if err != nil {
			return err
		}
		if err := p.reopenLostAmong(batch); err != nil {
			return err
		}
	}
	return nil
}

// reopenForwardedLate is for the deliveries that GitHub's log dates before --since, although the application took them after it.
func (p *pass) reopenForwardedLate() error {
	guids, err := p.run.origin.ForwardedLate(p.ctx, p.hook, p.rules.Destination, p.rules.Since)
	if err != nil {
		return err
	}
	p.rules.ForwardedLate = map[string]bool{}
	for _, guid := range guids {
		p.rules.ForwardedLate[guid] = true
	}
	for some := range slices.Chunk(guids, ledger.BatchSize) {
		if err := p.copyForDryRun(some); err != nil {
			return err
		}
		batch, err := p.ledger.HookDeliveries(p.ctx, p.hook.ID, some)
		if err != nil {
			return err
		}
		if err := p.reopenLostAmong(where(batch, func(d ledger.Delivery) bool { return d.SettledAt > 0 })); err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) reopenLostAmong(settled []ledger.Delivery) error {
	now := p.now()
	receiptOf := p.receipts.ask(p.ctx, ledger.GUIDsOf(settled))
	inInbox, err := p.heldByInbox(ledger.GUIDsOf(settled))
	if err != nil {
		return err
	}
	var lost []int64
	for _, d := range settled {
		event, isHeld := inInbox[d.GUID]
		canBeSent := !p.rules.HasExpired(d, now) || isHeld && !event.Pruned
		if receiptOf(d) == absent && canBeSent && p.rules.mayReopen(d, now) {
			lost = append(lost, d.ID)
		}
	}
	return p.ledger.Reopen(p.ctx, p.lease, lost, ledger.CauseMissing)
}

func (r rules) mayReopen(d ledger.Delivery, now ledger.Time) bool {
	return r.IsInRange(d) && r.SkipReason(d, now) == "" && d.SettledBy != ledger.ByReplay && now.Sub(d.LastAt) > r.Grace
}

func asFindings(deliveries []ledger.Delivery) []ledger.Finding {
	findings := make([]ledger.Finding, len(deliveries))
	for i, d := range deliveries {
		findings[i].Delivery = d
	}
	return findings
}

func guidsOfAttempts(attempts []ghapi.Attempt) []string {
	guids := make([]string, len(attempts))
	for i, a := range attempts {
		guids[i] = a.GUID
	}
	return guids
}

// receipt is what is known of one delivery's receipt.
type receipt int

const (
	unchecked receipt = iota // no source applies, so status alone decides
	unknown                  // the source cannot be read, or cannot be believed
	absent
	held
)

// addAttempt adds an attempt to a delivery. Attempts may be read in any order.
func addAttempt(f *ledger.Finding, a ghapi.Attempt) {
	at := ledger.At(a.At)
	f.Attempts = append(f.Attempts, ledger.Attempt{ID: a.ID, At: at, Redelivery: a.Redelivery, Code: a.Code, Status: a.Status})
	isNewest := at > f.LastAt || at == f.LastAt && a.ID > f.AttemptID
	if isNewest {
		f.LastAt = at
		f.AttemptID = a.ID
	}
	if f.FirstAt == 0 || at < f.FirstAt {
		f.FirstAt = at
	}
	if f.FirstID == 0 || a.ID < f.FirstID {
		f.FirstID = a.ID
	}
	if a.Redelivery {
		f.Redeliveries++
	} else {
		f.FirstRead = true
	}
	if a.OK() && at >= f.OKAt {
		f.OKAt = at
		f.Missing = false
	} else if !a.OK() && !a.Redelivery {
		f.Cause = cmp.Or(a.Status, fmt.Sprintf("status %d", a.Code))
	}
}

// judge settles an unsettled delivery, finds it missing, or leaves it as it is.
func (r rules) judge(f ledger.Finding, has receipt, now ledger.Time) ledger.Delivery {
	d := f.Delivery
	succeeded := d.OKAt > 0
	switch {
	case d.Missing && has == held:
		d.SettledAt = r.receivedAt(f)
		d.SettledBy = ledger.ByReceipt
		d.Missing = false
	case succeeded && has == held:
		d.SettledAt = d.OKAt
		d.SettledBy = ledger.ByReceipt
	case succeeded && has == unchecked && !d.Missing:
		// A delivery that an earlier pass found missing stays so, even if this pass checks no receipts.
		d.SettledAt = d.OKAt
		d.SettledBy = ledger.ByLog
	case succeeded && has == absent && now.Sub(d.OKAt) > r.Grace:
		d.Missing = true
		d.Cause = cmp.Or(d.Cause, ledger.CauseMissing)
	case !succeeded && has == held && !d.IsOwedAgain() && r.receiptSuffices(d, now):
		d.SettledAt = r.receivedAt(f)
		d.SettledBy = ledger.ByReceipt
	}
	return d
}

// receivedAt is when the receiver most likely took a delivery that it holds, although the log shows no attempt that worked.
// That time counts as a sign that the receiver was up, so it must not fall inside an outage.
func (r rules) receivedAt(f ledger.Finding) ledger.Time {
	last, isNew := newAnswer(f)
	isAheadOfLog := f.RequestedAt.Sub(f.LastAt) > time.Second // old rows are stamped in whole seconds
	knownRedeliveries := f.Redeliveries - len(where(f.Attempts, func(a ledger.Attempt) bool { return a.Redelivery }))
	awaitedRedelivery := f.Redeliveries == 1 || f.Redeliveries > 1 && knownRedeliveries == 0
	switch {
	case isAheadOfLog && (knownRedeliveries > 0 || f.Missing || r.trustReceipts):
		return f.RequestedAt // a receipt from before that request would have settled it already
	case awaitedRedelivery && !last.TimedOut:
		return f.FirstAt // the receipt was only waiting for the log to show a redelivery, whatever became of that
	case isNew && last == answer.Answer{}:
		return f.FirstAt // the last attempt reached nobody
	}
	return f.LastAt
}

// receiptSuffices reports whether a failed delivery that the receiver holds has had its one redelivery, or needs none.
// It gets one because a receiver may store a delivery and then fail to act on it.
func (r rules) receiptSuffices(d ledger.Delivery, now ledger.Time) bool {
	cannotBeRedelivered := r.HasExpired(d, now) && r.opensGaps
	requestWasNeverLogged := d.Requests > d.Refusals && now.Sub(d.RequestedAt) >= r.RequestLostAfter()
	return r.trustReceipts || d.Redeliveries > 0 || cannotBeRedelivered || requestWasNeverLogged
}

// judgeHeldByInbox judges a delivery that the inbox stored although the log shows no 2xx. It needs no redelivery.
func (r rules) judgeHeldByInbox(d ledger.Delivery, event ledger.HeldEvent, has receipt, now ledger.Time) ledger.Delivery {
	switch {
	case has == held:
		d.SettledAt, d.SettledBy, d.Missing = max(event.ReceivedAt, d.RequestedAt), ledger.ByReceipt, false
	case has == absent && now.Sub(event.ReceivedAt) > r.Grace:
		d.Missing = true
	}
	return d
}
