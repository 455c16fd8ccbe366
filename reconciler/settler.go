package reconciler

import (
	"slices"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/base/answer"
	"github.com/hookmend/hookmend/ledger"
)

// settler turns attempts and receipts into verdicts on a hook's deliveries, and stores them.
type settler struct {
	record   *hookRecord
	receipts receipts
	// uncheckedSuccessAt is the newest 2xx that could not be settled because its receipt could not be looked for.
	uncheckedSuccessAt ledger.Time
}

// verdict is a delivery as it stands after it was judged, with the attempts that were new to the ledger.
type verdict struct {
	ledger.Finding
	// settledNow is set if this judgement is the one that settled it.
	settledNow bool
	// inInbox is set if it was unsettled, and the inbox holds it for the receiver's destination.
	inInbox bool
}

// newAnswer returns the answer to the delivery's last attempt, if that attempt was new to the ledger.
func (v verdict) newAnswer() (got answer.Answer, isNew bool) {
	for _, a := range v.Attempts {
		if a.ID == v.AttemptID {
			return answer.FromLog(a.Code, a.Status), true
		}
	}
	return answer.Answer{}, false
}

// storePage stores and judges what is new in a page of the log.
func (s *settler) storePage(rules rules, attempts []ghapi.Attempt) ([]verdict, error) {
	findings, err := s.findNew(rules, attempts)
	if err != nil || len(findings) == 0 {
		return nil, err
	}
	return s.judgeAndStore(rules, findings)
}

// findNew returns the deliveries that these attempts add to or change.
func (s *settler) findNew(rules rules, attempts []ghapi.Attempt) ([]ledger.Finding, error) {
	record := s.record
	known, err := record.ledger.HookDeliveries(record.ctx, record.hook.ID, guidsOfAttempts(attempts))
	if err != nil {
		return nil, err
	}
	seen, err := record.ledger.AttemptIDs(record.ctx, known)
	if err != nil {
		return nil, err
	}
	// Only a pass with a wrong clock or a short window prunes inside the window. The rows that it pruned there are stored again.
	prunedBefore := min(record.hook.PrunedBefore, rules.logCompleteFrom(record.clock.now()))
	findings := asFindings(known)
	for _, a := range attempts {
		i := slices.IndexFunc(findings, func(f ledger.Finding) bool { return f.GUID == a.GUID })
		wasPruned := i < 0 && ledger.At(a.At) < prunedBefore
		if wasPruned || slices.Contains(seen, a.ID) {
			continue
		}
		if i < 0 {
			i = len(findings)
			findings = append(findings, ledger.Finding{Delivery: ledger.Delivery{
				HookID: record.hook.ID, GUID: a.GUID, Event: a.Event, Action: a.Action, RepositoryID: a.RepositoryID,
			}})
		}
		seen = append(seen, a.ID)
		addAttempt(&findings[i], a)
	}
	return slices.DeleteFunc(findings, func(f ledger.Finding) bool { return len(f.Attempts) == 0 }), nil
}

// judgeAndStore judges the unsettled among findings, and stores every one that has changed.
func (s *settler) judgeAndStore(rules rules, findings []ledger.Finding) ([]verdict, error) {
	var unsettled []string
	for _, f := range findings {
		if f.SettledAt == 0 {
			unsettled = append(unsettled, f.GUID)
		}
	}
	inInbox, err := rules.heldByInbox(s.record.ctx, s.record.ledger, s.record.hook, unsettled)
	if err != nil {
		return nil, err
	}
	receiptOf := s.receipts.ask(s.record.ctx, unsettled)
	now := s.record.clock.now()
	verdicts := make([]verdict, len(findings))
	var changed []ledger.Finding
	for i, f := range findings {
		before := f.Delivery
		event, isHeld := inInbox[f.GUID]
		if isHeld && f.OKAt == 0 {
			f.Delivery = rules.judgeHeldByInbox(before, event, receiptOf(before), now)
		} else if before.SettledAt == 0 {
			f.Delivery = rules.judge(f, receiptOf(before), now)
		}
		verdicts[i] = verdict{Finding: f, settledNow: before.SettledAt == 0 && f.SettledAt > 0, inInbox: isHeld}
		if verdicts[i].settledNow && f.Recovered() {
			s.record.hook.Recovered++
		}
		if f.SettledAt == 0 && !f.Missing && !s.receipts.canJudge() {
			s.uncheckedSuccessAt = max(s.uncheckedSuccessAt, f.OKAt)
		}
		if f.Delivery != before || len(f.Attempts) > 0 {
			changed = append(changed, f)
		}
	}
	s.noteProvenReceipts()
	if len(changed) == 0 {
		return verdicts, nil
	}
	return verdicts, s.record.save(changed)
}

