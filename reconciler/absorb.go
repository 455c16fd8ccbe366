package reconciler

import (
	"slices"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/ledger"
)

// absorb stores and judges what is new in a page, and returns how many attempts that was.
func (p *pass) absorb(s step) (added int, err error) {
	if s.head != nil {
		p.hook.Reading.Head = *s.head
	}
	findings, err := p.findNew(s.attempts)
	if err != nil || len(findings) == 0 {
		return 0, err
	}
	for _, f := range findings {
		added += len(f.Attempts)
		if p.queue.planned {
			p.queue.drop(f.ID) // someone has redelivered it since the plan was made
		}
	}
	return added, p.judgeAndStore(findings)
}

// findNew returns the deliveries that these attempts add to or change.
func (p *pass) findNew(attempts []ghapi.Attempt) ([]ledger.Finding, error) {
	guids := make([]string, len(attempts))
	for i, a := range attempts {
		guids[i] = a.GUID
	}
	if err := p.borrow(guids); err != nil {
		return nil, err
	}
	known, err := p.run.ledger.HookDeliveries(p.run.lasting, p.hook.ID, guids)
	if err != nil {
		return nil, err
	}
	seen, err := p.run.ledger.AttemptIDs(p.run.lasting, known)
	if err != nil {
		return nil, err
	}
	findings := asFindings(known)
	for _, a := range attempts {
		i := slices.IndexFunc(findings, func(f ledger.Finding) bool { return f.GUID == a.GUID })
		if slices.Contains(seen, a.ID) || i < 0 && ledger.At(a.At) < p.hook.PrunedBefore {
			continue
		} else if i < 0 {
			i, findings = len(findings), append(findings, ledger.Finding{Delivery: ledger.Delivery{
				HookID: p.hook.ID, GUID: a.GUID, Event: a.Event, Action: a.Action, RepositoryID: a.RepositoryID,
			}})
		}
		seen = append(seen, a.ID)
		note(&findings[i], a)
	}
	return slices.DeleteFunc(findings, func(f ledger.Finding) bool { return len(f.Attempts) == 0 }), nil
}

func asFindings(deliveries []ledger.Delivery) []ledger.Finding {
	findings := make([]ledger.Finding, len(deliveries))
	for i, d := range deliveries {
		findings[i].Delivery = d
	}
	return findings
}

// judgeAndStore judges the unsettled among findings in place, and stores every one that has changed.
func (p *pass) judgeAndStore(findings []ledger.Finding) error {
	var guids []string
	for _, f := range findings {
		if f.SettledAt == 0 {
			guids = append(guids, f.GUID)
		}
	}
	receiptOf, now := p.receipts.ask(p.run.lasting, guids), ledger.Now()
	var changed []ledger.Finding
	for i := range findings {
		f, before := &findings[i], findings[i].Delivery
		if before.SettledAt == 0 {
			f.Delivery = p.rules.judge(before, receiptOf(before), now)
			p.noteVerdict(*f)
		}
		if f.Delivery != before || len(f.Attempts) > 0 {
			changed = append(changed, *f)
		}
	}
	if len(changed) == 0 {
		return nil
	}
	return p.store(changed)
}

// noteVerdict counts a delivery that has just been judged, and sees whether it shows that the receiver is up.
func (p *pass) noteVerdict(f ledger.Finding) {
	if f.Recovered() {
		p.hook.Recovered++
	}
	if f.Recovered() && p.rules.concerns(f.Delivery) {
		p.report.Recovered++
		p.report.Failures.add(f.Cause, 1)
	}
	_, ours := p.outstanding[f.GUID]
	// Without receipts nothing settles, and a 2xx to our own request is the best sign there is.
	got := f.SettledAt > 0 || ours && f.OKAt > 0 && len(f.Attempts) > 0 && p.receipts.err != nil
	// On a busy hook, new traffic pushes our attempt out of the head before its receipt is written.
	if head := p.hook.Reading.Head; got && (slices.Contains(head.Newest, f.GUID) || ours && head.Flowing) {
		p.receiverUp = true
	}
}

func (p *pass) store(findings []ledger.Finding) error {
	if p.receipts.proven {
		p.hook.ProvenReceipts = p.receipts.name
	}
	return p.run.ledger.Record(p.run.lasting, p.lease, p.hook, findings)
}

// judgeUnsettled judges everything that is still unsettled: receipts may have come, and time has passed.
func (p *pass) judgeUnsettled() error {
	for batch, err := range p.run.ledger.Unsettled(p.run.lasting, p.hook.ID) {
		if err != nil {
			return err
		}
		if err := p.judgeAndStore(asFindings(batch)); err != nil {
			return err
		}
	}
	return nil
}
