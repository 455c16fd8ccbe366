package wait

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/hookmend/hookmend/ledger"
)

// This file has the verdict on a commit's checks. docs/reference/waiting.md gives its rules in the same order.

// Conflict is the conclusion of checks that a merge conflict has kept from starting.
const Conflict = "conflict"

// pullRequestTarget is the one trigger of a pull request that a conflict does not stop.
const pullRequestTarget = "pull_request_target"

// causedByCommit has the triggers of the runs that count. An inbox of an earlier release tells of no trigger.
var causedByCommit = []string{Push, PullRequestEvent, pullRequestTarget, "merge_group", ""}

// alsoMeetRequirements has the other triggers whose checks GitHub takes for those that a branch requires.
var alsoMeetRequirements = []string{"pull_request_review", "deployment", "deployment_status", "dynamic"}

// jobStartsLateBy is how long after the end of its run a job may seem to start, without being of a later attempt.
const jobStartsLateBy = 5 * time.Second

func (c Check) isJobOf(run Check) bool {
	return c.Kind == CheckRun && run.Kind == WorkflowRun && c.Suite == run.Suite
}

func keeping(checks []Check, keep func(Check) bool) []Check {
	return slices.DeleteFunc(slices.Clone(checks), func(c Check) bool { return !keep(c) })
}

func hasOutcome(checks []Check, outcome Outcome) bool {
	return slices.ContainsFunc(checks, func(c Check) bool { return c.Outcome() == outcome })
}

// runsBySuite finds the run that a check is, or is a job of.
type runsBySuite map[int64]Check

func runsAmong(checks []Check) runsBySuite {
	runs := runsBySuite{}
	for _, check := range checks {
		if check.Kind == WorkflowRun {
			runs[check.Suite] = check
		}
	}
	return runs
}

// of returns the zero Check for a status, or for another App's check.
func (runs runsBySuite) of(c Check) Check {
	switch c.Kind {
	case WorkflowRun:
		return c
	case CheckRun:
		return runs[c.Suite]
	}
	return Check{}
}

// isNamed reports whether a check has one of some names. A job also answers to "WORKFLOW / JOB", as GitHub's pages show it.
func (runs runsBySuite) isNamed(c Check, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		return strings.EqualFold(c.Name, name) || c.Kind == CheckRun && strings.EqualFold(runs.of(c).Name+" / "+c.Name, name)
	})
}

// isOrIsPartOf is isNamed, but the name of a workflow takes in its jobs.
func (runs runsBySuite) isOrIsPartOf(c Check, names []string) bool {
	return runs.isNamed(c, names...) || c.Kind == CheckRun && runs.of(c).ID != 0 && runs.isNamed(runs.of(c), names...)
}

// hasContext is isNamed for what a branch requires. There, only the name of a check run or a status will do.
func hasContext(c Check, names ...string) bool {
	return c.Kind != WorkflowRun && slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(c.Name, name) })
}

func missingFrom(checks []Check, required []string, has func(Check, ...string) bool) []string {
	return slices.DeleteFunc(slices.Clone(required), func(name string) bool {
		return slices.ContainsFunc(checks, func(c Check) bool { return has(c, name) })
	})
}

// isReplaced reports whether a run's workflow has started again for the same trigger and branch. Running it again makes a run the newest.
func (runs runsBySuite) isReplaced(run Check) bool {
	for _, other := range runs {
		isAlike := run.Workflow != 0 && other.Workflow == run.Workflow && other.Trigger == run.Trigger && other.Branch == run.Branch
		if isAlike && cmp.Or(cmp.Compare(other.StartedAt, run.StartedAt), cmp.Compare(other.ID, run.ID)) > 0 {
			return true
		}
	}
	return false
}

