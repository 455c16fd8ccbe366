package stored

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/internal/wait"
)

// search finds the events of a topic whose ids are above after and at most upTo. It reads no payload.
type search struct {
	q           sqldb.Querier
	topic       wait.Topic
	after, upTo int64
}

// row is an event that may be about the topic.
type row struct {
	ID   int64 `db:"id"`
	Size int64 `db:"size"`
	// IsCheck is set if the index shows that the event is about a check of the topic's commit.
	IsCheck bool `db:"is_check"`
	// ChangedAt is the second that the payload gives for a push, or for a pull request's last change.
	ChangedAt int64 `db:"changed_at"`
	// Attempt is set for an indexed event of the topic's run.
	Attempt int64 `db:"attempt"`
}

func (s search) repository() string { return strings.ToLower(s.topic.Repository) }

// fromIndex joins the index to the events. The CROSS JOIN and the + 0 keep both databases from starting with the events.
const fromIndex = ` FROM hookmend_subjects s CROSS JOIN hookmend_events e WHERE e.guid = s.guid AND e.id + 0 > ? AND e.id + 0 <= ? `

func (s search) find() ([]row, error) {
	t := s.topic
	subjects := []struct {
		isWanted bool
		thing    string
		events   []string
		// newestOnly is set where the events of the newest second decide.
		newestOnly bool
	}{
		{isWanted: t.Run != 0, thing: fmt.Sprint("/runs/", t.Run), events: []string{wait.WorkflowRun}},
		{isWanted: t.Branch != "", thing: "@refs/heads/" + t.Branch, events: []string{wait.Push}, newestOnly: true},
		{isWanted: t.PullRequest != 0, thing: fmt.Sprint("#", t.PullRequest), events: []string{wait.PullRequestEvent}, newestOnly: true},
		{isWanted: t.Conversation != 0, thing: fmt.Sprint("#", t.Conversation), events: wait.CommentEvents},
	}
	found, err := s.checksOfCommit()
	if err != nil {
		return nil, err
	}
	for _, subject := range subjects {
		if !subject.isWanted {
			continue
		}
		query := `SELECT e.id, e.size, s.changed_at, s.attempt` + fromIndex + `AND s.subject_key = ? AND s.subject_key <> '' AND s.event IN (?)`
		if subject.newestOnly {
			query += ` ORDER BY s.changed_at DESC LIMIT 100` // far more than one second has
		}
		rows, err := sqldb.All[row](s.q, query, s.after, s.upTo, s.repository()+subject.thing, subject.events)
		if err != nil {
			return nil, err
		}
		if subject.newestOnly && len(rows) > 0 {
			newest := slices.MaxFunc(rows, func(a, b row) int { return cmp.Compare(a.ChangedAt, b.ChangedAt) })
			rows = slices.DeleteFunc(rows, func(r row) bool { return r.ChangedAt < newest.ChangedAt })
		}
		found = append(found, rows...)
	}
	return found, nil
}

func (s search) checksOfCommit() ([]row, error) {
	if s.topic.Commit == "" {
		return nil, nil
	}
	return sqldb.All[row](s.q, `SELECT e.id, e.size, TRUE AS is_check`+fromIndex+`AND lower(s.repository) = ? AND s.event IN (?) AND s.after_sha = ?`,
		s.after, s.upTo, s.repository(), wait.CheckEvents, s.topic.Commit)
}

// receivedKinds returns the kinds of event that waiting reads and that the inbox has had from the repository.
func (s search) receivedKinds() ([]string, error) {
	kinds := slices.Concat(wait.CheckEvents, wait.CommentEvents, []string{wait.Push, wait.PullRequestEvent})
	var received []string
	for _, kind := range kinds {
		// The index also has the payloads that passes saved, which the inbox never had.
		// Asked for a minimum, both databases go by the index and stop at its first match.
		found, err := sqldb.First[bool](s.q, `
			SELECT min(after_sha) IS NOT NULL FROM hookmend_subjects s WHERE lower(repository) = ? AND event = ?
				AND (SELECT 1 FROM hookmend_events e WHERE e.guid = s.guid LIMIT 1) IS NOT NULL`, s.repository(), kind)
		if err != nil {
			return nil, err
		}
		if found {
			received = append(received, kind)
		}
	}
	return received, nil
}
