package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/events"
	"github.com/hookmend/hookmend/internal/inbox/api"
	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/usage"
	"github.com/hookmend/hookmend/ledger"
)

func (a *app) eventsCommand() *cobra.Command {
	var (
		e      = eventFlags{app: a}
		cursor int64
		limit  int64
		follow bool
	)
	cmd := &cobra.Command{
		Use:   "events",
		Short: "List or follow received events",
		Long: `List the events that serve has received, oldest first. Each line starts with a
cursor: give the last one that you handled to --cursor, and nothing is skipped or
repeated. --json prints one object a line, with the payload.

` + serverHelp,
		Example: `  hookmend events --repo acme/api --since 1h
  hookmend events --follow --event pr-comment --ignore-sender my-bot --json
  hookmend events --repo acme/api --pr 42 --event issue_comment --jq .payload.comment.body`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("limit") && limit < 1 {
				return usage.Errorf("--limit is 1 or more; leave it out for every event")
			}
			ctx := cmd.Context()
			err := e.withSource(ctx, func(source events.Source, filter events.Filter) error {
				return events.StreamAtMost(ctx, source, limit, filter, cursor, follow, func(event events.Event) error {
					return e.printEvent(ctx, event)
				})
			})
			if follow && ctx.Err() != nil {
				return nil // that is how following ends
			}
			return err
		},
	}
	e.register(cmd.Flags())
	cmd.Flags().Int64Var(&cursor, "cursor", 0, "only events after the one with this `cursor`")
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on as events arrive")
	cmd.Flags().Int64Var(&limit, "limit", 0, "stop after the first `N` events")
	config.WithoutVariable(cmd.Flags(), "limit")
	a.addJQFlag(cmd.Flags())
	return cmd
}

func (a *app) statsCommand() *cobra.Command {
	e, by := eventFlags{app: a}, ""
	cmd := &cobra.Command{
		Use:   "stats",
		Short: "Count received events, and what a filter would match",
		Long: `Count the received events, or those since --since, and their bytes. The other
filters do not narrow the count: it shows what share of it they would match.

` + serverHelp,
		Example: "  hookmend stats --since 7d\n  hookmend stats --by sender --event pr-comment --ignore-sender my-bot",
		Args:    noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			grouping, err := events.ParseGrouping(by)
			if err != nil {
				return usage.Errorf("--by: %w", err)
			}
			return e.withSource(cmd.Context(), func(source events.Source, filter events.Filter) error {
				stats, err := source.Stats(cmd.Context(), filter, grouping)
				if err != nil {
					return err
				}
				return a.print(report.Stats{Stats: stats, Filtered: e.isFiltered()})
			})
		},
	}
	cmd.Flags().StringVar(&by, "by", string(events.ByEvent), "`what` to count by: event (with its action), repository or sender")
	e.register(cmd.Flags())
	return cmd
}

const serverHelp = `With --server, events are read over HTTP with the token in HOOKMEND_SERVER_TOKEN
or --server-token-file.`

// eventFlags are the filters and the source that events, wait and stats share.
type eventFlags struct {
	*app
	repos, events, senders, where []string
	since                         time.Time
	server, tokenFile             string
	patient                       bool
	subjects                      []string
	pullRequest                   string
}

func (e *eventFlags) register(flags *pflag.FlagSet) {
	flags.SortFlags = false
	e.registerFilters(flags)
	e.registerServer(flags)
}

func (e *eventFlags) registerFilters(flags *pflag.FlagSet) {
	flags.StringSliceVar(&e.repos, "repo", nil, "only this repository, by `OWNER/NAME` or URL; repeatable")
	flags.StringSliceVar(&e.events, "event", nil, "only this `EVENT[.ACTION]`, or "+events.PRComment+" for any words on a pull request; repeatable")
	flags.Var(config.PastTime(&e.since), "since", `only from this time on: 90m, 6h, 2d, "2026-12-24 09:30" (local) or RFC 3339`)
	flags.StringSliceVar(&e.senders, "ignore-sender", nil, "not what this `login` did; repeatable")
	flags.StringArrayVar(&e.where, "where", nil, "only where the payload has `PATH=VALUE`, or with != has not; repeatable, and all must hold")
	flags.StringArrayVar(&e.subjects, "subject", nil, "only about this `subject`, such as acme/api@main, acme/api#42 or its URL; repeatable")
	flags.Var(config.NonEmpty(&e.pullRequest), "pr", "only about the pull request with this `number` or URL")
	config.WithoutVariable(flags, "subject", "pr")
}

