package reconciler_test

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

// team pushes to one repository, whose receiver deploys whatever push it gets last.
type team struct {
	w   *world
	git *fakegithub.Branches
	// commits has those that each branch has been at, oldest first.
	commits map[string][]string
}

func (t *team) push(branches ...string) {
	for _, branch := range branches {
		t.emit(branch, t.git.Push(branch, time.Now()))
	}
}

// moveBack is a force push to where a branch was some pushes ago.
func (t *team) moveBack(branch string, pushes int) {
	commits := t.commits[branch]
	t.emit(branch, t.git.MoveTo(branch, commits[len(commits)-1-pushes], time.Now()))
}

func (t *team) emit(branch string, event fakegithub.Event) {
	t.commits[branch] = append(t.commits[branch], t.git.Heads[branch])
	t.w.Hook.Emit(event)
}

// deployed is the commit of each branch after these arrivals.
func (t *team) deployed(arrivals []fakegithub.Arrival) map[string]string {
	commits := map[string]string{}
	for _, arrival := range arrivals {
		var push struct{ Ref, After string }
		t.w.Must(json.Unmarshal(arrival.Body, &push))
		commits[strings.TrimPrefix(push.Ref, "refs/heads/")] = push.After
	}
	return commits
}

// workForFiveDays makes a pass every two hours, and pushes between them.
func (t *team) workForFiveDays() {
	step := 0
	t.w.Passes(2*time.Hour, 5*day, func() {
		step++
		switch {
		case step <= 3:
			t.push("first-day", "main", "release")
		case step == 4:
			t.moveBack("first-day", 1)
		case step%10 == 0:
			t.moveBack("main", 1)
		case step%9 == 0:
			t.push("feature")
			t.w.Wait(time.Minute)
			t.moveBack("release", 2)
		case step%4 == 0:
			t.push("main", "release")
		case step%7 == 0:
			t.push("quiet")
		}
		t.w.Wait(time.Minute)
	})
}

func TestAFiveDayOutageHealsAndItsReportNamesEveryBranch(t *testing.T) {
	testworld.Each(t, func(w *world) {
		w.Options.Filter.Superseded = subject.Skip
		w.Options.Replay = replayTo(w, fakegithub.Secret)
		team := &team{w: w, git: fakegithub.NewBranches("acme/api"), commits: map[string][]string{}}
		start := ledger.Now()
		team.push("main", "untouched")
		beforeOutage := w.Sink.Arrivals()
		w.Wait(time.Hour)

		w.Sink.Always(fakegithub.Down)
		team.workForFiveDays()
		want.Between(w.T, "gaps during the outage", w.Pass().Gaps(), 10, 100)
		w.Wait(time.Minute)
		team.push("last-minute", "main")
		w.Wait(time.Minute)

		refused := len(w.Sink.Arrivals())
		w.Sink.Always(fakegithub.Take)
		team.push("main", "new")
		w.Wait(time.Minute)
		team.moveBack("main", 1)
		w.Wait(time.Minute)
		var arrivedBeforeLivePush int
		livePush := make(chan struct{})
		time.AfterFunc(1500*time.Millisecond, func() {
			arrivedBeforeLivePush = len(w.Sink.Arrivals())
			team.push("release")
			close(livePush)
		})
		first := w.Pass()
		<-livePush
		want.Between(w.T, "arrivals before the push in mid-pass", arrivedBeforeLivePush, refused+4, len(w.Sink.Arrivals())-2)
		want.Between(w.T, "replayed", first.Replayed, 1, 100)

		last := w.Passes(day, 4*day, nil)
		want.Equal(w.T, "deployed", team.deployed(slices.Concat(beforeOutage, w.Sink.Arrivals()[refused:])), team.git.Heads)
		want.Equal(w.T, "gaps and pending deliveries", last.Gaps()+last.Pending.Count, 0)

		affected := slices.DeleteFunc(slices.Collect(maps.Keys(team.git.Heads)), func(branch string) bool {
			return branch == "untouched" || branch == "new"
		})
		wantReportToName(w, start, affected)
	})
}

func TestThePushThatEndsAnOutageIsNamed(t *testing.T) {
	testworld.Each(t, func(w *world) {
		w.Options.Filter.Superseded = subject.Skip
		git := fakegithub.NewBranches("acme/api")
		since := ledger.Now()
		pushTo(w, git, fakegithub.Take, "untouched")
		pushTo(w, git, fakegithub.Down, "last-minute")
		w.Sink.Always(fakegithub.Take)
		w.Pass()
		want.Equal(w.T, "detail calls", w.GitHub.Calls().Details, 1)
		wantReportToName(w, since, []string{"last-minute"})
	})
}

func wantReportToName(w *world, since ledger.Time, branches []string) {
	postmortem, err := view.ReadPostmortem(w.T.Context(), w.Ledger, view.PostmortemQuery{Since: since}, ledger.Now())
	w.Must(err)
	var markdown strings.Builder
	w.Must(report.Write(&markdown, report.Postmortem(postmortem), false, &report.Page{}))
	for _, branch := range branches {
		want.Text(w.T, markdown.String(), "branch `"+branch+"`")
	}
	want.Equal(w.T, "branches named", strings.Count(markdown.String(), "- branch "), len(branches))
	want.Text(w.T, markdown.String(), "in 1 outage")
	want.NoText(w.T, markdown.String(), "missing", "not known")
}
