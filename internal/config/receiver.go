package config

import (
	"errors"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/audit"
	"github.com/hookmend/hookmend/internal/base/receipts"
	"github.com/hookmend/hookmend/reconciler"
)

// Receiver describes one of the user's applications. Without a file there is one, with no name.
type Receiver struct {
	// Options lacks what has to be opened or built, which daemon.Open adds.
	Options  reconciler.Options
	GitHub   GitHub
	Watchers Watchers
	FailOn   FailOn
	// Every is how often to start a pass, or zero for one run.
	Every        time.Duration
	AdminAddress Address

	// Receipts is nil unless the receiver has its own table of them.
	Receipts *ReceiptsTable
	// Replay is empty unless passes replay expired gaps.
	Replay ReplayTarget
	// Audit is nil unless passes are followed by an audit. With Rebuilds, that sends what it finds to Replay.
	Audit    *audit.Options
	Rebuilds bool

	// Line is where a named receiver is defined, as FILE:LINE.
	Line string
}

// ReceiptsTable is a database of the user's, and the query for the GUIDs that it holds.
type ReceiptsTable struct{ Location, Query string }

// Name is empty for the receiver that flags alone describe.
func (r *Receiver) Name() string { return r.Options.Receiver.Name }

// MayBeScheduled is false for options that only a person would give.
func (r *Receiver) MayBeScheduled() bool {
	return !r.Options.DryRun && !r.Options.Narrow() && !r.Options.Receiver.ByHand
}

// receiverSettings is the one definition of reconcile's flags, their variables and a receiver's keys.
type receiverSettings struct {
	*settings
	receiver *Receiver

	scope                   scopeSettings
	filter                  filterSettings
	guids                   []string
	receipts, receiptsQuery string
	destination             string
	replayTo                string
	secrets                 secretSettings
	audit                   auditSettings
}

func newReceiverSettings() *receiverSettings {
	r := &Receiver{Options: reconciler.Defaults(), FailOn: FailOnGap}
	s := &receiverSettings{settings: newSettings(), receiver: r}
	o := &r.Options
	s.scope.define(s.settings)
	flags := s.with(traits{role: filtersDeliveries, oneRun: true})
	flags.Var(PastTime(&o.Since), "since", `only from this time on: 90m, 6h, 2d, "2026-12-24 09:30" (local) or RFC 3339`)
	flags.Var(AnyTime(&o.Until), "until", "only up to this time")
	flags.StringSliceVar(&s.guids, "guid", nil, "only the delivery with this `GUID`; repeatable")
	s.filter.define(s.settings)
	flags = s.with(traits{oneRun: true})
	flags.BoolVar(&o.DryRun, "dry-run", false, "print what is due and why; send nothing, and change nothing")
	flags.BoolVar(&o.RetryNow, "retry-now", false, "set waits and --max-redeliveries aside for this pass")
	s.with(traits{oneRun: true, variables: []string{}}).BoolVar(&o.Force, "force", false, "send each --guid once more, even if it has settled or is superseded")
	s.with(traits{role: choosesReplayURL}).StringVar(&s.replayTo, "replay-to", "", "send the saved payloads of expired deliveries to the receiver at this `URL`, before newer ones are redelivered")
	s.secrets.define(s.settings)
	s.named("webhook-secret-file").Usage = "`file` with the secret that signs --replay-to, in place of HOOKMEND_WEBHOOK_SECRET"
	s.named("webhook-secret").Usage = "the `secret` that signs --replay-to (default: serve's)"
	flags = s.with(traits{})
	flags.BoolVar(&o.NewestFirst, "newest-first", false, "for events that lose their worth with age")
	flags.Var(&r.FailOn, "fail-on", "what makes the exit code 3")
	s.audit.define(s.settings)
	s.defineReceipts()
	flags = s.with(traits{})
	flags.Var(Duration(&r.Every), "every", "keep running, and start a pass this often")
	flags.IntVar(&o.Limit, "limit", 0, "most requests in one run")
	flags.Var(Duration(&o.Timeout), "timeout", "most time for one run")
	r.GitHub.define(s.settings)
	s.definePolicy()
	r.Watchers.define(s.settings)
	defineAdminListen(s.settings, &r.AdminAddress, ", with --every")
	return s
}

func (s *receiverSettings) defineReceipts() {
	o := &s.receiver.Options
	s.with(traits{role: choosesReceipts, path: databasePath}).StringVar(&s.receipts, "receipts", "auto", "`where` receipts are: auto, ledger, none, a postgres:// or mysql:// URL, or a SQLite path")
	flags := s.with(traits{role: choosesReceipts})
	flags.StringVar(&s.receiptsQuery, "receipts-query", receipts.DefaultQuery, "`SQL` that selects the GUIDs which the receiver holds")
	flags.BoolVar(&o.TrustReceipts, "trust-receipts", false, "a receipt settles a failed delivery, with no redelivery")
	flags.BoolVar(&o.AllowMissing, "allow-missing", false, "believe receipts that show none of a hook's deliveries")
	// It names a part of the file, so like a secret it has no flag.
	s.with(traits{secret: true, variables: []string{}}).StringVar(&s.destination, "destination", "", "for a receiver behind the inbox, the `name` of its destination, which is sent again what the receipts lack")
}

