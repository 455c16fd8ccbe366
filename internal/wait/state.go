package wait

import (
	"cmp"
	"slices"

	"github.com/hookmend/hookmend/ledger"
)

// Page is what an inbox has on a topic.
type Page struct {
	Facts
	// Cursor is that of the last event that was read for the page. The next page goes on from it.
	Cursor int64 `json:"cursor,string"`
	// Received is the kinds of event that the inbox has had from the repository, among those that waiting reads. Only a first page has it.
	Received []string `json:"received,omitempty"`
	// Pruned is set if some events of the commit's checks have lost their payloads.
	Pruned bool `json:"pruned,omitempty"`
	// PrunedAttempt is the run's latest attempt that has an event without its payload. A topic with a commit may lack it.
	PrunedAttempt int64 `json:"pruned_attempt,omitempty"`
}

// State collects the facts about a goal.
type State struct {
	goal          Goal
	hasCredential bool
	startedAt     ledger.Time

	facts         Facts
	prunedCommits map[string]bool
	prunedAttempt int64
	hasPage       bool
	startCursor   int64 // comments up to this cursor are old

	hasAnswer bool
	// answer is GitHub's latest. headHasMoved is set if an event since then has named another head.
	answer       Facts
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
	headBefore := latestHead(s.facts.Heads)
	s.facts.Append(page.Facts)
	s.facts.Checks = LatestChecks(s.facts.Checks)
	headNow := latestHead(s.facts.Heads)
	if s.hasAnswer && s.goal.followsHead() && headNow != headBefore && headNow != s.head() {
		s.headHasMoved = true
	}
}

// AddAnswer adds what GitHub says of the goal.
func (s *State) AddAnswer(answer Facts) {
	for _, comment := range answer.Comments {
		if !s.hasAnswer && comment.At < s.startedAt {
			s.listedAtStart[comment.key()] = true
		}
	}
	s.hasAnswer = true
	s.answer = answer
	s.headHasMoved = false
	answer.Heads = nil // GitHub's head has no time that could be compared with an event's.
	s.facts.Append(answer)
	s.facts.Checks = LatestChecks(s.facts.Checks)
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
	return latestHead(s.facts.Heads)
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
	if len(s.facts.PullRequests) == 0 {
		return result
	}
	latest := slices.MaxFunc(s.facts.PullRequests, func(a, b PullRequest) int {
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
