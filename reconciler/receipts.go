package reconciler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/internal/base/text"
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

	use, storedUse ledger.ReceiptsUse
}

// canJudge reports whether a 2xx can be settled: by its receipt, or by status alone where no receipts apply.
func (r *receipts) canJudge() bool { return r.err == nil && r.unseenUsual == "" }

// isRecentUse reports whether the receiver's own table is the hook's usual receipts.
func (r *run) isRecentUse(use ledger.ReceiptsUse) bool {
	return use.HasUsualReceipts(r.clock.now(), max(r.options.Window, r.githubWindow))
}

type ledgerSource struct {
	ledger *ledger.Ledger
	source ledger.Source
}

func (s ledgerSource) Held(ctx context.Context, guids []string) ([]string, error) {
	return s.ledger.Receipts(ctx, s.source, guids)
}

func (ledgerSource) String() string { return ledger.InboxReceipts }

// ReceiptsFor returns the source that a pass would ask about a hook, and the time from which it would.
// The source is nil where status alone decides.
func (o Options) ReceiptsFor(ctx context.Context, l *ledger.Ledger, hook ledger.Hook) (source ReceiptSource, from ledger.Time, err error) {
	return o.chooseReceipts(ctx, l, hook, hook.URLChangedAt)
}

// chooseReceipts believes the inbox, unless told to, only from its first receipt after the hook's URL last changed.
func (o Options) chooseReceipts(ctx context.Context, l *ledger.Ledger, hook ledger.Hook, urlChangedAt ledger.Time) (ReceiptSource, ledger.Time, error) {
	inbox := ledgerSource{ledger: l, source: ledger.SourceOf(hook.Kind, hook.GitHubID)}
	switch {
	case o.ReceiptSource != nil:
		return o.ReceiptSource, 0, nil
	case o.Receipts == LedgerReceipts:
		return inbox, 0, nil
	case o.Receipts == NoReceipts:
		return nil, 0, nil
	}
	from, err := l.FirstReceiptFrom(ctx, hook, urlChangedAt)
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

// openReceipts decides where a pass looks for a hook's receipts.
func (r *run) openReceipts(hook ledger.Hook) (receipts, error) {
	ctx, options := r.uncancelledCtx, r.options
	use := hook.ReceiptsUse
	var err error
	opened := receipts{use: use, storedUse: use}

	namesNoReceipts := options.ReceiptSource == nil && options.Receipts == AutoReceipts
	if namesNoReceipts && r.isRecentUse(use) {
		opened.unseenUsual = use.ReceiptsSource
		return opened, nil
	}
	opened.source, opened.from, err = options.chooseReceipts(ctx, r.originLedger, hook, hook.URLChangedAt)
	if opened.source == nil {
		return opened, err
	}
	opened.name = opened.source.String()
	opened.external = options.ReceiptSource != nil
	opened.proven = opened.from > 0 || hook.ProvenReceipts == opened.name
	opened.believed = opened.proven || options.AllowMissing
	opened.err = r.receiptsErr
	return opened, nil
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
func (r *receipts) decideWhetherToBelieve(record *hookRecord) error {
	if r.source == nil || r.believed || r.err != nil {
		return nil
	}
	succeeded, err := record.ledger.Succeeded(record.ctx, record.hook.ID, receiptSampleSize)
	if err != nil {
		return err
	}
	r.ask(record.ctx, guidsOf(succeeded))
	if r.err == nil && !r.proven && len(succeeded) >= wrongTableAt {
		r.err = fmt.Errorf("no receipt in %s for any of %s that got a 2xx, so it is most likely the wrong table: "+
			"check --receipts and --receipts-query, or pass --allow-missing if they are all lost",
			r.name, text.Count(len(succeeded), "delivery"))
	}
	r.believed = r.err == nil
	return nil
}

func (r rules) mayReopen(d ledger.Delivery, now ledger.Time) bool {
	return r.isInRange(d) && r.skips(d, now) == "" && d.SettledBy != ledger.ByReplay && now.Sub(d.LastAt) > r.Grace
}

func guidsOf(deliveries []ledger.Delivery) []string {
	guids := make([]string, len(deliveries))
	for i, d := range deliveries {
		guids[i] = d.GUID
	}
	return guids
}
