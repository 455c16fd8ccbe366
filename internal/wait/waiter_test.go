package wait_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hookmend/hookmend/internal/pause"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/internal/wait"
	"github.com/hookmend/hookmend/ledger"
)

// timed is an event, and the second of the wait at which it happens or arrives.
type timed struct {
	second int
	event  wait.Event
}

// world is an inbox and a GitHub on a fake clock. Both lists are in the order of their times.
type world struct {
	happened, arrived []timed
	// Each is down from its first second until its second one.
	inboxDown, githubDown [2]int

	start     time.Time
	questions int
	warnings  []string
}

func (w *world) second() int { return int(time.Since(w.start) / time.Second) }

func (w *world) isDown(span [2]int) bool { return span[0] <= w.second() && w.second() < span[1] }

func (w *world) soFar(list []timed) events {
	var past events
	for _, e := range list {
		if e.second <= w.second() {
			past = append(past, e.event)
		}
	}
	return past
}

func (w *world) State(ctx context.Context, query wait.Query) (wait.Page, error) {
	deadline := time.Now().Add(query.Wait)
	for {
		if w.isDown(w.inboxDown) {
			return wait.Page{}, errors.New("the inbox is down")
		}
		page := pageOf(query.Topic, query.After, w.soFar(w.arrived)[query.After:])
		page.Received, page.HeardAt = slices.Concat(wait.CheckEvents, []string{wait.Push}), ledger.At(w.start)
		if !page.IsEmpty() || !time.Now().Before(deadline) {
			return page, nil
		}
		if err := pause.For(ctx, min(time.Second, time.Until(deadline))); err != nil {
			return page, err
		}
	}
}

// Ask shows each check, and the head, as its last event left it.
func (w *world) Ask(_ context.Context, goal wait.Goal, _ []wait.Check) (wait.Answer, error) {
	w.questions++
	if w.isDown(w.githubDown) {
		return wait.Answer{}, errors.New("GitHub is down")
	}
	past := w.soFar(w.happened)
	var answer wait.Answer
	if heads := pageOf(goal.Topic, 0, past).Heads; len(heads) > 0 {
		goal.Commit = heads[len(heads)-1].Commit
		answer.Heads = []wait.Head{{Commit: goal.Commit}}
	}
	for _, check := range pageOf(goal.Topic, 0, past).Checks {
		answer.Checks = slices.DeleteFunc(answer.Checks, func(c wait.Check) bool {
			return c.Kind == check.Kind && c.Suite == check.Suite && c.Name == check.Name
		})
		answer.Checks = append(answer.Checks, check)
	}
	return answer, nil
}

// wait runs a waiter with the command's defaults, and returns its result and the second at which it ended.
func (w *world) wait(t *testing.T, goal wait.Goal, hasCredential bool) (result wait.Result, ended int) {
	synctest.Test(t, func(t *testing.T) {
		w.start = time.Now()
		waiter := wait.Waiter{
			Inbox:   w,
			Timeout: time.Hour,
			Settle:  10 * time.Second,
			Show:    func(wait.Result) {},
			Warn:    func(message string) { w.warnings = append(w.warnings, message) },
		}
		if hasCredential {
			waiter.GitHub = w
		}
		var err error
		result, err = waiter.Wait(t.Context(), goal)
		want.NoError(t, err)
		ended = w.second()
	})
	return result, ended
}

