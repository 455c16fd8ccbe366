package verifyapi

import (
	"fmt"

	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/internal/report"
)

// Verdict is what the reads showed of an assumption.
type Verdict string

// The verdicts.
const (
	Holds       Verdict = "holds"
	DoesNotHold Verdict = "does_not_hold"
	NotObserved Verdict = "not_observed"
)

var verdictWords = map[Verdict]string{Holds: "holds", DoesNotHold: "does not hold", NotObserved: "could not be observed"}

// Result is one assumption with its verdict.
type Result struct {
	Name       string  `json:"name"`
	Assumption string  `json:"assumption"`
	Verdict    Verdict `json:"verdict"`
	// Detail is what was seen, or why nothing was.
	Detail string `json:"detail"`
	// Consequence is what it means for hookmend that the assumption does not hold. It is otherwise empty.
	Consequence string `json:"consequence"`
}

// Report is the result of doctor --verify-api. It names the kinds of the server, the hook and the credential, and never which ones they are.
type Report struct {
	Version     string   `json:"version"`
	Server      string   `json:"server"`
	Hook        string   `json:"hook"`
	Credential  string   `json:"credential"`
	Calls       int      `json:"calls"`
	Assumptions []Result `json:"assumptions"`
}

func (r *Report) count(verdict Verdict) (n int) {
	for _, result := range r.Assumptions {
		if result.Verdict == verdict {
			n++
		}
	}
	return n
}

// Err says how many assumptions do not hold, if there are any.
func (r *Report) Err() error {
	if broken := r.count(DoesNotHold); broken > 0 {
		return fmt.Errorf("%s did not hold: please put this output in a bug report", text.Count(broken, "assumption"))
	}
	return nil
}

// Text writes each assumption with its verdict beneath it.
func (r *Report) Text(p *report.Page) {
	p.Line("hookmend %s; server: %s; hook: %s; credential: %s", r.Version, r.Server, r.Hook, r.Credential)
	p.Line("")
	for _, result := range r.Assumptions {
		p.Line("%s", result.Assumption)
		p.Line("  %s: %s", verdictWords[result.Verdict], result.Detail)
		if result.Consequence != "" {
			p.Line("  %s", result.Consequence)
		}
	}
	p.Line("")
	p.Line("%d held, %d did not, and %d could not be observed, in %s.",
		r.count(Holds), r.count(DoesNotHold), r.count(NotObserved), text.Count(r.Calls, "call"))
}

// assumption is something that hookmend takes to be true of GitHub.
type assumption struct {
	name, claim, consequence string
	seen                     observation
}

// observation is what a check saw.
type observation struct {
	verdict Verdict
	detail  string
}

func holds(format string, args ...any) observation {
	return observation{verdict: Holds, detail: fmt.Sprintf(format, args...)}
}

func doesNotHold(format string, args ...any) observation {
	return observation{verdict: DoesNotHold, detail: fmt.Sprintf(format, args...)}
}

func notObserved(format string, args ...any) observation {
	return observation{verdict: NotObserved, detail: fmt.Sprintf(format, args...)}
}

// hinderedBy is the observation of a check whose read failed.
func hinderedBy(err error) observation { return observation{verdict: NotObserved, detail: why(err)} }

func (a assumption) result() Result {
	result := Result{Name: a.name, Assumption: a.claim, Verdict: a.seen.verdict, Detail: a.seen.detail}
	if a.seen.verdict == DoesNotHold {
		result.Consequence = a.consequence
	}
	return result
}