func (e *eventFlags) registerServer(flags *pflag.FlagSet) {
	flags.StringVar(&e.server, "server", "", "read from the serve at this `URL`, in place of a ledger")
	flags.StringVar(&e.tokenFile, "server-token-file", "", "`file` with the server's token, in place of HOOKMEND_SERVER_TOKEN")
}

func (e *eventFlags) filter() (filter events.Filter, err error) {
	filter.Since = ledger.At(e.since)
	filter.IgnoreSenders = parseLogins(e.senders)
	for _, typed := range e.where {
		condition, err := events.ParseCondition(typed)
		if err != nil {
			return filter, usage.Errorf("--where %w", err)
		}
		filter.Where = append(filter.Where, condition)
	}
	filter.Repositories, err = usage.ParseRepositories(e.repos)
	if err != nil {
		return filter, err
	}
	filter.Events, err = usage.ParseEvents("event", e.events)
	if err != nil {
		return filter, err
	}
	err = e.addSubjects(&filter)
	return filter, err
}

func parseLogins(typed []string) (logins []string) {
	for _, login := range typed {
		if login = strings.TrimPrefix(strings.TrimSpace(login), "@"); login != "" {
			logins = append(logins, login)
		}
	}
	return logins
}

func (e *eventFlags) addSubjects(filter *events.Filter) error {
	for _, typed := range e.subjects {
		about, err := subject.Parse(typed)
		if err != nil {
			return usage.Errorf("--subject: %w", err)
		}
		filter.Subjects = append(filter.Subjects, about)
	}
	if e.pullRequest == "" {
		return nil
	}
	if len(e.subjects) > 0 {
		return usage.Errorf("give --pr or --subject, since an event has one subject; --subject can be repeated")
	}
	number := strings.TrimPrefix(e.pullRequest, "#")
	about, err := subject.Parse(e.pullRequest)
	if kind, name := about.Split(); err == nil && kind == subject.Number {
		filter.Subjects = []subject.Subject{about}
		number = name
	}
	filter.PullRequest, err = strconv.ParseInt(number, 10, 64)
	if err != nil || filter.PullRequest < 1 {
		return usage.Errorf("--pr: write a pull request's number or its URL")
	}
	return nil
}

// isFiltered reports whether any filter but --since was given.
func (e *eventFlags) isFiltered() bool {
	return len(e.repos)+len(e.events)+len(e.senders)+len(e.where)+len(e.subjects) > 0 || e.pullRequest != ""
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
	if client.Server, err = usage.ParseURL("--server", e.server); err == nil && e.tokenFile != "" {
		client.Token, err = config.ReadSecret("server-token-file", e.tokenFile)
	}
	if err != nil {
		return err
	} else if client.Token == "" {
		return errors.New("no token for --server: set HOOKMEND_SERVER_TOKEN or give --server-token-file; hookmend token create makes one")
	}
	return use(client, filter)
}

func (a *app) printEvent(ctx context.Context, event events.Event) error {
	if !a.wantsJSON() {
		_, err := fmt.Fprintln(a.stdout, report.EventLine(event))
		return err
	}
	err := a.jq.Print(ctx, a.stdout, event)
	if !event.PayloadOmitted {
		return err
	}
	a.complain(fmt.Errorf("the payload of %s is nested over %d deep, so it is left out; explain --payload prints it", event.GUID, events.DeepestPayload))
	if errors.Is(err, report.ErrJQ) {
		return nil // An expression that needs the payload must not hide the events after this one.
	}
	return err
}
