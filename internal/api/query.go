package api

import (
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/events"
	"github.com/hookmend/hookmend/internal/typed"
	"github.com/hookmend/hookmend/ledger"
)

// query is the parameters of every route. They are named as the commands' flags are.
type query struct {
	filter    events.Filter
	by        events.Grouping
	after     int64
	hasCursor bool
	follow    bool
	timeout   time.Duration
}

// parseQuery refuses a parameter that it does not know: a misspelt filter would match everything.
func parseQuery(raw string) (query, error) {
	q := query{by: events.ByEvent, timeout: time.Minute}
	values, err := url.ParseQuery(raw)
	if err != nil {
		return q, fmt.Errorf("%w: escape each value", err)
	}
	for name, list := range values {
		for _, value := range list {
			if err := q.set(name, value); err != nil {
				return q, fmt.Errorf("%.40q: %w", name, err)
			}
		}
	}
	return q, nil
}

func (q *query) set(name, value string) (err error) {
	switch f := &q.filter; name {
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
	case "since":
		var since time.Time
		since, err = typed.Time(value, time.Now().UTC())
		f.Since = max(ledger.At(since), 1)
	case "cursor":
		q.after, err = strconv.ParseInt(value, 10, 64)
		q.hasCursor = true
	case "follow":
		q.follow, err = strconv.ParseBool(value)
	case "timeout":
		q.timeout, err = typed.Duration(value)
	case "by":
		q.by, err = events.ParseGrouping(value)
	default:
		err = fmt.Errorf("unknown parameter; there are repo, event, ignore-sender, where, since, cursor, follow, timeout and by")
	}
	return err
}

func addNames(to *[]string, list string, slashes int) error {
	for name := range strings.SplitSeq(list, ",") {
		if name = strings.TrimSpace(name); name == "" || strings.Count(name, "/") != slashes {
			return errors.New("write names with commas between, and a repository as OWNER/NAME")
		}
		*to = append(*to, name)
	}
	return nil
}

func encode(f events.Filter) url.Values {
	values := url.Values{"repo": f.Repositories, "event": f.Events, "ignore-sender": f.IgnoreSenders}
	for _, condition := range f.Where {
		values.Add("where", condition.String())
	}
	if f.Since > 0 {
		values.Set("since", f.Since.UTC().Format(time.RFC3339Nano))
	}
	return values
}
