package subject_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

func pushTo(ref, before, after string, pushedAt int) subject.Facts {
	return subject.Of("push", fmt.Appendf(nil,
		`{"ref":"refs/heads/%s","before":%q,"after":%q,"repository":{"full_name":"acme/api","pushed_at":%d}}`, ref, before, after, pushedAt))
}

func push(before, after string, pushedAt int) subject.Facts {
	return pushTo("main", before, after, pushedAt)
}

func job(action string) subject.Facts {
	return of("workflow_job", fmt.Sprintf(`"action":%q,"workflow_job":{"id":1,"status":"queued"}`, action))
}

func run(action string, attempt int) subject.Facts {
	return of("workflow_run", fmt.Sprintf(`"action":%q,"workflow_run":{"id":1,"run_attempt":%d}`, action, attempt))
}

func check(action string) subject.Facts {
	return of("check_run", fmt.Sprintf(`"action":%q,"check_run":{"id":1}`, action))
}

func at(second int) string { return time.Unix(int64(second), 0).UTC().Format(time.RFC3339) }

// pr takes "merged" as an action, for a close that merged.
func pr(action string, updatedAt int, head string) subject.Facts {
	state, merged := "open", action == "merged"
	if merged || action == "closed" {
		action, state = "closed", "closed"
	}
	return of("pull_request", fmt.Sprintf(`"action":%q,"pull_request":{"number":1,"state":%q,"merged":%t,"updated_at":%q,"head":{"sha":%q}}`,
		action, state, merged, at(updatedAt), head))
}

func issue(action string, updatedAt int) subject.Facts {
	return of("issues", fmt.Sprintf(`"action":%q,"issue":{"number":1,"updated_at":%q}`, action, at(updatedAt)))
}

type events = []subject.Facts

