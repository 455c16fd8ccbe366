package wait

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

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
	for _, comment := range slices.SortedFunc(slices.Values(s.facts.Comments), inOrder) {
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

// isIgnored also accepts an App's login without its [bot], which people leave off.
func (s *State) isIgnored(c Comment) bool {
	return slices.ContainsFunc(s.goal.IgnoreSenders, func(login string) bool {
		return strings.EqualFold(login, c.Author) || strings.EqualFold(login+"[bot]", c.Author)
	})
}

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
