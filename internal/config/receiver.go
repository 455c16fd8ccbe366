package config

import (
	"cmp"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/alert"
	"github.com/hookmend/hookmend/internal/answer"
	"github.com/hookmend/hookmend/internal/audit"
	"github.com/hookmend/hookmend/internal/httpsend"
	"github.com/hookmend/hookmend/internal/receipts"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/usage"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// Receiver describes one of the user's applications. Without a file there is one, with no name.
type Receiver struct {
	// Options lacks what has to be opened or built, which Open adds.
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
	// Audit is nil unless passes are followed by an audit. With --rebuilt, that sends what it finds to Replay.
	Audit *audit.Options

	// Destinations has the filters of the file's destinations, for what is pulled.
	Destinations map[string]DestinationFilter

	// Line is where a named receiver is defined, as FILE:LINE.
	Line string

	onTerminal bool
}

// ReceiptsTable is a database of the user's, and the query for the GUIDs that it holds.
type ReceiptsTable struct{ Location, Query string }

// Name is empty for the receiver that flags alone describe.
func (r *Receiver) Name() string { return r.Options.Receiver.Name }

// Open returns the options for one run. It makes no call. done closes the connections to the receiver's own table of receipts.
func (r *Receiver) Open(log *slog.Logger) (options reconciler.Options, done func(), err error) {
	options = r.Options
	options.Log = log
	options.InboxAt = httpsend.Sender{}.InboxAt
	if r.Replay.URL != "" {
		options.Replay = r.Replay.replayer().Func()
	}
	if r.Receipts == nil {
		return options, func() {}, nil
	}
	table, err := receipts.Open(r.Receipts.Location, r.Receipts.Query)
	options.ReceiptSource = table
	return options, func() { _ = table.Close() }, err // it was only read
}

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
	withheld                string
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
	s.with(traits{oneRun: true, variables: []string{}}).StringVar(&s.withheld, "withheld", "", "with --force: send the withheld pushes to `OWNER/NAME@BRANCH`, and then its newest push")
	s.with(traits{role: choosesReplayURL}).StringVar(&s.replayTo, "replay-to", "", "send the saved payloads of expired deliveries to the receiver at this `URL`, before newer ones are redelivered")
	s.with(traits{}).BoolVar(&o.Direct, "direct", false, "fetch each payload and post it to --replay-to, in place of asking GitHub to redeliver")
	s.with(traits{role: choosesReceipts}).BoolVar(&o.Pull.IsOn, "pull", false, "take every delivery in the log into the inbox, and ask for no redelivery")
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
	flags.Var(durationOrNever(&o.RescueAfter), "rescue-after", "save the payload of a delivery that is unsettled this long, or never")
	flags.Var(durationOrNever(&o.Keep), "keep", "prune finished rows after this, but never inside the window")
}

// complete checks the settings against each other. It makes no call.
func (s *receiverSettings) complete() (err error) {
	r := s.receiver
	o := &r.Options
	o.GUIDs = usage.ParseIDs(s.guids)
	if err := s.parseWithheld(); err != nil {
		return err
	}
	r.AdminAddress.Chosen = s.isGiven("admin-listen")
	watchersErr := r.Watchers.check(s.settings)
	if watchersErr != nil {
		r.Watchers = Watchers{} // so that nobody tries to tell them of the mistake
	}
	if err := errors.Join(r.GitHub.check(s.settings), watchersErr); err != nil {
		return err
	}
	o.Scope, err = s.scope.whole(s.settings, &r.GitHub)
	if err != nil {
		return err
	}
	if r.GitHub.isEnterpriseServer() && !s.isGiven("window") {
		o.Window = 7 * 24 * time.Hour
	}
	o.Filter, err = s.filter.parse(s.settings)
	if err != nil {
		return err
	}
	if err := s.checkRanges(); err != nil {
		return err
	}
	return cmp.Or(s.checkRoute(), s.checkReceipts())
}

// checkRoute checks the settings that take the place of redelivery.
func (s *receiverSettings) checkRoute() error {
	switch o := s.receiver.Options; {
	case o.Pull.IsOn && o.Direct:
		return s.invalidf("pull", "give --pull or --direct, not both: one is for the inbox, and the other for --replay-to")
	case o.Pull.IsOn && !isReceiptsMode(s.receipts) && s.destination == "":
		return s.invalidf("pull", "what is pulled reaches a receiver through a destination, so its --receipts need the key destination")
	case o.Direct && s.replayTo == "":
		return s.invalidf("direct", "--direct needs --replay-to with the receiver's URL, and the webhook secret to sign with")
	}
	return nil
}

func (s *receiverSettings) parseWithheld() (err error) {
	o := &s.receiver.Options
	if !s.isGiven("withheld") {
		return nil
	}
	if !o.Force || o.Narrow() {
		return s.invalidf("withheld", "--withheld needs --force, and chooses the deliveries: leave out --guid, --since and --until")
	}
	if o.Withheld, err = subject.ParseRef(s.withheld); err != nil {
		return s.invalidf("withheld", "--withheld: %v", err)
	}
	return nil
}

