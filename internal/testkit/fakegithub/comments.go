package fakegithub

import (
	"slices"
	"strings"
	"time"
)

// The forms of a comment. Each is the name of its event, and of its shape.
const (
	issueComment  = "issue_comment"
	reviewComment = "pull_request_review_comment"
	review        = "pull_request_review"
)

// Comment is a comment. With a Path it is on a line of a pull request, and with a State it is a review.
type Comment struct {
	Number                    int64
	Author, Text, Path, State string
	Association               string // MEMBER, unless it is set
}

type comment struct {
	Comment
	In                   *Owner
	ID                   int64
	CreatedAt, UpdatedAt time.Time
}

func (c Comment) form() string {
	switch {
	case c.State != "":
		return review
	case c.Path != "":
		return reviewComment
	}
	return issueComment
}

// AddComment adds a comment or a review. Their ids count up from 1 in each repository.
func (r *Repository) AddComment(c Comment) Event {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	r.lastComment++
	added := &comment{Comment: c, In: r.owner, ID: r.lastComment, CreatedAt: r.now(), UpdatedAt: r.now()}
	r.comments[added.ID] = added
	if c.form() == review {
		return r.commentEvent(added, "submitted")
	}
	return r.commentEvent(added, "created")
}

// SubmitReview gives its state to a review that was added as "pending". It keeps the id that it got as a draft.
func (r *Repository) SubmitReview(id int64, state string) Event {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	submitted := r.comments[id]
	submitted.State, submitted.CreatedAt = state, r.now()
	return r.commentEvent(submitted, "submitted")
}

// EditComment changes the text of a comment that exists.
func (r *Repository) EditComment(id int64, text string) Event {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	edited := r.comments[id]
	edited.Text = text
	edited.UpdatedAt = later(r.now(), edited.UpdatedAt.Add(time.Second))
	return r.commentEvent(edited, "edited")
}

// DeleteComment deletes a comment that exists.
func (r *Repository) DeleteComment(id int64) Event {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	deleted := r.comments[id]
	delete(r.comments, id)
	return r.commentEvent(deleted, "deleted")
}

func (r *Repository) commentEvent(c *comment, action string) Event {
	about := r.ticket(c.Number)
	about.UpdatedAt = later(r.now(), about.UpdatedAt)
	payload := payloadJSON{Action: action}
	switch c.form() {
	case review:
		payload.PullRequest = render("listed pull request", about)
		payload.Review = render(review, c)
	case reviewComment:
		payload.PullRequest = render("listed pull request", about)
		payload.Comment = render(reviewComment, c)
	default:
		payload.Issue = render("issue", about)
		payload.Comment = render(issueComment, c)
	}
	return r.event(c.form(), payload)
}

// listComments takes any number that is not a pull request's for an issue's.
func listComments(form string) func(call, *Repository) {
	return func(c call, r *Repository) {
		about := r.tickets[c.number("number")]
		if form != issueComment && (about == nil || !about.IsPullRequest) {
			c.notFound()
			return
		}
		var comments []comment
		for _, listed := range slices.Backward(newestFirst(r.comments)) {
			if listed.form() == form && listed.Number == c.number("number") {
				shown := *listed
				shown.State = strings.ToUpper(shown.State) // only a webhook has it in lower case
				comments = append(comments, shown)
			}
		}
		writeList(c, renderAll(form, pageOf(c, comments)))
	}
}

// listRecentComments lists those of every issue and pull request, by the time of their last change.
func (c call) listRecentComments(r *Repository) {
	comments := slices.DeleteFunc(newestFirst(r.comments), func(listed *comment) bool { return listed.form() != issueComment })
	slices.SortStableFunc(comments, func(a, b *comment) int { return b.UpdatedAt.Compare(a.UpdatedAt) })
	writeList(c, renderAll(issueComment, pageOf(c, comments)))
}

func (c call) getComment(r *Repository) {
	shown := r.comments[c.number("part")]
	writeIfFound(c, issueComment, shown, shown != nil && shown.form() == issueComment)
}

// getCommentOrList serves issues/comments/ID and the lists below issues/NUMBER, which one ServeMux cannot tell apart.
func (c call) getCommentOrList(r *Repository) {
	switch {
	case c.PathValue("number") == "comments":
		c.getComment(r)
	case c.PathValue("part") == "comments":
		listComments(issueComment)(c, r)
	case c.PathValue("part") == "timeline":
		c.listTimeline(r)
	default:
		c.notFound()
	}
}
