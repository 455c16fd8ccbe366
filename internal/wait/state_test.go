package wait_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/internal/wait"
	"github.com/hookmend/hookmend/ledger"
)

func stamp(second int) string { return time.Unix(int64(1000+second), 0).UTC().Format(time.RFC3339) }

func event(name, format string, args ...any) wait.Event {
	return wait.Event{Name: name, Payload: fmt.Appendf(nil, format, args...)}
}

// run is an event of the workflow CI, whose id and suite are both 1, at the commit "a". It is finished if it has a conclusion.
func run(attempt, second int, conclusion string) wait.Event {
	action := "completed"
	if conclusion == "" {
		action = "in_progress"
	}
	return event(wait.WorkflowRun, `{"action":%q,"workflow_run":{"id":1,"check_suite_id":1,"name":"CI","head_sha":"a",
		"run_attempt":%d,"conclusion":%q,"run_started_at":%[4]q,"updated_at":%[4]q}}`, action, attempt, conclusion, stamp(second))
}

func job(suite, id int, name string, second int, conclusion string) wait.Event {
	action := "completed"
	if conclusion == "" {
		action = "created"
	}
	return event(wait.CheckRun, `{"action":%q,"check_run":{"id":%d,"check_suite":{"id":%d},"name":%q,"head_sha":"a",
		"conclusion":%q,"started_at":%[6]q,"completed_at":%[6]q}}`, action, id, suite, name, conclusion, stamp(second))
}

func status(id int, context, state string) wait.Event {
	return event(wait.Status, `{"id":%d,"sha":"a","context":%q,"state":%q}`, id, context, state)
}

func push(before, after string, second int) wait.Event {
	return event(wait.Push, `{"ref":"refs/heads/main","before":%q,"after":%q,"repository":{"pushed_at":%d}}`, before, after, 1000+second)
}

func pull(state, head string, second int) wait.Event {
	merged := state == wait.Merged
	if merged {
		state = wait.Closed
	}
	return event(wait.PullRequestEvent, `{"pull_request":{"number":7,"state":%q,"merged":%t,"head":{"sha":%q},"updated_at":%q}}`,
		state, merged, head, stamp(second))
}

func review(id int, author, state, text string) wait.Event {
	action := "submitted"
	if state == wait.Dismissed {
		action = state
	}
	return event(wait.Review, `{"action":%q,"pull_request":{"number":7},"review":{"id":%d,"user":{"login":%q},"state":%q,"body":%q,"submitted_at":%q}}`,
		action, id, author, state, text, stamp(id))
}

func comment(id int, action, author, text string) wait.Event {
	return event(wait.IssueComment, `{"action":%q,"issue":{"number":7},"comment":{"id":%d,"user":{"login":%q},"body":%q,"created_at":%q}}`,
		action, id, author, text, stamp(id))
}

// pageOf is what an inbox would have on a topic, if it numbered these events from after a cursor.
func pageOf(topic wait.Topic, after int64, events []wait.Event) wait.Page {
	page := wait.Page{Cursor: after}
	for _, e := range events {
		page.Cursor++
		e.Cursor = page.Cursor
		page.Append(topic.ReportsIn(e))
	}
	return page
}

// judge reads the events twice, since the first reading can give the topic its commit.
func judge(goal wait.Goal, events []wait.Event) wait.Result {
	state := wait.NewState(goal, false, 0)
	state.AddPage(pageOf(state.Topic(), 0, events))
	state.AddPage(pageOf(state.Topic(), 0, events))
	return state.Result()
}

func verdict(r wait.Result) string {
	return strings.TrimSpace(fmt.Sprint(r.Outcome, " ", r.Conclusion, r.Reason))
}

var (
	theRun    = wait.Goal{Form: wait.ForRun, Topic: wait.Topic{Run: 1}}
	theCommit = wait.Goal{Form: wait.ForChecks, Topic: wait.Topic{Commit: "a"}}
	theBranch = wait.Goal{Form: wait.ForChecks, Topic: wait.Topic{Branch: "main"}}
	thePull   = wait.Goal{Form: wait.ForChecks, Topic: wait.Topic{PullRequest: 7}}
	theMerge  = wait.Goal{Form: wait.ForMerge, Topic: wait.Topic{PullRequest: 7}}
	failFast  = wait.Goal{Form: wait.ForChecks, Topic: wait.Topic{Commit: "a"}, FailFast: true}
)

