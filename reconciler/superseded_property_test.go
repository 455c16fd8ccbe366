package reconciler_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/reconciler"
)

// happening is one step in the life of a repository.
type happening struct {
	What       string
	Which      int // of two branches, runs, jobs or pull requests
	Lost       bool
	SameSecond bool
	Pass       bool
}

var anyHappening = rapid.Custom(func(t *rapid.T) happening {
	return happening{
		What:       rapid.SampledFrom([]string{"push", "push", "force push", "rollback", "run", "job", "synchronize", "close or reopen"}).Draw(t, "what"),
		Which:      rapid.IntRange(1, 2).Draw(t, "which"),
		Lost:       rapid.Bool().Draw(t, "lost"),
		SameSecond: rapid.Bool().Draw(t, "same second"),
		Pass:       rapid.IntRange(0, 7).Draw(t, "pass") == 7,
	}
})

// repository turns happenings into the events that GitHub would send. It knows their true order.
type repository struct {
	git     *fakegithub.Branches
	commits map[string][]string // that each branch has been at
	steps   map[string]int      // that each run, job or pull request has taken
	closed  map[int]bool
}

// happen returns an event, and a name for what it is about.
func (r *repository) happen(h happening, now time.Time) (fakegithub.Event, string) {
	about := func(name, action, fields string) fakegithub.Event {
		return fakegithub.Event{Name: name + "." + action, Payload: fmt.Sprintf(`{"action":%q,"repository":{"full_name":"acme/api"},%s}`, action, fields)}
	}
	thing := fmt.Sprint(h.What, h.Which)
	step := r.steps[thing]
	switch h.What {
	case "run": // each third step begins a re-run
		r.steps[thing]++
		action := []string{"requested", "in_progress", "completed"}[step%3]
		return about("workflow_run", action, fmt.Sprintf(`"workflow_run":{"id":%d,"run_attempt":%d}`, h.Which, step/3+1)), thing
	case "job": // a re-run has new jobs
		r.steps[thing]++
		id := 10*(step/3) + h.Which
		return about("workflow_job", []string{"queued", "in_progress", "completed"}[step%3], fmt.Sprintf(`"workflow_job":{"id":%d}`, id)), fmt.Sprint("job", id)
	case "synchronize", "close or reopen":
		thing = fmt.Sprint("pull request", h.Which)
		action := r.nextPullRequestAction(h, thing)
		state := map[bool]string{false: "open", true: "closed"}[r.closed[h.Which]]
		return about("pull_request", action, fmt.Sprintf(`"pull_request":{"number":%d,"state":%q,"updated_at":%q,"head":{"sha":"%d"}}`,
			h.Which, state, now.UTC().Format(time.RFC3339), r.steps[thing])), thing
	}
	branch := fmt.Sprint("branch", h.Which)
	var event fakegithub.Event
	switch earlier := r.commits[branch]; {
	case h.What == "rollback" && len(earlier) > 1:
		event = r.git.MoveTo(branch, earlier[len(earlier)-2], now)
	case h.What == "force push" && len(earlier) > 1 && earlier[0] != r.git.Heads[branch]:
		event = r.git.MoveTo(branch, earlier[0], now)
	default:
		event = r.git.Push(branch, now)
	}
	r.commits[branch] = append(r.commits[branch], r.git.Heads[branch])
	return event, branch
}

func (r *repository) nextPullRequestAction(h happening, thing string) string {
	r.steps[thing]++
	switch {
	case r.steps[thing] == 1:
		return "opened"
	case r.closed[h.Which]:
		r.closed[h.Which] = false
		return "reopened"
	case h.What == "synchronize":
		return "synchronize"
	}
	r.closed[h.Which] = true
	return "closed"
}

// TestWithholdingNeverLosesTheNewest holds that nothing is withheld unless a later event about its subject arrived,
// that the newest event about each subject arrives, and that detail calls stay within their bound.
func TestWithholdingNeverLosesTheNewest(t *testing.T) {
	withheld := 0
	rapid.Check(t, func(rt *rapid.T) {
		happenings := rapid.SliceOfN(anyHappening, 10, 40).Draw(rt, "happenings")
		var faults []string
		testworld.Run(t, func(w *world) {
			var count int
			faults, count = playHappenings(w, happenings)
			withheld += count
		})
		if len(faults) > 0 {
			rt.Fatal(faults)
		}
	})
	if withheld == 0 {
		t.Error("no history had a withheld event")
	}
}

func playHappenings(w *world, happenings []happening) (faults []string, withheld int) {
	w.Options.Filter.Superseded, w.Options.RescueAfter = "skip", reconciler.Never
	repo := repository{git: fakegithub.NewBranches("acme/api"), commits: map[string][]string{}, steps: map[string]int{}, closed: map[int]bool{}}
	bySubject := map[string][]string{}
	lost := 0
	for _, h := range happenings {
		w.Wait(map[bool]time.Duration{false: 2 * time.Second, true: 10 * time.Millisecond}[h.SameSecond])
		w.Sink.Always(fakegithub.Take)
		if h.Lost {
			w.Sink.Always(fakegithub.Down)
			lost++
		}
		event, subject := repo.happen(h, time.Now())
		bySubject[subject] = append(bySubject[subject], w.Hook.Emit(event))
		if h.Pass {
			w.Pass()
		}
	}
	w.Sink.Always(fakegithub.Take)
	last := w.Passes(time.Hour, 2*time.Hour, nil)

	arrived := func(guid string) bool { return w.Sink.Took(guid) > 0 }
	for subject, guids := range bySubject {
		for i, guid := range guids {
			if !arrived(guid) && !slices.ContainsFunc(guids[i+1:], arrived) {
				faults = append(faults, fmt.Sprintf("event %d of %d about %s never arrived, nor did a later one", i+1, len(guids), subject))
			}
		}
	}
	if calls := w.GitHub.Calls().Details; calls > 3*lost {
		faults = append(faults, fmt.Sprintf("%d detail calls for %d lost deliveries", calls, lost))
	}
	if missing := len(happenings) - w.Sink.Count(); missing != last.Superseded || last.Pending.Count > 0 {
		faults = append(faults, fmt.Sprintf("%d are missing, %d superseded and %d pending", missing, last.Superseded, last.Pending.Count))
	}
	return faults, last.Superseded
}
