package main

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// quickChecks is for a verdict that is there from the start. One that is pending needs stillPending too.
const (
	quickChecks  = "checks --settle 0s "
	stillPending = " --timeout 3s"
)

// runWithJob adds a run at newCommit, with one job that ended as it did.
func (w *waitStage) runWithJob(run fakegithub.Run, job string) []fakegithub.Event {
	run.Commit = newCommit
	return []fakegithub.Event{
		w.repository.SetCheckRun(fakegithub.CheckRun{ID: 10 * run.ID, Suite: run.ID, Name: job, Commit: newCommit, Conclusion: run.Conclusion}),
		w.repository.SetRun(run),
	}
}

var greenCI = fakegithub.Run{ID: 1, Name: "CI", Trigger: "pull_request", Conclusion: "success"}

func TestChecksGetOneVerdictFromGitHubAndFromEvents(t *testing.T) {
	t.Parallel()
	type verdict struct {
		flags string
		code  int
		text  string
	}
	cases := map[string]struct {
		history  func(*waitStage) []fakegithub.Event
		verdicts []verdict
	}{
		"only a comment bot's skipped run": {
			history: func(w *waitStage) []fakegithub.Event {
				return w.runWithJob(fakegithub.Run{ID: 2, Name: "Bot", Trigger: "issue_comment", Conclusion: "skipped"}, "reply")
			},
			verdicts: []verdict{{stillPending, 8, "was skipped"}, {"--require Bot" + stillPending, 8, "was skipped"}},
		},
		"a title that was mended": {
			history: func(w *waitStage) []fakegithub.Event {
				title := fakegithub.Run{ID: 2, Workflow: 1, Name: "Title", Trigger: "pull_request", Conclusion: "failure"}
				events := w.runWithJob(title, "title")
				title.ID, title.Conclusion = 3, "success"
				return append(events, w.runWithJob(title, "title")...)
			},
			verdicts: []verdict{{"", 0, "(2 passed)"}},
		},
		"a failure on another branch": {
			history: func(w *waitStage) []fakegithub.Event {
				return append(w.runWithJob(fakegithub.Run{ID: 2, Name: "CI", Branch: "a", Conclusion: "failure"}, "test"),
					w.runWithJob(fakegithub.Run{ID: 3, Name: "CI", Branch: "b", Conclusion: "success"}, "test")...)
			},
			verdicts: []verdict{{"", 4, "(2 failed, 2 passed)"}},
		},
		"a nightly run that failed": {
			history: func(w *waitStage) []fakegithub.Event {
				return append(w.runWithJob(greenCI, "test"), w.runWithJob(fakegithub.Run{ID: 2, Workflow: 1, Name: "Nightly", Trigger: "schedule", Conclusion: "failure"}, "test")...)
			},
			verdicts: []verdict{{"", 0, "(2 passed)"}, {"--require test", 0, "(2 passed)"}, {"--require nightly", 4, "failure  Nightly"}},
		},
		"a job that stays queued in a run that could not start": {
			history: func(w *waitStage) []fakegithub.Event {
				return append(w.runWithJob(fakegithub.Run{ID: 2, Name: "CI"}, "test"), w.setRun(2, 1, newCommit, "startup_failure"))
			},
			verdicts: []verdict{{"", 4, "startup_failure  test"}},
		},
		"completed with no conclusion": {
			history: func(w *waitStage) []fakegithub.Event {
				return w.runWithJob(fakegithub.Run{ID: 2, Name: "CI", IsUnconcluded: true}, "test")
			},
			verdicts: []verdict{{"--fail-fast" + stillPending, 8, "(2 pending)"}},
		},
		"a fork's run that awaits approval": {
			history: func(w *waitStage) []fakegithub.Event {
				fork := w.github.Repository("someone/api")
				return []fakegithub.Event{w.repository.SetRun(fakegithub.Run{ID: 2, Name: "CI", Commit: newCommit, Fork: fork, Conclusion: "action_required"})}
			},
			verdicts: []verdict{{"--json" + stillPending, 8, `"reason":"awaits_approval"`}},
		},
		"a flaky job that has ended its run before the end of another is told": {
			history: func(w *waitStage) []fakegithub.Event {
				test := w.repository.SetCheckRun(fakegithub.CheckRun{ID: 21, Suite: 2, Name: "test", Commit: newCommit})
				return append(w.runWithJob(fakegithub.Run{ID: 2, Name: "CI", Conclusion: "failure"}, "flaky"), test)
			},
			verdicts: []verdict{{"--ignore flaky" + stillPending, 8, "(1 pending)"}},
		},
		"a flaky job, and the job that waits": {
			history: func(w *waitStage) []fakegithub.Event {
				events := append(w.runWithJob(greenCI, "test"), w.runWithJob(fakegithub.Run{ID: 2, Workflow: 1, Name: "E2E", Conclusion: "failure"}, "flaky")...)
				return append(events, w.runWithJob(fakegithub.Run{ID: 3, Workflow: 2, Name: "Gate"}, "waiter")...)
			},
			verdicts: []verdict{{"--ignore waiter", 4, "flaky"}, {"--ignore waiter --ignore flaky", 0, "(2 passed)"}, {"--ignore gate --ignore e2e", 0, "(2 passed)"}},
		},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			l := newLaptop(t)
			inbox := newWaitStage(l.stage)
			inbox.emit(l.repository.SetPullRequest(42, "opened", newCommit))
			inbox.emit(c.history(inbox)...)
			for _, v := range c.verdicts {
				command := quickChecks + "--repo acme/api --pr 42 " + v.flags
				byGitHub, byEvents := l.begin(command), inbox.begin(command)
				l.ends(byGitHub, v.code, v.text)
				inbox.ends(byEvents, v.code, v.text)
			}
		})
	}
}

