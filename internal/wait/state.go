package wait

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/internal/events"
	"github.com/hookmend/hookmend/ledger"
)

// Page is what an inbox has on a topic.
type Page struct {
	Reports
	// Cursor is that of the last event that was read for the page. The next page goes on from it.
	Cursor int64 `json:"cursor,string"`
	// Received is the kinds of event that the inbox has had from the repository, among those that waiting reads. Only a first page has it.
	Received []string `json:"received,omitempty"`
	// Pruned is set if some events of the commit's checks have lost their payloads.
	Pruned bool `json:"pruned,omitempty"`
	// PrunedAttempt is the run's latest attempt that has an event without its payload. A topic with a commit may lack it.
	PrunedAttempt int64 `json:"pruned_attempt,omitempty"`
}

// State collects the reports about a goal.
type State struct {
	goal          Goal
	hasCredential bool
	startedAt     ledger.Time

	reports       Reports
	prunedCommits map[string]bool
	prunedAttempt int64
	hasPage       bool
	startCursor   int64 // comments up to this cursor are old

	hasAnswer bool
	// answer is GitHub's latest. headHasMoved is set if an event since then has named another head.
	answer       Reports
	headHasMoved bool
	// listedAtStart is the comments that GitHub already had when the wait began.
	listedAtStart map[commentKey]bool
}

// NewState returns a state that knows nothing yet.
func NewState(goal Goal, hasCredential bool, startedAt ledger.Time) *State {
	return &State{
		goal:          goal,
		hasCredential: hasCredential,
		startedAt:     startedAt,
		startCursor:   goal.Cursor,
		prunedCommits: map[string]bool{},
		listedAtStart: map[commentKey]bool{},
	}
}

// Topic is what to read from the inbox. It gains a commit once the run's or the head's is known, and changes with the head.
func (s *State) Topic() Topic {
	topic := s.goal.Topic
	if s.goal.followsHead() {
		topic.Commit = s.head()
	}
	if s.goal.Form == ForRun {
		topic.Commit = s.run().Commit
	}
	return topic
}

// AddPage adds what the inbox has on the present Topic.
func (s *State) AddPage(page Page) {
	if !s.hasPage && !s.goal.reachesBack() {
		s.startCursor = page.Cursor
	}
	s.hasPage = true
	if page.Pruned {
		s.prunedCommits[s.Topic().Commit] = true
	}
	s.prunedAttempt = max(s.prunedAttempt, page.PrunedAttempt)
	headBefore := latestHead(s.reports.Heads)
	s.reports.Append(page.Reports)
	s.reports.Checks = latestChecks(s.reports.Checks)
	headNow := latestHead(s.reports.Heads)
	if s.hasAnswer && s.goal.followsHead() && headNow != headBefore && headNow != s.head() {
		s.headHasMoved = true
	}
}

// AddAnswer adds what GitHub says of the goal.
func (s *State) AddAnswer(answer Reports) {
	for _, comment := range answer.Comments {
		if !s.hasAnswer && comment.At < s.startedAt {
			s.listedAtStart[comment.key()] = true
		}
	}
	s.hasAnswer = true
	s.answer = answer
	s.headHasMoved = false
	answer.Heads = nil // GitHub's head has no time that could be compared with an event's.
	s.reports.Append(answer)
	s.reports.Checks = latestChecks(s.reports.Checks)
}

// Result judges the goal by all that is known. It leaves two things to Waiter, which has the clock:
// that passing checks have settled, and that GitHub's answer about them is fresh.
func (s *State) Result() Result {
	result := Result{Form: s.goal.Form, Subject: s.goal.subject(), Outcome: Pending, AskedGitHub: s.hasAnswer}
	switch s.goal.Form {
	case ForRun:
		return s.judgeRun(result)
	case ForChecks:
		return s.judgeChecks(result)
	case ForComment:
		return s.judgeComments(result)
	case ForReview:
		return s.judgeReviews(result)
	}
	return s.judgeMerge(result)
}

// head is the commit that the branch or pull request is at, or empty if that is not known.
// Once GitHub has answered, only its word counts, since any event may be late.
func (s *State) head() string {
	if s.hasAnswer {
		return latestHead(s.answer.Heads)
	}
	return latestHead(s.reports.Heads)
}

// latestHead goes by time, and within one second by which move led to which. It is empty if even that cannot tell.
func latestHead(heads []Head) string {
	if len(heads) == 0 {
		return ""
	}
	newest := slices.MaxFunc(heads, func(a, b Head) int { return cmp.Compare(a.At, b.At) }).At
	left := map[string]bool{}
	for _, head := range heads {
		if head.At == newest && head.Before != "" {
			left[head.Before] = true
		}
	}
	var candidates []string
	for _, head := range heads {
		if head.At == newest && !left[head.Commit] && !slices.Contains(candidates, head.Commit) {
			candidates = append(candidates, head.Commit)
		}
	}
	if len(candidates) != 1 {
		return ""
	}
	return candidates[0]
}

