package reconciler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

// wrongTableAt is how many 2xx deliveries without a single receipt point to the wrong table.
const wrongTableAt = 20

// receipts is one pass's view of where receipts are.
type receipts struct {
	source   ReceiptSource // nil for status alone
	name     string
	from     ledger.Time // earlier attempts are judged by status alone
	proven   bool        // it has shown a receipt for this hook
	believed bool        // the lack of a receipt means something
	err      error
}

type ledgerSource struct {
	ledger *ledger.Ledger
	source ledger.Source
}

func (s ledgerSource) Held(ctx context.Context, guids []string) ([]string, error) {
	return s.ledger.Receipts(ctx, s.source, guids)
}

func (ledgerSource) String() string { return "the ledger" }

// ReceiptsFor returns the source that a pass would ask about a hook, and the time from which it would.
// The source is nil where status alone decides.
func (o Options) ReceiptsFor(ctx context.Context, l *ledger.Ledger, hook ledger.Hook) (source ReceiptSource, from ledger.Time, err error) {
	own := ledgerSource{l, ledger.SourceOf(hook.Kind, hook.GitHubID)}
	switch {
	case o.ReceiptSource != nil:
		return o.ReceiptSource, 0, nil
	case o.Receipts == LedgerReceipts:
		return own, 0, nil
	case o.Receipts == NoReceipts:
		return nil, 0, nil
	}
	if from, err = l.FirstReceipt(ctx, own.source); from == 0 {
		return nil, 0, err
	}
	return own, from, nil
}

// tryReceipts asks the user's source once, before anything is read. A query that has never worked
// is a mistake to stop for. Any other failure must not keep failed deliveries from being redelivered.
func (r *run) tryReceipts(known []ledger.Hook) error {
	source := r.options.ReceiptSource
	if source == nil {
		return nil
	}
	_, r.receiptsErr = source.Held(r.lasting, []string{"00000000-0000-0000-0000-000000000000"})
	if errors.Is(r.receiptsErr, ErrReceiptsQuery) &&
		!slices.ContainsFunc(known, func(h ledger.Hook) bool { return h.ProvenReceipts == source.String() }) {
		return r.receiptsErr
	}
	return nil
}

func (p *pass) openReceipts() error {
	source, from, err := p.run.options.ReceiptsFor(p.run.lasting, p.run.originLedger, p.hook)
	if source != nil {
		proven := from > 0 || p.hook.ProvenReceipts == source.String()
		p.receipts = receipts{source, source.String(), from, proven, proven || p.run.options.AllowMissing, p.run.receiptsErr}
	}
	return err
}

// ask looks up a batch of GUIDs. The first failure ends the asking for this pass.
func (r *receipts) ask(ctx context.Context, guids []string) func(ledger.Delivery) receipt {
	holds := map[string]bool{}
	if r.source != nil && r.err == nil && len(guids) > 0 {
		var found []string
		found, r.err = r.source.Held(ctx, guids)
		for _, guid := range found {
			holds[strings.ToLower(strings.TrimSpace(guid))] = true
		}
	}
	if r.err == nil && slices.ContainsFunc(guids, func(guid string) bool { return holds[guid] }) {
		r.proven, r.believed = true, true
	}
	return func(d ledger.Delivery) receipt {
		switch {
		case r.err != nil:
			return unknown
		case holds[d.GUID]:
			return held
		case r.source == nil, d.LastAt < r.from:
			return unchecked
		case !r.believed:
			return unknown
		}
		return absent
	}
}

// vetReceipts decides whether to believe a source that has shown no receipt for this hook so far.
func (p *pass) vetReceipts() error {
	r := &p.receipts
	if r.source == nil || r.believed || r.err != nil {
		return nil
	}
	succeeded, err := p.run.ledger.Succeeded(p.run.lasting, p.hook.ID, 100)
	if err != nil {
		return err
	}
	r.ask(p.run.lasting, guidsOf(succeeded))
	if r.err == nil && !r.proven && len(succeeded) >= wrongTableAt {
		r.err = fmt.Errorf("no receipt in %s for any of %s that got a 2xx, so it is most likely the wrong table: "+
			"check --receipts and --receipts-query, or pass --allow-missing if they are all lost",
			r.name, text.Count(len(succeeded), "delivery"))
	}
	r.believed = r.err == nil
	return nil
}

// reopenLost unsettles the deliveries in the range of --since whose receipts are no longer there.
func (p *pass) reopenLost() error {
	if p.rules.since == 0 || p.receipts.source == nil {
		return nil
	}
	now := ledger.Now()
	for batch, err := range p.run.ledger.Settled(p.run.lasting, p.hook.ID, max(p.rules.since, now.Add(-p.rules.Window))) {
		if err != nil {
			return err
		}
		receiptOf := p.receipts.ask(p.run.lasting, guidsOf(batch))
		var lost []int64
		for _, d := range batch {
			if receiptOf(d) == absent && p.rules.mayReopen(d, now) {
				lost = append(lost, d.ID)
			}
		}
		if err := p.run.ledger.Reopen(p.run.lasting, p.lease, lost, causeMissing); err != nil {
			return err
		}
	}
	return nil
}

func (r rules) mayReopen(d ledger.Delivery, now ledger.Time) bool {
	return r.concerns(d) && r.skips(d, now) == "" && !r.expired(d, now) &&
		d.SettledBy != ledger.ByReplay && now.Sub(d.LastAt) > r.Grace
}

func guidsOf(deliveries []ledger.Delivery) []string {
	guids := make([]string, len(deliveries))
	for i, d := range deliveries {
		guids[i] = d.GUID
	}
	return guids
}
