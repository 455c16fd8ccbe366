package wait

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/pause"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

const (
	// longestRead is how long one read waits for an event. It is shorter than the idle limit of common proxies.
	longestRead = 25 * time.Second
	// answerTime is how long the inbox, beyond that wait, or GitHub may take to answer.
	answerTime = 30 * time.Second
	// leastFirstAnswerTime is how long the inbox may take for its first answer, however short the timeout.
	leastFirstAnswerTime = 5 * time.Second

	inboxRetry = time.Second
	// firstGitHubRetry doubles with each further try, up to the longer of costlyPoll and the present poll.
	firstGitHubRetry = 2 * time.Second

	// GitHub is asked this often: beside an inbox that hears from the repository, in case an event is lost;
	// without one; and without one, where even an unchanged answer costs quota.
	pollBesideInbox = 5 * time.Minute
	freePoll        = 5 * time.Second
	costlyPoll      = 30 * time.Second
	// doubtPoll is how often the inbox is asked whether it is still owed events, since the end of that need not be an event.
	doubtPoll = 2 * time.Second
)

// noText is the Query.TextAfter that leaves out the text of every comment.
const noText = -1

// Query asks an inbox about a topic.
type Query struct {
	Topic
	// After is the cursor of the previous page, or zero for the latest state.
	After int64
	// Wait is how long to wait for a report if there is none.
	Wait time.Duration
	// The comments up to TextAfter, and those received before TextSince, come without their text.
	TextAfter int64
	TextSince ledger.Time
}

// Inbox is where received events are read: a ledger, or a server in front of one.
type Inbox interface {
	State(ctx context.Context, query Query) (Page, error)
}

// GitHub tells how a goal's subject stands now.
type GitHub interface {
	// Ask also says what has become of those known runs that GitHub does not list.
	Ask(ctx context.Context, goal Goal, knownRuns []Check) (Answer, error)
}

// RefusedError is an error of an Inbox or of GitHub that trying again will not cure.
type RefusedError struct{ Cause error }

func (e RefusedError) Error() string { return e.Cause.Error() }
func (e RefusedError) Unwrap() error { return e.Cause }

// IsRefused reports whether err is a RefusedError.
func IsRefused(err error) bool {
	_, refused := errors.AsType[RefusedError](err)
	return refused
}

// Waiter waits for a goal to end.
type Waiter struct {
	Inbox  Inbox
	GitHub GitHub // nil without a credential
	// Timeout is zero for no limit.
	Timeout time.Duration
	// Poll is how often GitHub is asked. Zero chooses by whether the inbox hears from the repository.
	Poll time.Duration
	// IsOutdated, if set, reports whether a later commit is known to have been pushed to a head's branch.
	IsOutdated func(Head) bool
	// Settle is how long passing checks must stay unchanged.
	Settle time.Duration
	// Show is given the pending result after each read. Warn is given what a person should know meanwhile.
	Show func(Result)
	Warn func(message string)
}

// waiting is one call of Wait.
type waiting struct {
	Waiter
	goal  Goal
	state *State

	topic       Topic // that the cursor belongs to
	cursor      int64
	inboxIsDown bool

	result    Result
	changedAt time.Time // when the result's checks last changed
	readAt    time.Time // when the inbox last answered
	askedAt   time.Time // when the last question that GitHub answered was put
	triedAt   time.Time // when the last question ended, answered or not
	// retryAfter is zero unless the last question failed, or its answer disagreed with the events.
	retryAfter   time.Duration
	githubIsDown bool
	// doubtsFailure is set while events tell of a failure that GitHub has not been asked about.
	doubtsFailure bool
	warned        []string
}

var errTimeout = errors.New("the timeout was reached")