// judgeMerge takes a merge as final. A pull request that was closed and open within one second counts as open.
func (s *State) judgeMerge(result Result) Result {
	if len(s.reports.PullRequests) == 0 {
		return result
	}
	latest := slices.MaxFunc(s.reports.PullRequests, func(a, b PullRequest) int {
		return cmp.Or(
			compareBools(a.State == Merged, b.State == Merged),
			cmp.Compare(a.At, b.At),
			compareBools(a.State == Open, b.State == Open),
		)
	})
	if latest.State == Open && len(s.answer.PullRequests) > 0 && s.answer.PullRequests[0].At == latest.At {
		latest = s.answer.PullRequests[0] // GitHub knows which of the two came last.
	}
	result.URL = latest.URL
	switch latest.State {
	case Merged:
		result.Outcome = Passed
		result.Conclusion = Merged
	case Closed:
		result.Outcome = Failed
		result.Conclusion = Closed
	}
	return result
}

// run is the latest attempt of the goal's run, or the zero Check.
func (s *State) run() Check {
	var latest Check
	for _, check := range s.reports.Checks {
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
	for _, check := range s.reports.Checks {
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

type commentKey struct {
	kind string
	id   int64
}

func (c Comment) key() commentKey { return commentKey{kind: c.Kind, id: c.ID} }

// distinctComments returns each comment once, as its first event had it. They are in the order of those events,
// and the ones that only GitHub has told of come last.
func (s *State) distinctComments() []Comment {
	inOrder := func(a, b Comment) int {
		return cmp.Or(
			compareBools(a.Cursor == 0, b.Cursor == 0),
			cmp.Compare(a.Cursor, b.Cursor),
			cmp.Compare(a.At, b.At),
			cmp.Compare(a.ID, b.ID),
		)
	}
	distinct := map[commentKey]Comment{}
	for _, comment := range slices.SortedFunc(slices.Values(s.reports.Comments), inOrder) {
		first, known := distinct[comment.key()]
		if !known {
			first = comment
		}
		if comment.State == Dismissed {
			first.State = Dismissed
		}
		distinct[comment.key()] = first
	}
	return slices.SortedFunc(maps.Values(distinct), inOrder)
}

// isNew reports whether a comment came after the point from which the goal waits.
func (s *State) isNew(c Comment) bool {
	wasReceived := c.Cursor != 0
	switch {
	case wasReceived && s.goal.reachesBack():
		return c.Cursor > s.startCursor && c.ReceivedAt >= s.goal.Since
	case wasReceived:
		return c.Cursor > s.startCursor && !s.listedAtStart[c.key()]
	case s.goal.Since != 0:
		return c.At >= s.goal.Since
	}
	return !s.listedAtStart[c.key()]
}

func (s *State) isIgnored(c Comment) bool { return events.IsAmong(s.goal.IgnoreSenders, c.Author) }

// judgeComments gives the first new comment, so that a loop which passes on the cursor skips none.
func (s *State) judgeComments(result Result) Result {
	cursor := s.startCursor
	result.Cursor = &cursor
	for _, comment := range s.distinctComments() {
		cursor = max(cursor, comment.Cursor)
		hasWords := strings.TrimSpace(comment.Text) != "" && comment.State != Dismissed // A review can have none.
		matches := strings.Contains(strings.ToLower(comment.Text), strings.ToLower(s.goal.Contains))
		if s.isNew(comment) && !s.isIgnored(comment) && hasWords && matches {
			return result.endedBy(comment, Passed, "commented")
		}
	}
	return result
}

// judgeReviews counts only each reviewer's last word. Among the new ones, a request for changes outweighs any approval.
func (s *State) judgeReviews(result Result) Result {
	cursor := s.startCursor
	result.Cursor = &cursor
	reviews := slices.DeleteFunc(s.distinctComments(), func(c Comment) bool {
		return c.State != Approved && c.State != ChangesRequested && c.State != Dismissed
	})
	for _, review := range reviews {
		cursor = max(cursor, review.Cursor)
		isOutdated := slices.ContainsFunc(reviews, func(other Comment) bool {
			return other.Author == review.Author && cmp.Or(cmp.Compare(other.At, review.At), cmp.Compare(other.ID, review.ID)) > 0
		})
		switch {
		case isOutdated || !s.isNew(review) || s.isIgnored(review):
		case review.State == ChangesRequested:
			result = result.endedBy(review, Failed, ChangesRequested)
		case review.State == Approved && result.Outcome != Failed:
			result = result.endedBy(review, Passed, Approved)
		}
	}
	return result
}

func (r Result) endedBy(comment Comment, outcome Outcome, conclusion string) Result {
	r.Outcome = outcome
	r.Conclusion = conclusion
	r.URL = comment.URL
	r.Comment = &comment
	return r
}