func TestWhatSupersedesWhat(t *testing.T) {
	for name, c := range map[string]struct {
		event          subject.Facts
		arrived, known events
		stale          bool
	}{
		"the next push":                      {event: push("a", "b", 1), arrived: events{push("b", "c", 2)}, stale: true},
		"the next push, in the same second":  {event: push("a", "b", 1), arrived: events{push("b", "c", 1)}, stale: true},
		"a push by way of a known one":       {event: push("a", "b", 1), known: events{push("b", "c", 2)}, arrived: events{push("c", "d", 3)}, stale: true},
		"a push with a link missing":         {event: push("a", "b", 1), arrived: events{push("c", "d", 3)}, stale: true},
		"a link missing, in the same second": {event: push("a", "b", 1), arrived: events{push("c", "d", 1)}},
		"the push before, built late":        {event: push("b", "c", 2), arrived: events{push("a", "b", 3)}},
		"a rollback to before it":            {event: push("a", "b", 1), arrived: events{push("b", "c", 2), push("c", "a", 3)}, stale: true},
		"a creation, by its deletion":        {event: push("0", "a", 1), arrived: events{push("a", "0", 2)}, stale: true},
		"a stale arrival moves no mark":      {event: push("b", "c", 2), arrived: events{push("c", "d", 3), push("a", "b", 1)}, stale: true},
		"a push that has not arrived":        {event: push("a", "b", 1), known: events{push("b", "c", 2)}},
		"the push before":                    {event: push("b", "c", 2), arrived: events{push("a", "b", 1)}},
		"a linked push that is older":        {event: push("c", "b", 3), arrived: events{push("b", "c", 2)}},
		"a rollback":                         {event: push("a", "b", 1), arrived: events{push("b", "a", 2)}, stale: true},
		"a rollback in the same second":      {event: push("a", "b", 1), arrived: events{push("b", "a", 1)}},
		"a longer loop in the same second":   {event: push("a", "b", 1), known: events{push("c", "a", 1)}, arrived: events{push("b", "c", 1)}},
		"a push to another ref":              {event: push("a", "b", 1), arrived: events{pushTo("other", "b", "c", 2)}},
		"a link on another ref":              {event: push("a", "b", 1), known: events{pushTo("other", "b", "c", 1)}, arrived: events{push("c", "d", 1)}},
		"a push with no time":                {event: push("a", "b", 0), arrived: events{push("b", "c", 2)}},

		"queued, by completed":       {event: job("queued"), arrived: events{job("completed")}, stale: true},
		"in progress, by completed":  {event: job("in_progress"), arrived: events{job("completed")}, stale: true},
		"waiting, by in progress":    {event: job("waiting"), arrived: events{job("in_progress")}, stale: true},
		"in progress, by its like":   {event: job("in_progress"), arrived: events{job("in_progress")}},
		"queued, by waiting":         {event: job("queued"), arrived: events{job("waiting")}},
		"waiting, by queued":         {event: job("waiting"), arrived: events{job("queued")}},
		"a completed job":            {event: job("completed"), arrived: events{job("completed")}},
		"a job that is null":         {event: of("workflow_job", `"action":"queued","workflow_job":null`), arrived: events{of("workflow_job", `"action":"completed","workflow_job":null`)}},
		"a run, by its later action": {event: run("requested", 1), arrived: events{run("in_progress", 1)}, stale: true},
		"a run, by a later attempt":  {event: run("in_progress", 1), arrived: events{run("requested", 2)}, stale: true},
		"a re-run, by the first":     {event: run("requested", 2), arrived: events{run("completed", 1)}},
		"an old end moves no mark":   {event: run("requested", 2), arrived: events{run("in_progress", 2), run("completed", 1)}, stale: true},
		"a completed run":            {event: run("completed", 1), arrived: events{run("completed", 2)}},
		"a run with no attempt":      {event: run("requested", 0), arrived: events{run("completed", 1)}},
		"a run with an odd attempt":  {event: run("requested", -1), arrived: events{run("completed", 1)}},
		"a check, by its end":        {event: check("created"), arrived: events{check("completed")}, stale: true},
		"a rerequested check":        {event: check("rerequested"), arrived: events{check("completed")}},
		"a requested action":         {event: check("requested_action"), arrived: events{check("completed")}},

		"opened, by a merge":              {event: pr("opened", 1, "a"), arrived: events{pr("merged", 1, "a")}, stale: true},
		"opened, by a close":              {event: pr("opened", 1, "a"), arrived: events{pr("closed", 2, "a")}, stale: true},
		"opened, by a close that second":  {event: pr("opened", 1, "a"), arrived: events{pr("closed", 1, "a")}},
		"opened, closed and reopened":     {event: pr("opened", 1, "a"), arrived: events{pr("closed", 2, "a"), pr("reopened", 2, "a")}},
		"the same, read the other way":    {event: pr("opened", 1, "a"), arrived: events{pr("reopened", 2, "a"), pr("closed", 2, "a")}},
		"synchronize, by a merge":         {event: pr("synchronize", 1, "a"), arrived: events{pr("merged", 2, "a")}, stale: true},
		"synchronize, by a label":         {event: pr("synchronize", 1, "a"), arrived: events{pr("labeled", 2, "b")}},
		"a label moves neither mark":      {event: pr("synchronize", 1, "a"), arrived: events{pr("synchronize", 2, "b"), pr("labeled", 3, "a")}, stale: true},
		"opened, by a synchronize":        {event: pr("opened", 1, "a"), arrived: events{pr("synchronize", 2, "b")}},
		"synchronize, by another head":    {event: pr("synchronize", 1, "a"), arrived: events{pr("synchronize", 2, "b")}, stale: true},
		"synchronize, by the same head":   {event: pr("synchronize", 1, "a"), arrived: events{pr("synchronize", 3, "a")}},
		"synchronize, in the same second": {event: pr("synchronize", 1, "a"), arrived: events{pr("synchronize", 1, "b")}},
		"closed, by reopened":             {event: pr("closed", 1, "a"), arrived: events{pr("reopened", 2, "a")}, stale: true},
		"reopened, by a close, reopened":  {event: pr("reopened", 1, "a"), arrived: events{pr("closed", 2, "a"), pr("reopened", 3, "a")}},
		"closed, by an earlier reopened":  {event: pr("closed", 3, "a"), arrived: events{pr("reopened", 2, "a")}},
		"a merge":                         {event: pr("merged", 1, "a"), arrived: events{pr("reopened", 2, "a")}},
		"a label, by a merge":             {event: pr("labeled", 1, "a"), arrived: events{pr("merged", 2, "a")}},
		"an issue closed, by reopened":    {event: issue("closed", 1), arrived: events{issue("reopened", 2)}, stale: true},
		"an issue reopened, that second":  {event: issue("reopened", 2), arrived: events{issue("closed", 2)}},
		"an issue opened, by closed":      {event: issue("opened", 1), arrived: events{issue("closed", 2)}},
	} {
		later, isStale := judge(c.event, c.arrived, c.known)
		want.Equal(t, name, isStale, c.stale)
		if isStale {
			want.Equal(t, name+": the log's row shows that it may", slices.Contains(subject.SupersedingActions(c.event.Event, c.event.Action), later.Action), true)
		}
	}
}

// judge moves the marks by each arrival in turn, and asks them about an event.
func judge(event subject.Facts, arrived, known events) (later subject.Occurrence, isStale bool) {
	links := func(from string) (next []string) {
		for _, e := range slices.Concat(arrived, known, events{event}) {
			if e.Subject == event.Subject && e.Before == from {
				next = append(next, e.After)
			}
		}
		return next
	}
	marks := map[subject.MarkName]subject.Occurrence{}
	for i, facts := range arrived {
		arrival := subject.Occurrence{Facts: facts, GUID: fmt.Sprint(i)}
		if name, moves := arrival.MovesMark(); moves && (marks[name].GUID == "" || arrival.Replaces(marks[name], links)) {
			marks[name] = arrival
		}
	}
	e := subject.Occurrence{Facts: event, GUID: "event"}
	for _, name := range e.JudgedBy() {
		if mark, exists := marks[name]; exists && mark.Supersedes(e, links) {
			return mark, true
		}
	}
	return later, false
}

func TestAtMostAHundredLinksAreFollowed(t *testing.T) {
	for length, isStale := range map[int]bool{subject.MostLinks: true, subject.MostLinks + 1: false} {
		var between events
		for i := range length {
			between = append(between, push(fmt.Sprint(i), fmt.Sprint(i+1), 1))
		}
		_, got := judge(push("first", "0", 1), events{push(fmt.Sprint(length), "last", 1)}, between)
		want.Equal(t, fmt.Sprint("in one second, with ", length, " pushes between"), got, isStale)
	}
}