func TestWhenAWaitEndsAndHowOftenItAsksGitHub(t *testing.T) {
	halfHour := []timed{{0, run(1, 0, "")}, {1800, run(1, 1800, "success")}}
	green := []timed{{0, run(1, 0, "success")}}
	lateFailure := append(slices.Clone(green), timed{8, status(1, "e2e", "failure")})
	movedOn := []timed{{0, push("0", "a", 0)}, green[0], {3, push("a", "b", 3)}}
	// The check is restarted with the times that it had, and sends no event until it ends.
	passedOnce := timed{0, job(2, 1, "scan", 0, "success")}
	restarted := []timed{passedOnce, {5, job(2, 1, "scan", 0, "")}, {100, job(2, 1, "scan", 100, "success")}}
	cases := []struct {
		name             string
		goal             wait.Goal
		hasCredential    bool
		world            world
		want             string
		ended, questions int
		warning          string
	}{
		{name: "a 30-minute run", goal: theRun, hasCredential: true, world: world{happened: halfHour, arrived: halfHour},
			want: "passed success", ended: 1800, questions: 7},
		{name: "the same without a credential", goal: theRun, world: world{arrived: halfHour},
			want: "passed success", ended: 1800},
		{name: "a lost end", goal: theRun, hasCredential: true, world: world{happened: []timed{halfHour[0], {70, run(1, 70, "failure")}}},
			want: "failed failure", ended: 300, questions: 2},
		{name: "a run that GitHub cannot vouch for", goal: theRun, hasCredential: true, world: world{happened: green, arrived: green, githubDown: [2]int{0, 5}},
			want: "passed success", ended: 6, questions: 3, warning: "GitHub is down; asking again in 2s"},
		{name: "settling", goal: theCommit, hasCredential: true, world: world{happened: green, arrived: green},
			want: "passed success", ended: 10, questions: 2},
		{name: "a failure while settling", goal: theCommit, world: world{arrived: lateFailure},
			want: "failed failure", ended: 8},
		{name: "a lost failure", goal: theCommit, hasCredential: true, world: world{happened: lateFailure, arrived: green},
			want: "failed failure", ended: 10, questions: 2},
		{name: "an inbox that is down while settling", goal: theCommit, world: world{arrived: lateFailure, inboxDown: [2]int{2, 60}},
			want: "failed failure", ended: 60, warning: "the inbox is down; trying again"},
		{name: "a GitHub that stays down", goal: theCommit, hasCredential: true, world: world{happened: green, arrived: green, githubDown: [2]int{2, 9999}},
			want: "pending unconfirmed", ended: 3600, questions: 20, warning: "asking again in 5m"},
		{name: "a lost push", goal: theBranch, hasCredential: true, world: world{happened: movedOn, arrived: movedOn[:2]},
			want: "pending no_checks", ended: 3600, questions: 13},
		{name: "a silent restart", goal: theCommit, hasCredential: true, world: world{happened: restarted, arrived: []timed{passedOnce, restarted[2]}},
			want: "passed success", ended: 136, questions: 8},
	}
	for _, c := range cases {
		result, ended := c.world.wait(t, c.goal, c.hasCredential)
		want.Equal(t, c.name, verdict(result), c.want)
		want.Equal(t, c.name+": the second of its end, and questions", []int{ended, c.world.questions}, []int{c.ended, c.questions})
		want.Text(t, strings.Join(c.world.warnings, "\n"), c.warning)
	}
}

// slowInbox takes a fixed time for each answer.
type slowInbox struct {
	delay  time.Duration
	events events
}

func (in slowInbox) State(ctx context.Context, query wait.Query) (wait.Page, error) {
	if err := pause.For(ctx, in.delay); err != nil {
		return wait.Page{}, err
	}
	return pageOf(query.Topic, query.After, in.events[query.After:]), nil
}

func TestAShortTimeoutStillLooksOnce(t *testing.T) {
	comments := wait.Goal{Form: wait.ForComment, Topic: wait.Topic{Conversation: 7}}
	inbox := slowInbox{delay: time.Second, events: events{comment(1, "created", "ann", "an old one")}}
	result, took, err := waitOn(t, inbox, comments, time.Millisecond)
	want.NoError(t, err)
	want.Equal(t, "the outcome", result.Outcome, wait.Pending)
	want.Equal(t, "the cursor, which is past the old comment", *result.Cursor, 1)
	want.Equal(t, "the time taken", took, time.Second)
}

func TestAnInboxThatNeverAnswersIsNamed(t *testing.T) {
	limits := map[time.Duration]time.Duration{time.Millisecond: 5 * time.Second, 8 * time.Second: 8 * time.Second, time.Hour: 30 * time.Second, 0: 30 * time.Second}
	for timeout, limit := range limits {
		_, took, err := waitOn(t, slowInbox{delay: 2 * time.Hour}, theRun, timeout)
		want.Error(t, err, "the inbox did not answer within "+limit.String())
		want.Equal(t, "the time taken with a timeout of "+timeout.String(), took, limit)
	}
}

func waitOn(t *testing.T, inbox slowInbox, goal wait.Goal, timeout time.Duration) (result wait.Result, took time.Duration, err error) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		waiter := wait.Waiter{Inbox: inbox, Timeout: timeout, Show: func(wait.Result) {}, Warn: func(string) {}}
		result, err = waiter.Wait(t.Context(), goal)
		took = time.Since(start)
	})
	return result, took, err
}