func (s *receiverSettings) checkRanges() error {
	r := s.receiver
	o := r.Options
	switch {
	case s.isGiven("guid") && len(o.GUIDs) == 0:
		return s.invalidf("guid", "--guid is empty: leave the flag out to take everything")
	case o.Force && len(o.GUIDs) == 0 && o.Withheld == "":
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
		return nil // one run opens no listener, and the variable may be meant for serve
	}
	return checkAdminAddress(s.settings, r.AdminAddress)
}

func (s *receiverSettings) checkCatchUp() error {
	if to := s.receiver.Replay; s.filter.superseded == subject.CatchUp && (to.URL == "" || to.Secret == "") {
		return s.invalidf("superseded", "--superseded catch-up needs --replay-to with the receiver's URL, and the webhook secret, since hookmend signs the catch-up")
	}
	return nil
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

// filterSettings say which deliveries are wanted.
type filterSettings struct {
	events, skipEvents, maxAges, finalStatuses []string
	superseded                                 subject.WhenSuperseded
}

func (f *filterSettings) define(s *settings) {
	flags := s.with(traits{role: filtersDeliveries})
	flags.StringSliceVar(&f.events, "event", nil, "only this `EVENT[.ACTION]`; repeatable; ping is skipped unless named")
	flags.StringSliceVar(&f.skipEvents, "skip-event", nil, "not this `EVENT[.ACTION]`; repeatable")
	flags.StringSliceVar(&f.maxAges, "max-age", nil, "skip deliveries older than `[EVENT[.ACTION]=]DURATION`; repeatable")
	flags.StringSliceVar(&f.finalStatuses, "final-status", nil, "skip deliveries whose last answer was this `CODE`, or timeout; repeatable")
	flags.Var(&f.superseded, "superseded", "what to do with a delivery when a later event about its subject has arrived (default auto)")
}

func (f *filterSettings) parse(s *settings) (filter ledger.Filter, err error) {
	filter.Superseded = f.superseded
	var eventErr, skipErr, ageErr, statusErr error
	filter.Events, eventErr = usage.ParseEvents("event", f.events)
	if eventErr == nil && s.isGiven("event") && len(filter.Events) == 0 {
		eventErr = errors.New("--event is empty: leave the flag out to take everything")
	}
	filter.SkipEvents, skipErr = usage.ParseEvents("skip-event", f.skipEvents)
	filter.MaxAges, ageErr = parseMaxAges(f.maxAges)
	filter.FinalStatuses, statusErr = parseFinalStatuses(f.finalStatuses)
	return filter, errors.Join(
		s.invalid("event", eventErr), s.invalid("skip-event", skipErr), s.invalid("max-age", ageErr), s.invalid("final-status", statusErr))
}

func parseMaxAges(values []string) (maxAges []ledger.MaxAge, err error) {
	for _, value := range values {
		event, length, named := strings.Cut(value, "=")
		if !named {
			event, length = "", value
		}
		events, eventErr := usage.ParseEvents("max-age", []string{event})
		age, ageErr := text.ParseDuration(length)
		if eventErr != nil || ageErr != nil || age == 0 {
			return nil, usage.Errorf("--max-age %q: write DURATION or EVENT=DURATION, such as 6h or issue_comment=1d", value)
		}
		maxAges = append(maxAges, ledger.MaxAge{Event: strings.Join(events, ""), Age: age})
	}
	return maxAges, nil
}

func parseFinalStatuses(values []string) (statuses []answer.Status, err error) {
	for _, value := range values {
		status, err := answer.ParseStatus(value)
		if err != nil {
			return nil, usage.Errorf("--final-status: %w", err)
		}
		statuses = append(statuses, status)
	}
	return statuses, nil
}

// soonestAudit keeps a delivery that is merely on its way from being named as a gap.
const soonestAudit = time.Minute

// auditSettings say whether passes look for events that GitHub never sent, and what they do with them.
type auditSettings struct {
	isOn, rebuilds bool
	after          time.Duration
}

func (a *auditSettings) define(s *settings) {
	a.after = audit.DefaultAfter
	flags := s.with(traits{})
	flags.BoolVar(&a.isOn, "audit", false, "also look for events that GitHub never sent; needs read access to the repositories")
	flags.Var(Duration(&a.after), "audit-after", "how late a delivery may be before the audit calls it missing")
	flags.BoolVar(&a.rebuilds, "rebuilt", false, "with --audit and the inbox, rebuild those events and send them to --replay-to")
}

func (s *receiverSettings) addAudit() error {
	a := s.audit
	// A setting in defaults or a variable is for the receivers and runs that it suits.
	rebuiltLevel := s.given["rebuilt"].level
	insistsOnRebuilding := a.rebuilds && (rebuiltLevel == fromFlag || rebuiltLevel == fromOwnKey && s.given["audit"].level != fromFlag)
	switch {
	case a.after < soonestAudit:
		return s.invalidf("audit-after", "--audit-after must be at least 1m, or deliveries that are on their way would be named as gaps")
	case !a.isOn && insistsOnRebuilding:
		return s.invalidf("rebuilt", "--rebuilt needs --audit, which finds the events to rebuild")
	case !a.isOn:
		return nil
	case s.replayTo == "" && insistsOnRebuilding:
		return s.invalidf("rebuilt", "--rebuilt needs --replay-to with the inbox's URL; to send by hand, use replay --gaps --rebuilt")
	}
	options := &audit.Options{After: a.after, Superseded: s.filter.superseded}
	if a.rebuilds && s.replayTo != "" {
		options.Replayer = s.receiver.Replay.replayer()
	}
	s.receiver.Audit = options
	return nil
}

// addDestination sets up a named receiver's key destination. Only its own table of receipts can show
// what a destination has lost, so without one the key changes nothing.
func (src Sources) addDestination(s *receiverSettings) error {
	if s.given["destination"].level == builtIn {
		return nil
	}
	filters, err := src.DestinationFilters()
	if err != nil {
		return err
	}
	name := strings.TrimSpace(s.destination)
	filter, found := filters[name]
	if !found && len(filters) == 0 {
		return s.invalidf("destination", "the file has no destinations: add %s under that key", text.Typed(name))
	}
	if !found {
		return s.invalidf("destination", "the file has no destination %s; it has: %s", text.Typed(name), strings.Join(src.DestinationNames(), ", "))
	}
	options := &s.receiver.Options
	if s.receiver.Receipts != nil {
		options.Destination = name
		options.DestinationWants = filter.Wants
	}
	return nil
}

const pagerDutyEvents = "https://events.pagerduty.com/v2/enqueue"

// Watchers is who hears of a run: the alert channels, a dead man's switch and Prometheus.
type Watchers struct {
	Channels                 alert.Channels
	Heartbeat                string
	MetricsFile, Pushgateway string
}

// Exist reports whether anyone would hear of a run that failed.
func (w Watchers) Exist() bool {
	return len(w.Channels.Names()) > 0 || w.MetricsFile != "" || w.Pushgateway != ""
}

func defineChannels(s *settings, c *alert.Channels) {
	flags := s.with(traits{role: tellsWatchers, secret: true})
	flags.StringVar(&c.WebhookURL, "alert-webhook-url", "", "POST alerts as JSON to this `URL`")
	flags.StringVar(&c.SlackURL, "alert-slack-url", "", "send alerts to the Slack incoming webhook at this `URL`")
	flags.StringVar(&c.PagerDutyKey, "alert-pagerduty-key", "", "send alerts to PagerDuty with this routing `key`")
	flags.StringVar(&c.PagerDutyURL, "alert-pagerduty-url", pagerDutyEvents, "the `URL` of PagerDuty's Events API")
}

func checkChannels(s *settings, c alert.Channels) error {
	return errors.Join(
		checkOptionalURL(s, "alert-webhook-url", c.WebhookURL),
		checkOptionalURL(s, "alert-slack-url", c.SlackURL),
		checkOptionalURL(s, "alert-pagerduty-url", c.PagerDutyURL))
}

func checkOptionalURL(s *settings, name, value string) error {
	if value == "" {
		return nil
	}
	_, err := usage.ParseURL(s.nameOf(name), value)
	return s.invalid(name, err)
}

func (w *Watchers) define(s *settings) {
	defineChannels(s, &w.Channels)
	s.with(traits{role: tellsWatchers, secret: true}).StringVar(&w.Heartbeat, "heartbeat-url", "", "GET this `URL` after each run without errors")
	s.with(traits{role: tellsWatchers, path: filePath}).StringVar(&w.MetricsFile, "metrics-file", "", "leave Prometheus metrics in this `file` after each run")
	s.with(traits{role: tellsWatchers}).StringVar(&w.Pushgateway, "pushgateway", "", "push Prometheus metrics to this `URL` after each run")
}

func (w *Watchers) check(s *settings) error {
	w.Pushgateway = strings.TrimSpace(w.Pushgateway)
	if w.Pushgateway != "" && !strings.Contains(w.Pushgateway, "://") {
		w.Pushgateway = "http://" + w.Pushgateway // as Prometheus's own clients take it
	}
	return errors.Join(
		checkChannels(s, w.Channels),
		checkOptionalURL(s, "heartbeat-url", w.Heartbeat),
		checkOptionalURL(s, "pushgateway", w.Pushgateway))
}

// IsScheduled holds for a named receiver's own run, and for a run with flags alone that repeats or that somebody watches.
// Watchers prove nothing on a terminal, since a person's shell may have the schedule's variables.
func (r *Receiver) IsScheduled() bool {
	if r.Name() != "" {
		return !r.Options.Receiver.ByHand
	}
	return r.Every > 0 || !r.onTerminal && (r.Watchers.Exist() || r.Watchers.Heartbeat != "")
}
