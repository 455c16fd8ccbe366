package ledger

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// Source is how a receiver tells hooks apart: by the hook's id, or for an App's hook by the App's.
type Source string

// SourceOf returns the source of the hook with this kind and GitHubID.
func SourceOf(kind HookKind, githubID int64) Source {
	if kind == AppHook {
		return Source("app:" + strconv.FormatInt(githubID, 10))
	}
	return Source("hook:" + strconv.FormatInt(githubID, 10))
}

// Receipts returns those of a batch of GUIDs that were received from a source.
func (l *Ledger) Receipts(ctx context.Context, source Source, guids []string) ([]string, error) {
	// The || '' keeps both planners on the index of GUIDs.
	return sqldb.All[string](l.db.Read(ctx), `SELECT guid FROM hookmend_events WHERE guid IN (?) AND source || '' = ?`, guids, source)
}

// InboxReceipts names the receipts that serve writes.
const InboxReceipts = "the ledger"

// ReceiptsUse lets a pass know of receipts that its own flags do not name.
type ReceiptsUse struct {
	// ReceiptsSource is the receiver's own table that a pass last used, and ReceiptsUsedAt is when.
	ReceiptsSource string `db:"receipts_source"`
	ReceiptsUsedAt Time   `db:"receipts_used_at"`
	// UncheckedSuccessAt is the newest 2xx whose receipt the last pass could not look for.
	UncheckedSuccessAt Time `db:"unchecked_success_at"`
}

// HasUsualReceipts reports whether a pass has checked the receiver's own table within the window.
func (u ReceiptsUse) HasUsualReceipts(now Time, window time.Duration) bool {
	return u.ReceiptsSource != "" && now.Sub(u.ReceiptsUsedAt) < window
}

// SaveReceiptsUse stores a hook's ReceiptsUse.
func (l *Ledger) SaveReceiptsUse(ctx context.Context, hookID int64, u ReceiptsUse) error {
	return l.db.Exec(ctx, `UPDATE hookmend_hooks SET receipts_source = ?, receipts_used_at = ?, unchecked_success_at = ? WHERE id = ?`,
		u.ReceiptsSource, u.ReceiptsUsedAt, u.UncheckedSuccessAt, hookID)
}

// FirstReceiptFrom is when the inbox first took a delivery of a hook at or after a time, or zero.
func (l *Ledger) FirstReceiptFrom(ctx context.Context, hook Hook, from Time) (Time, error) {
	return sqldb.First[Time](l.db.Read(ctx), `
		SELECT received_at FROM hookmend_events WHERE source = ? AND received_at >= ? ORDER BY received_at LIMIT 1`,
		SourceOf(hook.Kind, hook.GitHubID), from)
}

// InboxSince is when the inbox first took a delivery of a hook at its present URL. It is zero if the hook does not deliver to the inbox.
// For a hook that is pulled, it is when that began.
func (l *Ledger) InboxSince(ctx context.Context, hook Hook) (Time, error) {
	if policy, _ := PolicyOf(hook); policy.Pulls() { // whoever judges the hook tells of an error
		return policy.PulledFrom, nil
	}
	since, err := l.FirstReceiptFrom(ctx, hook, hook.URLChangedAt)
	if tookAt := hook.Reading.InboxSearch.TookAt; tookAt >= hook.URLChangedAt {
		since = Earliest(since, tookAt)
	}
	return since, err
}

// ReceiptsApply reports whether a hook's passes now ask for a receipt, so that a 2xx alone does not show that an event arrived.
func (l *Ledger) ReceiptsApply(ctx context.Context, hook Hook, now Time, window time.Duration) (bool, error) {
	if hook.ProvenReceipts == "" {
		return false, nil
	}
	inboxSince, err := l.InboxSince(ctx, hook)
	return inboxSince > 0 || hook.HasUsualReceipts(now, window), err
}

// Inbox says when a process with an inbox first and last started on the ledger. Both are zero if none has.
type Inbox struct {
	FirstStartedAt Time `db:"inbox_first_started_at"`
	LastStartedAt  Time `db:"inbox_last_started_at"`
}

// ID tells this ledger's inbox from another's. A backup keeps it.
func (i Inbox) ID() int64 { return int64(i.FirstStartedAt) }

const inboxColumns = `inbox_first_started_at, inbox_last_started_at`

// Inbox returns what StartInbox has recorded.
func (l *Ledger) Inbox(ctx context.Context) (Inbox, error) {
	return sqldb.First[Inbox](l.db.Read(ctx), `SELECT `+inboxColumns+` FROM hookmend_receivers WHERE name = ''`)
}

// StartInbox records that a process is about to take deliveries.
func (l *Ledger) StartInbox(ctx context.Context, now Time) (Inbox, error) {
	return sqldb.First[Inbox](l.db.Single(ctx), `
		UPDATE hookmend_receivers SET inbox_first_started_at = COALESCE(NULLIF(inbox_first_started_at, 0), ?), inbox_last_started_at = ?
		WHERE name = '' RETURNING `+inboxColumns, now, now)
}

// InboxSearch is how far a hook's log has been searched for deliveries that the inbox took and the ledger lacks.
type InboxSearch struct {
	To          Time `json:"to"`
	HadReceipts bool `json:"had_receipts"` // the hook was then known to deliver to the inbox
	TookAt      Time `json:"took_at"`      // the last of those deliveries at the hook's URL, which counts as a receipt would
}

// Success is a delivery with its newest 2xx attempt.
type Success struct {
	DeliveryID int64  `db:"id"`
	GUID       string `db:"guid"`
	AttemptID  int64  `db:"attempt_id"`
	OKAt       Time   `db:"ok_at"`
}

// SettledByLog returns the deliveries of a hook that settled by status alone after one time and up to another, oldest first.
// It leaves out those that were sent directly, since GitHub's log does not have their answers.
func (l *Ledger) SettledByLog(ctx context.Context, hookID int64, after, upTo Time) ([]Success, error) {
	successes, err := sqldb.All[Success](l.db.Read(ctx), `
		SELECT id, guid, ok_at,
			COALESCE((SELECT max(a.id) FROM hookmend_attempts a WHERE a.delivery_id = d.id AND a.at = d.ok_at), attempt_id) AS attempt_id
		FROM hookmend_deliveries d WHERE hook_id = ? AND settled_at > ? AND settled_at <= ? AND proof = ?
		ORDER BY settled_at, first_at, first_id`, hookID, after, upTo, ByLog)
	return slices.DeleteFunc(successes, func(s Success) bool { return s.AttemptID < 0 }), err
}
