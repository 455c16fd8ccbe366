package events

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/hookmend/hookmend/ledger"
)

// PRComment stands for the three events by which words reach a pull request.
const PRComment = "pr-comment"

// Filter selects events. Names are compared without regard to case, and an empty list takes everything.
type Filter struct {
	Repositories  []string
	Events        []string // EVENT, EVENT.ACTION, or PRComment with or without an action
	IgnoreSenders []string
	Where         []Condition // all must hold
	Since         ledger.Time
}

// Named reports whether any of names, each EVENT or EVENT.ACTION, stands for an event.
func Named(names []string, e ledger.Event) bool {
	comment := e.PullRequest || e.Event == "pull_request_review_comment" || e.Event == "pull_request_review"
	return slices.ContainsFunc(names, func(name string) bool {
		event, action, hasAction := strings.Cut(name, ".")
		return (strings.EqualFold(event, e.Event) || event == PRComment && comment) && (!hasAction || strings.EqualFold(action, e.Action))
	})
}

func among(names []string, name string) bool {
	return name != "" && slices.ContainsFunc(names, func(n string) bool { return strings.EqualFold(n, name) })
}

// admits applies all that needs no payload.
func (f Filter) admits(e ledger.Event) bool {
	return e.ReceivedAt >= f.Since &&
		(len(f.Repositories) == 0 || among(f.Repositories, e.Repository)) &&
		(len(f.Events) == 0 || Named(f.Events, e)) &&
		// An App's login ends in [bot], which people leave off.
		!among(f.IgnoreSenders, e.Sender) && !among(f.IgnoreSenders, strings.TrimSuffix(e.Sender, "[bot]"))
}

func (f Filter) holds(payload []byte) bool {
	return !slices.ContainsFunc(f.Where, func(c Condition) bool { return !c.holds(payload) })
}

// Condition is one PATH=VALUE.
type Condition struct{ typed, path, value string }

var index = regexp.MustCompile(`\[(\d+)]`)

// ParseCondition reads PATH=VALUE. PATH is keys and indexes joined by dots, and may be written as for jq.
func ParseCondition(typed string) (Condition, error) {
	path, value, found := strings.Cut(typed, "=")
	path = strings.TrimPrefix(index.ReplaceAllString(strings.TrimSpace(path), ".$1"), ".")
	keys := strings.Split(path, ".")
	if !found || slices.Contains(keys, "") || len(keys) > 32 || strings.ContainsAny(path, "!<>[") {
		return Condition{}, fmt.Errorf("%.80q: write PATH=VALUE, such as workflow_run.id=123; only equality is tested", typed)
	}
	for i, key := range keys {
		keys[i] = gjson.Escape(key) // a key is never a query
	}
	return Condition{typed, strings.Join(keys, "."), strings.TrimSpace(strings.TrimPrefix(value, "="))}, nil
}

func (c Condition) String() string { return c.typed }

// holds compares text, so that long ids are never rounded.
func (c Condition) holds(payload []byte) bool {
	found := gjson.GetBytes(payload, c.path)
	return found.Exists() && (found.Raw == c.value || found.Type == gjson.String && found.Str == c.value)
}
