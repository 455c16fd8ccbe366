package wait_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/internal/wait"
)

// authorsInALoop waits on pull request 42 for half a minute, as a script does that passes each cursor on.
func authorsInALoop(w *testworld.World, form wait.Form, timeout time.Duration) (authors []string) {
	goal := wait.Goal{Form: form, Topic: wait.Topic{Repository: "acme/api", Conversation: 42}}
	for began := time.Now(); time.Since(began) < 30*time.Second; {
		waiter := wait.Waiter{
			Inbox: wait.NoInbox{}, Timeout: timeout, Show: func(wait.Result) {}, Warn: func(message string) { w.T.Error(message) },
			GitHub: &wait.Asker{Connect: func() (*ghapi.Credentials, error) { return w.Credentials(), nil }},
		}
		result, err := waiter.Wait(w.T.Context(), goal)
		w.Must(err)
		if result.Outcome != wait.Pending {
			authors = append(authors, result.Comment.Author)
		}
		goal.Cursor, goal.HasCursor = *result.Cursor, true
	}
	return authors
}

func TestACursorInTimePassesOverNothingThatComesLaterInTheSameSecond(t *testing.T) {
	// The second look at GitHub falls between Bob's approval and Ann's request, whose review has the lower id.
	const bobApproves, waitBegins, annSubmits = 5100 * time.Millisecond, 300 * time.Millisecond, 5800 * time.Millisecond
	expected := map[wait.Form][]string{wait.ForComment: {"ann", "bob"}, wait.ForReview: {"ann"}} // a request for changes outweighs an approval
	for form, authors := range expected {
		for _, timeout := range []time.Duration{6 * time.Second, 20 * time.Second} {
			testworld.Run(t, func(w *testworld.World) {
				repository := w.GitHub.Repository("acme/api")
				repository.SetPullRequest(42, "opened", "cccccccccccccccccccccccccccccccccccccccc")
				repository.AddComment(fakegithub.Comment{Number: 42, Author: "ann", Text: "Not yet", State: "pending"})
				repository.AddComment(fakegithub.Comment{Number: 42, Author: "old", Text: "Fine", State: wait.Approved})
				w.Wait(time.Until(time.Now().Add(time.Minute).Truncate(time.Second)))
				go func() {
					w.Wait(bobApproves)
					repository.AddComment(fakegithub.Comment{Number: 42, Author: "bob", Text: "Fine", State: wait.Approved})
					w.Wait(annSubmits - bobApproves)
					repository.SubmitReview(1, wait.ChangesRequested)
				}()
				w.Wait(waitBegins)
				got := authorsInALoop(w, form, timeout)
				want.Equal(w.T, fmt.Sprint(form, " with a timeout of ", timeout), slices.Sorted(slices.Values(got)), authors)
			})
		}
	}
}
