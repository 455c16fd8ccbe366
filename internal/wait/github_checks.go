package wait

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// This file asks GitHub all that the verdict on a commit's checks rests on.

const noCheckRunsWarning = "the credential cannot read check runs, as no fine-grained token can, so this goes by workflow runs and statuses, and sees no other App's checks"

func (a *Asker) checksOfHead(ctx context.Context, goal Goal, knownRuns []Check) (answer Answer, err error) {
	var pull gjson.Result
	switch {
	case goal.PullRequest != 0:
		pull, err = a.object(ctx, pullRequestRoute(goal.PullRequest))
		answer.Reports = parsePullRequest(pull)
	case goal.Branch != "":
		var ref gjson.Result
		branch := strings.ReplaceAll(url.PathEscape(goal.Branch), "%2F", "/")
		ref, err = a.object(ctx, route{path: "git/ref/heads/" + branch, permission: "Contents", field: "object.sha"})
		answer.Heads = []Head{{Commit: ref.Get("object.sha").Str}}
	default:
		answer.Heads = []Head{{Commit: goal.Commit}}
	}
	if err != nil {
		return answer, err
	}
	commit := answer.Heads[0].Commit
	if err := a.addChecks(ctx, &answer, commit, knownRuns); err != nil {
		return answer, err
	}
	if !pull.Exists() {
		pull, err = a.pullRequestAt(ctx, commit, answer.Checks)
	}
	if isOutOfReach(err) {
		answer.Warnings = append(answer.Warnings, "the credential cannot read Pull requests, so neither a conflict nor the required checks are known: name those with --require")
	} else if err != nil {
		return answer, err
	}
	if pull.Get("state").Str == Open {
		if err := a.addPullRequest(ctx, &answer, pull); err != nil {
			return answer, err
		}
	}
	if needsNames := len(goal.Require)+len(goal.Ignore)+len(answer.Required) > 0; needsNames && slices.Contains(answer.Warnings, noCheckRunsWarning) {
		return answer, a.addJobs(ctx, &answer)
	}
	return answer, nil
}

func (a *Asker) listChecks(ctx context.Context, answer *Answer, at route, parse func(gjson.Result) Check) error {
	items, err := a.list(ctx, at)
	for _, item := range items {
		check := parse(item)
		if check.ID == 0 || check.Commit == "" {
			return a.fail(at, errShape)
		}
		answer.Checks = append(answer.Checks, check)
	}
	return err
}

func (a *Asker) addChecks(ctx context.Context, answer *Answer, commit string, knownRuns []Check) error {
	checkRuns := route{path: "commits/" + commit + "/check-runs", permission: "Checks", field: "check_runs", isOptional: true}
	err := a.listChecks(ctx, answer, checkRuns, func(run gjson.Result) Check { return parseCheckRun(run, isCompleted(run)) })
	if statusOf(err) == http.StatusForbidden {
		answer.Warnings = append(answer.Warnings, noCheckRunsWarning)
	} else if err != nil {
		return err
	}
	statuses := route{path: "commits/" + commit + "/status", permission: "Commit statuses", field: "statuses"}
	if err := a.listChecks(ctx, answer, statuses, func(status gjson.Result) Check { return parseStatus(status, commit) }); err != nil {
		return err
	}
	// The runs come last. One that starts a job between these calls is then still seen as unfinished, or as failed.
	runs := route{path: "actions/runs", query: url.Values{"head_sha": {commit}}, permission: "Actions", field: "workflow_runs"}
	if err := a.listChecks(ctx, answer, runs, func(run gjson.Result) Check { return parseRun(run, isCompleted(run)) }); err != nil {
		return err
	}
	// That list can be out of date, so only a 404 shows that a run is gone.
	for _, known := range knownRuns {
		if known.Commit != commit || slices.ContainsFunc(answer.Checks, func(c Check) bool { return c.key() == known.key() }) {
			continue
		}
		switch run, err := a.run(ctx, known.ID); {
		case statusOf(err) == http.StatusNotFound:
			answer.DeletedRuns = append(answer.DeletedRuns, known)
		case err != nil:
			return err
		default:
			answer.Checks = append(answer.Checks, run)
		}
	}
	return nil
}

