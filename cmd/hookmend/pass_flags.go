package main

import (
	"errors"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/hookmend/hookmend/internal/receipts"
	"github.com/hookmend/hookmend/internal/typed"
	"github.com/hookmend/hookmend/reconciler"
)

// passFlags are the flags of reconcile, which doctor takes too.
type passFlags struct {
	github   githubFlags
	scope    scopeFlags
	watchers watchers
	options  reconciler.Options

	events, skipEvents, maxAges, guids []string
	receipts, receiptsQuery            string
	failOn                             failOn
	every                              time.Duration
	adminAddress                       string

	table *receipts.Table
}

func (p *passFlags) register(flags *pflag.FlagSet) {
	p.options, p.failOn = reconciler.Defaults(), "gap"
	o := &p.options
	flags.SortFlags = false
	p.scope.register(flags)
	flags.Var(past(&o.Since), "since", `only from this time on: 90m, 6h, 2d, "2026-12-24 09:30" (local) or RFC 3339`)
	flags.Var(timeValue{to: &o.Until, future: true}, "until", "only up to this time")
	flags.StringSliceVar(&p.guids, "guid", nil, "only the delivery with this `GUID`; repeatable")
	flags.StringSliceVar(&p.events, "event", nil, "only this `EVENT[.ACTION]`; repeatable; ping is skipped unless named")
	flags.StringSliceVar(&p.skipEvents, "skip-event", nil, "not this `EVENT[.ACTION]`; repeatable")
	flags.StringSliceVar(&p.maxAges, "max-age", nil, "skip deliveries older than `[EVENT[.ACTION]=]DURATION`; repeatable")
	flags.BoolVar(&o.DryRun, "dry-run", false, "print what is due and why; send nothing, and change nothing")
	flags.BoolVar(&o.RetryNow, "retry-now", false, "set waits and --max-redeliveries aside for this pass")
	flags.BoolVar(&o.NewestFirst, "newest-first", false, "for events that lose their worth with age")
	flags.Var(&p.failOn, "fail-on", "what makes the exit code 3")
	flags.StringVar(&p.receipts, "receipts", "auto", "`where` receipts are: auto, ledger, none, a postgres:// or mysql:// URL, or a SQLite path")
	flags.StringVar(&p.receiptsQuery, "receipts-query", receipts.DefaultQuery, "`SQL` that selects the GUIDs which the receiver holds")
	flags.BoolVar(&o.TrustReceipts, "trust-receipts", false, "a receipt settles a failed delivery, with no redelivery")
	flags.BoolVar(&o.AllowMissing, "allow-missing", false, "believe receipts that show none of a hook's deliveries")
	flags.Var(duration(&p.every), "every", "keep running, and start a pass this often")
	flags.IntVar(&o.Limit, "limit", 0, "most requests in one run")
	flags.Var(duration(&o.Timeout), "timeout", "most time for one run")
	p.github.register(flags)
	flags.Var(duration(&o.Window), "window", "how long GitHub keeps a delivery; 7d where --api-url ends in /api/v3")
	flags.Var(duration(&o.Grace), "grace", "how far GitHub's log and the receipts may lag")
	flags.Var(duration(&o.Backoff), "backoff", "first wait after a redelivery that does not settle")
	flags.IntVar(&o.MaxRedeliveries, "max-redeliveries", o.MaxRedeliveries, "most failed redeliveries of one delivery, outages aside")
	flags.Var(duration(&o.ConfirmTimeout), "confirm-timeout", "how long to watch the log for outcomes")
	flags.Var(duration(&o.DownAfter), "down-after", "how long a hook may fail before it is called down")
	flags.Var(durationOrNever(&o.RescueAfter), "rescue-after", "save the payload of a delivery that is unsettled this long, or never")
	flags.Var(durationOrNever(&o.Keep), "keep", "prune finished rows after this, but never inside the window")
	p.watchers.register(flags)
	adminListenFlag(flags, &p.adminAddress, ", with --every")
}

// complete turns the flags into options. close must follow.
func (p *passFlags) complete(flags *pflag.FlagSet, getenv func(string) string) (err error) {
	o := &p.options
	if err := errors.Join(p.github.check(getenv), p.watchers.complete(getenv)); err != nil {
		return err
	}
	if p.github.enterpriseServer() && !flags.Changed("window") {
		o.Window = 7 * 24 * time.Hour
	}
	if o.Scope, err = p.scope.scope(&p.github); err != nil {
		return err
	}
	if o.Filter, err = p.filter(); err != nil {
		return err
	}
	o.GUIDs = parseIDs(p.guids)
	switch {
	case flags.Changed("guid") && len(o.GUIDs) == 0, flags.Changed("event") && len(o.Filter.Events) == 0:
		return usagef("--guid or --event is empty: leave the flag out to take everything")
	case !o.Until.IsZero() && !o.Until.After(o.Since):
		return usagef("--until must be later than --since")
	case o.Window <= 0, o.MaxRedeliveries < 1, flags.Changed("limit") && o.Limit < 1:
		return usagef("--window, --max-redeliveries and --limit must be more than 0")
	case p.every > 0 && (o.Narrow() || o.DryRun || o.RetryNow):
		return usagef("--every repeats whole passes: leave out --since, --until, --guid, --dry-run and --retry-now")
	}
	return p.openReceipts(flags.Changed("receipts-query"))
}

func (p *passFlags) filter() (filter reconciler.Filter, err error) {
	var skipErr error
	filter.Events, err = parseEvents("event", p.events)
	filter.SkipEvents, skipErr = parseEvents("skip-event", p.skipEvents)
	for _, value := range p.maxAges {
		event, length, named := strings.Cut(value, "=")
		if !named {
			event, length = "", value
		}
		events, eventErr := parseEvents("max-age", []string{event})
		age, ageErr := typed.Duration(length)
		if eventErr != nil || ageErr != nil || age == 0 {
			return filter, usagef("--max-age %q: write DURATION or EVENT=DURATION, such as 6h or workflow_job=30m", value)
		}
		filter.MaxAges = append(filter.MaxAges, reconciler.MaxAge{Event: strings.Join(events, ""), Age: age})
	}
	return filter, errors.Join(err, skipErr)
}

func (p *passFlags) openReceipts(hasQuery bool) (err error) {
	switch mode := reconciler.ReceiptsMode(strings.ToLower(p.receipts)); mode {
	case reconciler.AutoReceipts, reconciler.LedgerReceipts, reconciler.NoReceipts:
		if p.options.Receipts = mode; hasQuery && mode == reconciler.AutoReceipts {
			return usagef("--receipts-query needs --receipts with the database to ask")
		}
		return nil
	}
	if p.table, err = receipts.Open(p.receipts, p.receiptsQuery); err != nil {
		return usageError{err}
	}
	p.options.ReceiptSource = p.table
	return nil
}

func (p *passFlags) close() {
	if p.table != nil {
		_ = p.table.Close() // it was only read
	}
}
