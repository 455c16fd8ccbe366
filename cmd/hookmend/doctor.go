package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/hookmend/hookmend/internal/alert"
	"github.com/hookmend/hookmend/internal/doctor"
	"github.com/hookmend/hookmend/internal/metrics"
	"github.com/hookmend/hookmend/internal/relay"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

type doctorCommand struct {
	*app
	passFlags
	testAlert bool
	findings  doctor.Findings
}

func (a *app) doctorCommand() *cobra.Command {
	d := &doctorCommand{app: a}
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check a reconcile command line, and say how to fix it",
		Long: `Take reconcile's flags, and check the ledger, the credentials, each hook, the
receipts, the clock and the quota. It asks for no redelivery. It exits 1 if a
check fails.`,
		Example: "  hookmend doctor --repo acme/api --test-alert",
		Args:    noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := d.complete(cmd.Flags(), a.getenv); err != nil {
				return err
			}
			defer d.close()
			return d.run(cmd.Context())
		},
	}
	cmd.Flags().BoolVar(&d.testAlert, "test-alert", false, "send each alert channel a test alert, and ping the heartbeat")
	d.register(cmd.Flags())
	return cmd
}

func (d *doctorCommand) run(ctx context.Context) error {
	opened := false
	err := d.withLedger(ctx, func(l *ledger.Ledger) error {
		opened = true
		d.findings.Outcome("ledger", l.String()+" can be written", l.Ping(ctx))
		return d.examine(ctx, l)
	})
	if !opened {
		d.findings.Outcome("ledger", "", err)
		err = d.examineWithoutLedger(ctx)
	}
	if err != nil {
		return err
	}
	d.checkAlerts(ctx)
	d.checkMetrics(ctx)
	if failures := d.findings.Count(doctor.Failure); failures > 0 {
		err = fmt.Errorf("%s failed", text.Count(failures, "check"))
	}
	return cmp.Or(d.print(&d.findings), err)
}

func (d *doctorCommand) examine(ctx context.Context, l *ledger.Ledger) error {
	credentials, err := d.github.credentials(d.getenv, d.log)
	if err != nil {
		d.findings.Outcome("credentials", "", err)
		return nil
	}
	return d.findings.Examine(ctx, l, credentials, d.options, d.github.reserve, d.every)
}

// examineWithoutLedger uses an empty one, so that one run finds every fault.
func (d *doctorCommand) examineWithoutLedger(ctx context.Context) error {
	folder, err := os.MkdirTemp("", "hookmend-doctor-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	l, err := ledger.Open(ctx, filepath.Join(folder, "ledger.db"))
	if err != nil {
		return err
	}
	return errors.Join(d.examine(ctx, l), l.Close())
}

func (d *doctorCommand) checkAlerts(ctx context.Context) {
	channels := d.watchers.channels.Destinations()
	if len(channels) == 0 {
		verdict := doctor.Note
		if d.testAlert {
			verdict = doctor.Failure
		}
		d.findings.Add("alerts", verdict, "no channel is set", "set HOOKMEND_ALERT_WEBHOOK_URL, HOOKMEND_ALERT_SLACK_URL or HOOKMEND_ALERT_PAGERDUTY_KEY")
	}
	tried := func(name string, err error) {
		if err != nil {
			d.findings.Add("alerts", doctor.Failure, name+": "+err.Error(), "check its variable, and that this machine can reach it")
		} else {
			d.findings.Add("alerts", doctor.OK, name+" took the test", "")
		}
	}
	for _, channel := range channels {
		if d.testAlert {
			tried(channel.Name, alert.Exercise(ctx, relay.Sender{}, channel))
		} else {
			d.findings.Add("alerts", doctor.Note, channel.Name+" is set; --test-alert tries it", "")
		}
	}
	if d.testAlert && d.watchers.heartbeat != "" {
		tried("the heartbeat", relay.Sender{}.Send(ctx, http.MethodGet, d.watchers.heartbeat, relay.Message{}).Err)
	}
}

func (d *doctorCommand) checkMetrics(ctx context.Context) {
	if file := d.watchers.metricsFile; file != "" {
		probe, err := os.CreateTemp(filepath.Dir(file), ".hookmend-doctor-")
		if err == nil {
			err = errors.Join(probe.Close(), os.Remove(probe.Name()))
		}
		d.findings.Outcome("metrics", file+" can be written", named("--metrics-file needs a folder that can be written", err))
	}
	if url := d.watchers.pushgateway; url != "" {
		err := relay.Sender{}.Send(ctx, http.MethodGet, metrics.HealthURL(url), relay.Message{}).Err
		d.findings.Outcome("metrics", "the Pushgateway is up", named("check --pushgateway", err))
	}
}