// Wait looks at the latest state, and then follows events until the goal has ended. At the timeout it returns a pending result.
func (w Waiter) Wait(ctx context.Context, goal Goal) (Result, error) {
	start := time.Now()
	run := &waiting{Waiter: w, goal: goal, state: NewState(goal, w.GitHub != nil, ledger.Now()), changedAt: start}
	if err := run.read(ctx, 0, w.firstAnswerTime()); err != nil {
		return Result{}, err
	}
	if w.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadlineCause(ctx, start.Add(w.Timeout), errTimeout)
		defer cancel()
	}
	run.warnOfUnseenEvents()
	run.judge()
	for {
		err := run.catchUp(ctx)
		if err == nil && run.result.Outcome != Pending {
			return run.result, nil
		}
		if err == nil {
			w.Show(run.result)
			err = run.follow(ctx, run.timeToWait())
		}
		switch {
		case errors.Is(context.Cause(ctx), errTimeout):
			return run.resultAtTimeout(), nil
		case ctx.Err() != nil:
			return Result{}, errors.New("interrupted while still pending")
		case err != nil:
			return Result{}, err
		}
	}
}

// resultAtTimeout never reports an end that there was no time to check with GitHub.
func (w *waiting) resultAtTimeout() Result {
	if w.result.Outcome != Pending {
		return w.result.heldBack(Unconfirmed)
	}
	return w.result
}

// catchUp asks GitHub if that is due, reads what a new topic lacks, and judges the result.
func (w *waiting) catchUp(ctx context.Context) error {
	if w.GitHub != nil && !time.Now().Before(w.nextQuestion()) {
		if err := w.ask(ctx); err != nil {
			return err
		}
	}
	for w.state.Topic() != w.topic && !w.inboxIsDown {
		if err := w.follow(ctx, 0); err != nil {
			return err
		}
	}
	w.judge()
	return nil
}

// judge brings the result up to date.
func (w *waiting) judge() {
	result := w.state.Result()
	if w.goal.followsHead() && result.Commit != "" && w.IsOutdated != nil && w.IsOutdated(w.state.pushedTo()) {
		result = result.heldBack(BehindCheckout)
		result.Commit, result.Checks, result.Missing = "", nil, nil
	}
	if result.Commit != w.result.Commit || !slices.EqualFunc(result.Checks, w.result.Checks, isSameStep) {
		w.changedAt = time.Now()
		if !w.githubIsDown {
			w.retryAfter = 0 // What GitHub disagreed with is over.
		}
	}
	if result.Form == ForChecks {
		result = w.onceSure(result)
	}
	if result.Outcome == Pending && result.Reason.needsPerson() {
		w.warnOnce(result.Reason.Sentence())
	}
	w.result = result
}

// onceSure holds a verdict on checks back until they have settled, and GitHub has then agreed.
func (w *waiting) onceSure(result Result) Result {
	// The event of a run that replaces the failed one, or that shows it not to count, may be late or lost.
	w.doubtsFailure = result.Outcome == Failed && w.GitHub != nil && w.state.hasNews && !w.githubIsDown
	mustSettle := result.Outcome == Passed || result.Conclusion == Conflict || result.Reason == Unconfirmed
	switch {
	case w.doubtsFailure:
		return result.heldBack(Unconfirmed)
	case !mustSettle:
	case w.GitHub == nil && w.readAt.Before(w.settledAt()), time.Now().Before(w.settledAt()):
		return result.heldBack(Settling)
	case w.GitHub != nil && w.askedAt.Before(w.settledAt()):
		return result.heldBack(Unconfirmed)
	}
	return result
}

func (w *waiting) warnOnce(message string) {
	if !slices.Contains(w.warned, message) {
		w.warned = append(w.warned, message)
		w.Warn(message)
	}
}

func isSameStep(a, b Check) bool {
	return a.key() == b.key() && a.ID == b.ID && a.Attempt == b.Attempt && a.Conclusion == b.Conclusion
}

func (w *waiting) settledAt() time.Time { return w.changedAt.Add(w.Settle) }

// nextQuestion is when GitHub should be asked.
func (w *waiting) nextQuestion() time.Time {
	switch {
	case w.retryAfter > 0:
		return w.triedAt.Add(w.retryAfter)
	case w.triedAt.IsZero(), w.state.headHasMoved, w.doubtsFailure:
		return w.triedAt
	case w.result.Reason == Settling, w.result.Reason == Unconfirmed:
		return w.settledAt()
	}
	return w.triedAt.Add(w.poll())
}

func (w *waiting) poll() time.Duration {
	switch {
	case w.Poll > 0:
		return w.Poll
	case w.state.inboxHears() && !w.inboxIsDown && w.result.Reason != BehindCheckout:
		return pollBesideInbox
	case w.state.answer.CostsQuota:
		return costlyPoll
	}
	return freePoll
}

