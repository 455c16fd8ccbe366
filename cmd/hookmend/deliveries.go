package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/usage"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

// deliveriesOnAScreen is the default --limit for text. An export has none.
const deliveriesOnAScreen = 50

type deliveriesCommand struct {
	*app
	query                            view.DeliveryQuery
	since, until                     time.Time
	repos, events, states, receivers []string
	subject                          string
	limit                            int
	details                          bool
}

func (a *app) deliveriesCommand() *cobra.Command {
	d := &deliveriesCommand{app: a}
	cmd := &cobra.Command{
		Use:   "deliveries",
		Short: "List deliveries, with what each is about and where it stands",
		Long: `List the deliveries that passes have read and the events that serve has received,
newest first. --json prints one object a line.

  delivered  it arrived without hookmend's help
  recovered  it arrived after hookmend asked for it again, or replayed it
  pending    it has not arrived, and passes go on trying
  skipped    a filter leaves it out, or a later event supersedes it
  dismissed  someone said that it is not needed
  gap        redelivery cannot bring it back

Passes learn the subjects of failed deliveries. --details fetches the other
payloads that GitHub still has, at one call each, with reconcile's credentials.`,
		Example: `  hookmend deliveries --repo acme/api --since 6h
  hookmend deliveries --state pending,gap
  hookmend deliveries --subject acme/api#42 --since 1d
  hookmend deliveries --json > deliveries.jsonl`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := d.parse(cmd.Flags()); err != nil {
				return err
			}
			return a.withExistingLedger(cmd.Context(), func(l *ledger.Ledger) error { return d.run(cmd.Context(), l) })
		},
	}
	flags := cmd.Flags()
	flags.Var(config.PastTime(&d.since), "since", `only from this time on: 90m, 6h, 2d, "2026-12-24 09:30" (local) or RFC 3339`)
	flags.Var(config.AnyTime(&d.until), "until", "only up to this time, written as for --since")
	flags.StringSliceVar(&d.repos, "repo", nil, "only this repository, by `OWNER/NAME` or URL; repeatable")
	flags.StringSliceVar(&d.events, "event", nil, "only this `EVENT[.ACTION]`; repeatable")
	flags.StringVar(&d.subject, "subject", "", "only about this `subject`: OWNER/NAME@BRANCH, OWNER/NAME#NUMBER, OWNER/NAME/runs/ID, or its URL")
	flags.StringSliceVar(&d.states, "state", nil, "only in this `state`: delivered, recovered, pending, skipped, dismissed or gap; repeatable")
	addReceiverScopeFlag(cmd, &d.receivers)
	flags.Int64SliceVar(&d.query.HookIDs, "hook", nil, "only the hook with this `ID`; repeatable")
	flags.Lookup("hook").DefValue = "" // pflag would show "[]"
	flags.IntVar(&d.limit, "limit", 0, fmt.Sprintf("at most this `number`; 0 is all (default %d, and all with --json)", deliveriesOnAScreen))
	flags.BoolVar(&d.details, "details", false, "fetch payloads from GitHub to fill in subjects")
	a.addJQFlag(flags)
	config.CredentialFlags(flags)
	return cmd
}

func (d *deliveriesCommand) parse(flags *pflag.FlagSet) (err error) {
	if d.limit < 0 {
		return usage.Errorf("--limit is a number of deliveries, or 0 for all")
	}
	if !flags.Changed("limit") && !d.wantsJSON() {
		d.limit = deliveriesOnAScreen
	}
	d.query.Since = ledger.At(d.since)
	d.query.Until = ledger.At(d.until)
	for _, name := range d.receivers {
		d.query.Receivers = append(d.query.Receivers, strings.TrimSpace(name))
	}
	d.query.States, err = view.ParseStates(d.states)
	if err != nil {
		return err
	}
	if flags.Changed("subject") {
		d.query.Subject, err = subject.Parse(d.subject)
		if err != nil {
			return usage.Errorf("--subject: %w", err)
		}
	}
	d.query.Repositories, err = usage.ParseRepositories(d.repos)
	if err != nil {
		return err
	}
	d.query.Events, err = usage.ParseEvents("event", d.events)
	return err
}

func (d *deliveriesCommand) run(ctx context.Context, l *ledger.Ledger) error {
	list, err := view.ListDeliveries(ctx, l, d.query, ledger.Now())
	if err != nil {
		return err
	}
	var detailsErr error
	if d.details {
		detailsErr = list.FetchSubjects(ctx, d.limit, d.credentialsOfHooks())
	}
	return errors.Join(d.printList(ctx, list), detailsErr)
}

func (d *deliveriesCommand) printList(ctx context.Context, list *view.DeliveryList) (err error) {
	notes := report.DeliveryNotes{Fetched: d.details}
	for page, err := range list.Pages(ctx, d.limit) {
		if err != nil {
			return err
		}
		document := report.Deliveries{Rows: page.Deliveries, IsFirst: notes.Listed == 0}
		if err := d.printPage(ctx, document); err != nil {
			return err
		}
		notes.Listed += len(page.Deliveries)
		notes.Cut = page.More
	}
	notes.Unsearchable, err = list.Unsearchable(ctx)
	if err != nil {
		return err
	}
	if d.wantsJSON() {
		return report.Write(d.stderr, notes, false, &report.Page{})
	}
	return d.print(notes)
}

func (d *deliveriesCommand) printPage(ctx context.Context, page report.Deliveries) error {
	if !d.wantsJSON() {
		return d.print(page)
	}
	buffered := bufio.NewWriter(d.stdout)
	for _, row := range page.Rows {
		if err := d.jq.Print(ctx, buffered, row); err != nil {
			return cmp.Or(buffered.Flush(), err)
		}
	}
	return buffered.Flush()
}

// credentialsOfHooks reads a receiver's credential only once one of its hooks needs it.
func (a *app) credentialsOfHooks() view.CredentialsOf {
	var sessions ghapi.Session
	byReceiver := map[string]*ghapi.Credentials{}
	return func(hook ledger.Hook) (*ghapi.Credentials, error) {
		if known := byReceiver[hook.Receiver]; known != nil {
			return known, nil
		}
		github, err := a.sources.GitHubOf(hook.Receiver)
		if err != nil {
			return nil, err
		}
		a.sayWhichLogin(config.Receivers{{GitHub: *github}})
		credentials, err := github.Credentials(&sessions, a.log)
		if err != nil {
			return nil, err
		}
		byReceiver[hook.Receiver] = credentials
		return credentials, nil
	}
}
