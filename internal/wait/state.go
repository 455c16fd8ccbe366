package wait

import (
	"cmp"
	"slices"
	"time"

	"github.com/hookmend/hookmend/ledger"
)

// Page is what an inbox has on a topic.
type Page struct {
	Reports
	// Cursor is that of the last event that was read for the page. The next page goes on from it.
	Cursor int64 `json:"cursor,string"`
	// Received is the kinds of event that the inbox has had from the repository, among those that waiting reads. Only a first page has it.
	Received []string `json:"received,omitempty"`
	// HeardAt is when the inbox last had any event from the repository. Only a first page has it.
	HeardAt ledger.Time `json:"heard_at,omitzero"`
	// OwedAt is set if a pass knows of a delivery that may be about the topic's checks, and that has not arrived. It is the time of a gap, or the present.
	OwedAt ledger.Time `json:"owed_at,omitzero"`
	// Pruned is set if some events of the commit's checks have lost their payloads.
	Pruned bool `json:"pruned,omitempty"`
	// PrunedAttempt is the run's latest attempt that has an event without its payload. A topic with a commit may lack it.
	PrunedAttempt int64 `json:"pruned_attempt,omitempty"`
}

// Answer is what GitHub says of a goal.
type Answer struct {
	Reports
	// DeletedRuns has those of the known runs that GitHub no longer has.
	DeletedRuns []Check
	// WholeUntil is the time, by GitHub's clock, up to which no comment or review can be missing.
	WholeUntil ledger.Time

	// These are set if the commit is the head of an open pull request.
	Required     []string // by its base branch
	Mergeability Mergeability
	// RunsOnPullRequests is set, for a conflict, if the repository has ever had a run for the event pull_request.
	RunsOnPullRequests bool

	// Warnings says what could not be read.
	Warnings []string
	// CostsQuota is set if GitHub gives an unchanged answer in full.
	CostsQuota bool
}

// Mergeability is whether an open pull request has a conflict. It is empty for a commit that is the head of none.
type Mergeability string

// The values of Mergeability. GitHub works it out some moments after it is asked.
const (
	Mergeable     Mergeability = "mergeable"
	Conflicting   Mergeability = "conflicting"
	BeingComputed Mergeability = "unknown"
)

// heardLately is how recent an inbox's last event must be to show that it still gets them.
const heardLately = time.Hour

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
	owedAt        ledger.Time
	received      []string
	hasHeard      bool // the inbox has lately had an event from the repository
	// goesByTime is set if the result's cursor is a place in time, and not in the inbox.
	goesByTime bool
	queue      QueueChange

	hasAnswer bool
	// answer is GitHub's latest. headHasMoved is set if an event since then has named another head, and hasNews if one has changed a check.
	answer                Answer
	headHasMoved, hasNews bool
	deletedSuites         map[int64]bool
	// listedAtStart is the comments that GitHub already had when the wait began.
	listedAtStart map[commentKey]bool
}

// NewState returns a state that knows nothing yet.
func NewState(goal Goal, hasCredential bool, startedAt ledger.Time) *State {
	s := &State{
		deletedSuites: map[int64]bool{},
		goal:          goal,
		hasCredential: hasCredential,
		startedAt:     startedAt,
		prunedCommits: map[string]bool{},
		listedAtStart: map[commentKey]bool{},
	}
	if !isPlaceInTime(goal.Cursor) {
		s.startCursor = goal.Cursor
	}
	return s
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
	if !s.hasPage {
		s.addFirstPage(page)
	}
	s.hasHeard = s.hasHeard || s.hasAnswer && !page.IsEmpty() && page.Received == nil
	s.owedAt = page.OwedAt
	if page.Pruned {
		s.prunedCommits[s.Topic().Commit] = true
	}
	s.prunedAttempt = max(s.prunedAttempt, page.PrunedAttempt)
	headBefore := latestHead(s.reports.Heads)
	checksBefore := slices.Clone(s.reports.Checks)
	s.reports.Append(page.Reports)
	s.reports.Checks = latestChecks(s.reports.Checks)
	s.hasNews = s.hasNews || !slices.Equal(checksBefore, s.reports.Checks)
	s.takeQueueChanges(page.PullRequests)
	headNow := latestHead(s.reports.Heads)
	if s.hasAnswer && s.goal.followsHead() && headNow != headBefore && headNow != s.head() {
		s.headHasMoved = true
	}
}

