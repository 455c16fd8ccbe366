package reconciler_test

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

var histories = flag.Int("histories", 8, "how many seeded histories TestStalePushesRarelyGoLast plays")

// TestReceiversEndOnTheNewest plays random histories on the default settings, with the application at the hook's URL and behind the inbox.
// Its only judge is the state in which three kinds of receiver end, wherever the order of events can be known.
func TestReceiversEndOnTheNewest(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		h := anyHistory.Draw(r, "history")
		for _, s := range []setUp{{}, {isBehindInbox: true}, {isWatched: true, isDirect: rapid.Bool().Draw(r, "direct")}} {
			if faults := finalStateOf(t, h, s).faults; len(faults) > 0 {
				r.Fatalf("%+v:\n%s", s, strings.Join(faults, "\n"))
			}
		}
	})
}

// TestStalePushesRarelyGoLast also counts the refs whose order no rule can know, and compares with --superseded send.
//
//	go test ./reconciler -run TestStalePushesRarelyGoLast -histories 300 -v
func TestStalePushesRarelyGoLast(t *testing.T) {
	for _, isBehindInbox := range []bool{false, true} {
		var auto, send tally
		var pushesInDrains, deadLetters, lostInRestores int
		for seed := range *histories {
			h := anyHistory.Example(seed)
			state := finalStateOf(t, h, setUp{isBehindInbox: isBehindInbox})
			for _, fault := range state.faults {
				t.Errorf("history %d, behind the inbox %t: %s", seed, isBehindInbox, fault)
			}
			auto.add(state.tally)
			pushesInDrains, deadLetters, lostInRestores = pushesInDrains+state.pushesInDrains, deadLetters+state.deadLetters, lostInRestores+state.lostInRestores
			send.add(finalStateOf(t, h, setUp{isBehindInbox: isBehindInbox, sendsAll: true}).tally)
		}
		t.Logf("behind the inbox: %t\nauto: %+v\nsend: %+v", isBehindInbox, auto, send)
		t.Logf("%d pushes during a pass, %d dead letters, %d events lost in restores", pushesInDrains, deadLetters, lostInRestores)
		if lostInRestores == 0 || !isBehindInbox && pushesInDrains == 0 || isBehindInbox && deadLetters == 0 {
			t.Error("the histories lack a kind of trouble")
		}
		if auto.staleLast > send.staleLast/3 || auto.tipWithheld > auto.refs/25 || send.tipWithheld > 0 || send.staleLast == 0 {
			t.Error("a stale push goes last, or a tip is withheld, more often than it should")
		}
	}
}

// tally counts refs by how they ended.
type tally struct {
	refs, uncertain int
	// staleLast has the refs that hookmend left on an old commit. Where GitHub's own late delivery did, it could do nothing.
	staleLast, tipWithheld int
}

func (t *tally) add(other tally) {
	t.refs += other.refs
	t.uncertain += other.uncertain
	t.staleLast += other.staleLast
	t.tipWithheld += other.tipWithheld
}

// finalState is what the receivers have, compared with the truth.
type finalState struct {
	*performance
	tally
	faults []string
}

func finalStateOf(t *testing.T, h history, s setUp) (state finalState) {
	testworld.Run(t, func(w *world) {
		state.performance = perform(w, h, s)
		for _, err := range state.errors {
			state.faultf(nil, "a pass failed: %v", err)
		}
		for _, events := range state.bySubject {
			if events[0].ref == "" {
				state.judgeOtherEvents(events)
				continue
			}
			state.judgeDeployer(events)
			state.judgeDeployerByPaths(events)
		}
		slices.Sort(state.faults)
	})
	return state
}

func (s *finalState) faultf(events []*trueEvent, format string, args ...any) {
	fault := fmt.Sprintf(format, args...)
	for _, e := range events {
		fault += fmt.Sprintf("\n\t%v at %s: %.4s..%.4s %v, refused %d times %s", e, e.at.Format("15:04:05.000"),
			strings.TrimLeft(e.before, "0"), strings.TrimLeft(e.after, "0"), e.changed, e.Refusals, e.Disorder)
		if i := slices.IndexFunc(s.app.taken, func(t taking) bool { return t.guid == e.GUID }); i >= 0 {
			fault += fmt.Sprintf("; taken as number %d at %s", i, s.app.taken[i].at.Format("15:04:05.000"))
		}
	}
	s.faults = append(s.faults, fault)
}

