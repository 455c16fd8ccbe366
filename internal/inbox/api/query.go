package api

import (
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/events"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/wait"
	"github.com/hookmend/hookmend/ledger"
)

// query is the parameters of every route but state. They are named as the commands' flags are.
type query struct {
	filter    events.Filter
	by        events.Grouping
	after     int64
	hasCursor bool
	follow    bool
	limit     int64 // zero for none
	timeout   time.Duration
}

// eachParameter refuses a parameter that set does not know: a misspelt filter would match everything.
func eachParameter(raw string, mayRepeat bool, set func(name, value string) error) error {
	values, err := url.ParseQuery(raw)
	if err != nil {
		return fmt.Errorf("%w: escape each value", err)
	}
	for name, list := range values {
		if len(list) > 1 && !mayRepeat {
			return fmt.Errorf("%.40q: give it once", name)
		}
		for _, value := range list {
			if err := set(name, value); err != nil {
				return fmt.Errorf("%.40q: %w", name, err)
			}
		}
	}
	return nil
}

func readEventQuery(r *request, raw string) error {
	r.query = query{by: events.ByEvent, timeout: time.Minute}
	return eachParameter(raw, true, r.set)
}

func (q *query) set(name, value string) (err error) {
	f := &q.filter
	switch name {
	case "repo":
		err = addNames(&f.Repositories, value, 1)
	case "event":
		err = addNames(&f.Events, strings.ToLower(value), 0)
	case "ignore-sender":
		err = addNames(&f.IgnoreSenders, value, 0)
	case "where":
		var condition events.Condition
		condition, err = events.ParseCondition(value)
		f.Where = append(f.Where, condition)
	case "subject":
		var about subject.Subject
		about, err = subject.Parse(value)
		f.Subjects = append(f.Subjects, about)
	case "pr":
		f.PullRequest, err = parseCount(value)
	case "limit":
		q.limit, err = parseCount(value)
	case "since":
		var since time.Time
		since, err = text.ParseTime(value, time.Now().UTC())
		f.Since = max(ledger.At(since), 1) // Zero would mean that it was not given.
	case "cursor":
		q.after, err = strconv.ParseInt(value, 10, 64)
		q.hasCursor = true
	case "follow":
		q.follow, err = strconv.ParseBool(value)
	case "timeout":
		q.timeout, err = text.ParseDuration(value)
	case "by":
		q.by, err = events.ParseGrouping(value)
	default:
		err = errors.New("unknown parameter; there are repo, event, ignore-sender, where, subject, pr, since, cursor, limit, follow, timeout and by")
	}
	return err
}

func parseCount(value string) (int64, error) {
	count, err := strconv.ParseInt(value, 10, 64)
	if err != nil || count < 1 {
		return 0, errors.New("write a whole number, from 1 up")
	}
	return count, nil
}

// addNames adds each name of a comma-separated list. A name must have exactly this many slashes.
func addNames(to *[]string, list string, slashes int) error {
	for name := range strings.SplitSeq(list, ",") {
		name = strings.TrimSpace(name)
		if name == "" || strings.Count(name, "/") != slashes {
			return errors.New("write names with commas between, and a repository as OWNER/NAME")
		}
		*to = append(*to, name)
	}
	return nil
}

// filterToQuery is the reverse of readEventQuery, for the filter alone.
func filterToQuery(f events.Filter) url.Values {
	values := url.Values{"repo": f.Repositories, "event": f.Events, "ignore-sender": f.IgnoreSenders}
	for _, condition := range f.Where {
		values.Add("where", condition.String())
	}
	for _, about := range f.Subjects {
		values.Add("subject", string(about))
	}
	if f.PullRequest > 0 {
		values.Set("pr", strconv.FormatInt(f.PullRequest, 10))
	}
	if f.Since > 0 {
		values.Set("since", f.Since.UTC().Format(time.RFC3339Nano))
	}
	return values
}

func readStateQuery(r *request, raw string) error {
	query := &r.stateQuery
	err := eachParameter(raw, false, func(name, value string) error { return setStateParameter(query, name, text.Clean(value)) })
	if err == nil && (strings.Count(query.Repository, "/") != 1 || len(query.Events()) == 0) {
		return errors.New("give repo as OWNER/NAME, and at least one of run, sha, branch, pr and comments")
	}
	return err
}

func setStateParameter(query *wait.Query, name, value string) (err error) {
	switch name {
	case "repo":
		query.Repository = value
	case "run":
		query.Run, err = strconv.ParseInt(value, 10, 64)
	case "sha":
		query.Commit = strings.ToLower(value)
	case "branch":
		query.Branch = value
	case "pr":
		query.PullRequest, err = strconv.ParseInt(value, 10, 64)
	case "comments":
		query.Conversation, err = strconv.ParseInt(value, 10, 64)
	case "cursor":
		query.After, err = strconv.ParseInt(value, 10, 64)
	case "timeout":
		query.Wait, err = text.ParseDuration(value)
	case "text-after":
		query.TextAfter, err = strconv.ParseInt(value, 10, 64)
	case "text-since":
		var since time.Time
		since, err = text.ParseTime(value, time.Now().UTC())
		query.TextSince = ledger.At(since)
	default:
		err = errors.New("unknown parameter; there are repo, run, sha, branch, pr, comments, cursor, timeout, text-after and text-since")
	}
	return err
}

// stateValues is the reverse of readStateQuery.
func stateValues(query wait.Query) url.Values {
	values := url.Values{"repo": {query.Repository}, "timeout": {query.Wait.String()}}
	numbers := map[string]int64{
		"run":        query.Run,
		"pr":         query.PullRequest,
		"comments":   query.Conversation,
		"cursor":     query.After,
		"text-after": query.TextAfter,
	}
	for name, number := range numbers {
		if number != 0 {
			values.Set(name, strconv.FormatInt(number, 10))
		}
	}
	if query.Commit != "" {
		values.Set("sha", query.Commit)
	}
	if query.Branch != "" {
		values.Set("branch", query.Branch)
	}
	if query.TextSince != 0 {
		values.Set("text-since", query.TextSince.UTC().Format(time.RFC3339Nano))
	}
	return values
}
