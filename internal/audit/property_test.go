package audit_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

var seeds = flag.Int("seeds", 3, "how many random days the property test plays in each mode")

// happening is an event that the hook wanted, and what GitHub did with it.
type happening struct {
	event fakegithub.Event
	about subject.Facts
	at    time.Time
	// beganAt is when its run's attempt or its job was made, and else the same as at.
	beganAt time.Time
	// sendAt is when it is delivered, or zero if it is dropped.
	sendAt time.Time
	isSent bool
}

// day plays one random day, and checks each audit against what really happened.
type day struct {
	*rig
	random     *rand.Rand
	happenings []*happening
	edits      []time.Time
	beginnings map[string]time.Time
	nextAudit  time.Time
}

func TestRandomDaysHaveNoFalseGaps(t *testing.T) {
	t.Parallel()
	for mode, leastPercent := range map[string]int{"inbox": 100, "log": 95} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			var named, dropped int
			for seed := range *seeds {
				t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
					testworld.Run(t, func(w *testworld.World) {
						d := &day{rig: newRig(w), random: rand.New(rand.NewPCG(uint64(seed), 0)), beginnings: map[string]time.Time{}}
						hookKinds[[]string{"repository", "organization", "App"}[seed%3]](d.rig)
						if mode == "inbox" {
							defer d.startInbox()()
						}
						d.play()
						missed, all := d.missed()
						for _, h := range missed {
							t.Logf("missed %s %s at %s", h.event.Name, h.about.Subject, h.at)
						}
						named += all - len(missed)
						dropped += all
					})
				})
			}
			t.Logf("named %d of %d dropped events", named, dropped)
			want.Between(t, "dropped events", dropped, 10**seeds, 1000**seeds)
			want.Between(t, "percent named", named*100/max(dropped, 1), leastPercent, 100)
		})
	}
}

func (d *day) play() {
	teams := []*team{newTeam(d, d.api), newTeam(d, d.GitHub.Repository("acme/web"))}
	d.audit()
	d.Wait(time.Minute)
	for end := time.Now().Add(24 * time.Hour); time.Now().Before(end); {
		// People work in bursts, so that many events share a minute.
		for range 1 + d.random.IntN(12) {
			pick(d, teams).act()
			d.passTime(time.Duration(d.random.IntN(20_000)) * time.Millisecond)
		}
		if d.random.IntN(25) == 0 {
			d.changeSubscription()
		}
		d.passTime(time.Duration(d.random.IntN(50)) * time.Minute)
	}
	// Everything late arrives, and the last facts become due.
	d.passTime(7 * time.Hour)
	for _, f := range d.facts(ledger.FactMissing) {
		if !slices.ContainsFunc(d.happeningsOf(f), func(h *happening) bool { return h.sendAt.IsZero() }) {
			d.T.Errorf("the gap of %s %s at %s is still open, though it has been delivered", f.Name(), f.Subject, f.At)
		}
	}
}

func pick[T any](d *day, choices []T) T { return choices[d.random.IntN(len(choices))] }

func (d *day) changeSubscription() {
	events := []string{"push", "issues", "issue_comment", "pull_request", "workflow_job", "workflow_run"}
	d.Hook.Subscribe(slices.DeleteFunc(events, func(string) bool { return d.random.IntN(4) == 0 })...)
	d.edits = append(d.edits, time.Now())
}

// tell decides the fate of events: most are sent within seconds, some up to four hours late, and some never.
func (d *day) tell(events ...fakegithub.Event) {
	for _, e := range events {
		name, _, _ := strings.Cut(e.Name, ".")
		h := &happening{event: e, about: subject.Of(name, []byte(e.Payload)), at: time.Now()}
		h.beganAt = d.beginningOf(h.about)
		isCovered := d.Hook.Owner != d.api.Owner() || h.about.Repository == "acme/api"
		if !isCovered || !d.Hook.Wants(e) {
			continue
		}
		switch fate := d.random.IntN(100); {
		case fate < 8:
		case fate < 12:
			h.sendAt = h.at.Add(time.Duration(d.random.IntN(240*60)) * time.Second)
		case fate < 15:
			h.sendAt = h.at
			h.event.Late = time.Duration(d.random.IntN(50)) * time.Minute
		default:
			h.sendAt = h.at.Add(time.Duration(d.random.IntN(3000)) * time.Millisecond)
		}
		d.happenings = append(d.happenings, h)
	}
}