func requiring(names ...string) wait.Goal {
	goal := theCommit
	goal.Require = names
	return goal
}

type events = []wait.Event

func TestVerdictsHoldForwardsBackwardsAndRepeated(t *testing.T) {
	green := run(1, 9, "success")
	cases := []struct {
		name   string
		goal   wait.Goal
		events events
		want   string
	}{
		{"an unknown run", theRun, nil, "pending no_checks"},
		{"a run that passed", theRun, events{run(1, 0, ""), green}, "passed success"},
		{"a cancelled run", theRun, events{run(1, 9, "cancelled")}, "failed cancelled"},
		{"a conclusion that is new to us", theRun, events{run(1, 9, "exploded")}, "failed exploded"},
		{"a re-run that passed", theRun, events{run(1, 1, "failure"), run(2, 9, "success")}, "passed success"},
		{"a re-run under way", theRun, events{green, run(2, 10, "")}, "pending"},
		{"a start that is stamped after the end", theRun, events{green, run(1, 20, "")}, "passed success"},
		{"two ends in one second", theRun, events{green, run(1, 9, "failure")}, "failed failure"},
		{"an action that disagrees with the status", theRun, events{
			event(wait.WorkflowRun, `{"action":"requested","workflow_run":{"id":1,"status":"completed","conclusion":"success"}}`),
		}, "pending"},

		{"no check yet", theCommit, nil, "pending no_checks"},
		{"all three kinds", theCommit, events{green, job(1, 1, "a", 1, "skipped"), job(2, 2, "b", 1, "neutral"), status(1, "c", "success")}, "passed success"},
		{"a status that is pending again", theCommit, events{green, status(1, "c", "success"), status(2, "C", "pending")}, "pending"},
		{"a status with an error", theCommit, events{green, status(1, "c", "error")}, "failed failure"},
		{"one name in two suites", theCommit, events{green, job(2, 1, "test", 1, "failure"), job(3, 2, "test", 2, "success")}, "failed failure"},
		{"a job's second attempt", theCommit, events{green, job(1, 1, "test", 1, "failure"), job(1, 2, "test", 2, "success")}, "passed success"},
		{"a check restarted under its id", theCommit, events{green, job(2, 1, "test", 1, "success"), job(2, 1, "test", 5, "")}, "pending"},
		{"a failure while others run", theCommit, events{run(1, 0, ""), job(1, 1, "test", 1, "failure")}, "pending"},
		{"the same with fail-fast", failFast, events{run(1, 0, ""), job(1, 1, "test", 1, "failure")}, "failed failure"},
		{"fail-fast while the failure is run again", failFast, events{job(1, 1, "test", 1, "failure"), run(2, 5, "")}, "pending"},
		{"jobs without a run", theCommit, events{job(1, 1, "lint", 1, "success")}, "pending no_workflow_run"},
		{"a required job without a run", requiring("Lint"), events{job(1, 1, "lint", 1, "success")}, "passed success"},
		{"a required job under its workflow", requiring("CI / lint"), events{green, job(1, 1, "lint", 1, "success")}, "passed success"},
		{"a required check is missing", requiring("CI", "e2e"), events{green}, "pending"},
		{"a failure, and a required check is missing", requiring("e2e"), events{run(1, 9, "failure")}, "failed failure"},

		{"a branch with no known head", theBranch, events{green}, "pending no_head"},
		{"a branch", theBranch, events{push("0", "a", 0), green}, "passed success"},
		{"a branch that has moved on", theBranch, events{push("0", "a", 0), green, push("a", "b", 10)}, "pending no_checks"},
		{"two pushes in one second", theBranch, events{push("0", "a", 0), green, push("a", "b", 0)}, "pending no_checks"},
		{"there and back in one second", theBranch, events{push("b", "a", 0), green, push("a", "b", 0)}, "pending no_head"},
		{"a rollback", theBranch, events{push("a", "b", 0), push("b", "a", 5), green}, "passed success"},
		{"a deleted branch", theBranch, events{push("0", "a", 0), green, push("a", "0000", 10)}, "pending no_head"},
		{"a pull request", thePull, events{pull(wait.Open, "a", 0), green}, "passed success"},
		{"a pull request that has moved on", thePull, events{pull(wait.Open, "a", 0), green, pull(wait.Open, "b", 10)}, "pending no_checks"},

		{"merged", theMerge, events{pull(wait.Open, "a", 9), pull(wait.Merged, "a", 1)}, "passed merged"},
		{"closed", theMerge, events{pull(wait.Open, "a", 0), pull(wait.Closed, "a", 1)}, "failed closed"},
		{"reopened", theMerge, events{pull(wait.Closed, "a", 1), pull(wait.Open, "a", 1)}, "pending"},
	}
	for _, c := range cases {
		backwards := slices.Clone(c.events)
		slices.Reverse(backwards)
		for _, order := range []events{c.events, backwards, slices.Concat(c.events, backwards)} {
			want.Equal(t, c.name, verdict(judge(c.goal, order)), c.want)
		}
	}
}

