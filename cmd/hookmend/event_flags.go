package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/hookmend/hookmend/internal/api"
	"github.com/hookmend/hookmend/internal/events"
	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/ledger"
)

const serverHelp = `With --server, events are read over HTTP with the token in HOOKMEND_SERVER_TOKEN
or --server-token-file.`

// eventFlags are the filters and the source that events, wait and stats share.
type eventFlags struct {
	*app
	repos, events, senders, where []string
	since                         time.Time
	server, tokenFile             string
	patient                       bool
}

func (e *eventFlags) register(flags *pflag.FlagSet) {
	flags.SortFlags = false
	flags.StringSliceVar(&e.repos, "repo", nil, "only this repository, by `OWNER/NAME` or URL; repeatable")
	flags.StringSliceVar(&e.events, "event", nil, "only this `EVENT[.ACTION]`, or "+events.PRComment+" for any words on a pull request; repeatable")
	flags.Var(past(&e.since), "since", `only from this time on: 90m, 6h, 2d, "2026-12-24 09:30" (local) or RFC 3339`)
	flags.StringSliceVar(&e.senders, "ignore-sender", nil, "not what this `login` did; repeatable")
	flags.StringArrayVar(&e.where, "where", nil, "only where the payload has `PATH=VALUE`; repeatable, and all must hold")
	flags.StringVar(&e.server, "server", "", "read from the serve at this `URL`, in place of a ledger")
	flags.StringVar(&e.tokenFile, "server-token-file", "", "`file` with the server's token, in place of HOOKMEND_SERVER_TOKEN")
}

func (e *eventFlags) filter() (filter events.Filter, err error) {
	filter.Since = ledger.At(e.since)
	for _, sender := range e.senders {
		if sender = strings.TrimPrefix(strings.TrimSpace(sender), "@"); sender != "" {
			filter.IgnoreSenders = append(filter.IgnoreSenders, sender)
		}
	}
	for _, typed := range e.where {
		condition, err := events.ParseCondition(typed)
		if err != nil {
			return filter, usagef("--where %w", err)
		}
		filter.Where = append(filter.Where, condition)
	}
	if filter.Repositories, err = parseRepositories(e.repos); err == nil {
		filter.Events, err = parseEvents("event", e.events)
	}
	return filter, err
}

func (e *eventFlags) withSource(ctx context.Context, use func(events.Source, events.Filter) error) error {
	filter, err := e.filter()
	if err != nil {
		return err
	}
	failed := func(err error) { e.log.Warn("trying again; no event is skipped", "error", err) }
	if e.server == "" {
		return e.withExistingLedger(ctx, func(l *ledger.Ledger) error {
			return use(events.Reader{Ledger: l, Grant: ledger.Token{Owner: true}, Failed: failed}, filter)
		})
	}
	client := api.Client{Token: strings.TrimSpace(e.getenv("HOOKMEND_SERVER_TOKEN")), Failed: failed, Patient: e.patient}
	if client.Server, err = parseURL("--server", e.server); err == nil && e.tokenFile != "" {
		client.Token, err = readSecret("server-token-file", e.tokenFile)
	}
	if err != nil {
		return err
	} else if client.Token == "" {
		return errors.New("no token for --server: set HOOKMEND_SERVER_TOKEN or give --server-token-file; hookmend token create makes one")
	}
	return use(client, filter)
}

func (e *eventFlags) printEvent(event events.Event) error {
	if !e.json {
		_, err := fmt.Fprintln(e.stdout, report.EventLine(event))
		return err
	}
	encoder := json.NewEncoder(e.stdout)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(event)
}
