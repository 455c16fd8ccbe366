package events

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

// PRComment stands for the three events that carry a comment on a pull request.
const PRComment = "pr-comment"

// Filter selects events. Names are compared without regard to case, and an empty list takes everything.
type Filter struct {
	Repositories  []string
	Events        []string // EVENT, EVENT.ACTION, or PRComment with or without an action
	IgnoreSenders []string
	Where         []Condition // all must hold
	Since         ledger.Time
	Subjects      []subject.Subject // any of them
	PullRequest   int64             // the number of a pull request, in any repository; zero for no such limit
}

// isNamed reports whether any of names, each EVENT or EVENT.ACTION, stands for an event.
func isNamed(names []string, e ledger.Event) bool {
	isPRComment := e.PullRequest || e.Event == "pull_request_review_comment" || e.Event == "pull_request_review"
	return slices.ContainsFunc(names, func(name string) bool {
		event, action, hasAction := strings.Cut(name, ".")
		if hasAction && !strings.EqualFold(action, e.Action) {
			return false
		}
		return strings.EqualFold(event, e.Event) || (event == PRComment && isPRComment)
	})
}

// containsName ignores case. An empty name is in no list.
func containsName(names []string, name string) bool {
	return name != "" && slices.ContainsFunc(names, func(n string) bool { return strings.EqualFold(n, name) })
}

// Matches applies the whole filter to an event that has its headers and body.
func (f Filter) Matches(e ledger.Event) bool {
	return f.MayMatch(e) && f.matchesPayload(e.Event, e.Payload())
}

// MayMatch applies the parts of the filter that need no body. If it reports false, so does Matches.
func (f Filter) MayMatch(e ledger.Event) bool {
	if e.ReceivedAt < f.Since {
		return false
	}
	if len(f.Repositories) > 0 && !containsName(f.Repositories, e.Repository) {
		return false
	}
	if len(f.Events) > 0 && !isNamed(f.Events, e) {
		return false
	}
	return !IsAmong(f.IgnoreSenders, e.Sender)
}

// IsAmong reports whether a sender is one of some logins. It also accepts an App's login without its [bot], which people leave off.
func IsAmong(logins []string, sender string) bool {
	return containsName(logins, sender) || containsName(logins, strings.TrimSuffix(sender, "[bot]"))
}

func (f Filter) hasSubject() bool { return len(f.Subjects) > 0 || f.PullRequest > 0 }

func (f Filter) matchesSubject(facts subject.Facts) bool {
	if f.PullRequest > 0 {
		_, number := facts.Subject.Split()
		if !facts.PullRequest || number != strconv.FormatInt(f.PullRequest, 10) {
			return false
		}
	}
	return len(f.Subjects) == 0 || slices.ContainsFunc(f.Subjects, func(s subject.Subject) bool { return s.Key() == facts.Subject.Key() })
}

// needsPayload reports whether matchesPayload has anything to check.
func (f Filter) needsPayload() bool { return len(f.Where) > 0 || f.hasSubject() }

// matchesPayload applies the rest of the filter to an event of some kind, such as push.
func (f Filter) matchesPayload(event string, payload []byte) bool {
	if f.hasSubject() && !f.matchesSubject(subject.Of(event, payload)) {
		return false
	}
	for _, condition := range f.Where {
		if !condition.holds(payload) {
			return false
		}
	}
	return true
}

// repositories returns those that a match can be in, or nothing if it can be in any.
func (f Filter) repositories() []string {
	if len(f.Repositories) > 0 {
		return f.Repositories
	}
	var names []string
	for _, about := range f.Subjects {
		names = append(names, about.Repository())
	}
	return names
}

const maxPathKeys = 32

// Condition is one PATH=VALUE or PATH!=VALUE that a payload must meet.
type Condition struct {
	typed   string // as the user wrote it
	path    string // in gjson's syntax
	value   string
	negated bool
}

var arrayIndex = regexp.MustCompile(`\[(\d+)]`)

// ParseCondition reads PATH=VALUE or PATH!=VALUE. PATH is keys and indexes joined by dots, and may be written as for jq.
func ParseCondition(typed string) (Condition, error) {
	path, value, found := strings.Cut(typed, "=")
	path, negated := strings.CutSuffix(path, "!")
	path = arrayIndex.ReplaceAllString(strings.TrimSpace(path), ".$1")
	path = strings.TrimPrefix(path, ".")
	keys := strings.Split(path, ".")
	if !found || slices.Contains(keys, "") || len(keys) > maxPathKeys || strings.ContainsAny(path, "!<>[") {
		return Condition{}, fmt.Errorf("%s: write PATH=VALUE or PATH!=VALUE, such as workflow_run.id=123; only equality is tested", text.Typed(typed))
	}
	for i, key := range keys {
		keys[i] = gjson.Escape(key) // gjson must not read a key as a query.
	}
	value = strings.TrimPrefix(value, "=") // PATH==VALUE means the same.
	return Condition{typed: typed, path: strings.Join(keys, "."), value: strings.TrimSpace(value), negated: negated}, nil
}

func (c Condition) String() string { return c.typed }

// MarshalText implements encoding.TextMarshaler.
func (c Condition) MarshalText() ([]byte, error) { return []byte(c.typed), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (c *Condition) UnmarshalText(typed []byte) (err error) {
	*c, err = ParseCondition(string(typed))
	return err
}

// holds treats != as the exact opposite of =, so it also holds for a payload that lacks the path.
func (c Condition) holds(payload []byte) bool { return c.hasValue(payload) != c.negated }

// hasValue compares text and not numbers, so that long ids are never rounded.
func (c Condition) hasValue(payload []byte) bool {
	found := gjson.GetBytes(payload, c.path)
	if !found.Exists() {
		return false
	}
	return found.Raw == c.value || (found.Type == gjson.String && found.Str == c.value)
}