func TestOnlyANewCommentOrReviewEndsTheWait(t *testing.T) {
	comments := wait.Goal{Form: wait.ForComment, Topic: wait.Topic{Conversation: 7}, IgnoreSenders: []string{"Bot"}}
	deploy := comments
	deploy.Contains = "/Deploy"
	reviews := wait.Goal{Form: wait.ForReview, Topic: wait.Topic{Conversation: 7}}
	first := comment(1, "created", "ann", "one")
	approval := review(1, "ann", wait.Approved, "")
	refusal := review(2, "ann", wait.ChangesRequested, "no")
	cases := []struct {
		name          string
		goal          wait.Goal
		before, after events
		want          string
	}{
		{"an old comment", comments, events{first}, nil, "pending, cursor 1"},
		{"an old comment again", comments, events{first}, events{first}, "pending, cursor 1"},
		{"an edit", comments, nil, events{comment(1, "edited", "ann", "one")}, "pending, cursor 0"},
		{"the first of two", comments, nil, events{first, comment(2, "created", "bob", "two")}, "passed commented by ann, cursor 1"},
		{"an ignored App", comments, nil, events{comment(1, "created", "bot[bot]", "hi")}, "pending, cursor 1"},
		{"a review with words", comments, nil, events{approval, review(2, "bob", "commented", "hm")}, "passed commented by bob, cursor 2"},
		{"some text", deploy, nil, events{first, comment(2, "created", "bob", "please /deploy")}, "passed commented by bob, cursor 2"},
		{"an old approval", reviews, events{approval}, nil, "pending, cursor 1"},
		{"an approval", reviews, nil, events{approval, review(2, "ann", "commented", "hm")}, "passed approved by ann, cursor 1"},
		{"a late approval", reviews, events{refusal}, events{approval}, "pending, cursor 2"},
		{"an approval after its dismissal", reviews, nil, events{review(1, "ann", wait.Dismissed, ""), approval}, "pending, cursor 1"},
		{"a change of mind", reviews, nil, events{refusal, review(3, "ann", wait.Approved, "")}, "passed approved by ann, cursor 2"},
		{"two reviewers", reviews, nil, events{refusal, review(3, "bob", wait.Approved, "")}, "failed changes_requested by ann, cursor 2"},
	}
	for _, c := range cases {
		state := wait.NewState(c.goal, false, 0)
		state.AddPage(pageOf(c.goal.Topic, 0, c.before))
		state.AddPage(pageOf(c.goal.Topic, int64(len(c.before)), c.after))
		result := state.Result()
		got := verdict(result)
		if result.Comment != nil {
			got += " by " + result.Comment.Author
		}
		want.Equal(t, c.name, fmt.Sprint(got, ", cursor ", *result.Cursor), c.want)
	}
}

func TestALateEventOfACommentThatGitHubListedAtTheStartIsOld(t *testing.T) {
	goal := wait.Goal{Form: wait.ForComment, Topic: wait.Topic{Conversation: 7}}
	old := comment(1, "created", "ann", "one")
	state := wait.NewState(goal, true, ledger.Now())
	state.AddPage(wait.Page{})
	state.AddAnswer(wait.Answer{Reports: goal.ReportsIn(old)})
	state.AddPage(pageOf(goal.Topic, 0, events{old}))
	want.Equal(t, "verdict", verdict(state.Result()), "pending")
}

func TestPrunedEventsKeepChecksFromPassingWithoutACredential(t *testing.T) {
	page := pageOf(theCommit.Topic, 0, events{run(1, 9, "success")})
	page.Pruned = true
	state := wait.NewState(theCommit, false, 0)
	state.AddPage(page)
	want.Equal(t, "verdict", verdict(state.Result()), "pending pruned")
}
