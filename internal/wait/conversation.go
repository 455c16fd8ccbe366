package wait

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/internal/events"
	"github.com/hookmend/hookmend/ledger"
)

type commentKey struct {
	kind string
	id   int64
}

func (c Comment) key() commentKey { return commentKey{kind: c.Kind, id: c.ID} }

// Where no inbox numbers the comments, a cursor is a place in time: a comment's second, and the end of its id.
const placesInSecond = 1_000_000_000

// isPlaceInTime tells such a cursor from an inbox's, which is far smaller.
func isPlaceInTime(cursor int64) bool { return cursor >= 1000*placesInSecond }

func placeAt(at ledger.Time) int64 { return int64(at) / 1000 * placesInSecond }

func timeOfPlace(cursor int64) ledger.Time { return ledger.Time(cursor / placesInSecond * 1000) }

func (c Comment) place() int64 { return placeAt(c.At) + c.ID%placesInSecond }

// firstCursor is the result's cursor before any comment has moved it.
func (s *State) firstCursor() int64 {
	switch {
	case !s.goesByTime:
		return s.startCursor
	case s.goal.Cursor != 0:
		return s.goal.Cursor
	case s.goal.Since != 0:
		return placeAt(s.goal.Since)
	case s.hasAnswer:
		return placeAt(s.startedAt.Add(-latestRedelivery)) // the comments since then are known, and this machine's clock may be wrong
	}
	return placeAt(s.startedAt)
}

func (s *State) cursorOf(c Comment) int64 {
	if s.goesByTime {
		return c.place()
	}
	return c.Cursor
}

// distinctComments returns each comment once, as its first event had it, in the order of their cursors.
// Where those are the inbox's, the ones that only GitHub has told of come last.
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
		first.At, first.IsOutsider = max(first.At, comment.At), first.IsOutsider && comment.IsOutsider
		distinct[comment.key()] = first
	}
	if s.goesByTime {
		inOrder = func(a, b Comment) int { return cmp.Compare(a.place(), b.place()) }
	}
	return slices.SortedFunc(maps.Values(distinct), inOrder)
}

// isNew reports whether a comment came after the point from which the goal waits.
func (s *State) isNew(c Comment) bool {
	wasReceived := c.Cursor != 0
	switch {
	case isPlaceInTime(s.goal.Cursor):
		return c.place() > s.goal.Cursor && c.At >= s.goal.Since
	case wasReceived && s.goal.reachesBack():
		return c.Cursor > s.startCursor && c.ReceivedAt >= s.goal.Since
	case wasReceived:
		return c.Cursor > s.startCursor && !s.listedAtStart[c.key()]
	case s.goal.Since != 0:
		return c.At >= s.goal.Since
	}
	return !s.listedAtStart[c.key()]
}

// isTooFresh reports whether another comment may yet appear before a new one, where a cursor that went on from it would pass over that.
// Ids give no order: each kind has its own, and a review gets its id when it is drafted.
func (s *State) isTooFresh(c Comment) bool {
	return s.goesByTime && s.hasAnswer && s.isNew(c) && c.At > s.answer.WholeUntil
}

func (s *State) isIgnored(c Comment) bool {
	return events.IsAmong(s.goal.IgnoreSenders, c.Author) || len(s.goal.From) > 0 && !events.IsAmong(s.goal.From, c.Author)
}

// judgeComments gives the first new comment, so that a loop which passes on the cursor skips none.
func (s *State) judgeComments(result Result) Result {
	cursor := s.firstCursor()
	result.Cursor = &cursor
	for _, comment := range s.distinctComments() {
		if s.isTooFresh(comment) {
			return result.heldBack(Unconfirmed)
		}
		cursor = max(cursor, s.cursorOf(comment))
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
	cursor := s.firstCursor()
	result.Cursor = &cursor
	reviews := slices.DeleteFunc(s.distinctComments(), func(c Comment) bool {
		return c.State != Approved && c.State != ChangesRequested && c.State != Dismissed
	})
	mayLackOne := slices.ContainsFunc(reviews, s.isTooFresh)
	for _, review := range reviews {
		if mayLackOne && s.isNew(review) {
			return result.heldBack(Unconfirmed)
		}
		cursor = max(cursor, s.cursorOf(review))
		isOutdated := slices.ContainsFunc(reviews, func(other Comment) bool {
			return other.Author == review.Author && cmp.Or(cmp.Compare(other.At, review.At), cmp.Compare(other.ID, review.ID)) > 0
		})
		switch {
		case isOutdated || !s.isNew(review) || s.isIgnored(review):
		case review.IsOutsider && len(s.goal.From) == 0:
			if result.Outcome == Pending && review.State != Dismissed {
				result.Reason = OnlyOutsiders
			}
		case review.State == ChangesRequested:
			result = result.endedBy(review, Failed, ChangesRequested)
		case review.State == Approved && result.Outcome != Failed:
			result = result.endedBy(review, Passed, Approved)
		}
	}
	return result
}

func (r Result) endedBy(comment Comment, outcome Outcome, conclusion string) Result {
	r.URL, r.Comment, r.Association, r.Reason = comment.URL, &comment, comment.Association, ""
	return r.endedAs(outcome, conclusion)
}
