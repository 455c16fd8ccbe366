package wait

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/ledger"
)

// latestRedelivery is how late an event can arrive. Comments are listed that far back, so that a late one is known to be old.
const latestRedelivery = 3 * 24 * time.Hour

// secondIsOverWithin covers the second that a comment is dated by, and another for how well GitHub's clock is known.
const secondIsOverWithin = 2 * time.Second

// Asker implements GitHub for one goal.
type Asker struct {
	// Connect is called again after an error, because a client that has met a rate limit stays stopped.
	Connect func() (*ghapi.Credentials, error)

	documents
	commentsSince ledger.Time
	// removal is the last that the timeline has shown from the merge queue, with when it was first seen and why it was made.
	removal struct {
		id     int64
		seenAt time.Time
		reason string
	}
}

func ownerOf(repository string) ghapi.Owner {
	account, name, _ := strings.Cut(repository, "/")
	return ghapi.Owner{Account: account, Repository: name}
}

// Ask implements GitHub.
func (a *Asker) Ask(ctx context.Context, goal Goal, knownRuns []Check) (Answer, error) {
	if a.kept == nil {
		a.documents = documents{repository: goal.Repository, kept: map[string]ghapi.Document{}, refused: map[string]error{}}
		a.commentsSince = ledger.Earliest(goal.Since, ledger.Now().Add(-latestRedelivery))
		if isPlaceInTime(goal.Cursor) {
			a.commentsSince = min(a.commentsSince, timeOfPlace(goal.Cursor))
		}
	}
	if a.client == nil {
		credentials, err := a.Connect()
		if err != nil {
			return Answer{}, RefusedError{Cause: err}
		}
		a.client, err = credentials.For(ctx, ownerOf(goal.Repository))
		if err != nil {
			return Answer{}, explain(err, "the App's installation", "Metadata")
		}
	}
	answer, err := a.answer(ctx, goal, knownRuns)
	if err != nil {
		a.client = nil
	}
	answer.CostsQuota = a.repeatedItself && !a.saidUnchanged
	return answer, err
}

func (a *Asker) answer(ctx context.Context, goal Goal, knownRuns []Check) (answer Answer, err error) {
	switch goal.Form {
	case ForRun:
		var run Check
		run, err = a.run(ctx, goal.Run)
		answer.Checks = []Check{run}
	case ForChecks:
		return a.checksOfHead(ctx, goal, knownRuns)
	case ForComment, ForReview:
		began := ledger.Now()
		answer.Comments, err = a.conversation(ctx, goal)
		answer.WholeUntil = began.Add(a.client.Usage().Skew - secondIsOverWithin)
	case ForMerge:
		return a.merge(ctx, goal.PullRequest)
	}
	return answer, err
}

func isCompleted(run gjson.Result) bool { return run.Get("status").Str == "completed" }

func (a *Asker) run(ctx context.Context, id int64) (Check, error) {
	run, err := a.object(ctx, route{path: fmt.Sprint("actions/runs/", id), permission: "Actions", field: "status"})
	return parseRun(run, isCompleted(run)), err
}

func pullRequestRoute(number int64) route {
	return route{path: fmt.Sprint("pulls/", number), permission: "Pull requests", field: "head.sha"}
}

// mergeShowsWithin is how long after it has left the queue a pull request may still be shown as open, although it was merged.
const mergeShowsWithin = 10 * time.Second

func (a *Asker) merge(ctx context.Context, number int64) (answer Answer, err error) {
	// The timeline comes first, so that a merge between the two calls is seen as one.
	timeline, timelineErr := a.list(ctx, route{path: fmt.Sprintf("issues/%d/timeline", number), permission: "Pull requests", isOptional: true})
	pull, err := a.object(ctx, pullRequestRoute(number))
	answer.Reports = parsePullRequest(pull)
	switch {
	case err != nil, answer.PullRequests[0].State != Open:
		return answer, err
	case isOutOfReach(timelineErr):
		answer.Warnings = []string{"the pull request's timeline cannot be read, so only an event can tell that the merge queue has thrown it out"}
		return answer, nil
	case timelineErr != nil:
		return answer, timelineErr
	}
	answer.PullRequests[0].Queue = a.queueChange(ctx, number, timeline)
	return answer, nil
}

// queueChange returns nil while it is not known whether the pull request has left the queue by being merged.
func (a *Asker) queueChange(ctx context.Context, number int64, timeline []gjson.Result) *QueueChange {
	var removal gjson.Result
	for _, event := range timeline {
		switch name := event.Get("event").Str; {
		case name == "removed_from_merge_queue":
			removal = event
		case slices.Contains([]string{"added_to_merge_queue", "committed", "head_ref_force_pushed", "reopened"}, name),
			strings.HasPrefix(name, "auto_") && strings.HasSuffix(name, "_enabled"):
			removal = gjson.Result{}
		}
	}
	if !removal.Exists() {
		return &QueueChange{}
	}
	if id := removal.Get("id").Int(); id != a.removal.id {
		a.removal.id, a.removal.seenAt = id, time.Now()
		a.removal.reason, _ = a.client.WhyDequeued(ctx, ownerOf(a.repository), number) // without it, waiting a moment shows whether it was merged
	}
	if a.removal.reason == "" && time.Since(a.removal.seenAt) < mergeShowsWithin && ledger.Now().Sub(timeAt(removal, "created_at")) < time.Hour {
		return nil
	}
	return queueChangeOf(a.removal.reason)
}

// conversation returns the reviews and, unless only those are wanted, the comments.
func (a *Asker) conversation(ctx context.Context, goal Goal) (comments []Comment, err error) {
	repository, err := a.object(ctx, route{permission: "Metadata", field: "private", readOnce: true})
	if err != nil {
		return nil, err
	}
	public, number := isPublic(repository), goal.Conversation
	recent := url.Values{"since": {a.commentsSince.UTC().Format(time.RFC3339)}}
	if goal.Form == ForComment {
		items, err := a.list(ctx, route{path: fmt.Sprintf("issues/%d/comments", number), query: recent, permission: "Issues"})
		if err != nil {
			return nil, err
		}
		for _, item := range items {
			comments = append(comments, parseComment(IssueComment, item, public))
		}
	}
	reviews, err := a.list(ctx, route{path: fmt.Sprintf("pulls/%d/reviews", number), permission: "Pull requests", isOptional: goal.Form == ForComment})
	if goal.Form == ForComment && statusOf(err) == http.StatusNotFound {
		return comments, nil // It is an issue.
	}
	submittedAt := map[int64]ledger.Time{}
	for _, item := range reviews {
		if review := parseComment(Review, item, public); review.State != "pending" { // That is the credential's own draft.
			comments, submittedAt[review.ID] = append(comments, review), review.At
		}
	}
	if err != nil || goal.Form == ForReview {
		return comments, err
	}
	onLines, err := a.list(ctx, route{path: fmt.Sprintf("pulls/%d/comments", number), query: recent, permission: "Pull requests"})
	for _, item := range onLines {
		// A comment on a line is dated when it was drafted, and appears with its review.
		review := item.Get("pull_request_review_id").Int()
		if at, isSubmitted := submittedAt[review]; isSubmitted || review == 0 {
			comment := parseComment(ReviewComment, item, public)
			comment.At = max(comment.At, at)
			comments = append(comments, comment)
		}
	}
	return comments, err
}
