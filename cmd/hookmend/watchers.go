package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/hookmend/hookmend/internal/alert"
	"github.com/hookmend/hookmend/internal/metrics"
	"github.com/hookmend/hookmend/internal/pause"
	"github.com/hookmend/hookmend/internal/relay"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

const pagerDutyEvents = "https://events.pagerduty.com/v2/enqueue"

const alertsHelp = `Alerts go to HOOKMEND_ALERT_WEBHOOK_URL, HOOKMEND_ALERT_SLACK_URL and
HOOKMEND_ALERT_PAGERDUTY_KEY, whichever are set.`

// watchers is who hears of a run: the alert channels, a dead man's switch and Prometheus.
type watchers struct {
	channels                 alert.Channels
	heartbeat                string
	metricsFile, pushgateway string
}

func (w *watchers) register(flags *pflag.FlagSet) {
	flags.StringVar(&w.metricsFile, "metrics-file", "", "leave Prometheus metrics in this `file` after each run")
	flags.StringVar(&w.pushgateway, "pushgateway", "", "push Prometheus metrics to this `URL` after each run")
}

// complete reads the variables, which have no flags because these URLs are secrets.
func (w *watchers) complete(getenv func(string) string) (err error) {
	check := func(name, value string) string {
		if value = strings.TrimSpace(value); value != "" {
			_, bad := parseURL(name, value)
			err = errors.Join(err, bad)
		}
		return value
	}
	variable := func(name string) string { return check(name, getenv(name)) }
	w.channels = alert.Channels{
		WebhookURL: variable("HOOKMEND_ALERT_WEBHOOK_URL"), SlackURL: variable("HOOKMEND_ALERT_SLACK_URL"),
		PagerDutyURL: cmp.Or(variable("HOOKMEND_ALERT_PAGERDUTY_URL"), pagerDutyEvents),
		PagerDutyKey: strings.TrimSpace(getenv("HOOKMEND_ALERT_PAGERDUTY_KEY")),
	}
	if w.pushgateway != "" && !strings.Contains(w.pushgateway, "://") {
		w.pushgateway = "http://" + w.pushgateway // as Prometheus's own clients take it
	}
	w.heartbeat, w.pushgateway = variable("HOOKMEND_HEARTBEAT_URL"), check("--pushgateway", w.pushgateway)
	return err
}

func (w *watchers) exist() bool {
	return len(w.channels.Names()) > 0 || w.metricsFile+w.pushgateway != ""
}

// partingTime bounds the alerts of a run that has been told to stop, and flushTime those of any run.
const (
	partingTime = 5 * time.Second
	flushTime   = 30 * time.Second
)

// tell sends what a run has to say, and returns what could not be done. Only a run
// that was not interrupted and had no error, here or before, counts as a success.
func (w *watchers) tell(ctx context.Context, l *ledger.Ledger, options reconciler.Options, run reconciler.Report, failed bool) error {
	lasting := context.WithoutCancel(ctx)
	err := alert.Raise(lasting, l, w.channels.Names(), options, run, ledger.Now())
	flushing, cancel := pause.Outlive(ctx, partingTime, flushTime)
	defer cancel()
	if unsent := relay.New(l, relay.Sender{}, options.Log, w.channels.Destinations()).Flush(flushing); unsent != nil {
		err = errors.Join(err, fmt.Errorf("%w; the alert is kept in the outbox", unsent))
	} else {
		err = errors.Join(err, alert.Untold(lasting, l, w.channels.Names(), ledger.Now()))
	}
	last := ledger.LastRun{EndedAt: ledger.Now(), QuotaLeft: run.QuotaLeft}
	if !failed && err == nil && ctx.Err() == nil {
		last.SucceededAt = last.EndedAt
	}
	err = errors.Join(err, l.RecordRun(lasting, last), w.leaveMetrics(lasting, l))
	if err != nil || last.SucceededAt == 0 || w.heartbeat == "" {
		return err
	}
	return named("HOOKMEND_HEARTBEAT_URL", relay.Sender{}.Send(lasting, http.MethodGet, w.heartbeat, relay.Message{}).Err)
}

func (w *watchers) leaveMetrics(ctx context.Context, l *ledger.Ledger) error {
	if w.metricsFile == "" && w.pushgateway == "" {
		return nil
	}
	snapshot, err := metrics.Read(ctx, l, ledger.Now())
	if err != nil {
		return err
	}
	if w.metricsFile != "" {
		err = named("--metrics-file", snapshot.WriteFile(w.metricsFile))
	}
	if w.pushgateway != "" {
		err = errors.Join(err, named("--pushgateway", snapshot.Push(ctx, w.pushgateway)))
	}
	return err
}

// named says which setting an error belongs to.
func named(setting string, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", setting, err)
	}
	return nil
}
