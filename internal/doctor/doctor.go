// Package doctor checks receivers, the inbox and destinations against the real surroundings, without asking for any redelivery.
package doctor

import (
	"fmt"
	"slices"

	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/internal/report"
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

// Count is how many checks have a verdict.
func (f *Findings) Count(verdict Verdict) int {
	return len(slices.DeleteFunc(slices.Clone(f.Checks), func(c Check) bool { return c.Verdict != verdict }))
}

// Err says how many checks failed, if any did.
func (f *Findings) Err() error {
	if failures := f.Count(Failure); failures > 0 {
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
	p.Line("%d passed, %s, %d failed.", f.Count(OK), text.Count(f.Count(Warning), "warning"), f.Count(Failure))
}