func (s *State) addFirstPage(page Page) {
	s.hasPage = true
	if !s.goal.reachesBack() {
		s.startCursor = page.Cursor
	}
	s.received = page.Received
	s.hasHeard = page.HeardAt > 0 && s.startedAt.Sub(page.HeardAt) < heardLately
	s.goesByTime = isPlaceInTime(s.goal.Cursor) || s.hasCredential && s.goal.Cursor == 0 && !s.inboxHears()
}

// unreceivedKinds returns the groups of events that the goal needs, and of which the inbox has never had one.
func (s *State) unreceivedKinds() [][]string {
	return slices.DeleteFunc(s.goal.needs(), func(kinds []string) bool { return slices.ContainsFunc(kinds, s.hasReceived) })
}

func (s *State) hasReceived(kind string) bool { return slices.Contains(s.received, kind) }

// inboxHears reports whether an event can be expected when the goal ends.
func (s *State) inboxHears() bool {
	endsUnheard := func(c Check) bool { return c.Outcome() == Pending && !s.hasReceived(c.Kind) }
	return s.hasHeard && len(s.unreceivedKinds()) == 0 && !slices.ContainsFunc(s.answer.Checks, endsUnheard)
}

// knownRuns returns the runs that have been told of, and are not known to be deleted.
func (s *State) knownRuns() []Check {
	return slices.DeleteFunc(slices.Clone(s.reports.Checks), func(c Check) bool { return c.Kind != WorkflowRun || s.deletedSuites[c.Suite] })
}

// AddAnswer adds what GitHub says of the goal.
func (s *State) AddAnswer(answer Answer) {
	for _, comment := range answer.Comments {
		if !s.hasAnswer && comment.At < s.startedAt {
			s.listedAtStart[comment.key()] = true
		}
	}
	s.hasAnswer = true
	s.answer = answer
	s.headHasMoved, s.hasNews = false, false
	for _, run := range answer.DeletedRuns {
		s.deletedSuites[run.Suite] = true
	}
	s.takeQueueOfAnswer(answer.PullRequests)
	answer.Heads = nil // GitHub's head has no time that could be compared with an event's.
	s.reports.Append(answer.Reports)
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

// pushedTo returns the head with the repository and the branch that its commits are pushed to. A closed pull request follows no branch.
func (s *State) pushedTo() Head {
	if pull := s.latestPullRequest(); pull.State == Closed || pull.State == Merged {
		return Head{Commit: s.head()}
	}
	head := Head{Commit: s.head(), Repository: s.goal.Repository, Branch: s.goal.Branch}
	for _, told := range slices.Concat(s.reports.Heads, s.answer.Heads) {
		if told.Branch != "" {
			head.Repository, head.Branch = told.Repository, told.Branch
		}
	}
	return head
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
	result.Checks = inOrderOfResult(keeping(s.checksOf(run.Commit), func(c Check) bool { return c.isJobOf(run) || c.key() == run.key() }))
	switch {
	case run.AwaitsApproval:
		return result.heldBack(AwaitsApproval)
	case result.Outcome != Passed:
	case s.hasCredential && !s.hasAnswer:
		return result.heldBack(Unconfirmed) // The events of a later attempt may have been lost.
	case !s.hasCredential && s.isOwedEventsOf(result.Checks):
		return result.heldBack(EventsOwed)
	}
	return result
}
