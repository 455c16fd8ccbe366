package reconciler

import (
	"context"
	"errors"
	"log/slog"
	"time"
)

// Policy is the rules by which a hook's deliveries are judged. A pass leaves
// its policy in the ledger, so that commands which only read come to the same verdicts.
type Policy struct {
	Window          time.Duration `json:"window"` // how long GitHub keeps a delivery
	Grace           time.Duration `json:"grace"`  // how far the log and the receipts may lag
	Backoff         time.Duration `json:"backoff"`
	MaxRedeliveries int           `json:"max_redeliveries"`
	DownAfter       time.Duration `json:"down_after"`
	Filter          Filter        `json:"filter"`
}

// Options says what a run does. Start from Defaults.
type Options struct {
	Policy
	Scope Scope

	// Since confines the run to a range, read whatever coverage says. Until and GUIDs are filters.
	Since, Until time.Time
	GUIDs        []string // lower case

	Receipts      ReceiptsMode
	ReceiptSource ReceiptSource // if set, used in place of the ledger's receipts
	TrustReceipts bool          // a receipt settles a failed delivery without a redelivery
	AllowMissing  bool          // believe a source that has never shown a receipt

	DryRun         bool
	RetryNow       bool
	NewestFirst    bool
	Limit          int           // most requests; zero for no limit
	Timeout        time.Duration // zero for none
	ConfirmTimeout time.Duration
	RescueAfter    time.Duration // or Never
	Keep           time.Duration // or Never

	Log      *slog.Logger   // optional
	Progress func(Progress) // optional; called from one goroutine at a time
}

// Never turns off Options.RescueAfter or Options.Keep.
const Never time.Duration = -1

// Defaults returns the options for github.com, with nothing in scope.
func Defaults() Options {
	return Options{
		Policy: Policy{
			Window: 72 * time.Hour, Grace: 5 * time.Minute, Backoff: time.Minute, MaxRedeliveries: 10, DownAfter: 30 * time.Minute,
		},
		Receipts: AutoReceipts, ConfirmTimeout: 2 * time.Minute, RescueAfter: time.Hour, Keep: 14 * 24 * time.Hour,
	}
}

// Narrow reports whether the run looks at only part of what a hook's usual passes look at.
func (o Options) Narrow() bool { return !o.Since.IsZero() || !o.Until.IsZero() || len(o.GUIDs) > 0 }

// ReceiptsMode says how the ledger's own receipts are used.
type ReceiptsMode string

// The modes of receipts.
const (
	AutoReceipts   ReceiptsMode = "auto"   // for each hook, from its first receipt on
	LedgerReceipts ReceiptsMode = "ledger" // for the whole window
	NoReceipts     ReceiptsMode = "none"
)

// ReceiptSource is a receiver's own record of the deliveries that it holds.
type ReceiptSource interface {
	// Held returns those of a batch of lower-case GUIDs that the receiver holds, in any case.
	Held(ctx context.Context, guids []string) ([]string, error)
	// String identifies the source, without secrets. A source has to prove itself again when this changes.
	String() string
}

// ErrReceiptsQuery is what a ReceiptSource wraps when it was reached but could not run its query.
var ErrReceiptsQuery = errors.New("the receipts query does not run")

// Progress is how far one stage of a run has come. Only Done's share of Total has a meaning.
type Progress struct {
	Stage       string
	Done, Total int
}