func (s *settler) noteProvenReceipts() {
	if s.receipts.proven {
		s.record.hook.ProvenReceipts = s.receipts.name
	}
}

// recordReceiptsUse leaves in the ledger what later passes must know about this one's receipts.
func (s *settler) recordReceiptsUse() error {
	r := s.receipts
	use := r.use
	use.UncheckedSuccessAt = s.uncheckedSuccessAt
	if r.external && (r.believed && r.err == nil || r.name == use.ReceiptsSource) {
		use.ReceiptsSource = r.name
		use.ReceiptsUsedAt = s.record.clock.now()
	}
	if use == r.storedUse || s.record.byHand {
		return nil
	}
	return s.record.ledger.SaveReceiptsUse(s.record.ctx, s.record.hook.ID, use)
}

// judgeNamed judges the deliveries with these GUIDs again, at most a page's worth.
func (s *settler) judgeNamed(rules rules, guids []string) ([]verdict, error) {
	deliveries, err := s.record.ledger.HookDeliveries(s.record.ctx, s.record.hook.ID, guids)
	if err != nil {
		return nil, err
	}
	return s.judgeAndStore(rules, asFindings(deliveries))
}

// judgeUnsettled judges everything that is still unsettled, since receipts may have come and time has passed.
// There may be very many, so it hands over the verdicts a batch at a time.
func (s *settler) judgeUnsettled(rules rules, take func([]verdict)) error {
	believedBefore := s.receipts.believed
	if err := s.judgeUnsettledOnce(rules, take); err != nil {
		return err
	}
	if err := s.receipts.decideWhetherToBelieve(s.record); err != nil {
		return err
	}
	if believedBefore || !s.receipts.believed {
		return nil
	}
	// The source has only now proved itself, so the receipts that it lacks have come to mean something.
	if err := s.judgeUnsettledOnce(rules, take); err != nil {
		return err
	}
	s.noteProvenReceipts()
	return s.record.save(nil)
}

func (s *settler) judgeUnsettledOnce(rules rules, take func([]verdict)) error {
	for batch, err := range s.record.ledger.Unsettled(s.record.ctx, s.record.hook.ID) {
		if err != nil {
			return err
		}
		verdicts, err := s.judgeAndStore(rules, asFindings(batch))
		if err != nil {
			return err
		}
		take(verdicts)
	}
	return nil
}

// reopenLost unsettles the deliveries in the range of --since whose receipts are no longer there.
func (s *settler) reopenLost(rules rules) error {
	if rules.since == 0 || s.receipts.source == nil {
		return nil
	}
	record := s.record
	now := s.record.clock.now()
	from := max(rules.since, now.Add(-rules.Window))
	if rules.Destination != "" {
		from = rules.since // the inbox outlasts the window
	}
	for batch, err := range record.ledger.Settled(record.ctx, record.hook.ID, from) {
		if err != nil {
			return err
		}
		receiptOf := s.receipts.ask(record.ctx, guidsOf(batch))
		inInbox, err := rules.heldByInbox(record.ctx, record.ledger, record.hook, guidsOf(batch))
		if err != nil {
			return err
		}
		var lost []int64
		for _, d := range batch {
			event, isHeld := inInbox[d.GUID]
			canBeSent := !rules.expired(d, now) || isHeld && !event.Pruned
			if receiptOf(d) == absent && canBeSent && rules.mayReopen(d, now) {
				lost = append(lost, d.ID)
			}
		}
		if err := record.ledger.Reopen(record.ctx, record.lease, lost, causeMissing); err != nil {
			return err
		}
	}
	return nil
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