// checksOf returns a commit's checks, with each job as its run says that it stands.
func (s *State) checksOf(commit string) []Check {
	checks := keeping(s.reports.Checks, func(c Check) bool { return c.Commit == commit && (c.Kind == Status || !s.deletedSuites[c.Suite]) })
	runs := runsAmong(checks)
	ignoredFailures := keeping(checks, func(c Check) bool { return c.Outcome() == Failed && runs.isNamed(c, s.goal.Ignore...) })
	for i, job := range checks {
		run := runs.of(job)
		if !job.isJobOf(run) {
			continue
		}
		isBeingRunAgain := run.Attempt > 1 && run.Outcome() == Pending && job.Outcome() == Failed && job.ChangedAt <= run.StartedAt
		mayBeOfLaterAttempt := !s.hasAnswer && job.StartedAt.Sub(run.ChangedAt) > jobStartsLateBy
		failedWithIgnored := slices.ContainsFunc(ignoredFailures, func(c Check) bool { return c.isJobOf(run) })
		if isBeingRunAgain || job.Outcome() == Pending && !mayBeOfLaterAttempt && !failedWithIgnored {
			checks[i].Conclusion = run.Conclusion
		}
	}
	return checks
}

// countedChecks is those of a commit's checks that its verdict rests on.
type countedChecks struct {
	checks  []Check
	runs    runsBySuite
	missing []string
	// hasUncounted is set if the commit has checks that do not count.
	hasUncounted bool
}

func (s *State) countChecks(commit string) countedChecks {
	all := s.checksOf(commit)
	runs := runsAmong(all)
	current := keeping(all, func(c Check) bool { return !runs.isReplaced(runs.of(c)) })
	isCaused := func(c Check) bool { return slices.Contains(causedByCommit, runs.of(c).Trigger) }
	byBranch := s.requiredByBranch()
	// A name is looked for under other triggers only if it has to be, since a nightly run often has the same jobs.
	caused := keeping(current, isCaused)
	named, requiredElsewhere := missingFrom(caused, s.goal.Require, runs.isNamed), missingFrom(caused, byBranch, hasContext)
	counted := keeping(current, func(c Check) bool {
		meetsRequirement := slices.Contains(alsoMeetRequirements, runs.of(c).Trigger) && hasContext(c, requiredElsewhere...)
		return isCaused(c) || meetsRequirement || runs.isOrIsPartOf(c, named)
	})

	ignored := keeping(counted, func(c Check) bool { return runs.isOrIsPartOf(c, s.goal.Ignore) })
	missing := slices.Concat(missingFrom(counted, s.goal.Require, runs.isNamed), missingFrom(counted, byBranch, hasContext))
	return countedChecks{
		runs: runs, missing: slices.Compact(slices.Sorted(slices.Values(missing))), hasUncounted: len(counted) < len(current),
		checks: inOrderOfResult(keeping(counted, func(c Check) bool {
			// A run that waits for an ignored job, or has failed with one, leaves the verdict to its other jobs.
			isDecidedByIgnored := c.Outcome() != Passed && slices.ContainsFunc(ignored, func(job Check) bool { return job.isJobOf(c) && job.Outcome() == c.Outcome() })
			return !slices.Contains(ignored, c) && !isDecidedByIgnored
		})),
	}
}

func (s *State) requiredByBranch() []string {
	return slices.DeleteFunc(slices.Clone(s.answer.Required), func(name string) bool { return hasContext(Check{Name: name}, s.goal.Ignore...) })
}

// hasTrigger also looks at the runs that do not count.
func (c countedChecks) hasTrigger(trigger string) bool {
	for _, run := range c.runs {
		if run.Trigger == trigger {
			return true
		}
	}
	return false
}

// hasOnlyTargetRuns reports whether each check, if there is any, is of pull_request_target, as a labeler's is.
func (c countedChecks) hasOnlyTargetRuns() bool {
	return !slices.ContainsFunc(c.checks, func(check Check) bool { return c.runs.of(check).Trigger != pullRequestTarget })
}