func TestTheChecksThatABranchRequiresAreRequired(t *testing.T) {
	l := newLaptop(t)
	l.repository.SetPullRequest(42, "opened", newCommit)
	l.runWithJob(greenCI, "test")
	l.repository.RequireChecks([]string{"e2e", "test"}, []string{"license"})
	for _, choice := range []string{"--pr 42", "--sha " + newCommit} {
		l.wait(quickChecks+choice+stillPending, 8, "missing  e2e\n  missing  license\n")
	}
	l.runWithJob(fakegithub.Run{ID: 2, Workflow: 1, Name: "E2E", Conclusion: "success"}, "smoke") // to GitHub, a workflow's name is no check
	l.repository.SetStatus(newCommit, "license", "success")
	l.wait(quickChecks+"--pr 42"+stillPending, 8, "missing  e2e")
	l.wait(quickChecks+"--pr 42 --ignore e2e", 0)

	l.github.Set(func(*fakegithub.Settings) {
		l.repository.Owner().Withheld = []fakegithub.Permission{fakegithub.Metadata}
	})
	l.wait(quickChecks+"--pr 42", 0, "the rules of branch main cannot be read (403)")
	l.github.Set(func(*fakegithub.Settings) {
		l.repository.Owner().Withheld = []fakegithub.Permission{fakegithub.PullRequests}
	})
	l.wait(quickChecks+"--sha "+newCommit, 0, "cannot read Pull requests")

	l.github.Set(func(*fakegithub.Settings) { l.repository.Owner().Withheld = nil })
	l.repository.SetPullRequest(42, "merged", newCommit)
	l.wait(quickChecks+"--pr 42", 0)
}

func TestAConflictThatKeepsWorkflowsFromStartingIsAFailure(t *testing.T) {
	l := newLaptop(t)
	inbox := newWaitStage(l.stage)
	inbox.emit(l.repository.SetPullRequest(42, "opened", newCommit))
	l.repository.SetConflict(42, true)
	inbox.emit(l.runWithJob(fakegithub.Run{ID: 2, Workflow: 1, Name: "Labeler", Trigger: "pull_request_target", Conclusion: "success"}, "label")...)
	l.wait(quickChecks+"--pr 42", 4, "conflict: checks of acme/api#42")
	l.wait(quickChecks+"--sha "+newCommit, 4, "A merge conflict")
	inbox.wait(quickChecks+"--pr 42"+stillPending, 8, "may not be all the checks")

	// A repository that runs everything on push loses nothing by the conflict.
	l.runWithJob(fakegithub.Run{ID: 3, Name: "CI", Conclusion: "success"}, "test")
	l.wait(quickChecks+"--pr 42", 0)
	l.repository.SetRun(fakegithub.Run{ID: 4, Trigger: "pull_request", Commit: oldCommit, Conclusion: "success"})
	l.wait(quickChecks+"--pr 42", 4, "conflict")
	l.runWithJob(greenCI, "test") // the conflict came after it
	l.wait(quickChecks+"--pr 42", 0)
}

func TestATokenThatCannotReadCheckRunsGoesByRunsAndStatuses(t *testing.T) {
	l := newLaptop(t)
	l.github.Set(func(*fakegithub.Settings) { l.repository.Owner().Withheld = []fakegithub.Permission{fakegithub.Checks} })
	l.repository.SetPullRequest(42, "opened", newCommit)
	l.repository.RequireChecks([]string{"test"}, nil)
	l.runWithJob(greenCI, "test")
	l.repository.SetJob(fakegithub.Job{ID: 10, Run: 1, Name: "test", Status: "completed", Conclusion: "success"})
	waiting := l.begin("checks --repo acme/api --pr 42 --settle 1s")
	l.ends(waiting, 0, "(2 passed)")
	want.Equal(t, "warnings", strings.Count(waiting.Stderr.String(), "cannot read check runs"), 1)
	l.repository.SetStatus(newCommit, "deploy", "failure")
	l.wait(quickChecks+"--pr 42", 4)
}

