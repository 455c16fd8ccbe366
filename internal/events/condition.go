package events

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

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
		return Condition{}, fmt.Errorf("%.80q: write PATH=VALUE or PATH!=VALUE, such as workflow_run.id=123; only equality is tested", typed)
	}
	for i, key := range keys {
		keys[i] = gjson.Escape(key) // gjson must not read a key as a query.
	}
	value = strings.TrimPrefix(value, "=") // PATH==VALUE means the same.
	return Condition{typed: typed, path: strings.Join(keys, "."), value: strings.TrimSpace(value), negated: negated}, nil
}

func (c Condition) String() string { return c.typed }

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
