package doctor

import (
	"fmt"
	"math"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/base/text"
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

// checkAppTokens tells of a cost that only an App has: an ETag holds for the token that got it, and no other.
func (e *examination) checkAppTokens(credentials *ghapi.Credentials, samples []sample, every time.Duration) {
	hooks := 0
	for _, s := range samples {
		if s.Client != credentials.Own() {
			hooks++
		}
	}
	cost := text.Count(hooks, "call") + " of quota"
	switch {
	case hooks == 0:
	case every > 0 && every < time.Hour:
		e.add("schedule", Note, "quiet hooks are free while an installation's token lasts; each hour's new token costs "+cost+" for their logs", "")
	default:
		e.add("schedule", Note, "each run gets a new installation token, so even quiet hooks cost "+cost+" a run",
			"--every, under an hour, keeps the token between passes")
	}
}

func (e *examination) checkSchedule(samples []sample, options reconciler.Options, reserve int, every time.Duration) {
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
	basis := fmt.Sprintf("about %s a pass and %.0f more an hour, of %.0f usable in a quota of %.0f",
		text.Count(int(math.Round(worst.eachPass)), "call"), worst.eachHour, used, quota)
	switch {
	case quota == 0:
		e.add("schedule", OK, "GitHub states no hourly quota for this credential, so any schedule fits", "")
	case passes <= 1/options.Window.Hours():
		e.add("schedule", Failure, "the quota sustains no schedule: "+basis, fix)
	default:
		shortest := max(time.Duration(math.Ceil(60/passes))*time.Minute, time.Minute)
		e.add("schedule", OK, "the quota sustains a pass every "+text.Span(shortest)+", even if GitHub never answers 304: "+basis, "")
		if every > 0 && every.Hours() < 1/passes {
			e.add("schedule", Warning, "--every "+text.Span(every)+" fits only while GitHub answers quiet hooks with 304", "lengthen it; or "+fix)
		}
	}
}
