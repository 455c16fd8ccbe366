package wait_test

import (
	"cmp"
	"flag"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/hookmend/hookmend/internal/wait"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // The command line can still choose another.
	os.Exit(m.Run())
}

// build is the history of a commit's checks, with a record of its own of when it was green.
type build struct {
	happened []timed
	isGreen  []bool // after each event
	latest   map[string]string
	second   int
}

func (b *build) add(check, conclusion string, e wait.Event) {
	b.latest[check] = conclusion
	green := true
	for _, conclusion := range b.latest {
		green = green && (conclusion == "success" || conclusion == "neutral")
	}
	b.happened = append(b.happened, timed{second: b.second, event: e})
	b.isGreen = append(b.isGreen, green)
}

func (b *build) wasGreenAt(second int) bool {
	green := false
	for i, e := range b.happened {
		if e.second <= second {
			green = b.isGreen[i]
		}
	}
	return green
}

// drawBuild makes attempts of a workflow with a job, of another App's check of the same name, and of a status.
func drawBuild(t *rapid.T) *build {
	b := &build{latest: map[string]string{}}
	pass := func() { b.second += rapid.SampledFrom([]int{0, 0, 1, 4, 30}).Draw(t, "seconds") }
	attempt := 0
	for i, kind := range rapid.SliceOfN(rapid.SampledFrom([]string{"app", "status"}), 0, 4).Draw(t, "others") {
		id := i + 1
		conclusion := rapid.SampledFrom([]string{"success", "success", "failure"}).Draw(t, "conclusion")
		if kind == "app" {
			b.add(kind, "", job(2, id, "test", b.second, ""))
			pass()
			b.add(kind, conclusion, job(2, id, "test", b.second, conclusion))
		} else {
			b.add(kind, "", status(2*id, "test", "pending"))
			pass()
			b.add(kind, conclusion, status(2*id+1, "test", conclusion))
		}
		pass()
	}
	for range rapid.IntRange(1, 3).Draw(t, "attempts") {
		attempt++
		conclusion := rapid.SampledFrom([]string{"success", "success", "neutral", "failure", "cancelled"}).Draw(t, "conclusion")
		b.add("run", "", run(attempt, b.second, ""))
		b.add("job", "", job(1, 100+attempt, "test", b.second, ""))
		pass()
		b.add("job", conclusion, job(1, 100+attempt, "test", b.second, conclusion))
		b.add("run", conclusion, run(attempt, b.second, conclusion))
		pass()
	}
	return b
}

func TestNoOrderOrRepetitionOfEventsChangesTheVerdict(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := drawBuild(t)
		var delivered events
		for _, e := range b.happened {
			delivered = append(delivered, slices.Repeat(events{e.event}, rapid.IntRange(1, 3).Draw(t, "copies"))...)
		}
		wanted := wait.Failed
		if b.wasGreenAt(b.second) {
			wanted = wait.Passed
		}
		got := judge(theCommit, rapid.Permutation(delivered).Draw(t, "order"))
		if got.Outcome != wanted {
			t.Fatalf("want %s, got %+v", wanted, got)
		}
	})
}

func TestWithACredentialNoLostOrLateEventTurnsChecksGreenOrHangsThem(outer *testing.T) {
	outcomes := map[wait.Outcome]int{}
	rapid.Check(outer, func(t *rapid.T) {
		b := drawBuild(t)
		w := &world{happened: b.happened}
		for _, e := range b.happened {
			for _, delay := range rapid.SliceOfN(rapid.SampledFrom([]int{0, 0, 2, 15, 400}), 0, 2).Draw(t, "the delay of each copy") {
				w.arrived = append(w.arrived, timed{second: e.second + delay, event: e.event})
			}
		}
		slices.SortStableFunc(w.arrived, func(a, b timed) int { return cmp.Compare(a.second, b.second) })
		outage := rapid.IntRange(0, 100).Draw(t, "start of GitHub's outage")
		w.githubDown = [2]int{outage, outage + rapid.IntRange(0, 100).Draw(t, "its length")}

		result, ended := w.wait(outer, theCommit, true)
		outcomes[result.Outcome]++
		if result.Outcome == wait.Pending || (result.Outcome == wait.Passed && !b.wasGreenAt(ended)) {
			t.Fatalf("at second %d: %+v", ended, result)
		}
	})
	if outcomes[wait.Passed] == 0 || outcomes[wait.Failed] == 0 {
		outer.Errorf("want builds of both outcomes, got %v", outcomes)
	}
}
