// Package receiptuse records where each hook's receipts are: in the inbox, or in the receiver's own table.
package receiptuse

import (
	"context"
	"time"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/ledger"
)

// InboxName names the receipts that serve writes.
const InboxName = "the ledger"

// Use is a hook's row of hookmend_hook_receipts. It lets a pass know of receipts that its own flags do not name.
type Use struct {
	// Source is the receiver's own table that a pass last used, and UsedAt is when.
	Source             string      `db:"source"`
	UsedAt             ledger.Time `db:"used_at"`
	UncheckedSuccessAt ledger.Time `db:"unchecked_success_at"`
	URLChangedAt       ledger.Time `db:"url_changed_at"`
}

// IsRecent reports whether a pass has checked the receiver's own table within the window, which makes that table the hook's usual receipts.
func (u Use) IsRecent(now ledger.Time, window time.Duration) bool {
	return u.Source != "" && now.Sub(u.UsedAt) < window
}

// Load returns a hook's row, which is all zeros if there is none.
func Load(ctx context.Context, l *ledger.Ledger, hookID int64) (Use, error) {
	return sqldb.First[Use](sqldb.Of(l).Read(ctx), `
		SELECT source, used_at, unchecked_success_at, url_changed_at FROM hookmend_hook_receipts WHERE hook_id = ?`, hookID)
}

// WithEarlierUse fills in what the first release did not record. It kept only the name of a table that had shown a receipt.
func (u Use) WithEarlierUse(ctx context.Context, l *ledger.Ledger, hook ledger.Hook) (Use, error) {
	if u.Source != "" || hook.ProvenReceipts == "" || hook.ProvenReceipts == InboxName {
		return u, nil
	}
	last, err := sqldb.First[ledger.Delivery](sqldb.Of(l).Read(ctx), `
		SELECT settled_at, settled_by FROM hookmend_deliveries WHERE hook_id = ? ORDER BY settled_at DESC LIMIT 1`, hook.ID)
	u.Source = hook.ProvenReceipts
	u.UsedAt = hook.ReadAt
	if last.SettledBy == ledger.ByLog {
		u.UsedAt = 0 // passes had stopped using it
	}
	return u, err
}

// Save stores all of a hook's row but URLChangedAt.
func Save(ctx context.Context, l *ledger.Ledger, hookID int64, u Use) error {
	return sqldb.Of(l).Exec(ctx, `
		INSERT INTO hookmend_hook_receipts (hook_id, source, used_at, unchecked_success_at) VALUES (?, ?, ?, ?)
		ON CONFLICT (hook_id) DO UPDATE
		SET source = excluded.source, used_at = excluded.used_at, unchecked_success_at = excluded.unchecked_success_at`,
		hookID, u.Source, u.UsedAt, u.UncheckedSuccessAt)
}

// NoteURLChange records that the inbox may have stopped getting a hook's deliveries at a time.
func NoteURLChange(ctx context.Context, l *ledger.Ledger, hookID int64, at ledger.Time) error {
	return sqldb.Of(l).Exec(ctx, `
		INSERT INTO hookmend_hook_receipts (hook_id, url_changed_at) VALUES (?, ?)
		ON CONFLICT (hook_id) DO UPDATE SET url_changed_at = excluded.url_changed_at`, hookID, at)
}

// FirstReceiptFrom is when the inbox first took a delivery of a hook at or after a time, or zero.
func FirstReceiptFrom(ctx context.Context, l *ledger.Ledger, hook ledger.Hook, from ledger.Time) (ledger.Time, error) {
	return sqldb.First[ledger.Time](sqldb.Of(l).Read(ctx), `
		SELECT received_at FROM hookmend_events WHERE source = ? AND received_at >= ? ORDER BY received_at LIMIT 1`,
		ledger.SourceOf(hook.Kind, hook.GitHubID), from)
}

// InboxSince is when the inbox first took a delivery of a hook at its present URL. It is zero if the hook does not deliver to the inbox.
func InboxSince(ctx context.Context, l *ledger.Ledger, hook ledger.Hook) (ledger.Time, error) {
	use, err := Load(ctx, l, hook.ID)
	if err != nil {
		return 0, err
	}
	return FirstReceiptFrom(ctx, l, hook, use.URLChangedAt)
}

// InboxFellSilentBefore reports whether the inbox took deliveries of a hook before a time, and none since.
func InboxFellSilentBefore(ctx context.Context, l *ledger.Ledger, hook ledger.Hook, at ledger.Time) (bool, error) {
	first, err := FirstReceiptFrom(ctx, l, hook, 0)
	if err != nil || first == 0 {
		return false, err
	}
	later, err := FirstReceiptFrom(ctx, l, hook, at)
	return later == 0, err
}

// ReceiptsApply reports whether a hook's passes now ask for a receipt, so that a 2xx alone does not show that an event arrived.
func ReceiptsApply(ctx context.Context, l *ledger.Ledger, hook ledger.Hook, now ledger.Time, window time.Duration) (bool, error) {
	if hook.ProvenReceipts == "" {
		return false, nil
	}
	stored, err := Load(ctx, l, hook.ID)
	if err != nil {
		return false, err
	}
	use, err := stored.WithEarlierUse(ctx, l, hook)
	if err != nil {
		return false, err
	}
	inboxSince, err := FirstReceiptFrom(ctx, l, hook, use.URLChangedAt)
	return inboxSince > 0 || use.IsRecent(now, window), err
}