func (w *waiting) timeToWait() time.Duration {
	wait := longestRead
	switch {
	case w.GitHub != nil:
		wait = min(wait, time.Until(w.nextQuestion()))
	case w.result.Reason == Settling:
		wait = min(wait, time.Until(w.settledAt()))
	case w.result.Reason == EventsOwed:
		wait = doubtPoll
	}
	return max(wait, 0)
}

// ask returns an error only if GitHub refuses, or ctx has ended.
func (w *waiting) ask(ctx context.Context) error {
	call, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	began := time.Now()
	answer, err := w.GitHub.Ask(call, w.goal, w.state.knownRuns())
	w.triedAt = time.Now()
	if IsRefused(err) || ctx.Err() != nil {
		return errors.Join(err, ctx.Err())
	}
	w.githubIsDown = err != nil
	if err == nil {
		w.askedAt = began
		w.state.AddAnswer(answer)
		for _, warning := range answer.Warnings {
			w.warnOnce(warning)
		}
	}
	if err == nil && w.state.Result().Reason != Unconfirmed {
		w.retryAfter = 0
		return nil
	}
	w.retryAfter = min(max(2*w.retryAfter, firstGitHubRetry), cmp.Or(w.Poll, max(w.poll(), costlyPoll)))
	if err != nil {
		w.Warn(fmt.Sprintf("%v; asking again in %s", err, text.Span(w.retryAfter)))
	}
	return nil
}

// firstAnswerTime may outlast a short timeout, because without a first page there is no state and no cursor to report.
func (w Waiter) firstAnswerTime() time.Duration {
	if w.Timeout == 0 {
		return answerTime
	}
	return min(max(w.Timeout, leastFirstAnswerTime), answerTime)
}

// follow is read for an inbox that has answered before. It returns an error only if the inbox refuses, or ctx has ended.
func (w *waiting) follow(ctx context.Context, wait time.Duration) error {
	err := w.read(ctx, wait, answerTime)
	if err == nil || IsRefused(err) || ctx.Err() != nil {
		w.inboxIsDown = false
		return err
	}
	if !w.inboxIsDown {
		w.Warn(fmt.Sprintf("%v; trying again, and no event is skipped", err))
	}
	w.inboxIsDown = true
	return pause.For(ctx, inboxRetry)
}

// read adds the inbox's next page to the state. For a new topic, that is its latest state.
// The inbox waits for an event for up to wait, and then has timeToAnswer more.
func (w *waiting) read(ctx context.Context, wait, timeToAnswer time.Duration) error {
	query := Query{Topic: w.state.Topic(), After: w.cursor, Wait: wait, TextAfter: w.state.startCursor, TextSince: w.goal.Since}
	if query.Topic != w.topic {
		query.After = 0
		query.Wait = 0
	}
	if !w.state.hasPage && !w.goal.reachesBack() {
		query.TextAfter = noText
	}
	limit := query.Wait + timeToAnswer
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("the inbox did not answer within %s", text.Span(limit)))
	defer cancel()
	page, err := w.Inbox.State(ctx, query)
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	w.topic = query.Topic
	w.cursor = page.Cursor
	w.readAt = time.Now()
	w.state.AddPage(page)
	return nil
}

// warnOfUnseenEvents says nothing where GitHub is asked in place of the inbox.
func (w *waiting) warnOfUnseenEvents() {
	if w.GitHub != nil {
		return
	}
	for _, kinds := range w.state.unreceivedKinds() {
		w.Warn(fmt.Sprintf("the inbox has never had a %s event from %s: check the name, and which events the webhook sends",
			strings.Join(kinds, " or "), w.goal.Repository))
	}
	needsWorkflowRun := w.goal.Form == ForChecks && len(w.goal.Require) == 0
	if needsWorkflowRun && slices.ContainsFunc(CheckEvents, w.state.hasReceived) && !w.state.hasReceived(WorkflowRun) {
		w.Warn(fmt.Sprintf("the inbox has never had a %s event from %s, and checks cannot pass without one: give --require or a GitHub credential",
			WorkflowRun, w.goal.Repository))
	}
}