func (s *State) judgeChecks(result Result) Result {
	result.Commit = s.Topic().Commit
	if result.Commit == "" || s.headHasMoved {
		return result.heldBack(NoHead)
	}
	counted := s.countChecks(result.Commit)
	result.Checks, result.Missing = counted.checks, counted.missing
	isUnfinished := hasOutcome(result.Checks, Pending)
	doubt := s.doubtInLedger(result.Checks)
	switch {
	case doubt != "":
		return result.heldBack(doubt)
	case hasOutcome(result.Checks, Failed) && (s.goal.FailFast || !isUnfinished):
		return result.endedAs(Failed, "failure")
	case s.answer.Mergeability == Conflicting && !counted.hasTrigger(PullRequestEvent) && (s.answer.RunsOnPullRequests || counted.hasOnlyTargetRuns()):
		return result.endedAs(Failed, Conflict)
	case slices.ContainsFunc(result.Checks, func(c Check) bool { return c.AwaitsApproval }):
		return result.heldBack(AwaitsApproval)
	case isUnfinished, len(result.Missing) > 0 && len(result.Checks) > 0:
		return result
	}
	if doubt := s.doubtAboutSuccess(result, counted); doubt != "" {
		return result.heldBack(doubt)
	}
	return result.endedAs(Passed, "success")
}

// doubtInLedger says why received events alone may give the wrong verdict. It is empty if there is no such reason.
func (s *State) doubtInLedger(checks []Check) Reason {
	if s.hasCredential {
		return ""
	}
	if s.isOwedEventsOf(checks) {
		return EventsOwed
	}
	for _, run := range s.reports.BranchRuns {
		tellsOfIt := func(push Head) bool {
			return push.Commit == run.Commit || push.Before == run.Commit || push.At > run.At
		}
		if !slices.ContainsFunc(s.reports.Heads, tellsOfIt) {
			return UntoldPush
		}
	}
	return ""
}

// isOwedEventsOf leaves out a gap from well before these checks began, which would otherwise hold up every later commit.
func (s *State) isOwedEventsOf(checks []Check) bool {
	var began ledger.Time
	for _, check := range checks {
		began = ledger.Earliest(began, check.StartedAt)
	}
	return s.owedAt > 0 && began.Sub(s.owedAt) < 24*time.Hour
}

// doubtAboutSuccess says why checks of which none has failed or is unfinished do not pass. It is empty if they do.
func (s *State) doubtAboutSuccess(result Result, counted countedChecks) Reason {
	switch {
	case !s.hasCredential && s.prunedCommits[result.Commit]:
		return Pruned
	case len(result.Checks) == 0 && !counted.hasUncounted:
		return NoChecks
	case !slices.ContainsFunc(result.Checks, func(c Check) bool { return c.Conclusion != "skipped" }):
		return AllSkipped
	case !s.hasCredential:
		hasRun := slices.ContainsFunc(result.Checks, func(c Check) bool { return counted.runs.of(c).ID != 0 })
		if len(s.goal.Require) == 0 && (!hasRun || counted.hasOnlyTargetRuns()) {
			return NoWorkflowRun
		}
		return ""
	}
	// When an App restarts a check run under its old id, no event is sent and its times may stay as they were.
	githubDisagrees := slices.ContainsFunc(s.answer.Checks, func(answered Check) bool {
		isSame := func(c Check) bool { return c.Kind == CheckRun && c.ID == answered.ID }
		isOfApp := answered.Kind == CheckRun && counted.runs.of(answered).ID == 0
		return isOfApp && answered.Outcome() != Passed && slices.ContainsFunc(result.Checks, isSame)
	})
	mayHaveConflict := s.answer.Mergeability == BeingComputed && !counted.hasTrigger(PullRequestEvent)
	if !s.hasAnswer || githubDisagrees || mayHaveConflict {
		return Unconfirmed
	}
	return ""
}

// inOrderOfResult sorts checks with failures first, and then those that are unfinished.
func inOrderOfResult(checks []Check) []Check {
	order := []Outcome{Failed, Pending, Passed}
	slices.SortFunc(checks, func(a, b Check) int {
		return cmp.Or(
			slices.Index(order, a.Outcome())-slices.Index(order, b.Outcome()),
			cmp.Compare(a.Name, b.Name),
			cmp.Compare(a.Kind, b.Kind),
			cmp.Compare(a.ID, b.ID),
		)
	})
	return checks
}
