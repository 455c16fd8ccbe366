// Package doctor checks receivers, the inbox and destinations against the real surroundings, without asking for any redelivery.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/daemon"
	"github.com/hookmend/hookmend/internal/dburl"
	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

// Verdict is how a check came out.
type Verdict string

// The verdicts.
const (
	OK      Verdict = "ok"
	Note    Verdict = "note"
	Warning Verdict = "warn"
	Failure Verdict = "fail"
)

// Check is one finding.
type Check struct {
	Name    string  `json:"name"`
	Verdict Verdict `json:"verdict"`
	Detail  string  `json:"detail"`
	Fix     string  `json:"fix"`
	// Receiver is set for a check of a named receiver.
	Receiver string `json:"receiver,omitempty"`
}

// Findings is the result of doctor.
type Findings struct {
	Checks []Check `json:"checks"`

	receiver string // the one that is being checked
}

// add records a check.
func (f *Findings) add(name string, verdict Verdict, detail, fix string) {
	f.Checks = append(f.Checks, Check{Name: name, Verdict: verdict, Detail: detail, Fix: fix, Receiver: f.receiver})
}

// outcome records a check that passed, or failed with an error that names its own cure. It reports whether it passed.
func (f *Findings) outcome(name, detail string, err error) bool {
	if err != nil {
		f.add(name, Failure, err.Error(), "")
	} else {
		f.add(name, OK, detail, "")
	}
	return err == nil
}

// count is how many checks have a verdict.
func (f *Findings) count(verdict Verdict) int {
	return len(slices.DeleteFunc(slices.Clone(f.Checks), func(c Check) bool { return c.Verdict != verdict }))
}

// Err says how many checks failed, if any did.
func (f *Findings) Err() error {
	if failures := f.count(Failure); failures > 0 {
		return fmt.Errorf("%s failed", text.Count(failures, "check"))
	}
	return nil
}

// Text leaves out the hooks that are well, if there are many.
func (f *Findings) Text(p *report.Page) {
	receiver := ""
	for _, c := range f.Checks {
		if c.Receiver != receiver {
			receiver = c.Receiver
			p.Line("")
			if receiver != "" {
				p.Line("Receiver %s", receiver)
			}
		}
		if c.Name == "hook" && c.Verdict == OK && len(f.Checks) > 30 {
			continue
		}
		p.Line("%-4s  %-11s  %s", c.Verdict, c.Name, c.Detail)
		if c.Fix != "" {
			p.Line("%17s  %s", "fix:", c.Fix)
		}
	}
	p.Line("")
	p.Line("%d passed, %s, %d failed.", f.count(OK), text.Count(f.count(Warning), "warning"), f.count(Failure))
}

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
	e.ledger, err = ledger.OpenFor(ctx, ledger.ForReading, e.Ledger, e.Log)
	switch {
	case err != nil:
		e.outcome("ledger", "", err)
	case e.outcome("ledger", e.ledger.String()+" can be written", e.ledger.Verify(ctx)):
		if disk, err := e.ledger.Disk(ctx, ledger.Now()); err == nil && disk.IsFilling() {
			e.add("ledger", Warning, "it will fill its disk within a week: "+disk.String(), "enlarge the disk, or shorten --keep-events")
		}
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
