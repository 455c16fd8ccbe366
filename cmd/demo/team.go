package main

import (
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
)

// team is the people who work in one repository. What they do also shows in the fake GitHub's API, where the audit looks.
type team struct {
	stage      *stage
	repository *fakegithub.Repository
	hook       *fakegithub.Hook
	// pace is the time between two events at the busiest hour.
	pace           time.Duration
	steps, commits int64
}

// newTeam makes a repository with a hook, four days ago.
func (s *stage) newTeam(repository, hookURL string, pace time.Duration) *team {
	s.backdate(96 * time.Hour)
	defer s.backdate(0)
	return &team{stage: s, hook: s.github.AddHook(repository, hookURL), repository: s.github.Repository(repository), pace: pace}
}

func (t *team) latestCommit() string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, t.hook.ID, t.commits)))[:40]
}

func (t *team) push(branch string) fakegithub.Event {
	t.commits++
	return t.repository.Push(branch, t.latestCommit())
}

// nextEvent takes the next step of a change: a push to its branch, a pull request, a run of CI, and the merge.
func (t *team) nextEvent() fakegithub.Event {
	number, step := 100+t.steps/4, t.steps%4
	t.steps++
	switch step {
	case 0:
		return t.push(fmt.Sprint("change-", number))
	case 1:
		return t.repository.SetPullRequest(number, "opened", t.latestCommit())
	case 2:
		return t.repository.SetRun(fakegithub.Run{ID: t.hook.ID*100_000 + number, Name: "CI", Commit: t.latestCommit(), Conclusion: "success"})
	default:
		return t.repository.SetPullRequest(number, "merged", t.latestCommit())
	}
}

// work plays a stretch of the past, in which days are busier than nights. It returns the GUIDs that deliver gave the events.
func (t *team) work(from, to time.Duration, deliver func(fakegithub.Event) string) (guids []string) {
	defer t.stage.backdate(0)
	for ago := from; ago > to; {
		t.stage.backdate(ago)
		guids = append(guids, deliver(t.nextEvent()))
		fromBusiestHour := (ago%(24*time.Hour) - 12*time.Hour).Abs()
		ago -= t.pace + time.Duration(float64(t.pace)*fromBusiestHour.Hours()/5)
	}
	return guids
}

// logAs returns a way to deliver that only writes an answer into GitHub's log, which is quicker than sending.
func (t *team) logAs(code int) func(fakegithub.Event) string {
	return func(event fakegithub.Event) string { return t.hook.Seed(event, code) }
}

// openUnannouncedIssue opens an issue some time ago, and has GitHub drop its webhook without a trace.
func (t *team) openUnannouncedIssue(number int64, ago time.Duration) {
	t.stage.backdate(ago)
	defer t.stage.backdate(0)
	t.repository.SetIssue(number, "opened")
}
