package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/act"
	"github.com/hookmend/hookmend/internal/alert"
	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/httpsend"
	"github.com/hookmend/hookmend/internal/metrics"
	"github.com/hookmend/hookmend/internal/outbox"
	"github.com/hookmend/hookmend/internal/pause"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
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
	if isByHand, err := r.isByHand(uncancelledCtx, result); isByHand || err != nil {
		return errors.Join(err, r.publishMetrics(uncancelledCtx, receiver.Watchers))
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

// isByHand reports whether a run's success or failure must be left unrecorded, since it would pass for that of a scheduled run.
func (r *Runner) isByHand(ctx context.Context, result Result) (bool, error) {
	if receiver := result.Receiver; receiver.Name() != "" || receiver.IsScheduled() {
		return receiver.Options.Receiver.ByHand, nil
	}
	hooks, err := r.Ledger.Hooks(ctx)
	ownsHook := slices.ContainsFunc(result.Report.Hooks, func(h reconciler.HookReport) bool { return !h.ByHand })
	now := ledger.Now()
	// Runs with only flags share one record. Beside named receivers, it is theirs if they have a hook.
	return slices.ContainsFunc(hooks, func(h ledger.Hook) bool { return now < h.FreeAt() && (h.Receiver == "" || !ownsHook) }), err
}

// TellOfForgetting resolves the alerts about what has been forgotten, on those of their channels that the settings have.
// It notes the incidents that are left for a run with their other channels.
func (r *Runner) TellOfForgetting(ctx context.Context, forgotten *act.Forgotten, settings config.Sources) (err error) {
	names := slices.Clone(forgotten.Receivers)
	for _, hook := range forgotten.Hooks {
		names = append(names, hook.Receiver)
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		channels, lacking := settings.ChannelsOf(name)
		if lacking != nil { // such as a variable that only the runs have
			channels = alert.Channels{Receiver: name}
		}
		hasQueued, stillOpen, resolveErr := alert.ResolveRetired(ctx, r.Ledger, channels, ledger.Now())
		forgotten.OpenIncidents = append(forgotten.OpenIncidents, stillOpen...)
		err = errors.Join(err, resolveErr)
		// No run will send what an earlier try left on a forgotten receiver's channels.
		if hasQueued || slices.Contains(forgotten.Receivers, name) {
			err = errors.Join(err, r.flush(ctx, channels, r.Log))
		}
	}
	forgotten.OpenIncidents = append([]string{}, slices.Compact(slices.Sorted(slices.Values(forgotten.OpenIncidents)))...)
	return err
}

// flush sends the alerts that wait for some channels.
func (r *Runner) flush(ctx context.Context, channels alert.Channels, log *slog.Logger) error {
	ctx, cancel := pause.Outlive(ctx, flushTimeAfterStop, flushTime)
	defer cancel()
	if err := outbox.New(r.Ledger, httpsend.Sender{}, log, channels.Destinations()).Flush(ctx); err != nil {
		return fmt.Errorf("%w; the alert is kept in the outbox", err)
	}
	return nil
}

func (r *Runner) sendAlerts(ctx context.Context, result Result) error {
	uncancelledCtx := context.WithoutCancel(ctx)
	channels := result.Receiver.Watchers.Channels
	err := alert.Raise(uncancelledCtx, r.Ledger, channels, result.Receiver.Options, result.Report, ledger.Now())
	if unsent := r.flush(ctx, channels, r.logOf(result.Receiver)); unsent != nil {
		return errors.Join(err, unsent)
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
		r.succeeded = map[string]bool{}
	}
	succeeded := failure == nil
	r.succeeded[receiver.Name()] = succeeded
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
	receivers := r.receivers()
	allHaveRun := !slices.ContainsFunc(receivers, func(other *config.Receiver) bool {
		_, hasRun := r.succeeded[other.Name()]
		return !hasRun
	})
	if !succeeded || allHaveRun {
		allAreWell := !slices.ContainsFunc(receivers, func(other *config.Receiver) bool { return !r.succeeded[other.Name()] })
		err = errors.Join(err, r.Ledger.RecordRun(ctx, lastRun(allAreWell)))
	}
	heartbeat := receiver.Watchers.Heartbeat
	isHeartbeatDue = succeeded && heartbeat != "" && !slices.ContainsFunc(receivers, func(other *config.Receiver) bool {
		return other.Watchers.Heartbeat == heartbeat && !r.succeeded[other.Name()]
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
