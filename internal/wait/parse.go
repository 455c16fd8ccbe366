package wait

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/hookmend/hookmend/ledger"
)

// GitHub writes these objects alike in a webhook and in an answer of its API, so one parser serves both.

// ParseRun reads a workflow run.
func ParseRun(run gjson.Result, finished bool) Check {
	return Check{
		Kind:       WorkflowRun,
		ID:         run.Get("id").Int(),
		Suite:      run.Get("check_suite_id").Int(),
		Name:       cmp.Or(textAt(run, "name"), textAt(run, "path"), "workflow"),
		Commit:     textAt(run, "head_sha"),
		Attempt:    max(run.Get("run_attempt").Int(), 1),
		Conclusion: conclusionOf(run, finished),
		URL:        textAt(run, "html_url"),
		StartedAt:  timeAt(run, "run_started_at"),
		ChangedAt:  timeAt(run, "updated_at"),
	}
}

// ParseCheckRun reads a check run.
func ParseCheckRun(run gjson.Result, finished bool) Check {
	check := Check{
		Kind:       CheckRun,
		ID:         run.Get("id").Int(),
		Suite:      run.Get("check_suite.id").Int(),
		Name:       textAt(run, "name"),
		Commit:     textAt(run, "head_sha"),
		Conclusion: conclusionOf(run, finished),
		URL:        cmp.Or(textAt(run, "html_url"), textAt(run, "details_url")),
		StartedAt:  timeAt(run, "started_at"),
	}
	check.ChangedAt = check.StartedAt
	if finished {
		check.ChangedAt = max(check.StartedAt, timeAt(run, "completed_at"))
	}
	return check
}

// ParseStatus reads a status of a commit.
func ParseStatus(status gjson.Result, commit string) Check {
	check := Check{
		Kind:      Status,
		ID:        status.Get("id").Int(),
		Name:      textAt(status, "context"),
		Commit:    commit,
		URL:       textAt(status, "target_url"),
		StartedAt: timeAt(status, "created_at"),
		ChangedAt: timeAt(status, "updated_at"),
	}
	state := textAt(status, "state")
	if state != "pending" {
		check.Conclusion = state
	}
	return check
}

// ParsePullRequest reads a pull request's state and its head.
func ParsePullRequest(pull gjson.Result) Facts {
	state := textAt(pull, "state")
	if pull.Get("merged").Bool() || pull.Get("merged_at").Str != "" {
		state = Merged
	}
	at := timeAt(pull, "updated_at")
	return Facts{
		PullRequests: []PullRequest{{State: state, URL: textAt(pull, "html_url"), At: at}},
		Heads:        []Head{{Commit: textAt(pull, "head.sha"), At: at}},
	}
}

// ParseComment reads a comment or a review of the given kind.
func ParseComment(kind string, comment gjson.Result) Comment {
	return Comment{
		Kind:   kind,
		ID:     comment.Get("id").Int(),
		Author: textAt(comment, "user.login"),
		Text:   textAt(comment, "body"),
		State:  strings.ToLower(textAt(comment, "state")), // The API has capitals where a webhook has none.
		Path:   textAt(comment, "path"),
		URL:    textAt(comment, "html_url"),
		At:     cmp.Or(timeAt(comment, "submitted_at"), timeAt(comment, "created_at")),
	}
}

func conclusionOf(run gjson.Result, finished bool) string {
	if !finished {
		return ""
	}
	return cmp.Or(textAt(run, "conclusion"), "unknown")
}

// textAt copies the text, so that facts do not keep a whole payload alive.
func textAt(object gjson.Result, path string) string { return strings.Clone(object.Get(path).Str) }

// timeAt reads a time. A push has seconds since 1970 where everything else has RFC 3339.
func timeAt(object gjson.Result, path string) ledger.Time {
	value := object.Get(path)
	if value.Type == gjson.Number {
		return ledger.Time(value.Int() * 1000)
	}
	return ledger.At(value.Time())
}
