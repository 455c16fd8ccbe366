package wait

import (
	"cmp"
	"slices"
	"strings"
)

// run is the latest attempt of the goal's run, or the zero Check.
func (s *State) run() Check {
	var latest Check
	for _, check := range s.facts.Checks {
		if check.Kind == WorkflowRun && check.ID == s.goal.Run && compareVersions(check, latest) > 0 {
			latest = check
		}
	}
	return latest
}

// judgeRun goes by the run alone. Its jobs are listed only to show which of them failed.
func (s *State) judgeRun(result Result) Result {
	run := s.run()
	if !s.hasCredential && s.prunedAttempt > run.Attempt {
		return result.heldBack(Pruned) // An earlier attempt's event can arrive late, and so outlive those of the latest.
	}
	if run.ID == 0 {
		return result.heldBack(NoChecks)
	}
	result.Outcome = run.Outcome()
	result.Conclusion = run.Conclusion
	result.URL = run.URL
	result.Commit = run.Commit
	result.Checks = slices.DeleteFunc(s.checksOf(run.Commit), func(c Check) bool {
		isJob := c.Kind == CheckRun && c.Suite == run.Suite
		return !isJob && c.key() != run.key()
	})
	if result.Outcome == Passed && s.hasCredential && !s.hasAnswer {
		return result.heldBack(Unconfirmed) // The events of a later attempt may have been lost.
	}
	return result
}

func (s *State) judgeChecks(result Result) Result {
	result.Commit = s.Topic().Commit
	if result.Commit == "" || s.headHasMoved {
		return result.heldBack(NoHead)
	}
	result.Checks = s.checksOf(result.Commit)
	result.Missing = missingFrom(result.Checks, s.goal.Require)
	anyFailed := slices.ContainsFunc(result.Checks, func(c Check) bool { return c.Outcome() == Failed })
	anyUnfinished := slices.ContainsFunc(result.Checks, func(c Check) bool { return c.Outcome() == Pending })
	switch {
	case anyFailed && (s.goal.FailFast || !anyUnfinished):
		result.Outcome = Failed
		result.Conclusion = "failure"
		return result
	case len(result.Checks) == 0 && !s.prunedCommits[result.Commit]:
		return result.heldBack(NoChecks)
	case anyUnfinished || len(result.Missing) > 0:
		return result
	}
	if doubt := s.doubtAbout(result); doubt != "" {
		return result.heldBack(doubt)
	}
	result.Outcome = Passed
	result.Conclusion = "success"
	return result
}

// doubtAbout says why checks that have all passed may not be the whole truth. It is empty if there is no such reason.
func (s *State) doubtAbout(result Result) Reason {
	if !s.hasCredential {
		hasWorkflowRun := slices.ContainsFunc(result.Checks, func(c Check) bool { return c.Kind == WorkflowRun })
		switch {
		case s.prunedCommits[result.Commit]:
			return Pruned
		case !hasWorkflowRun && len(s.goal.Require) == 0:
			return NoWorkflowRun
		}
		return ""
	}
	if len(result.Checks) == 0 {
		return NoChecks
	}
	// When an App restarts a check run under its old id, no event is sent and its times may stay as they were.
	githubDisagrees := slices.ContainsFunc(s.answer.Checks, func(answered Check) bool {
		isSame := func(c Check) bool { return c.Kind == CheckRun && c.ID == answered.ID }
		return answered.Kind == CheckRun && answered.Outcome() != Passed && slices.ContainsFunc(result.Checks, isSame)
	})
	if !s.hasAnswer || githubDisagrees {
		return Unconfirmed
	}
	return ""
}

// checksOf returns a commit's checks in the order of a Result.
func (s *State) checksOf(commit string) []Check {
	var checks []Check
	runsBySuite := map[int64]Check{}
	for _, check := range s.facts.Checks {
		if check.Commit != commit {
			continue
		}
		checks = append(checks, check)
		if check.Kind == WorkflowRun {
			runsBySuite[check.Suite] = check
		}
	}
	for i, check := range checks {
		if isBeingRunAgain(check, runsBySuite[check.Suite]) {
			checks[i].Conclusion = ""
		}
	}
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

// isBeingRunAgain reports whether a job's failure is from before the attempt of its run that is now under way.
func isBeingRunAgain(job, run Check) bool {
	runIsRepeating := run.Attempt > 1 && run.Outcome() == Pending
	return runIsRepeating && job.Kind == CheckRun && job.Outcome() == Failed && job.ChangedAt <= run.StartedAt
}

// missingFrom returns the required names that no check has. A job also answers to "WORKFLOW / JOB", as GitHub's pages show it.
func missingFrom(checks []Check, required []string) []string {
	workflows := map[int64]string{}
	for _, check := range checks {
		if check.Kind == WorkflowRun {
			workflows[check.Suite] = check.Name
		}
	}
	var missing []string
	for _, name := range required {
		found := slices.ContainsFunc(checks, func(c Check) bool {
			return strings.EqualFold(c.Name, name) || strings.EqualFold(workflows[c.Suite]+" / "+c.Name, name)
		})
		if !found {
			missing = append(missing, name)
		}
	}
	return missing
}