func TestGitHubOverrulesTheEventsOfADeletedOrReplacedRun(t *testing.T) {
	t.Parallel()
	w := newWaitStage(newStage(t, testdb.SQLite(t)))
	w.client = w.client.With("GH_TOKEN=" + fakegithub.Token)
	w.emit(w.runWithJob(greenCI, "test")...)
	w.emit(w.runWithJob(fakegithub.Run{ID: 2, Workflow: 1, Name: "Old", Conclusion: "failure"}, "old")...)
	w.repository.DeleteRun(2)
	w.wait(quickChecks+"--sha "+newCommit, 0, "(2 passed)")

	// A second run cancels the first, and its own events are lost.
	w.emit(w.runWithJob(fakegithub.Run{ID: 3, Workflow: 2, Name: "Build"}, "build")...)
	calls := w.github.Calls().All
	waiting := w.begin(quickChecks + "--repo acme/api --sha " + newCommit)
	want.Eventually(t, "the first answer", func() bool { return w.github.Calls().All >= calls+5 })
	w.runWithJob(fakegithub.Run{ID: 4, Workflow: 2, Name: "Build", Conclusion: "success"}, "build")
	w.emit(w.repository.SetRun(fakegithub.Run{ID: 3, Workflow: 2, Name: "Build", Commit: newCommit, Conclusion: "cancelled"}))
	w.ends(waiting, 0, "(4 passed)")
}

func TestWithoutACredentialDoubtInTheLedgerKeepsChecksPending(t *testing.T) {
	eachStage(t, func(s *stage) {
		w := newWaitStage(s)
		w.emit(w.repository.Push("main", oldCommit), w.setRun(1, 1, oldCommit, "success"))
		s.github.Set(func(settings *fakegithub.Settings) { settings.ListsExpired = true })
		s.hooks[0].Seed(fakegithub.Event{Name: "check_run.completed", At: time.Now().Add(-4 * 24 * time.Hour)}, http.StatusBadGateway)
		want.Equal(s, "the exit with an old gap", s.start("reconcile", "acme/api").Wait(), 3)
		w.wait(quickChecks+"--branch main", 0)

		failure := w.repository.SetRun(fakegithub.Run{ID: 2, Workflow: 1, Name: "E2E", Commit: oldCommit, Conclusion: "failure"})
		s.hooks[0].Seed(failure, http.StatusBadGateway)
		s.hooks[0].SetActive(false) // so that the pass finds it, and leaves it pending
		s.run("reconcile", "acme/api", "--fail-on", "never")
		w.wait(quickChecks+"--sha "+oldCommit+" --json"+stillPending, 8, `"reason":"events_owed"`)
		waiting := w.begin(quickChecks + "--repo acme/api --sha " + oldCommit)
		s.hooks[0].SetActive(true)
		s.run("reconcile", "acme/api", "--fail-on", "never")
		w.ends(waiting, 4, "E2E")

		w.emit(w.repository.SetRun(fakegithub.Run{ID: 2, Attempt: 2, Workflow: 1, Name: "E2E", Commit: oldCommit, Conclusion: "success"}))
		w.emit(w.repository.SetRun(fakegithub.Run{ID: 3, Name: "CI", Branch: "other", Commit: strings.Repeat("c", 40)}))
		w.wait(quickChecks+"--branch main", 0)
		lostPush := w.repository.Push("main", newCommit)
		w.emit(w.setRun(4, 1, newCommit, "failure"))
		w.wait(quickChecks+"--branch main"+stillPending, 8, "no push has told of")
		waiting = w.begin(quickChecks + "--repo acme/api --branch main")
		w.emit(lostPush)
		w.ends(waiting, 4, "at bbbbbbb")
	})
}

func TestInACheckoutNoCommitFromBeforeThePushIsReported(t *testing.T) {
	l := newLaptop(t)
	l.checkOut("change-42")
	before := l.commitAndPush("")
	for i, how := range []string{"", "--amend"} {
		l.repository.Push("change-42", before)
		l.repository.SetPullRequest(42, "synchronize", before)
		l.setRun(int64(2*i+1), 1, before, "success")
		pushed := l.commitAndPush(how)
		l.ends(l.begin(quickChecks+"--branch change-42"+stillPending), 8, "pending: checks of acme/api@change-42\n", "this checkout has pushed")
		calls := l.github.Calls().Unchanged
		waiting := l.begin(quickChecks + "--pr 42 --poll 100ms")
		want.Eventually(t, "a second question", func() bool { return waiting.Ended() || l.github.Calls().Unchanged > calls })
		l.setRun(int64(2*i+2), 1, pushed, "failure")
		l.repository.SetPullRequest(42, "synchronize", pushed)
		l.ends(waiting, 4, "at "+pushed[:7])
		before = pushed
	}
	// A pull request that is merged follows its branch no further.
	l.repository.SetPullRequest(42, "merged", before)
	l.commitAndPush("")
	l.ends(l.begin(quickChecks+"--pr 42"), 4, "at "+before[:7])
	// Somebody else's later push is not older.
	l.repository.Push("change-42", newCommit)
	l.runWithJob(greenCI, "test")
	l.ends(l.begin(quickChecks+"--branch change-42"), 0, "at bbbbbbb")
}

