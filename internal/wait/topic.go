package wait

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/hookmend/hookmend/ledger"
)

// Topic is the things in one repository whose events are wanted. A zero field names nothing.
type Topic struct {
	Repository   string
	Run          int64
	Commit       string // its checks
	Branch       string // its head
	PullRequest  int64  // its head and its state
	Conversation int64  // the comments and reviews of this issue or pull request
}

// The kinds of event that tell of a commit's checks, and of a conversation.
var (
	CheckEvents   = []string{WorkflowRun, CheckRun, Status}
	CommentEvents = []string{IssueComment, ReviewComment, Review}
)

// Events returns the kinds of event that can tell of the topic.
func (t Topic) Events() []string {
	var kinds []string
	if t.Commit != "" {
		kinds = append(kinds, CheckEvents...)
	} else if t.Run != 0 {
		kinds = append(kinds, WorkflowRun)
	}
	if t.Branch != "" {
		kinds = append(kinds, Push)
	}
	if t.PullRequest != 0 {
		kinds = append(kinds, PullRequestEvent)
	}
	if t.Conversation != 0 {
		kinds = append(kinds, CommentEvents...)
	}
	return kinds
}

// Event is a received event of the topic's repository.
type Event struct {
	Name       string
	Payload    []byte
	Cursor     int64
	ReceivedAt ledger.Time
}

// FactsOf returns what an event says about the topic, which may be nothing.
// It goes by the event's action, because the status in a payload can disagree with that.
func (t Topic) FactsOf(e Event) Facts {
	if !slices.Contains(t.Events(), e.Name) {
		return Facts{}
	}
	payload := gjson.ParseBytes(e.Payload)
	switch e.Name {
	case WorkflowRun, CheckRun, Status:
		return t.checkIn(e.Name, payload)
	case Push:
		return t.pushIn(payload)
	case PullRequestEvent:
		return t.pullRequestIn(payload)
	}
	return t.commentIn(e, payload)
}

func (t Topic) checkIn(event string, payload gjson.Result) Facts {
	action := payload.Get("action").Str
	var check Check
	switch {
	case event == WorkflowRun:
		check = ParseRun(payload.Get("workflow_run"), action == "completed")
	case event == Status:
		check = ParseStatus(payload, textAt(payload, "sha"))
	case action == "created" || action == "completed":
		check = ParseCheckRun(payload.Get("check_run"), action == "completed")
	}
	isOfCommit := t.Commit != "" && check.Commit == t.Commit
	isTheRun := t.Run != 0 && check.Kind == WorkflowRun && check.ID == t.Run
	if !isOfCommit && !isTheRun {
		return Facts{}
	}
	return Facts{Checks: []Check{check}}
}

func (t Topic) pushIn(payload gjson.Result) Facts {
	if payload.Get("ref").Str != "refs/heads/"+t.Branch {
		return Facts{}
	}
	head := Head{Commit: textAt(payload, "after"), Before: textAt(payload, "before"), At: timeAt(payload, "repository.pushed_at")}
	if strings.Trim(head.Commit, "0") == "" {
		head.Commit = ""
	}
	return Facts{Heads: []Head{head}}
}

func (t Topic) pullRequestIn(payload gjson.Result) Facts {
	pull := payload.Get("pull_request")
	if pull.Get("number").Int() != t.PullRequest {
		return Facts{}
	}
	facts := ParsePullRequest(pull)
	facts.Heads[0].Before = textAt(payload, "before")
	return facts
}

func (t Topic) commentIn(e Event, payload gjson.Result) Facts {
	numberPath := "pull_request.number"
	if e.Name == IssueComment {
		numberPath = "issue.number"
	}
	if payload.Get(numberPath).Int() != t.Conversation {
		return Facts{}
	}
	var comment Comment
	switch action := payload.Get("action").Str; {
	case e.Name != Review && action == "created":
		comment = ParseComment(e.Name, payload.Get("comment"))
	case e.Name == Review && action == "submitted":
		comment = ParseComment(Review, payload.Get("review"))
	case e.Name == Review && action == "dismissed":
		comment = ParseComment(Review, payload.Get("review"))
		comment.State = Dismissed
	default:
		return Facts{}
	}
	comment.Cursor = e.Cursor
	comment.ReceivedAt = e.ReceivedAt
	return Facts{Comments: []Comment{comment}}
}
