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

// receiptSampleSize is how many 2xx deliveries a source that has shown no receipt is asked about.
const receiptSampleSize = 100

// receipts is one pass's view of where receipts are.
type receipts struct {
	source   ReceiptSource // nil for status alone
	name     string
	from     ledger.Time // earlier attempts are judged by status alone
	proven   bool        // it has shown a receipt for this hook
	believed bool        // the lack of a receipt means something
	err      error
	external bool // the source is the receiver's own table
	// unseenUsual names the receipts that the hook's passes usually check, if this pass has no way to.
	unseenUsual string
}

// canJudge reports whether a 2xx can be settled: by its receipt, or by status alone where no receipts apply.
func (r *receipts) canJudge() bool { return r.err == nil && r.unseenUsual == "" }

type ledgerSource struct {
	ledger *ledger.Ledger
	source ledger.Source
}

func (s ledgerSource) Held(ctx context.Context, guids []string) ([]string, error) {
	return s.ledger.Receipts(ctx, s.source, guids)
}

func (ledgerSource) String() string { return ledger.InboxReceipts }

// ReceiptsFor returns the source that a pass would ask about a hook, and the time from which it would. It is nil where status alone decides.
// It believes the inbox, unless told to, only from its first receipt after the hook's URL last changed.
func (o Options) ReceiptsFor(ctx context.Context, l *ledger.Ledger, hook ledger.Hook) (ReceiptSource, ledger.Time, error) {
	inbox := ledgerSource{ledger: l, source: ledger.SourceOf(hook.Kind, hook.GitHubID)}
	switch {
	case o.ReceiptSource != nil:
		return o.ReceiptSource, 0, nil
	case o.Receipts == LedgerReceipts:
		return inbox, 0, nil
	case o.Receipts == NoReceipts:
		return nil, 0, nil
	}
	from, err := l.InboxSince(ctx, hook)
	if from == 0 {
		return nil, 0, err
	}
	return inbox, from, nil
}

// tryReceipts asks the user's source once, before anything is read. A query that has never worked
// is a mistake to stop for. Any other failure must not keep failed deliveries from being redelivered.
func (r *run) tryReceipts(known []ledger.Hook) error {
	source := r.options.ReceiptSource
	if source == nil {
		return nil
	}
	_, r.receiptsErr = source.Held(r.uncancelledCtx, []string{"00000000-0000-0000-0000-000000000000"})
	if errors.Is(r.receiptsErr, ErrReceiptsQuery) &&
		!slices.ContainsFunc(known, func(h ledger.Hook) bool { return h.ProvenReceipts == source.String() }) {
		return r.receiptsErr
	}
	return nil
}

// areChecked reports whether the pass can see what the receiver holds now.
func (r *receipts) areChecked() bool { return r.source != nil && r.canJudge() }

// openReceipts decides where the pass looks for the hook's receipts.
//
// A pass settles no 2xx without the hook's usual receipts, unless it is the owner's and was told to.
// The receiver would otherwise never learn that such a delivery was lost.
func (p *pass) openReceipts() error {
	options, hook := p.run.options, p.hook
	external := options.ReceiptSource != nil
	mayChoose := external || p.role == owner && options.Receipts != AutoReceipts
	if p.rules.Pulls() && p.rules.Destination == "" {
		inbox := ledgerSource{ledger: p.run.origin, source: ledger.SourceOf(hook.Kind, hook.GitHubID)}
		p.receipts = receipts{source: inbox, name: inbox.String(), believed: true}
		return nil
	}
	if !mayChoose && hook.HasUsualReceipts(p.now(), max(options.Window, p.run.githubWindow)) {
		p.receipts = receipts{unseenUsual: hook.ReceiptsSource}
		return nil
	}
	source, from, err := options.ReceiptsFor(p.ctx, p.run.origin, hook)
	if err != nil {
		return err
	}
	if source != nil {
		proven := from > 0 || hook.ProvenReceipts == source.String()
		p.receipts = receipts{
			source: source, name: source.String(), from: from, external: external,
			proven: proven, believed: proven || options.AllowMissing, err: p.run.receiptsErr,
		}
		return nil
	}
	if p.role == owner || hook.ProvenReceipts != ledger.InboxReceipts {
		return nil
	}
	inboxSince, err := p.run.origin.InboxSince(p.ctx, hook)
	if inboxSince > 0 {
		p.receipts = receipts{unseenUsual: ledger.InboxReceipts}
	}
	return err
}

func (p *pass) noteProvenReceipts() {
	if p.receipts.proven {
		p.hook.ProvenReceipts = p.receipts.name
	}
}

// recordReceiptsUse leaves in the ledger what later passes must know about this one's receipts.
func (p *pass) recordReceiptsUse() error {
	r, use := p.receipts, p.hook.ReceiptsUse
	use.UncheckedSuccessAt = p.uncheckedSuccessAt
	if r.external && (r.believed && r.err == nil || r.name == use.ReceiptsSource) {
		use.ReceiptsSource = r.name
		use.ReceiptsUsedAt = p.now()
	}
	if use == p.hook.ReceiptsUse || p.role != owner {
		return nil
	}
	p.hook.ReceiptsUse = use
	return p.ledger.SaveReceiptsUse(p.ctx, p.hook.ID, use)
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
		case !r.canJudge():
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

// decideWhetherToBelieve decides whether to believe a source that has shown no receipt for this hook so far.
func (p *pass) decideWhetherToBelieve() error {
	r := &p.receipts
	if r.source == nil || r.believed || r.err != nil {
		return nil
	}
	succeeded, err := p.ledger.Succeeded(p.ctx, p.hook.ID, receiptSampleSize)
	if err != nil {
		return err
	}
	r.ask(p.ctx, ledger.GUIDsOf(succeeded))
	if r.err == nil && !r.proven && len(succeeded) >= wrongTableAt {
		r.err = fmt.Errorf("no receipt in %s for any of %s that got a 2xx, so it is most likely the wrong table: "+
			"check --receipts and --receipts-query, or pass --allow-missing if they are all lost",
			r.name, text.Count(len(succeeded), "delivery"))
	}
	r.believed = r.err == nil
	return nil
}
