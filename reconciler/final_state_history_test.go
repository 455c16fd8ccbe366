package reconciler_test

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"pgregory.net/rapid"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
)

// This file draws what happens to a repository and its receiver, and knows the true order of the events.

// history is the input of TestReceiversEndOnTheNewest.
type history struct {
	CanReadRefs bool
	HasReceipts bool // without them, nothing is restored
	Happenings  []happening
}

// happening is one event, and what people do just before it.
type happening struct {
	What       happeningKind
	Which      int // of the branches, runs, jobs or pull requests
	Paths      []string
	SameSecond bool // as the happening before
	Refusals   int  // of its first tries, or untilMended
	Disorder   disorder
	Before     intervention
	Reach      int // how many events a restore loses, or overtake a late one
}

type happeningKind string

const (
	aPush        happeningKind = "push"
	aRollback    happeningKind = "rollback"
	aDeletion    happeningKind = "deletion"
	aJobStep     happeningKind = "job"
	aRunStep     happeningKind = "run"
	aSynchronize happeningKind = "synchronize"
	aCloseOrOpen happeningKind = "close or reopen"
)

// untilMended is more refusals than any schedule has tries.
const untilMended = 1000

// disorder is how GitHub misleads about an event's place.
type disorder string

const (
	inOrder       disorder = ""
	deliveredLate disorder = "delivered late" // after the next events, so its row is out of order
	builtLate     disorder = "built late"     // that too, and with the pushed_at of that time
	loggedLate    disorder = "logged late"
)

type intervention string

const (
	nothing  intervention = ""
	aPass    intervention = "pass" // the next events happen while it sends
	aPause   intervention = "pause"
	aMending intervention = "mending" // of a receiver that has refused events for so long that they are dead letters
	aRestore intervention = "restore"
)

// branches has names that begin alike, since refs can be looked up by their beginnings.
var branches = []string{"main", "main-2", "release", "fix/a", "fix/b"}

// weighted draws evenly from choices that are repeated, and shrinks to the first. rapid's own SampledFrom prefers the ends.
func weighted[T any](t *rapid.T, label string, usual T, outOf int, others ...T) T {
	n := 0
	for range 8 {
		n *= 2
		if rapid.Bool().Draw(t, label) {
			n++
		}
	}
	if i := n*outOf/256 - (outOf - len(others)); i >= 0 {
		return others[i]
	}
	return usual
}

var anyHistory = rapid.Custom(func(t *rapid.T) history {
	disorderOutOf := map[bool]int{false: 64, true: 12}[rapid.Bool().Draw(t, "GitHub has a bad day")]
	anyHappening := rapid.Custom(func(t *rapid.T) happening {
		return happening{
			What:       weighted(t, "what", aPush, 20, aRollback, aRollback, aRollback, aDeletion, aJobStep, aJobStep, aJobStep, aRunStep, aSynchronize, aCloseOrOpen),
			Which:      rapid.IntRange(0, len(branches)-1).Draw(t, "which"),
			Paths:      rapid.SliceOfNDistinct(rapid.SampledFrom([]string{"api/a.go", "web/a.js", "web/b.js", "README"}), 1, 2, rapid.ID).Draw(t, "paths"),
			SameSecond: rapid.Bool().Draw(t, "same second"),
			Refusals:   weighted(t, "refusals", 0, 8, 1, 1, 2, untilMended),
			Disorder:   weighted(t, "disorder", inOrder, disorderOutOf, deliveredLate, loggedLate, builtLate, builtLate),
			Before:     weighted(t, "before", nothing, 32, aPass, aPass, aPass, aPause, aMending, aRestore),
			Reach:      rapid.IntRange(1, 6).Draw(t, "reach"),
		}
	})
	// A long history gives more refs for the cost of one ledger. Its parts let a failure shrink to a few happenings.
	h := history{CanReadRefs: rapid.Bool().Draw(t, "can read refs"), HasReceipts: rapid.Bool().Draw(t, "has receipts")}
	for range 8 {
		h.Happenings = append(h.Happenings, rapid.SliceOfN(anyHappening, 0, 10).Draw(t, "happenings")...)
	}
	return h
})

// trueEvent is an event with what really happened.
type trueEvent struct {
	happening
	fakegithub.Event
	number  int
	subject string
	at      time.Time
	// A push has these. Only one that adds a commit lists paths.
	ref, before, after string
	changed            []string
}

func (e *trueEvent) String() string { return fmt.Sprintf("%d (%s of %s)", e.number, e.What, e.subject) }

// truth turns happenings into the events that GitHub would send.
type truth struct {
	repository *fakegithub.Repository
	events     []*trueEvent
	bySubject  map[string][]*trueEvent
	lastPushAt time.Time
}

var noCommit = strings.Repeat("0", 40)

