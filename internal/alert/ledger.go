package alert

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/hookmend/hookmend/internal/httpsend"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

const (
	// lastsBeforeTold lets a failover or a restart of the database pass without a page. A disk's fault is told at once.
	lastsBeforeTold = 30 * time.Second
	// endsAfter is longer than the time between two checks, so that a process which can write does not resolve the alert of one that cannot.
	endsAfter = 7 * time.Second
	// A fault that is back within relapseWithin must stay away for endsAfterRelapse. A nearly full disk takes some writes and not others.
	relapseWithin    = time.Hour
	endsAfterRelapse = 15 * time.Minute
)

// LedgerWatch raises the alerts about the ledger itself. They cannot go through the outbox, so they go straight
// to the channels, and the ledger's markers say which of those have been told.
type LedgerWatch struct {
	Name    string // of the ledger, without its credentials
	Markers *ledger.Markers
	Sender  httpsend.Sender
	// StaysUp is set in a process that checks every few seconds. Any other has only one chance to tell.
	StaysUp bool

	failingSince, resolvedAt ledger.Time
}

// ledgerAlert is one of the things that can be wrong with the ledger.
type ledgerAlert struct {
	marker, incident string
	problem, ending  string
	cause            string
}

func (w *LedgerWatch) unwritable() ledgerAlert {
	a := ledgerAlert{
		marker: ledger.UnwritableForRun, incident: "run",
		problem: "cannot be written, so nothing is received or recovered", ending: "can be written again",
	}
	if w.StaysUp {
		a.marker, a.incident = ledger.UnwritableForProcess, "process"
	}
	return a
}

// TellOfWrites takes why the ledger cannot be written, or nil if it can.
func (w *LedgerWatch) TellOfWrites(ctx context.Context, channels []Channels, fault error, now ledger.Time) error {
	if fault != nil {
		w.failingSince = ledger.Earliest(w.failingSince, now)
		if w.StaysUp && now.Sub(w.failingSince) < lastsBeforeTold && !ledger.IsDiskFault(fault) {
			return nil
		}
		return w.TellOfLastingFault(ctx, channels, fault, now)
	}
	w.failingSince = 0
	a, quiet := w.unwritable(), endsAfter
	if now.Sub(w.resolvedAt) < relapseWithin {
		quiet = endsAfterRelapse
	}
	if w.StaysUp && now.Sub(w.Markers.Time(a.marker)) < quiet {
		return nil
	}
	if w.Markers.Clear(a.marker) {
		w.resolvedAt = now
	}
	return w.tell(ctx, channels, a, Resolved, now)
}

// TellOfLastingFault tells at once that the ledger cannot be written.
func (w *LedgerWatch) TellOfLastingFault(ctx context.Context, channels []Channels, fault error, now ledger.Time) error {
	a := w.unwritable()
	a.cause = fault.Error()
	w.Markers.Set(a.marker, now)
	return w.tell(ctx, channels, a, Firing, now)
}

// TellOfDisk warns before the disk is full.
func (w *LedgerWatch) TellOfDisk(ctx context.Context, channels []Channels, disk ledger.Disk, now ledger.Time) error {
	a := ledgerAlert{
		marker: "filling", incident: "disk", cause: disk.String(),
		problem: "will fill its disk within a week", ending: "has room on its disk",
	}
	switch {
	case disk.IsFilling():
		return w.tell(ctx, channels, a, Firing, now)
	case disk.HasRoom():
		return w.tell(ctx, channels, a, Resolved, now)
	}
	return nil
}

// tell sends to each channel that has yet to hear. One that fails is tried again at the next check.
func (w *LedgerWatch) tell(ctx context.Context, channels []Channels, a ledgerAlert, status Status, now ledger.Time) (err error) {
	m := w.describe(a, status, now)
	row := ledger.OutboxRow{Body: string(encode(m)), EventID: m.Incident + "-" + now.UTC().Format("20060102150405")}
	for _, ofReceiver := range channels {
		for _, to := range ofReceiver.Destinations() {
			told := a.marker + " told to " + to.URL
			if to.URL == ofReceiver.PagerDutyURL {
				told += ofReceiver.PagerDutyKey
			}
			record := func(status Status) (isNews bool) {
				if status == Firing {
					return w.Markers.Set(told, now)
				}
				return w.Markers.Clear(told)
			}
			if !record(status) {
				continue
			}
			if result := w.Sender.Send(ctx, http.MethodPost, to.URL, to.Compose(row, ledger.Event{})); result.Err != nil {
				record(status.opposite())
				err = errors.Join(err, text.PrefixError(to.Name, result.Err))
			}
		}
	}
	return err
}

func (s Status) opposite() Status {
	if s == Firing {
		return Resolved
	}
	return Firing
}

// describe gives every machine the same incident, so that PagerDuty has one for all replicas.
func (w *LedgerWatch) describe(a ledgerAlert, status Status, now ledger.Time) Message {
	incident := "hookmend-ledger-" + a.incident + "-" + w.Markers.LedgerID()
	m := newMessage(Ledger, status, incident, text.Clean("Resolved: the ledger "+w.Name+" "+a.ending))
	m.Time = now
	if status == Firing {
		m.Summary = text.Clean("The ledger " + w.Name + " " + a.problem)
		m.Cause = text.Redact(a.cause)
		m.Next = "hookmend doctor, with the flags or the file of the scheduled run"
		m.Text = m.lines(ledger.Digest{})
	}
	return m
}
