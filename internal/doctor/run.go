package doctor

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/base/dburl"
	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/daemon"
	"github.com/hookmend/hookmend/ledger"
)

// Setup is what doctor is asked to check.
type Setup struct {
	Ledger    string
	Receivers config.Receivers
	Serve     *config.Serve // nil unless a file has an inbox
	// TestAlert sends each channel a test alert, and pings the heartbeat.
	TestAlert bool
	Log       *slog.Logger
}

// examination is one run of doctor.
type examination struct {
	Setup
	*Findings
	ledger     *ledger.Ledger
	session    ghapi.Session
	selections []daemon.Selection
	// testedURLs keeps a channel that receivers share from getting a test alert for each.
	testedURLs map[string]error
}

// Run makes every check. Its error is for what kept it from checking; faults are in the findings.
func Run(ctx context.Context, setup Setup) (*Findings, error) {
	e := &examination{Setup: setup, Findings: &Findings{}, testedURLs: map[string]error{}}
	closeLedger, err := e.openLedger(ctx)
	if err != nil {
		return nil, err
	}
	return e.Findings, errors.Join(e.checkAll(ctx), closeLedger())
}

// openLedger falls back on an empty ledger, so that one run finds every fault.
func (e *examination) openLedger(ctx context.Context) (closeLedger func() error, err error) {
	// Opening turns an empty file into a new ledger, so this comes first.
	if where, err := dburl.Parse(e.Ledger); err == nil && where.IsEmptyFile() {
		e.add("ledger", Warning, where.String()+" was an empty file, and is now a new ledger", "if it held a ledger, it was truncated: restore a backup")
	}
	e.ledger, err = ledger.Open(ctx, e.Ledger)
	switch {
	case err != nil:
		e.outcome("ledger", "", err)
	case e.outcome("ledger", e.ledger.String()+" can be written", e.verifyLedger(ctx)):
		return e.ledger.Close, nil
	default:
		_ = e.ledger.Close() // the findings say what is wrong with it
	}
	folder, err := os.MkdirTemp("", "hookmend-doctor-")
	if err != nil {
		return nil, err
	}
	e.ledger, err = ledger.Open(ctx, filepath.Join(folder, "ledger.db"))
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(folder))
	}
	return func() error { return errors.Join(e.ledger.Close(), os.RemoveAll(folder)) }, nil
}

func (e *examination) verifyLedger(ctx context.Context) error {
	if err := sqldb.Of(e.ledger).Verify(ctx); err != nil {
		return err
	}
	return e.ledger.Ping(ctx)
}

func (e *examination) checkAll(ctx context.Context) error {
	for _, receiver := range e.Receivers {
		e.receiver = receiver.Name()
		if err := e.checkGitHub(ctx, receiver); err != nil {
			return err
		}
		e.checkReplay(ctx, receiver)
		e.checkChannels(ctx, receiver.Watchers.Channels)
		e.checkHeartbeat(ctx, receiver.Watchers.Heartbeat)
		e.checkMetrics(ctx, receiver.Watchers)
	}
	e.receiver = ""
	for _, conflict := range daemon.Conflicts(e.selections) {
		e.outcome("receivers", "", conflict)
	}
	if e.Serve == nil {
		return nil
	}
	e.checkInbox(ctx)
	e.checkChannels(ctx, e.Serve.Channels)
	return e.checkDestinations(ctx)
}

func (e *examination) checkGitHub(ctx context.Context, receiver *config.Receiver) error {
	credentials, err := receiver.GitHub.Credentials(&e.session, e.Log)
	if err != nil {
		e.outcome("credentials", "", err)
		return nil
	}
	found, err := e.examineHooks(ctx, credentials, receiver)
	if err != nil && receiver.Name() != "" {
		e.outcome("hook", "", err) // the other receivers are still to be checked
		return nil
	}
	e.selections = append(e.selections, daemon.Selection{Receiver: receiver, Hooks: found})
	return err
}