func (t *truth) happen(h happening) *trueEvent {
	e := &trueEvent{happening: h, number: len(t.events), at: time.Now()}
	switch h.What {
	case aRunStep: // each third step begins a re-run
		e.subject = fmt.Sprint("run ", h.Which%2)
		step := len(t.bySubject[e.subject])
		e.Event = eventWith("workflow_run", []string{"requested", "in_progress", "completed"}[step%3], fmt.Sprintf(`{"id":%d,"run_attempt":%d}`, h.Which%2+1, step/3+1))
	case aJobStep:
		id := h.Which%2 + 1
		for len(t.bySubject[fmt.Sprint("job ", id)]) == 3 {
			id += 2
		}
		e.subject = fmt.Sprint("job ", id)
		e.Event = eventWith("workflow_job", []string{"queued", "in_progress", "completed"}[len(t.bySubject[e.subject])], fmt.Sprintf(`{"id":%d}`, id))
	case aSynchronize, aCloseOrOpen:
		t.changePullRequest(e)
	default:
		t.moveBranch(e)
	}
	e.GUID = fmt.Sprintf("00000000-0000-4000-8000-%012d", e.number)
	t.events = append(t.events, e)
	t.bySubject[e.subject] = append(t.bySubject[e.subject], e)
	return e
}

func eventWith(name, action, object string) fakegithub.Event {
	return fakegithub.Event{Name: name + "." + action, Payload: fmt.Sprintf(`{"action":%q,"repository":{"full_name":"acme/api"},%q:%s}`, action, name, object)}
}

func (t *truth) changePullRequest(e *trueEvent) {
	e.subject = "pull request"
	earlier, action, state := t.bySubject[e.subject], "synchronize", "open"
	switch {
	case len(earlier) == 0:
		action = "opened"
	case earlier[len(earlier)-1].Name == "pull_request.closed":
		action = "reopened"
	case e.What == aCloseOrOpen:
		action, state = "closed", "closed"
	}
	e.Event = eventWith("pull_request", action, fmt.Sprintf(`{"number":1,"state":%q,"updated_at":%q,"head":{"sha":"%d"}}`, state, e.at.UTC().Format(time.RFC3339), e.number))
}

func (t *truth) moveBranch(e *trueEvent) {
	branch := branches[e.Which]
	e.ref, e.subject, e.before = "refs/heads/"+branch, branch, noCommit
	earlier := t.bySubject[branch]
	if len(earlier) > 0 {
		e.before = earlier[len(earlier)-1].after
	}
	// A rollback undoes one or two pushes.
	back := noCommit
	if len(earlier) > 1 {
		back = earlier[max(0, len(earlier)-1-e.Reach%2)].before
	}
	switch {
	case e.What == aDeletion && e.before != noCommit:
		e.after, e.Event = noCommit, t.repository.DeleteBranch(branch)
	case e.What == aRollback && e.before != noCommit && back != noCommit && back != e.before:
		e.after, e.Event = back, t.repository.ForcePush(branch, back)
	default:
		e.What, e.after, e.changed = aPush, fmt.Sprintf("%040x", e.number+1), e.Paths
		e.Event = t.repository.Push(branch, e.after)
	}
	t.lastPushAt = e.at
}

// built returns the event as GitHub delivers it now.
func (t *truth) built(e *trueEvent) fakegithub.Event {
	event := e.Event
	if e.Disorder == loggedLate {
		event.Late = 90 * time.Second
	}
	if e.ref == "" {
		return event
	}
	pushedAt, commits := e.at, ""
	if e.Disorder == builtLate {
		pushedAt = t.lastPushAt
	}
	if e.What == aPush {
		commits = fmt.Sprintf(`{"id":%q,"added":[],"removed":[],"modified":["%s"]}`, e.after, strings.Join(e.changed, `","`))
	}
	event.Payload = fmt.Sprintf(`{"ref":%q,"before":%q,"after":%q,"created":%t,"deleted":%t,"forced":%t,"commits":[%s],`+
		`"repository":{"id":%d,"full_name":"acme/api","pushed_at":%d}}`, e.ref, e.before, e.after, e.before == noCommit, e.What == aDeletion,
		e.What == aRollback, commits, gjson.Get(e.Payload, "repository.id").Int(), pushedAt.Unix())
	return event
}

// isCertain reports whether the payloads and the log tell the true order of a subject's events.
// Within a second only the links between commits do, and a rollback or a deletion makes those lead both ways.
func isCertain(events []*trueEvent) bool {
	sharesASecond := false
	for i := 1; i < len(events); i++ {
		sharesASecond = sharesASecond || events[i].at.Unix() == events[i-1].at.Unix()
	}
	return !slices.ContainsFunc(events, func(e *trueEvent) bool { return e.Disorder != inOrder || sharesASecond && e.What != aPush })
}