func (s *receiverSettings) definePolicy() {
	o := &s.receiver.Options
	s.with(traits{role: filtersDeliveries}).Var(Duration(&o.Window), "window", "how long GitHub keeps a delivery; 7d where --api-url ends in /api/v3")
	flags := s.with(traits{})
	flags.Var(Duration(&o.Grace), "grace", "how far GitHub's log and the receipts may lag")
	flags.Var(Duration(&o.Backoff), "backoff", "first wait after a redelivery that does not settle")
	flags.IntVar(&o.MaxRedeliveries, "max-redeliveries", o.MaxRedeliveries, "most failed redeliveries of one delivery, outages aside")
	flags.Var(Duration(&o.ConfirmTimeout), "confirm-timeout", "how long to watch the log for outcomes")
	flags.Var(Duration(&o.DownAfter), "down-after", "how long a hook may fail before it is called down")
	flags.Var(DurationOrNever(&o.RescueAfter), "rescue-after", "save the payload of a delivery that is unsettled this long, or never")
	flags.Var(DurationOrNever(&o.Keep), "keep", "prune finished rows after this, but never inside the window")
}

// complete checks the settings against each other. It makes no call.
func (s *receiverSettings) complete() (err error) {
	r := s.receiver
	o := &r.Options
	o.GUIDs = ParseIDs(s.guids)
	r.AdminAddress.Chosen = s.isGiven("admin-listen")
	watchersErr := r.Watchers.check(s.settings)
	if watchersErr != nil {
		r.Watchers = Watchers{} // so that nobody tries to tell them of the mistake
	}
	if err := errors.Join(r.GitHub.check(s.settings), watchersErr); err != nil {
		return err
	}
	if r.GitHub.isEnterpriseServer() && !s.isGiven("window") {
		o.Window = 7 * 24 * time.Hour
	}
	o.Scope, err = s.scope.whole(s.settings, &r.GitHub)
	if err != nil {
		return err
	}
	o.Filter, err = s.filter.parse(s.settings)
	if err != nil {
		return err
	}
	if err := s.checkRanges(); err != nil {
		return err
	}
	return s.checkReceipts()
}

func (s *receiverSettings) checkRanges() error {
	r := s.receiver
	o := r.Options
	switch {
	case s.isGiven("guid") && len(o.GUIDs) == 0:
		return s.invalidf("guid", "--guid is empty: leave the flag out to take everything")
	case o.Force && len(o.GUIDs) == 0:
		return s.invalidf("force", "--force needs --guid: name each delivery that is to be sent again")
	case !o.Until.IsZero() && !o.Until.After(o.Since):
		return s.invalidf("until", "--until must be later than --since")
	case o.Window <= 0:
		return s.invalidf("window", "--window must be more than 0")
	case o.MaxRedeliveries < 1:
		return s.invalidf("max-redeliveries", "--max-redeliveries must be more than 0")
	case s.isGiven("limit") && o.Limit < 1:
		return s.invalidf("limit", "--limit must be more than 0")
	case r.Every > 0 && (o.Narrow() || o.DryRun || o.RetryNow):
		return s.invalidf("every", "--every repeats whole passes: leave out --since, --until, --guid, --dry-run and --retry-now")
	case r.Every == 0 && s.given["admin-listen"].level == fromVariable:
		return nil // one run opens no listener, and the first release did not read the variable for it
	}
	return checkAdminAddress(s.settings, r.AdminAddress)
}

func isReceiptsMode(value string) bool {
	mode := reconciler.ReceiptsMode(strings.ToLower(value))
	return mode == reconciler.AutoReceipts || mode == reconciler.LedgerReceipts || mode == reconciler.NoReceipts
}

func (s *receiverSettings) checkReceipts() error {
	r := s.receiver
	if isReceiptsMode(s.receipts) {
		r.Options.Receipts = reconciler.ReceiptsMode(strings.ToLower(s.receipts))
		// A query in defaults is for the receivers that do have a table.
		queryIsMeant := s.isGiven("receipts-query") && s.given["receipts-query"].level != fromDefaults
		if queryIsMeant && r.Options.Receipts == reconciler.AutoReceipts {
			return s.invalidf("receipts-query", "--receipts-query needs --receipts with the database to ask")
		}
		return nil
	}
	table, err := receipts.Open(s.receipts, s.receiptsQuery)
	if err != nil {
		return s.invalid("receipts", err)
	}
	r.Receipts = &ReceiptsTable{Location: s.receipts, Query: s.receiptsQuery}
	return table.Close() // it has not connected
}
