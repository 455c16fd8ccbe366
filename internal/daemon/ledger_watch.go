package daemon

import (
	"cmp"
	"context"
	"slices"

	"github.com/hookmend/hookmend/internal/alert"
	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/dburl"
	"github.com/hookmend/hookmend/internal/pause"
	"github.com/hookmend/hookmend/ledger"
)

// channelsOf returns the channels of serve, which may be nil, and of each scheduled receiver. It is empty for a run by hand.
func channelsOf(receivers config.Receivers, serve *config.Serve) (channels []alert.Channels) {
	if serve != nil {
		channels = append(channels, serve.Channels)
	}
	for _, receiver := range receivers {
		if receiver.IsScheduled() && receiver.MayBeScheduled() {
			channels = append(channels, receiver.Watchers.Channels)
		}
	}
	return channels
}

// TellOfUnusableLedger raises the alert of a process that is about to exit because of its ledger.
func TellOfUnusableLedger(ctx context.Context, location string, receivers config.Receivers, serve *config.Serve, fault error) error {
	channels := channelsOf(receivers, serve)
	where, err := dburl.Parse(location)
	if err != nil || len(channels) == 0 || ctx.Err() != nil {
		return nil //nolint:nilerr // the caller reports the fault, and a location that makes no sense names no ledger to tell of
	}
	staysUp := serve != nil || slices.ContainsFunc(receivers, func(r *config.Receiver) bool { return r.Every > 0 })
	watch := alert.LedgerWatch{Name: where.String(), Markers: ledger.MarkersOf(where), StaysUp: staysUp}
	return watch.TellOfLastingFault(ctx, channels, fault, ledger.Now())
}

func (r *Runner) newLedgerWatch(staysUp bool) *alert.LedgerWatch {
	return &alert.LedgerWatch{Name: r.Ledger.String(), Markers: r.Ledger.Markers(), StaysUp: staysUp}
}

// checkLedger tries a write, and raises or resolves the ledger's alerts. A small write can work where others have failed,
// so the caller gives any fault that it knows of.
func (r *Runner) checkLedger(ctx context.Context, watch *alert.LedgerWatch, channels []alert.Channels, knownFault error) error {
	if len(channels) == 0 {
		return nil
	}
	fault := cmp.Or(ping(ctx, r.Ledger, ledgerCheckTimeout), knownFault)
	if ctx.Err() != nil {
		return nil //nolint:nilerr // a check that was cut short shows nothing
	}
	if err := watch.TellOfWrites(ctx, channels, fault, ledger.Now()); err != nil || fault != nil {
		return err
	}
	disk, err := r.Ledger.MeasureDisk(ctx, ledger.Now())
	if err != nil {
		return err
	}
	return watch.TellOfDisk(ctx, channels, disk, ledger.Now())
}

// ledgerCheckTimeout is long, since a single run pages at its first failure.
const ledgerCheckTimeout = 5 * readyTimeout

// checkLedgerAfter is checkLedger at the end of a single run.
func (r *Runner) checkLedgerAfter(ctx context.Context, runErr error) error {
	if !ledger.IsStorageFault(runErr) {
		runErr = nil
	}
	return r.checkLedger(ctx, r.newLedgerWatch(false), channelsOf(r.Receivers, nil), runErr)
}

// watchLedger checks the ledger until ctx ends. It has a loop of its own, since housekeeping hangs when the database does.
func (p *Process) watchLedger(ctx context.Context) {
	watch := p.newLedgerWatch(true)
	for ctx.Err() == nil {
		latest := p.latest.Load()
		err := p.checkLedger(ctx, watch, channelsOf(latest.receivers, latest.serve), p.storeFailures.Lasting())
		if err != nil && ctx.Err() == nil {
			p.Log.Error("the ledger's check failed", "error", err)
		}
		_ = pause.For(ctx, maintainEvery) // the loop checks ctx
	}
}
