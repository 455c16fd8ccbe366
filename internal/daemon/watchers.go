package daemon

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/alert"
	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/httpsend"
	"github.com/hookmend/hookmend/internal/metrics"
	"github.com/hookmend/hookmend/internal/outbox"
	"github.com/hookmend/hookmend/internal/pause"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

const (
	// flushTime bounds the sending of a run's alerts, and flushTimeAfterStop that of a run which has been told to stop.
	flushTime          = 30 * time.Second
	flushTimeAfterStop = 5 * time.Second
)

// tellWatchers sends what a run has to say, and returns what could not be done.
// Only a run that was not interrupted and had no error, here or before, counts as a success.
func (r *Runner) tellWatchers(ctx context.Context, result Result) error {
	uncancelledCtx := context.WithoutCancel(ctx)
	receiver := result.Receiver
	if receiver.Options.Receiver.ByHand {
		return r.publishMetrics(uncancelledCtx, receiver.Watchers)
	}
	err := r.sendAlerts(ctx, result)
	failure := errors.Join(result.Err, err)
	if failure == nil && ctx.Err() != nil {
		failure = errors.New("the run was interrupted")
	}
	isHeartbeatDue, recordErr := r.record(uncancelledCtx, result, failure)
	if recordErr != nil || !isHeartbeatDue {
		return errors.Join(err, recordErr)
	}
	beat := httpsend.Sender{}.Send(uncancelledCtx, http.MethodGet, receiver.Watchers.Heartbeat, httpsend.Message{})
	if receiver.Name() != "" {
		return text.PrefixError("heartbeat-url", beat.Err)
	}
	return text.PrefixError("HOOKMEND_HEARTBEAT_URL", beat.Err)
}

func (r *Runner) sendAlerts(ctx context.Context, result Result) error {
	uncancelledCtx := context.WithoutCancel(ctx)
	channels := result.Receiver.Watchers.Channels
	err := alert.Raise(uncancelledCtx, r.Ledger, channels.Names(), result.Receiver.Options, result.Report, ledger.Now())

	flushCtx, cancel := pause.Outlive(ctx, flushTimeAfterStop, flushTime)
	defer cancel()
	unsent := outbox.New(r.Ledger, httpsend.Sender{}, r.logOf(result.Receiver), channels.Destinations()).Flush(flushCtx)
	if unsent != nil {
		return errors.Join(err, fmt.Errorf("%w; the alert is kept in the outbox", unsent))
	}
	return errors.Join(err, alert.Untold(uncancelledCtx, r.Ledger, channels.Names(), ledger.Now()))
}

// record writes the end of a run to the ledger and to Prometheus, and reports whether the heartbeat is due.
// One receiver's success must not hide another's failure. So the ledger's last success needs every receiver
// of this process to be well, and a heartbeat every receiver that shares its URL.
func (r *Runner) record(ctx context.Context, result Result, failure error) (isHeartbeatDue bool, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	receiver := result.Receiver
	if r.succeeded == nil {
		r.succeeded = map[*config.Receiver]bool{}
	}
	succeeded := failure == nil
	r.succeeded[receiver] = succeeded
	endedAt := ledger.Now()
	lastRun := func(isSuccess bool) ledger.LastRun {
		run := ledger.LastRun{EndedAt: endedAt, QuotaLeft: result.Report.QuotaLeft}
		if isSuccess {
			run.SucceededAt = run.EndedAt
		}
		return run
	}
	err = r.Ledger.RecordRunError(ctx, receiver.Name(), endedAt, failure)
	if receiver.Name() != "" {
		err = errors.Join(err, r.Ledger.RecordReceiverRun(ctx, receiver.Name(), lastRun(succeeded)))
	}
	// Until every receiver has had its first run, only a failure is news about the whole.
	if !succeeded || len(r.succeeded) == len(r.Receivers) {
		allAreWell := !slices.ContainsFunc(r.Receivers, func(other *config.Receiver) bool { return !r.succeeded[other] })
		err = errors.Join(err, r.Ledger.RecordRun(ctx, lastRun(allAreWell)))
	}
	heartbeat := receiver.Watchers.Heartbeat
	isHeartbeatDue = heartbeat != "" && !slices.ContainsFunc(r.Receivers, func(other *config.Receiver) bool {
		return other.Watchers.Heartbeat == heartbeat && !r.succeeded[other]
	})
	return isHeartbeatDue, errors.Join(err, r.publishMetrics(ctx, receiver.Watchers))
}

func (r *Runner) publishMetrics(ctx context.Context, watchers config.Watchers) error {
	if watchers.MetricsFile == "" && watchers.Pushgateway == "" {
		return nil
	}
	snapshot, err := metrics.Read(ctx, r.Ledger, ledger.Now())
	if err != nil {
		return err
	}
	if watchers.MetricsFile != "" {
		err = text.PrefixError("--metrics-file", snapshot.WriteFile(watchers.MetricsFile))
	}
	if watchers.Pushgateway != "" {
		err = errors.Join(err, text.PrefixError("--pushgateway", snapshot.Push(ctx, watchers.Pushgateway)))
	}
	return err
}