func TestTheRepositoryThatGhWasToldOfIsWaitedOn(t *testing.T) {
	l := newLaptop(t)
	l.checkOut("main")
	l.git("remote set-url origin https://github.com/someone/fork.git")
	l.git("config remote.origin.gh-resolved acme/api")
	l.setRun(1, 1, l.commitAndPush(""), "success")
	waiting := l.begin(quickChecks)
	l.ends(waiting, 0, "checks of acme/api at")
	want.Equal(t, "warnings", waiting.Stderr.String(), "")
}

func TestAStrangersReviewEndsNoWaitInAPublicRepository(t *testing.T) {
	l := newLaptop(t)
	inbox := newWaitStage(l.stage)
	l.github.Set(func(*fakegithub.Settings) { l.repository.Owner().IsPublic = true })
	l.repository.SetPullRequest(42, "opened", newCommit)
	inbox.emit(l.repository.AddComment(fakegithub.Comment{Number: 42, Author: "eve", State: "approved", Text: "fine", Association: "NONE"}))
	for _, w := range []*waitStage{l.waitStage, inbox} {
		w.wait("review 42 --since 1h"+stillPending, 8, "--from LOGIN counts it")
		want.Equal(t, "association", w.wait("review 42 --since 1h --from @Eve --jq .association", 0), "NONE\n")
	}
	inbox.emit(l.repository.AddComment(fakegithub.Comment{Number: 42, Author: "ann", State: "changes_requested", Text: "no", Association: "COLLABORATOR"}))
	for _, w := range []*waitStage{l.waitStage, inbox} {
		w.wait("review 42 --since 1h", 4, "by ann")
		w.wait("review 42 --since 1h --from eve", 0, "by eve")
		w.wait("comment 42 --since 1h --from ann", 0, "> no")
	}
}

func TestWaitMergeEndsWhenTheQueueThrowsThePullRequestOut(t *testing.T) {
	l := newLaptop(t)
	inbox := newWaitStage(l.stage)
	both := func(flags string, code int, parts ...string) {
		t.Helper()
		byGitHub, byEvents := l.begin("merge acme/api#42"+flags), inbox.begin("merge acme/api#42"+flags)
		l.ends(byGitHub, code, parts...)
		inbox.ends(byEvents, code, parts...)
	}
	inbox.emit(l.repository.SetPullRequest(42, "opened", newCommit), l.repository.Enqueue(42), l.repository.Dequeue(42, "CI_FAILURE"))
	inbox.emit(l.repository.SetPullRequest(42, "labeled", newCommit))
	both("", 4, "dequeued: acme/api#42", "thrown it out: ci failure")
	inbox.emit(l.repository.Enqueue(42))
	both(stillPending, 8)
	inbox.emit(l.repository.Dequeue(42, "MERGE"))
	both(stillPending, 8)
	inbox.emit(l.repository.SetPullRequest(42, "merged", newCommit))
	both("", 0, "merged")
}

func TestWithNoInboxACursorSkipsAndRepeatsNoComment(t *testing.T) {
	l := newLaptop(t)
	l.repository.SetPullRequest(42, "opened", newCommit)
	say := func(text, path string) {
		l.repository.AddComment(fakegithub.Comment{Number: 42, Author: "ann", Text: text, Path: path})
	}
	for i := range 100 { // a full page
		say(fmt.Sprint("old ", i), "")
	}
	cursor := gjson.Get(l.wait("comment 42 --json"+stillPending, 8), "cursor").Str
	say("first", "")
	say("second", "main.go")
	say("third", "")
	for _, text := range []string{"first", "second", "third"} {
		result := l.wait("comment 42 --json --cursor "+cursor, 0)
		want.Equal(t, "the comment", gjson.Get(result, "comment.text").Str, text)
		cursor = gjson.Get(result, "cursor").Str
	}
	l.wait("comment 42 --cursor "+cursor+stillPending, 8, "cursor: "+cursor)
	l.wait("comment 42 --cursor 7", 1, "that cursor is an inbox's")

	l.client = l.client.With("GH_TOKEN=")
	l.wait("comment 42", 1, "gh auth login", "no ledger")
}