// lastTaken returns the one of some events on which the application acted last, or nil.
func (s *finalState) lastTaken(events []*trueEvent) (_ *trueEvent, isFromGitHub bool) {
	for _, t := range slices.Backward(s.app.taken) {
		if i := slices.IndexFunc(events, func(e *trueEvent) bool { return e.GUID == t.guid }); i >= 0 {
			return events[i], t.isFromGitHub
		}
	}
	return nil, false
}

// judgeDeployer is a receiver that deploys each push's after.
func (s *finalState) judgeDeployer(pushes []*trueEvent) {
	tip := pushes[len(pushes)-1]
	deployed, isFromGitHub := s.lastTaken(pushes)
	s.refs++
	if !isCertain(pushes) {
		s.uncertain++
	}
	isPromised := isCertain(pushes)
	switch {
	case deployed != nil && deployed.after == tip.after:
		return
	case !s.app.has(tip.GUID):
		s.tipWithheld++
		isPromised = isPromised || s.CanReadRefs && !s.isBehindInbox
	case !isFromGitHub:
		s.staleLast++
	}
	if isPromised {
		s.faultf(pushes, "the deployer is on %v, and not on %v", deployed, tip)
	}
}

// judgeDeployerByPaths is a receiver that deploys only the paths which a push lists. It may miss one, but never in silence.
func (s *finalState) judgeDeployerByPaths(pushes []*trueEvent) {
	if s.sendsAll || !isCertain(pushes) {
		return
	}
	changing := map[string][]*trueEvent{}
	for _, push := range pushes {
		if push.What == aDeletion {
			clear(changing)
		}
		for _, path := range push.changed {
			changing[path] = append(changing[path], push)
		}
	}
	named := s.pathsToldAsWithheld(pushes[0].ref)
	for path, changes := range changing {
		last := changes[len(changes)-1]
		deployed, _ := s.lastTaken(changes)
		// A rollback lists no paths, but an old push to the commit that it returned to deploys the right ones.
		isRolledBackTo := deployed != nil && slices.ContainsFunc(pushes, func(e *trueEvent) bool { return e.number > last.number && e.after == deployed.after })
		if deployed != last && !isRolledBackTo && !slices.Contains(named, path) {
			s.faultf(pushes, "%s was last deployed by %v, and is not among the withheld paths %q", path, deployed, named)
		}
	}
}

// judgeOtherEvents is an autoscaler, which needs every queued, and a receiver that needs the last word on each run, job and pull request.
func (s *finalState) judgeOtherEvents(events []*trueEvent) {
	for i, e := range events {
		isNeeded := e.Name == "workflow_job.queued" || !slices.ContainsFunc(events[i+1:], func(later *trueEvent) bool { return s.app.has(later.GUID) })
		if isNeeded && !s.app.has(e.GUID) {
			s.faultf(events, "%s of %v never arrived", e.Name, e)
		}
	}
}

// pathsToldAsWithheld goes by the last pass's summary, or for a destination by what the console shows.
func (s *finalState) pathsToldAsWithheld(ref string) (paths []string) {
	told := view.Summarize(s.Ledger, s.Options, s.lastReport, nil, nil).Hooks[0].Withheld
	if s.isBehindInbox {
		fleet, err := view.ReadFleet(s.T.Context(), s.Ledger, view.Scope{}, ledger.Now())
		s.Must(err)
		told, err = fleet.ReadWithheld(s.T.Context(), nil, []string{"app"}, 100)
		s.Must(err)
	}
	for _, withheld := range told.Subjects {
		if string(withheld.Subject) == "acme/api@"+ref {
			paths = append(paths, withheld.UntouchedPaths...)
		}
	}
	return paths
}
