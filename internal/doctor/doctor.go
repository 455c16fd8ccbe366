// Package doctor checks a reconcile command line against the real surroundings, without asking for any redelivery.
package doctor

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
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
}

// Findings is the result of doctor.
type Findings struct {
	Checks []Check `json:"checks"`
}

// Add records a check.
func (f *Findings) Add(name string, verdict Verdict, detail, fix string) {
	f.Checks = append(f.Checks, Check{name, verdict, detail, fix})
}

// Outcome records a check that passed, or failed with an error that names its own cure. It reports whether it passed.
func (f *Findings) Outcome(name, detail string, err error) bool {
	if err != nil {
		f.Add(name, Failure, err.Error(), "")
	} else {
		f.Add(name, OK, detail, "")
	}
	return err == nil
}

// Count is how many checks have a verdict.
func (f *Findings) Count(verdict Verdict) int {
	return len(slices.DeleteFunc(slices.Clone(f.Checks), func(c Check) bool { return c.Verdict != verdict }))
}

// Text leaves out the hooks that are well, if there are many.
func (f *Findings) Text(p *report.Page) {
	for _, c := range f.Checks {
		if c.Name == "hook" && c.Verdict == OK && len(f.Checks) > 30 {
			continue
		}
		p.Line("%-4s  %-11s  %s", c.Verdict, c.Name, c.Detail)
		if c.Fix != "" {
			p.Line("%17s  %s", "fix:", c.Fix)
		}
	}
	p.Line("")
	p.Line("%d passed, %s, %d failed.", f.Count(OK), text.Count(f.Count(Warning), "warning"), f.Count(Failure))
}

// sample is a hook with the head of its log.
type sample struct {
	reconciler.Found
	page ghapi.Page
	err  error
}

// Examine checks everything that needs GitHub. l may be a stand-in for a ledger that could not be opened.
func (f *Findings) Examine(ctx context.Context, l *ledger.Ledger, credentials *ghapi.Credentials, options reconciler.Options, reserve int, every time.Duration) error {
	found, listed, err := reconciler.Find(ctx, l, credentials, options.Scope)
	if err != nil {
		return err
	}
	if err := listed.Err(); err == nil {
		f.Add("credentials", OK, "they list "+text.Count(len(found), "hook")+" on "+credentials.Own().API(), "")
	} else {
		for _, line := range report.Lines(err) {
			f.Add("credentials", Failure, line, "")
		}
	}
	for _, note := range listed.Notes {
		f.Add("hook", Warning, note, "check --hook and --hook-url against Settings > Webhooks on GitHub")
	}
	samples := readHeads(ctx, found)
	for _, s := range samples {
		f.checkHook(s)
	}
	f.checkReceipts(ctx, l, options, samples)
	f.checkClock(credentials)
	if len(found) > 0 {
		f.checkSchedule(samples, options, reserve, every)
		f.Add("redelivery", Note, "write permission is unproven, since doctor sends no redelivery; "+found[0].GitHub.Owner.Permission(true), "")
	}
	return nil
}

func readHeads(ctx context.Context, found []reconciler.Found) []sample {
	samples := make([]sample, len(found))
	var group errgroup.Group
	group.SetLimit(16)
	for i, hook := range found {
		group.Go(func() error {
			page, err := hook.Client.Attempts(ctx, hook.GitHub, "", "")
			samples[i] = sample{hook, page, err}
			return nil
		})
	}
	_ = group.Wait() // errors are in the samples
	return samples
}

func (f *Findings) checkHook(s sample) {
	name, checks := s.Hook.String()+" -> "+s.Hook.URL, len(f.Checks)
	if s.err != nil {
		f.Add("hook", Failure, name+": "+s.err.Error(), "")
	}
	if !s.GitHub.Active {
		f.Add("hook", Failure, name+": it is not active, so GitHub neither sends nor logs events", "tick Active in the hook's settings")
	}
	if s.Hook.URL == "" {
		f.Add("hook", Failure, name+": it has no URL", "set the Payload URL in the hook's settings")
	}
	if !s.GitHub.HasSecret {
		f.Add("hook", Warning, name+": it has no secret, so anyone can forge its events, and serve refuses them", "set a Secret in the hook's settings, and give the receiver the same one")
	}
	if newest := s.page.Attempts; len(newest) > 0 && !newest[0].OK() {
		f.Add("hook", Warning, name+": its newest attempt failed: "+newest[0].Status, "check the URL and the receiver; reconcile then recovers what failed")
	}
	if len(f.Checks) == checks {
		f.Add("hook", OK, name+": active, secret set, log readable", "")
	}
}

func (f *Findings) checkClock(credentials *ghapi.Credentials) {
	used := credentials.Own().Usage()
	skew, fix := used.Skew.Abs(), "turn on NTP on this machine"
	switch detail := fmt.Sprintf("this machine's clock is %s off GitHub's", text.Span(skew)); {
	case !used.Answered:
	case skew >= 30*time.Second:
		f.Add("clock", Failure, detail+", so an App's JWT may be refused and expiry is misjudged", fix)
	case skew > 5*time.Second:
		f.Add("clock", Warning, detail, fix)
	default:
		f.Add("clock", OK, "no skew against GitHub beyond a few seconds", "")
	}
}
