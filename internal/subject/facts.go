package subject

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// Facts is what a payload says about its subject, and about its place among the other events of that subject.
// A fact that the payload lacks is zero.
type Facts struct {
	Subject    Subject `db:"subject"`
	Repository string  `db:"repository"` // known even where there is no subject
	Event      string  `db:"event"`
	Action     string  `db:"action"`

	// Before and After are a push's commits. For a pull request, After is its head, and for a check or a status, its commit.
	// For a comment on an issue or a pull request, After is the comment's id.
	Before string `db:"before_sha"`
	After  string `db:"after_sha"`
	// ChangedAt is a push's repository.pushed_at, or an issue's or pull request's updated_at, in seconds since 1970.
	ChangedAt int64 `db:"changed_at"`
	Attempt   int64 `db:"attempt"` // of a workflow run
	State     State `db:"state"`
	// PullRequest tells a pull request from an issue.
	PullRequest bool  `db:"pull_request"`
	Paths       Paths `db:"paths"` // of a push
	// PayloadRepositoryID is repository.id, or zero. A destination's marks go by it, as a hook's do by the id in its log.
	PayloadRepositoryID int64 `db:"payload_repository_id"`
}

// State is how a pull request stood at an event, or how a push was made.
type State string

// The states.
const (
	Open   State = "open"
	Closed State = "closed"
	Merged State = "merged"
	Forced State = "forced"
)

// Of reads the facts of a JSON payload. event is its X-GitHub-Event. A payload of an odd shape has no subject.
func Of(event string, payload []byte) Facts { return Read(payload).Facts(event) }

// Facts is Of for a payload that has been read.
func (top Payload) Facts(event string) Facts {
	repository := top.repository.Get("full_name").Str
	facts := Facts{Event: event, Action: shortText(top.action), PayloadRepositoryID: top.repository.Get("id").Int()}
	if repositoryShape.FindString(repository) == repository {
		facts.Repository = strings.Clone(repository)
	}
	thing := ""
	switch event {
	case "push":
		thing = "@" + top.ref.Str
		facts.Before = shortText(top.before)
		facts.After = shortText(top.after)
		facts.ChangedAt = seconds(top.repository.Get("pushed_at"))
		facts.Paths = pathsOf(top.commits)
		if top.forced.Bool() {
			facts.State = Forced
		}
	case "create", "delete":
		thing = createdRef(top.refType.Str, top.ref.Str)
	case "pull_request", "pull_request_review", "pull_request_review_comment", "pull_request_review_thread":
		pullRequest := readPullRequest(top.pullRequest)
		thing = "#" + id(pullRequest.number)
		facts.PullRequest = true
		facts.After = shortText(pullRequest.head.Get("sha"))
		facts.ChangedAt = seconds(pullRequest.updatedAt)
		facts.State = stateOf(pullRequest)
	case "issues", "issue_comment":
		thing = "#" + id(top.issue.Get("number"))
		facts.PullRequest = top.issue.Get("pull_request").IsObject()
		facts.After = commentID(top.comment)
		facts.ChangedAt = seconds(top.issue.Get("updated_at"))
	case "workflow_run":
		thing = "/runs/" + id(top.workflowRun.Get("id"))
		facts.Attempt = attempt(top.workflowRun.Get("run_attempt"))
		facts.After = shortText(top.workflowRun.Get("head_sha"))
	case "workflow_job":
		thing = "/jobs/" + id(top.workflowJob.Get("id"))
	case "check_run":
		thing = "/checks/" + id(top.checkRun.Get("id"))
		facts.After = shortText(top.checkRun.Get("head_sha"))
	case "status":
		facts.After = shortText(top.sha)
	case "release":
		thing = "/releases/" + id(top.release.Get("id"))
	}
	facts.Subject = Join(facts.Repository, thing)
	return facts
}

// Payload is the keys at the top of a payload that matter here.
type Payload struct {
	action, repository, sender, ref, refType, before, after, sha, commits, forced gjson.Result
	pullRequest, issue, comment, workflowRun, workflowJob, checkRun, release      gjson.Result
}

// Read goes through a payload once, since it can be 25 MB.
func Read(payload []byte) Payload {
	var top Payload
	byKey := map[string]*gjson.Result{
		"action": &top.action, "repository": &top.repository, "ref": &top.ref, "ref_type": &top.refType,
		"before": &top.before, "after": &top.after, "sha": &top.sha, "pull_request": &top.pullRequest, "issue": &top.issue,
		"workflow_run": &top.workflowRun, "workflow_job": &top.workflowJob, "check_run": &top.checkRun, "release": &top.release,
		"comment": &top.comment, "commits": &top.commits, "forced": &top.forced, "sender": &top.sender,
	}
	readMembers(gjson.ParseBytes(payload), byKey)
	return top
}

// Names returns the action, the repository and the sender as the payload spells them, however odd that is.
// They share the payload's memory.
func (top Payload) Names() (action, repository, sender string) {
	return top.action.Str, top.repository.Get("full_name").Str, top.sender.Get("login").Str
}

// pullRequestFields is the keys of a pull request that matter here. The object is most of its payload, so it too is read once.
type pullRequestFields struct {
	number, head, updatedAt, state, merged, mergedAt gjson.Result
}

func readPullRequest(object gjson.Result) (found pullRequestFields) {
	readMembers(object, map[string]*gjson.Result{
		"number": &found.number, "head": &found.head, "updated_at": &found.updatedAt,
		"state": &found.state, "merged": &found.merged, "merged_at": &found.mergedAt,
	})
	return found
}

func readMembers(object gjson.Result, byKey map[string]*gjson.Result) {
	for key, value := range object.ForEach {
		if field := byKey[key.Str]; field != nil {
			*field = value
		}
	}
}

func createdRef(kind, name string) string {
	switch {
	case name == "":
		return ""
	case kind == "branch":
		return branchPrefix + name
	case kind == "tag":
		return tagPrefix + name
	}
	return ""
}

func stateOf(pullRequest pullRequestFields) State {
	if pullRequest.merged.Type == gjson.True || pullRequest.mergedAt.Str != "" {
		return Merged
	}
	if state := State(pullRequest.state.Str); state == Open || state == Closed {
		return state
	}
	return ""
}

// id returns a number's own digits, since ids are too large for a float.
func id(value gjson.Result) string {
	if value.Type != gjson.Number {
		return ""
	}
	return value.Raw
}

func commentID(comment gjson.Result) string {
	return shortText(gjson.Result{Str: id(comment.Get("id"))})
}

// attempt is zero unless the value is a count, so that an odd one proves no order.
func attempt(value gjson.Result) int64 {
	count, err := strconv.ParseInt(id(value), 10, 64)
	if err != nil {
		return 0
	}
	return max(count, 0)
}

// seconds reads a time. A push has seconds since 1970 where other events have RFC 3339.
func seconds(value gjson.Result) int64 {
	if value.Type == gjson.Number {
		return max(value.Int(), 0)
	}
	at, err := time.Parse(time.RFC3339, value.Str)
	if err != nil {
		return 0
	}
	return max(at.Unix(), 0)
}

// shortText returns a word such as an action or a commit's id. It copies it, so that the facts do not keep the payload alive.
func shortText(value gjson.Result) string {
	if !wordShape.MatchString(value.Str) {
		return ""
	}
	return strings.Clone(value.Str)
}

var wordShape = regexp.MustCompile(`^[\w.-]{1,100}$`)
