package console

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/usage"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

// filterNames are the parameters that choose deliveries. Most are the flags of hookmend deliveries.
var filterNames = []string{"guid", "repo", "subject", "event", "state", "next", "failed", "receiver", "hook", "since", "until"}

// filter is the part of a URL's query that chooses deliveries. Lists and actions read it in the same way.
type filter struct{ url.Values }

// filterOf leaves out what is empty, and joins repeated parameters with commas.
func filterOf(query url.Values) filter {
	f := filter{Values: url.Values{}}
	for _, name := range filterNames {
		if value := strings.Trim(text.Clean(strings.Join(query[name], ",")), ", "); value != "" {
			f.Set(name, value)
		}
	}
	return f
}

// Link returns a URL with the filter's parameters, and any more that are given as a name and a value in turn.
func (f filter) Link(path string, more ...string) string {
	query := filterOf(f.Values).Values
	for pair := range slices.Chunk(more, 2) {
		query.Set(pair[0], pair[1])
	}
	return strings.TrimSuffix(path+"?"+query.Encode(), "?")
}

// Without returns the filter without one parameter.
func (f filter) Without(name string) filter {
	other := filterOf(f.Values)
	other.Del(name)
	return other
}

// condition is one parameter of a filter.
type condition struct{ Name, Value string }

// Conditions lists the filter's parameters in a fixed order.
func (f filter) Conditions() (conditions []condition) {
	for _, name := range filterNames {
		if f.Has(name) {
			conditions = append(conditions, condition{Name: name, Value: f.Get(name)})
		}
	}
	return conditions
}

func (f filter) list(name string) []string {
	return strings.FieldsFunc(f.Get(name), func(r rune) bool { return r == ',' || r == ' ' })
}

// typedTime writes a time as the filter reads it.
func typedTime(t ledger.Time) string { return t.UTC().Format(time.DateTime) }

// time reads a date without a zone as UTC, which is what the pages show.
func (f filter) time(name string) (ledger.Time, error) {
	if !f.Has(name) {
		return 0, nil
	}
	parsed, err := text.ParseTime(f.Get(name), time.Now().UTC())
	if err != nil {
		return 0, usage.Errorf("%s: %w", name, err)
	}
	return max(ledger.At(parsed), 1), nil // zero would mean no limit
}

// parse turns the filter into a query. A mistake in it is a usage error.
func (f filter) parse(v *visit) (query view.DeliveryQuery, err error) {
	query = view.DeliveryQuery{GUID: strings.ToLower(f.Get("guid")), Next: view.NextStep(f.Get("next")), OnlyFailed: f.Has("failed")}
	if query.Next != "" && !slices.Contains(view.NextSteps, query.Next) {
		return query, usage.Errorf("next: write replay, rebuild, redeliver or none")
	}
	query.States, err = view.ParseStates(f.list("state"))
	return query, usage.Mark(cmp.Or(err, f.parseTimes(&query), f.parseHooks(v, &query), f.parseEvents(v, &query)))
}

func (f filter) parseTimes(query *view.DeliveryQuery) (err error) {
	query.Since, err = f.time("since")
	if err != nil {
		return err
	}
	query.Until, err = f.time("until")
	if query.Until > 0 {
		query.Until = query.Until/1000*1000 + 999 // the whole of that second
	}
	return err
}

func (f filter) parseHooks(v *visit, query *view.DeliveryQuery) error {
	query.Receivers = f.list("receiver")
	for _, name := range query.Receivers {
		isWanted := slices.ContainsFunc(v.snapshot.Receivers, func(r view.Receiver) bool { return r.Name == name })
		if !isWanted && !slices.Contains(v.snapshot.Chosen.ForgottenReceivers(), name) {
			return fmt.Errorf("no receiver called %s has run on this ledger", text.Typed(name))
		}
	}
	for _, word := range f.list("hook") {
		id, err := strconv.ParseInt(word, 10, 64)
		if err != nil {
			return fmt.Errorf("a hook's id is a number, and %s is not", text.Typed(word))
		}
		query.HookIDs = append(query.HookIDs, id)
	}
	return nil
}

var errSubjectsArePrivate = errors.New("sign in as an admin to search by branch, pull request or run")

func (f filter) parseEvents(v *visit, query *view.DeliveryQuery) (err error) {
	query.Repositories, err = usage.ParseRepositories(f.list("repo"))
	if err != nil {
		return err
	}
	query.Events, err = usage.ParseEvents("event", f.list("event"))
	if err != nil || !f.Has("subject") {
		return err
	}
	if !v.isAdmin() {
		return errSubjectsArePrivate // what such a search finds would give the subjects away
	}
	query.Subject, err = subject.Parse(f.Get("subject"))
	return err
}

func formatCursor(c ledger.Cursor) string {
	return fmt.Sprintf("%d.%d.%d.%s", int64(c.Time), c.AttemptID, c.RowID, c.GUID)
}

func parseCursor(formatted string) (c ledger.Cursor, err error) {
	if formatted == "" {
		return c, nil
	}
	const numbers = 3
	if count, _ := fmt.Sscanf(text.Clean(formatted), "%d.%d.%d.%s", &c.Time, &c.AttemptID, &c.RowID, &c.GUID); count < numbers {
		return c, usage.Errorf("the link to this page of the list is damaged")
	}
	return c, nil
}