func (d *day) beginningOf(about subject.Facts) time.Time {
	key := fmt.Sprint(about.Subject, " ", about.Attempt)
	if !strings.HasPrefix(about.Event, "workflow_") || d.beginnings[key].IsZero() {
		d.beginnings[key] = time.Now()
	}
	return d.beginnings[key]
}

// passTime delivers and audits whenever either is due.
func (d *day) passTime(length time.Duration) {
	for end := time.Now().Add(length); ; {
		next := slices.MinFunc([]time.Time{end, d.nextAudit}, time.Time.Compare)
		for _, h := range d.happenings {
			if !h.isSent && !h.sendAt.IsZero() && h.sendAt.Before(next) {
				next = h.sendAt
			}
		}
		d.Wait(time.Until(next))
		for _, h := range d.happenings {
			if !h.isSent && !h.sendAt.IsZero() && !h.sendAt.After(time.Now()) {
				h.isSent = true
				d.Hook.Emit(h.event)
			}
		}
		d.passOn()
		if !d.nextAudit.After(time.Now()) {
			d.auditAndCheck()
			d.nextAudit = time.Now().Add(20 * time.Minute)
		}
		if !end.After(time.Now()) {
			return
		}
	}
}

// auditAndCheck wants each new gap to be an event that the hook wanted, and has not been sent.
func (d *day) auditAndCheck() {
	began := time.Now()
	d.audit()
	for _, f := range d.facts(ledger.FactMissing) {
		isNew := !f.OpenedAt.UTC().Before(began.Add(-5 * time.Second))
		if isNew && !slices.ContainsFunc(d.happeningsOf(f), func(h *happening) bool { return !h.isSent }) {
			d.T.Errorf("a false gap: %s %s at %s", f.Name(), f.Subject, f.At)
		}
	}
}

func (d *day) happeningsOf(f ledger.Fact) (found []*happening) {
	for _, h := range d.happenings {
		if h.about.Repository == f.Repository && subject.SameEvent(h.about, f.Facts) {
			found = append(found, h)
		}
	}
	return found
}

// missed returns the dropped events of covered kinds that were not named, and how many were dropped in all.
// It leaves out the time just before an edit of the hook, which the audit reports as not audited.
func (d *day) missed() (missed []*happening, dropped int) {
	var named []*happening
	for _, f := range d.facts(ledger.FactMissing, ledger.FactOutdated) {
		named = append(named, d.happeningsOf(f)...)
	}
	for _, h := range d.happenings {
		isTag := strings.Contains(string(h.about.Subject), "@refs/tags/")
		if !h.sendAt.IsZero() || subject.MatchKey(h.about) == "" || isTag || d.spansAnEdit(h) {
			continue
		}
		twins := d.happeningsOf(ledger.Fact{Facts: h.about})
		if slices.ContainsFunc(twins, func(twin *happening) bool { return twin.isSent }) {
			continue // an approval gate sends queued twice
		}
		dropped++
		if !slices.Contains(named, h) {
			missed = append(missed, h)
		}
	}
	return missed, dropped
}

// spansAnEdit goes by the start of a run or a job, since GitHub's times do not say surely when those were announced.
func (d *day) spansAnEdit(h *happening) bool {
	const longestBetweenLooks = 45 * time.Minute
	return slices.ContainsFunc(d.edits, func(edit time.Time) bool {
		return h.at.After(edit.Add(-longestBetweenLooks)) && h.beganAt.Before(edit.Add(2*time.Second))
	})
}
