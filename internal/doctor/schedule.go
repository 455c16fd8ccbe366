package doctor

import (
	"fmt"
	"math"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/reconciler"
)

// cost is one credential's calls, if GitHub never answers 304.
type cost struct{ eachPass, eachHour float64 }

// add counts a hook's first page and the re-read of --grace for each pass. Each hour brings its hook list,
// the hour's new rows, and the search for late rows in the last two hours.
func (c *cost) add(s sample, options reconciler.Options) {
	var pagesAnHour float64
	if attempts := s.page.Attempts; len(attempts) > 1 {
		pagesAnHour = float64(len(attempts)) / 100 / max(time.Since(attempts[len(attempts)-1].At), time.Second).Hours()
	}
	c.eachPass += 1 + pagesAnHour*options.Grace.Hours()
	c.eachHour += 1 + 3*pagesAnHour
}

func (f *Findings) checkSchedule(samples []sample, options reconciler.Options, reserve int, every time.Duration) {
	costs := map[*ghapi.Client]*cost{}
	for _, s := range samples {
		if costs[s.Client] == nil {
			costs[s.Client] = &cost{eachPass: float64(len(options.Scope.Owners))}
		}
		costs[s.Client].add(s, options)
	}
	var (
		worst       cost
		quota, used float64
		passes      = math.Inf(1) // an hour
	)
	for client, c := range costs {
		limit := float64(client.Usage().Limit)
		if usable := limit * float64(100-reserve) / 100; limit > 0 && (usable-c.eachHour)/c.eachPass < passes {
			worst, quota, used, passes = *c, limit, usable, (usable-c.eachHour)/c.eachPass
		}
	}
	const fix = "use a GitHub App, whose installations each have a quota; or split the hooks between credentials, or lower --reserve"
	switch basis := fmt.Sprintf("about %.0f calls a pass and %.0f more an hour, of %.0f usable in a quota of %.0f", worst.eachPass, worst.eachHour, used, quota); {
	case quota == 0:
		f.Add("schedule", OK, "GitHub states no hourly quota for this credential, so any schedule fits", "")
	case passes <= 1/options.Window.Hours():
		f.Add("schedule", Failure, "the quota sustains no schedule: "+basis, fix)
	default:
		shortest := max(time.Duration(math.Ceil(60/passes))*time.Minute, time.Minute)
		f.Add("schedule", OK, "the quota sustains a pass every "+text.Span(shortest)+", even if GitHub never answers 304: "+basis, "")
		if every > 0 && every.Hours() < 1/passes {
			f.Add("schedule", Warning, "--every "+text.Span(every)+" fits only while GitHub answers quiet hooks with 304", "lengthen it; or "+fix)
		}
	}
}