// addJobs stands in for the check runs of Actions, which have the ids of the jobs.
func (a *Asker) addJobs(ctx context.Context, answer *Answer) error {
	for _, run := range runsAmong(answer.Checks) {
		jobs := route{path: fmt.Sprintf("actions/runs/%d/jobs", run.ID), permission: "Actions", field: "jobs"}
		err := a.listChecks(ctx, answer, jobs, func(job gjson.Result) Check {
			check := parseCheckRun(job, isCompleted(job))
			check.Suite = run.Suite
			return check
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// pullRequestAt returns the open pull request whose head is a commit, if there is one.
func (a *Asker) pullRequestAt(ctx context.Context, commit string, checks []Check) (gjson.Result, error) {
	lists := []route{{path: "commits/" + commit + "/pulls", permission: "Pull requests", isOptional: true}}
	// That route may not know a fork's commit, but a run tells whose branch it is on.
	if i := slices.IndexFunc(checks, func(c Check) bool { return c.Trigger == PullRequestEvent || c.Trigger == pullRequestTarget }); i >= 0 {
		lists = append(lists, route{path: "pulls", query: url.Values{"head": {checks[i].Branch}}, permission: "Pull requests", isOptional: true})
	}
	for _, at := range lists {
		pulls, err := a.list(ctx, at)
		if err != nil {
			return gjson.Result{}, err
		}
		for _, pull := range pulls {
			if pull.Get("state").Str == Open && pull.Get("head.sha").Str == commit {
				return a.object(ctx, pullRequestRoute(pull.Get("number").Int())) // only this says whether it has a conflict
			}
		}
	}
	return gjson.Result{}, nil
}

func (a *Asker) addPullRequest(ctx context.Context, answer *Answer, pull gjson.Result) error {
	switch pull.Get("mergeable").Type {
	case gjson.True:
		answer.Mergeability = Mergeable
	case gjson.False:
		answer.Mergeability = Conflicting
		runs := route{path: "actions/runs", query: url.Values{"event": {PullRequestEvent}, "per_page": {"1"}}, permission: "Actions", field: "total_count", readOnce: true}
		found, err := a.object(ctx, runs)
		if err != nil {
			return err
		}
		answer.RunsOnPullRequests = found.Get("total_count").Int() > 0
	default:
		answer.Mergeability = BeingComputed
	}
	return a.addRequired(ctx, answer, pull.Get("base.ref").Str)
}

// addRequired reads both places in which a branch can require checks.
func (a *Asker) addRequired(ctx context.Context, answer *Answer, base string) error {
	path := "branches/" + url.PathEscape(base)
	rules, rulesErr := a.list(ctx, route{path: "rules/" + path, permission: "Metadata", isOptional: true, readOnce: true})
	branch, protectionErr := a.object(ctx, route{path: path, permission: "Contents", field: "name", isOptional: true, readOnce: true})
	var names []gjson.Result
	if required := branch.Get("protection.required_status_checks"); required.Get("enforcement_level").Str != "off" {
		names = required.Get("contexts").Array()
	}
	for _, rule := range rules {
		names = append(names, rule.Get("parameters.required_status_checks.#.context").Array()...)
	}
	for _, name := range names {
		answer.Required = append(answer.Required, name.Str)
	}
	for _, source := range []struct {
		name string
		err  error
	}{{name: "rules", err: rulesErr}, {name: "protection", err: protectionErr}} {
		if isOutOfReach(source.err) {
			answer.Warnings = append(answer.Warnings, fmt.Sprintf(
				"the %s of branch %s cannot be read (%d), so some required checks may not be known: name those with --require", source.name, base, statusOf(source.err)))
		} else if source.err != nil {
			return source.err
		}
	}
	return nil
}
