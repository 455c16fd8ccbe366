package wait

import (
	"cmp"
	"slices"
)

// Dequeued is the conclusion of a pull request that the merge queue has thrown out.
const Dequeued = "dequeued"

// latestPullRequest takes a merge as final. A pull request that was closed and open within one second counts as open.
func (s *State) latestPullRequest() PullRequest {
	if len(s.reports.PullRequests) == 0 {
		return PullRequest{}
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
	return latest
}

func (s *State) judgeMerge(result Result) Result {
	latest := s.latestPullRequest()
	result.URL = latest.URL
	switch {
	case latest.State == Merged:
		return result.endedAs(Passed, Merged)
	case latest.State == Closed:
		return result.endedAs(Failed, Closed)
	case s.queue.IsThrownOut:
		result.Reason = Reason(s.queue.Reason)
		return result.endedAs(Failed, Dequeued)
	}
	return result
}

// takeQueueChanges takes the latest of a page's changes, unless an earlier report is of a later time.
func (s *State) takeQueueChanges(page []PullRequest) {
	changes := slices.DeleteFunc(slices.Clone(s.reports.PullRequests), func(p PullRequest) bool { return p.Queue == nil || p.Queue.Cursor == 0 })
	if len(changes) == 0 {
		return
	}
	latest := slices.MaxFunc(changes, func(a, b PullRequest) int {
		return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.Queue.Cursor, b.Queue.Cursor))
	})
	if slices.Contains(page, latest) {
		s.queue = *latest.Queue
	}
}

// takeQueueOfAnswer goes by GitHub's word, but keeps a reason that only an event has given.
func (s *State) takeQueueOfAnswer(answered []PullRequest) {
	if len(answered) == 0 || answered[0].Queue == nil {
		return
	}
	change := *answered[0].Queue
	change.Reason = cmp.Or(change.Reason, s.queue.Reason)
	s.queue = change
}
