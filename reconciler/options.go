package reconciler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/answer"
	receiptstable "github.com/hookmend/hookmend/internal/receipts"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
)

// Options says what a run does. Start from Defaults. If Window or MaxRedeliveries is zero, the options
// are taken not to have started there, and every zero field gets its default. Otherwise a zero duration means no wait.
type Options struct {
	ledger.Policy
	Scope    Scope
	Receiver Receiver // optional

	// Only, if set, leaves out the hooks in Scope for which it returns false.
	Only func(ledger.Hook) bool

	// Since confines the run to a range, read whatever coverage says. Until and GUIDs are filters.
	Since, Until time.Time
	GUIDs        []string // lower case

	Receipts      ReceiptsMode
	ReceiptSource ReceiptSource // if set, used in place of the ledger's receipts
	TrustReceipts bool          // a receipt settles a failed delivery without a redelivery
	AllowMissing  bool          // believe a source that has never shown a receipt

	DryRun   bool
	RetryNow bool
	// Force redelivers each of GUIDs once, even if it has settled or a filter skips it.
	Force bool
	// Withheld, with Force and in place of GUIDs, sends the withheld pushes to a ref, and then its newest push.
	Withheld       subject.Subject
	NewestFirst    bool
	Limit          int           // most requests; zero for no limit
	Timeout        time.Duration // zero for none
	ConfirmTimeout time.Duration
	RescueAfter    time.Duration // or Never
	Keep           time.Duration // or Never

	// Replay, if set, sends the saved payloads of expired deliveries, before newer ones are redelivered.
	Replay ReplayFunc
	// Direct also sends by Replay what GitHub would otherwise be asked to redeliver.
	Direct bool
	// Pull takes every delivery into the inbox, and asks for no redelivery. The first such pass stores its start as Policy.PulledFrom.
	Pull Pull
	// DestinationWants is the filter of Policy.Destination. A missing delivery that passes it is forwarded again.
	DestinationWants func(ledger.Event) bool

	// InboxAt, if set, asks a hook's URL for the id of the inbox behind it. It returns zero if it cannot tell.
	InboxAt func(ctx context.Context, url string) int64

	// Watch, if set, looks after the run's hooks until the next one. Cue is set for a run that it has asked for.
	Watch *Watch
	Cue   Cue

	Log      *slog.Logger   // optional
	Progress func(Progress) // optional; called from one goroutine at a time
}

// Receiver is the named receiver that a run works for. The zero value is a run that has only flags.
// A hook belongs to the receiver that reads it, and only that receiver's own runs change its policy, health and retention.
type Receiver struct {
	Name       string
	ConfigFile string // the path of the file that defines it, for the commands that hookmend suggests
	// ByHand is set when the options are not the receiver's usual ones. The run sends, but claims and redefines nothing.
	ByHand bool
	// InFile names every receiver that the file now has, so that a renamed one can take its hooks at once.
	InFile []string
	// MaySelect, if set, reports whether the file may still give a hook to one of InFile. A hook that it does not can move at once.
	MaySelect func(receiver string, hook ledger.Hook) bool
	// Scheduled marks a run with only flags that looks after its hooks. For a day after it, one that is not marked is by hand there.
	Scheduled bool
}

// Never turns off Options.RescueAfter or Options.Keep.
const Never time.Duration = -1

// Defaults returns the options for github.com, with nothing in scope.
func Defaults() Options {
	return Options{
		Policy:   ledger.DefaultPolicy(),
		Receipts: AutoReceipts, ConfirmTimeout: 2 * time.Minute, RescueAfter: time.Hour, Keep: 14 * 24 * time.Hour,
	}
}

// windowOf is how long the GitHub at an API URL keeps a delivery.
func windowOf(api string) time.Duration {
	if strings.HasSuffix(api, "/api/v3") {
		return 7 * 24 * time.Hour // Enterprise Server
	}
	return Defaults().Window
}

func (o Options) withDefaults(window time.Duration) Options {
	defaults := Defaults()
	o.Receipts = cmp.Or(o.Receipts, defaults.Receipts)
	if o.Window != 0 && o.MaxRedeliveries != 0 {
		return o
	}
	o.Window = cmp.Or(o.Window, window)
	o.Grace = cmp.Or(o.Grace, defaults.Grace)
	o.Backoff = cmp.Or(o.Backoff, defaults.Backoff)
	o.MaxRedeliveries = cmp.Or(o.MaxRedeliveries, defaults.MaxRedeliveries)
	o.DownAfter = cmp.Or(o.DownAfter, defaults.DownAfter)
	o.ConfirmTimeout = cmp.Or(o.ConfirmTimeout, defaults.ConfirmTimeout)
	o.RescueAfter = cmp.Or(o.RescueAfter, defaults.RescueAfter)
	o.Keep = cmp.Or(o.Keep, defaults.Keep)
	return o
}

func (o Options) validate() error {
	switch {
	case o.Window < 0, o.Grace < 0, o.Backoff < 0, o.DownAfter < 0:
		return errors.New("the options Window, Grace, Backoff and DownAfter must not be negative")
	case o.MaxRedeliveries < 0, o.Limit < 0:
		return errors.New("the options MaxRedeliveries and Limit must not be negative")
	case o.Force && len(o.GUIDs) == 0 && o.Withheld == "":
		return errors.New("the option Force needs GUIDs")
	case o.Keep < Never, o.RescueAfter < Never:
		return errors.New("the options Keep and RescueAfter must be Never, or not negative")
	case o.Receipts != AutoReceipts && o.Receipts != LedgerReceipts && o.Receipts != NoReceipts:
		return errors.New("the option Receipts must be auto, ledger or none; give a database as ReceiptSource")
	}
	for _, status := range o.Filter.FinalStatuses {
		parsed, err := answer.ParseStatus(status)
		if err != nil || parsed != status {
			return fmt.Errorf("%.40q in FinalStatuses is not a status code from 300 to 599, or the word timeout", status)
		}
	}
	return o.validateRoutes()
}

func (o Options) validateRoutes() error {
	switch {
	case o.Direct && o.Replay == nil:
		return errors.New("the option Direct needs Replay")
	case o.Pull.IsOn && (o.Direct || o.ReceiptSource != nil && o.Destination == ""):
		return errors.New("the option Pull excludes Direct, and takes a ReceiptSource only with Destination")
	case o.Destination != "" && (o.ReceiptSource == nil || o.DestinationWants == nil):
		return errors.New("the option Destination needs ReceiptSource and DestinationWants")
	}
	return nil
}

func (o Options) leavesOut(hook ledger.Hook) bool {
	return o.Only != nil && !o.Only(hook) || o.Cue.leavesOut(hook)
}

// Narrow reports whether the run looks at only part of what a hook's usual passes look at.
func (o Options) Narrow() bool {
	return !o.Since.IsZero() || !o.Until.IsZero() || len(o.GUIDs) > 0 || o.Withheld != ""
}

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
var ErrReceiptsQuery = receiptstable.ErrQuery

// Progress is how far one stage of a run has come. Only Done's share of Total has a meaning.
type Progress struct {
	Stage       string
	Done, Total int
}

// Entry is a delivery with what happens to it next.
type Entry = ledger.Entry

// Standing is what a hook is still owed.
type Standing = ledger.Standing

// Survey works out a hook's standing from the ledger alone, by the policy of its last pass.
// It writes nothing. visit, if not nil, sees every unsettled delivery, oldest first.
func Survey(ctx context.Context, l *ledger.Ledger, hook ledger.Hook, now ledger.Time, visit func(Entry)) (Standing, error) {
	return l.Survey(ctx, hook, now, visit)
}
