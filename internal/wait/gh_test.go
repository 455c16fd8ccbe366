package wait_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/launch"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/internal/wait"
)

var histories = flag.Int("histories", 80, "how many random histories gh is asked about")

// drawnRun is a run with the conclusion of each job, by name. An empty one is unfinished.
type drawnRun struct {
	workflow            int64
	trigger, conclusion string
	jobs                map[string]string
}

// history is all that has happened to one pull request's head, oldest first.
type history struct {
	runs        []drawnRun
	statuses    []string // the states of one context
	required    []string
	hasConflict bool
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func drawRun(random *rand.Rand) drawnRun {
	run := drawnRun{
		workflow: pick[int64](random, 1, 1, 2), jobs: map[string]string{},
		trigger: pick(random, "pull_request", "pull_request", "pull_request", "pull_request", "push", "push", "pull_request_target", "merge_group", "schedule", "issue_comment"),
	}
	for _, name := range pick(random, []string{"test"}, []string{"test", "lint"}, []string{"test", "lint"}, []string{"test", "lint"}) {
		run.jobs[name] = pick(random, "success", "success", "success", "success", "success", "success", "skipped", "neutral", "failure", "")
	}
	has := func(conclusion string) bool {
		return run.jobs["test"] == conclusion || len(run.jobs) > 1 && run.jobs["lint"] == conclusion
	}
	switch odd := random.IntN(24); {
	case odd == 0:
		run.conclusion, run.jobs = "startup_failure", map[string]string{"test": ""}
	case odd == 1:
		run.conclusion, run.jobs = "action_required", nil
	case odd == 2:
		run.conclusion, run.jobs = "cancelled", map[string]string{"test": "cancelled"}
	case odd == 3:
		run.conclusion, run.jobs = "skipped", map[string]string{"test": "skipped"}
	case has(""), odd == 4: // a job that needs the others has no check run yet
	case has("failure"):
		run.conclusion = "failure"
	case has("success") || has("neutral"):
		run.conclusion = "success"
	default:
		run.conclusion = "skipped"
	}
	return run
}

func drawHistory(random *rand.Rand) (h history) {
	for range 1 + random.IntN(4) {
		h.runs = append(h.runs, drawRun(random))
	}
	for range pick(random, 0, 0, 0, 1, 2) {
		h.statuses = append(h.statuses, pick(random, "success", "success", "success", "pending", "failure", "error"))
	}
	h.required = pick(random, nil, nil, nil, nil, []string{"test"}, []string{"e2e"})
	h.hasConflict = random.IntN(6) == 0
	return h
}

func (h history) replacementOf(i int) (newest drawnRun, found bool) {
	for _, later := range h.runs[i+1:] {
		if later.workflow == h.runs[i].workflow && later.trigger == h.runs[i].trigger {
			newest, found = later, true
		}
	}
	return newest, found
}

// spelledOut rewrites a history so that gh, which looks only at jobs and statuses, can see what docs/reference/waiting.md adds.
// It names each rule that it has used. What gh does by itself, such as taking the newest of two jobs, is left to gh.
func (h history) spelledOut() (out history, rules []string) {
	out.statuses = h.statuses
	use := func(rule, conclusion string) {
		rules = append(rules, rule)
		out.runs = append(out.runs, drawnRun{workflow: 9, trigger: rule, jobs: map[string]string{rule: conclusion}})
	}
	ranSomething, hasTest := len(h.statuses) > 0, false
	for i, run := range h.runs {
		newest, isReplaced := h.replacementOf(i)
		switch {
		case run.trigger == "schedule" || run.trigger == "issue_comment":
			rules = append(rules, "only runs that the commit caused count")
			continue
		case isReplaced && len(newest.jobs) < len(run.jobs):
			rules = append(rules, "a newer run replaces jobs that it lacks")
			continue
		}
		out.runs = append(out.runs, run)
		if isReplaced {
			continue
		}
		ranSomething = ranSomething || run.conclusion != "skipped"
		hasTest = hasTest || len(run.jobs) > 0
		switch run.conclusion {
		case "startup_failure":
			use("a run that has ended decides for its jobs", "failure")
		case "cancelled":
			use("cancelled is no success", "failure")
		case "action_required":
			use("a run that awaits approval is pending", "")
		case "":
			use("an unfinished run is pending", "")
		}
	}
	if !ranSomething {
		use("success needs a check that was not skipped", "")
	}
	if slices.Contains(h.required, "e2e") || len(h.required) > 0 && !hasTest {
		use("a required check must appear", "")
	}
	if h.hasConflict && !slices.ContainsFunc(h.runs, func(run drawnRun) bool { return run.trigger == "pull_request" }) {
		use("a conflict keeps workflows from starting", "failure")
	}
	return out, rules
}

// peers is a fake GitHub on which each change takes a second, with the real gh.
type peers struct {
	*testing.T
	github *fakegithub.Server
	gh     launch.Binary
	lastID int64
}

// play makes a history that of a new pull request, and returns its number.
func (p *peers) play(h history) int64 {
	repository := p.github.Repository("acme/api")
	p.lastID++
	number, commit := p.lastID, fmt.Sprintf("%040x", p.lastID)
	repository.SetPullRequest(number, "opened", commit)
	repository.SetConflict(number, h.hasConflict)
	repository.RequireChecks(h.required, nil)
	for _, run := range h.runs {
		p.lastID++
		suite := p.lastID
		repository.SetRun(fakegithub.Run{ID: suite, Workflow: run.workflow, Name: fmt.Sprint("workflow ", run.workflow), Trigger: run.trigger, Commit: commit, Conclusion: run.conclusion})
		for name, conclusion := range run.jobs {
			p.lastID++
			repository.SetCheckRun(fakegithub.CheckRun{ID: p.lastID, Suite: suite, Name: name, Commit: commit, Conclusion: conclusion})
		}
	}
	for _, state := range h.statuses {
		repository.SetStatus(commit, "deploy", state)
	}
	return number
}

func (p *peers) verdictOfGh(number int64) wait.Outcome {
	gh, err := p.gh.Start("pr", "checks", fmt.Sprint(number), "--repo", "acme/api")
	want.NoError(p, err)
	switch code, problem := gh.Wait(), gh.Stderr.String(); {
	case code == 8, strings.Contains(problem, "no checks reported"):
		return wait.Pending
	case problem != "":
		p.Fatalf("gh: exit %d: %s", code, problem)
	case code != 0:
		return wait.Failed
	}
	return wait.Passed
}

// verdictOfWait fails fast, since gh too reports a failure while other checks are unfinished.
func (p *peers) verdictOfWait(number int64) wait.Outcome {
	goal := wait.Goal{Form: wait.ForChecks, Topic: wait.Topic{Repository: "acme/api", PullRequest: number}, FailFast: true}
	asker := &wait.Asker{Connect: func() (*ghapi.Credentials, error) {
		return ghapi.Token(ghapi.Config{APIURL: p.github.URL}, fakegithub.Token)
	}}
	answer, err := asker.Ask(p.Context(), goal, nil)
	want.NoError(p, err)
	state := wait.NewState(goal, true, 0)
	state.AddAnswer(answer)
	return state.Result().Outcome
}

func TestVerdictsDifferFromThoseOfGhOnlyByTheDocumentedRules(t *testing.T) {
	testdb.Need(t, "gh")
	var seconds atomic.Int64
	p := &peers{T: t, github: fakegithub.Start(func() time.Time { return time.Unix(1_800_000_000+seconds.Add(1), 0) })}
	defer p.github.Close()
	target, err := url.Parse(p.github.URL)
	want.NoError(t, err)
	gh, stop, err := launch.GH(t.TempDir(), fakegithub.Token, httputil.NewSingleHostReverseProxy(target))
	defer stop()
	want.NoError(t, err)
	p.gh = gh
	p.play(history{runs: []drawnRun{{trigger: "pull_request"}}}) // so the repository is known to have such workflows

	agreed, differed := map[wait.Outcome]int{}, 0
	for seed := range uint64(*histories) {
		h := drawHistory(rand.New(rand.NewPCG(seed, 1)))
		number := p.play(h)
		ours, theirs := p.verdictOfWait(number), p.verdictOfGh(number)
		spelledOut, rules := h.spelledOut()
		wanted := theirs
		if len(rules) > 0 {
			wanted = p.verdictOfGh(p.play(spelledOut))
		}
		switch {
		case ours != wanted:
			t.Errorf("seed %d: %s, where gh says %s, and %s with the rules %q: %+v", seed, ours, theirs, wanted, rules, h)
		case ours == theirs:
			agreed[ours]++
		default:
			differed++
		}
	}
	t.Logf("agreed on %v, and differed by the rules on %d", agreed, differed)
	want.Equal(t, "kinds of verdict that were agreed on", len(agreed), 3)
	want.Between(t, "differences", differed, 1, *histories/2)
}
