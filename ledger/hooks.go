package ledger

import (
	"context"
	"database/sql/driver"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// HookKind says what a hook belongs to.
type HookKind string

// The kinds of hook.
const (
	RepositoryHook   HookKind = "repository"
	OrganizationHook HookKind = "organization"
	AppHook          HookKind = "app"
)

// Trouble is why a hook is not doing its job, or cannot be checked.
type Trouble string

// The kinds of trouble.
const (
	Unreadable Trouble = "unreadable"
	Disabled   Trouble = "disabled"
	Gone       Trouble = "gone"
)

// Hook is one webhook on one API host. API, Kind and GitHubID identify it, so a rename keeps its history.
type Hook struct {
	ID          int64    `db:"id"`
	API         string   `db:"api"`
	Kind        HookKind `db:"kind"`
	GitHubID    int64    `db:"github_id"` // for an App's hook, which has no id, the App's
	Name        string   `db:"name"`      // owner/name, or the organization
	URL         string   `db:"url"`       // from text.DigestURL; show it with text.MaskURL
	ContentType string   `db:"content_type"`
	FoundBy     string   `db:"found_by"` // the target that last led to it

	Policy         string  `db:"policy"` // the last pass's rules, for commands that have only the ledger
	Reading        Reading `db:"reading"`
	ReadAt         Time    `db:"read_at"`
	PassedAt       Time    `db:"passed_at"` // when a pass last ended, whether or not it could read
	Trouble        Trouble `db:"trouble"`
	TroubleDetail  string  `db:"trouble_detail"`
	TroubleSince   Time    `db:"trouble_since"`
	GoneAt         Time    `db:"gone_at"`
	ProvenReceipts string  `db:"proven_receipts"` // the last source that showed a receipt
	PrunedBefore   Time    `db:"pruned_before"`
	Recovered      int64   `db:"recovered"`

	// Receiver names the receiver that the hook belongs to, and ConfigFile is the path of the file that defines it.
	// Both are empty for a hook of no named receiver.
	Receiver   string `db:"receiver"`
	ConfigFile string `db:"config_file"`
	// ClaimedAt is when that receiver took the hook, or last read its log. Without a receiver, it is the last pass of a scheduled run.
	ClaimedAt Time `db:"claimed_at"`
	// ForgottenAt is when somebody said that the hook is no longer wanted. A run that takes it up again sets it to zero.
	ForgottenAt Time `db:"forgotten_at"`

	ReceiptsUse
	// URLChangedAt is when the inbox may have stopped getting the hook's deliveries.
	URLChangedAt Time `db:"url_changed_at"`
	// TokenExpiresAt is the end of the token that its passes use, or zero if GitHub states none.
	TokenExpiresAt Time `db:"token_expires_at"`
	// OutdatedStates counts the changes to the whole hook that its stored states have yet to follow.
	OutdatedStates int `db:"outdated_states"`
}

// String names the hook for people.
func (h Hook) String() string {
	if h.Kind == AppHook {
		return fmt.Sprintf("App %d hook", h.GitHubID)
	}
	return fmt.Sprintf("%s hook %d", h.Name, h.GitHubID)
}

// Reading is how far a hook's log has been read.
type Reading struct {
	Coverage Range `json:"coverage"`
	// Accounted is the time up to which the log has been read, is a blind gap, or went before hookmend came.
	Accounted Time   `json:"accounted"`
	SweptAt   Time   `json:"swept_at"`        // when the log was last searched for late rows
	Scans     []Scan `json:"scans,omitempty"` // unfinished, newest first
	// What passes with --since have read is kept apart, because it does not move coverage.
	ByHand      []Range `json:"by_hand,omitempty"`
	ScansByHand []Scan  `json:"scans_by_hand,omitempty"`
	Head        Head    `json:"head"`
	Reread      Reread  `json:"reread,omitzero"`

	InboxSearch InboxSearch `json:"inbox_search,omitzero"`
	// Disabled has the latest times, now over, in which passes found the hook disabled. GitHub logged nothing then.
	Disabled []Range `json:"disabled,omitempty"`
	// Intervals has the times between the latest scheduled passes that moved coverage.
	Intervals []time.Duration `json:"intervals,omitempty"`
	// OnlyDirectSince is the first direct 2xx since one of GitHub's own attempts last got through.
	OnlyDirectSince Time `json:"only_direct_since,omitempty"`
}

// OwnAttemptsFailAt is the time of GitHub's last attempt, if that failed and the receiver takes what is sent directly. Otherwise it is zero.
func (r Reading) OwnAttemptsFailAt() Time {
	if r.OnlyDirectSince == 0 {
		return 0
	}
	return r.Head.FailedAt
}

// Reread is how far the daily reading of a hook's whole window has come.
type Reread struct {
	StartedAt Time `json:"started_at"`
	// IsTooLarge is set if the window was then found to cost too much, and was not read.
	IsTooLarge bool `json:"too_large,omitempty"`
	Scan       Scan `json:"scan,omitzero"` // while it is unfinished
	// WholeAt is the start of the last one that was finished.
	WholeAt Time `json:"whole_at"`
}

// KeepsUp is false for a hook that is too large, or whose quota has left it behind. Passes then search only its recent part for late rows.
func (r Reread) KeepsUp(now Time) bool {
	const overdueAfter = 36 * time.Hour
	return !r.IsTooLarge && now.Sub(r.WholeAt) < overdueAfter
}

// Ranges returns every range that is known to have been read.
func (r Reading) Ranges() []Range {
	ranges := append([]Range{r.Coverage}, r.ByHand...)
	for _, scan := range r.Scans {
		ranges = append(ranges, scan.Range)
	}
	return ranges
}

// Scan is an unbroken stretch of the log that has been read, and where the log goes on below it.
type Scan struct {
	Range
	Began  Time   `json:"began"` // when its oldest part was read
	Cursor string `json:"cursor"`
}

// Head is what a 304 for the log's first page vouches for.
type Head struct {
	ETag     string   `json:"etag"`
	Next     string   `json:"next"`
	Reaches  Time     `json:"reaches"`
	Newest   []string `json:"newest,omitempty"` // the GUIDs of the ten newest attempts
	Flowing  bool     `json:"flowing"`          // those are all first attempts that got a 2xx
	NewestAt Time     `json:"newest_at,omitempty"`
	FailedAt Time     `json:"failed_at,omitempty"` // of the newest attempt, if it failed
}

// Value implements driver.Valuer.
func (r Reading) Value() (driver.Value, error) { return jsonValue(r) }

// Scan implements sql.Scanner.
func (r *Reading) Scan(column any) error { return scanJSON(column, r) }

const hookColumns = `id, api, kind, github_id, name, url, content_type, found_by, policy, reading, read_at, passed_at,
	trouble, trouble_detail, trouble_since, gone_at, proven_receipts, pruned_before, recovered,
	receiver, claimed_at, forgotten_at, receipts_source, receipts_used_at, unchecked_success_at, url_changed_at, outdated_states, token_expires_at`

// hookWithFile is what a query of hookmend_hooks selects or returns to fill a Hook.
const hookWithFile = hookColumns + `,
	COALESCE((SELECT r.config_file FROM hookmend_receivers r WHERE r.name = hookmend_hooks.receiver), '') AS config_file`

// Hooks returns every hook, by name.
func (l *Ledger) Hooks(ctx context.Context) ([]Hook, error) {
	return sqldb.All[Hook](l.db.Read(ctx), `SELECT `+hookWithFile+` FROM hookmend_hooks ORDER BY name, id`)
}

// SaveHook records how GitHub describes a hook, and returns all that is known of it.
func (l *Ledger) SaveHook(ctx context.Context, h Hook) (Hook, error) {
	return sqldb.First[Hook](l.db.Single(ctx), `
		INSERT INTO hookmend_hooks (api, kind, github_id, name, url, content_type, found_by) VALUES (?, ?, ?, ?, ?, ?, ?)
		ON CONFLICT (api, kind, github_id) DO UPDATE
		SET name = excluded.name, url = excluded.url, content_type = excluded.content_type, found_by = excluded.found_by
		RETURNING `+hookWithFile, h.API, h.Kind, h.GitHubID, h.Name, text.DigestURL(h.URL), h.ContentType, h.FoundBy)
}

// SetTrouble records a hook's trouble, or with "" its end. Trouble that changes its kind keeps its start.
func (l *Ledger) SetTrouble(ctx context.Context, h *Hook, trouble Trouble, detail string, now Time) error {
	if h.Trouble == trouble && h.TroubleDetail == detail {
		return nil
	}
	if trouble == "" {
		h.TroubleSince = 0
	} else if h.Trouble == "" {
		h.TroubleSince = now
	}
	if trouble == Gone && h.Trouble != Gone {
		h.GoneAt = now
	}
	wentOrCameBack := (trouble == Gone) != (h.Trouble == Gone)
	h.Trouble = trouble
	h.TroubleDetail = detail
	const set = `UPDATE hookmend_hooks SET trouble = ?, trouble_detail = ?, trouble_since = ?, gone_at = ?`
	if !wentOrCameBack {
		return l.db.Exec(ctx, set+` WHERE id = ?`, trouble, detail, h.TroubleSince, h.GoneAt, h.ID)
	}
	if err := l.db.Exec(ctx, set+`, `+markOutdated+` WHERE id = ?`, trouble, detail, h.TroubleSince, h.GoneAt, h.ID); err != nil {
		return err
	}
	return l.rejudgeOutdated(ctx, `id = ?`, h.ID)
}

// ClaimLifetime is how long a hook stays with a receiver that has stopped reading it.
const ClaimLifetime = 24 * time.Hour

// FreeAt is the time from which another receiver may take the hook.
func (h Hook) FreeAt() Time { return h.ClaimedAt.Add(ClaimLifetime) }

// ClaimAdvice says what to do about a hook that a second receiver has selected.
func (h Hook) ClaimAdvice() string {
	return fmt.Sprintf("select it in only one of them. If %s no longer does, run hookmend forget --hook %d, or hookmend forget --receiver %[1]s "+
		"to retire all of it; otherwise the hook is free at %[3]s, unless %[1]s reads it again", h.Receiver, h.GitHubID, h.FreeAt())
}

// OnGitHub returns the hook's owner and id, which is all that a call about it needs. An App's hook has neither.
func (h Hook) OnGitHub() ghapi.Hook {
	if h.Kind == AppHook {
		return ghapi.Hook{}
	}
	account, repository, _ := strings.Cut(h.Name, "/")
	return ghapi.Hook{Owner: ghapi.Owner{Account: account, Repository: repository}, ID: h.GitHubID}
}

// NoteURLChange sets a hook's URLChangedAt.
func (l *Ledger) NoteURLChange(ctx context.Context, hookID int64, at Time) error {
	return l.db.Exec(ctx, `UPDATE hookmend_hooks SET url_changed_at = ? WHERE id = ?`, at, hookID)
}

// goneSince is when the hook was found to be gone, or zero if it is not.
func (h Hook) goneSince() Time {
	if h.Trouble == Gone {
		return h.GoneAt
	}
	return 0
}

// RegisterReceiver records a named receiver, the path of its file and all the receivers in that. One that was forgotten is wanted again.
func (l *Ledger) RegisterReceiver(ctx context.Context, name, configFile string, inFile []string, now Time) error {
	return l.db.Exec(ctx, `
		INSERT INTO hookmend_receivers AS r (name, config_file, in_file, added_at) VALUES (?, ?, ?, ?)
		ON CONFLICT (name) DO UPDATE
		SET config_file = excluded.config_file, in_file = excluded.in_file, added_at = COALESCE(NULLIF(r.added_at, 0), excluded.added_at), forgotten_at = 0
		WHERE r.config_file <> excluded.config_file OR r.in_file <> excluded.in_file OR r.forgotten_at > 0`,
		name, configFile, strings.Join(inFile, " "), now)
}

// SharedFileWith reports whether the receiver's file, at its last run, also had one of this name.
func (r ReceiverRun) SharedFileWith(name string) bool {
	return slices.Contains(strings.Fields(r.InFile), name)
}

// GiveHook gives a hook to a receiver. With no name, it then belongs to none. One that was forgotten is wanted again.
func (l *Ledger) GiveHook(ctx context.Context, hookID int64, receiver string, claimedAt Time) error {
	return l.db.Exec(ctx, `UPDATE hookmend_hooks SET receiver = ?, claimed_at = ?, forgotten_at = 0 WHERE id = ?`, receiver, claimedAt, hookID)
}

// MoveHooks gives those of these hooks that one receiver has to another.
func (l *Ledger) MoveHooks(ctx context.Context, from, to string, hookIDs []int64, now Time) error {
	return changeHooks(l.db.Single(ctx), hookIDs, `receiver = ?, claimed_at = ?`, `receiver = ?`, to, now, from)
}

// RenewClaims records that a receiver has read those of these hooks that are its own.
func (l *Ledger) RenewClaims(ctx context.Context, receiver string, hookIDs []int64, now Time) error {
	return changeHooks(l.db.Single(ctx), hookIDs, `claimed_at = ?`, `receiver = ? AND forgotten_at = 0`, now, receiver)
}

// LeasePeriod is how long a lease outlives its last renewal.
const LeasePeriod = 15 * time.Second

// ErrLeaseLost means that another pass has taken the hook.
var ErrLeaseLost = sqldb.ErrLeaseLost

// Lease is the right to work on a hook. Every write under it checks the holder in
// its own transaction, so clocks decide only who may take it, never who may act.
type Lease struct {
	HookID int64
	Holder string
}

// Acquire takes a lease that is free or has lapsed, and returns the hook as it then stands.
// A lease that runs for over an hour came from a wrong clock, and counts as lapsed.
func (l *Ledger) Acquire(ctx context.Context, lease Lease, now Time) (hook Hook, acquired bool, err error) {
	hook, err = sqldb.First[Hook](l.db.Single(ctx), `
		UPDATE hookmend_hooks SET leased_by = ?, lease_until = ? WHERE id = ? AND (lease_until <= ? OR lease_until > ?)
		RETURNING `+hookWithFile, lease.Holder, now.Add(LeasePeriod), lease.HookID, now, now.Add(time.Hour))
	return hook, hook.ID != 0, err
}

// Renew extends every lease of a holder.
func (l *Ledger) Renew(ctx context.Context, holder string, now Time) error {
	q := l.db.Single(ctx)
	return q.Exec(`UPDATE hookmend_hooks SET lease_until = ? WHERE id IN (SELECT id FROM hookmend_hooks WHERE leased_by = ?`+inLockOrder(q)+`)`,
		now.Add(LeasePeriod), holder)
}

// Release gives a lease up, if it is still held.
func (l *Ledger) Release(ctx context.Context, lease Lease, now Time) error {
	return l.db.Single(ctx).Exec(`UPDATE hookmend_hooks SET leased_by = '', lease_until = 0, passed_at = ? WHERE id = ? AND leased_by = ?`,
		now, lease.HookID, lease.Holder)
}

// writeUnder makes a change only while the lease is held, and keeps others from taking it meanwhile.
func (l *Ledger) writeUnder(ctx context.Context, lease Lease, change func(sqldb.Querier) error) error {
	return l.db.Write(lease.Guard(ctx), change)
}

// Guard returns a context in which every write first checks that the lease is still held.
// A pass gives it to all of its calls, so no write can be forgotten.
func (lease Lease) Guard(ctx context.Context) context.Context {
	return sqldb.WithLease(ctx, lease.HookID, lease.Holder)
}

// IsShared reports whether a hook serves many repositories, as an organization's or an App's does.
func (h Hook) IsShared() bool { return h.Kind != RepositoryHook }

// Replaces reports whether h took over from a hook that was deleted: it is another hook with the same URL,
// and the same owner. An organization's or an App's hook counts as having the owner of each repository that it may serve.
// The caller knows which hook is gone. h may have been deleted since.
func (h Hook) Replaces(gone Hook) bool {
	if h.ID == gone.ID || h.API != gone.API || !text.IsSameURL(h.URL, gone.URL) {
		return false
	}
	return h.mayServe(gone) || gone.mayServe(h)
}

// MakesNeedless reports whether h is in use, came after a deleted hook, and can be told of all that that one was.
func (h Hook) MakesNeedless(gone Hook) bool {
	return h.Trouble != Gone && h.ForgottenAt == 0 && h.ID > gone.ID && h.Replaces(gone) && h.mayServe(gone)
}

// mayServe reports whether h can be told of the events of all the repositories that another hook serves.
func (h Hook) mayServe(other Hook) bool {
	switch h.Kind {
	case AppHook:
		return true
	case OrganizationHook:
		return strings.EqualFold(h.Name, other.OnGitHub().Owner.Account)
	}
	return strings.EqualFold(h.Name, other.Name)
}
