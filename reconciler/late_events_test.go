package reconciler_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// These tests are about later events that the order of the log, or its answers, do not show to have arrived.

// pushToReadableRef moves a branch on the fake GitHub too, so that a pass can ask for its tip.
func pushToReadableRef(w *world, reply fakegithub.Reply, commit int) string {
	return emit(w, reply, w.GitHub.Repository("acme/api").Push("main", fmt.Sprintf("%040x", commit)))
}

func guidsSentSince(w *world, arrivalsBefore int) (guids []string) {
	for _, arrival := range w.Sink.Arrivals()[arrivalsBefore:] {
		guids = append(guids, arrival.GUID)
	}
	return guids
}

func TestAnOlderPushThatGitHubFirstTriedAfterTheNewerIsWithheld(t *testing.T) {
	for _, delay := range []time.Duration{time.Second, time.Minute, 2 * time.Hour} {
		testworld.Run(t, func(w *world) {
			git := fakegithub.NewBranches("acme/api")
			older := git.Push("main", time.Now())
			w.Wait(3 * time.Second)
			pushTo(w, git, fakegithub.Take, "main")
			w.Wait(delay)
			older.At = time.Now()
			lost := emit(w, fakegithub.Down, older)
			w.Sink.Always(fakegithub.Take)
			wantCounts(w, w.Pass(), counts{Skipped: 1})
			want.Equal(w.T, "arrivals after a delay of "+delay.String(), w.Sink.Took(lost), 0)
		})
	}
}

func TestARunsStartThatFailsSecondsAfterItsEndIsWithheld(t *testing.T) {
	testworld.Run(t, func(w *world) {
		emitAbout(w, fakegithub.Take, "workflow_run.completed", `"workflow_run":{"id":1,"run_attempt":1}`)
		w.Wait(2 * time.Second)
		emitAbout(w, fakegithub.Down, "workflow_run.in_progress", `"workflow_run":{"id":1,"run_attempt":1}`)
		w.Sink.Always(fakegithub.Take)
		wantCounts(w, w.Pass(), counts{Skipped: 1})
	})
}

func TestTheTipSettlesWhatPayloadsOfOneSecondCannot(t *testing.T) {
	testworld.Run(t, func(w *world) {
		repository := w.GitHub.Repository("acme/api")
		w.Hook.Seed(repository.Push("preview", strings.Repeat("a", 40)), http.StatusBadGateway)
		w.Wait(400 * time.Millisecond)
		w.Hook.Seed(repository.DeleteBranch("preview"), http.StatusOK)
		w.Wait(time.Minute)
		wantCounts(w, w.Pass(), counts{Skipped: 1})
	})
}

func TestAnOldCloseIsWithheldAfterTheMerge(t *testing.T) {
	testworld.Run(t, func(w *world) {
		emitAbout(w, fakegithub.Down, "pull_request.opened", pullRequest("open", "a", 0))
		emitAbout(w, fakegithub.Down, "pull_request.closed", pullRequest("closed", "a", 1))
		emitAbout(w, fakegithub.Take, "pull_request.reopened", pullRequest("open", "a", 2))
		emitAbout(w, fakegithub.Take, "pull_request.closed", pullRequest("merged", "b", 3))
		wantCounts(w, w.Pass(), counts{Skipped: 2})
	})
}

func TestACloseWithholdsNothingOnceAReopeningIsOwed(t *testing.T) {
	testworld.Each(t, func(w *world) {
		opened := emitAbout(w, fakegithub.Down, "pull_request.opened", pullRequest("open", "a", 1))
		pushed := emitAbout(w, fakegithub.Down, "pull_request.synchronize", pullRequest("open", "b", 2))
		closed := emitAbout(w, fakegithub.Take, "pull_request.closed", pullRequest("closed", "b", 3))
		reopened := emitAbout(w, fakegithub.Down, "pull_request.reopened", pullRequest("open", "b", 4))
		w.Sink.Always(fakegithub.Take)
		w.Pass()
		want.Equal(w.T, "arrivals", w.Sink.Stored(), []string{closed, opened, pushed, reopened})
	})
}

func TestAfterABlindSpellOnlyTheTipIsReplayed(t *testing.T) {
	for _, hasMovedOn := range []bool{true, false} {
		testworld.Run(t, func(w *world) {
			saved := pushToReadableRef(w, fakegithub.Down, 1)
			w.Passes(time.Hour, 3*time.Hour, nil)
			w.Sink.Always(fakegithub.Take)
			last := saved
			if hasMovedOn {
				last = pushToReadableRef(w, fakegithub.Take, 2)
			}
			w.Wait(4 * day)
			w.Options.Replay = replayTo(w, fakegithub.Secret)
			for range 2 { // the first pass records the blind gap
				notes := notesOfRun(w)
				want.Equal(w.T, "whether the summary gives the doubt", strings.Contains(notes, "may have arrived unseen"), hasMovedOn)
				w.Wait(time.Hour)
			}
			want.Equal(w.T, "arrivals", w.Sink.Stored(), []string{last})
		})
	}
}

func TestIfPassesMissedADeletedHooksLastDayOnlyTheTipIsReplayed(t *testing.T) {
	for _, hasMovedOn := range []bool{true, false} {
		testworld.Run(t, func(w *world) {
			last := pushToReadableRef(w, fakegithub.Down, 1)
			w.Passes(time.Hour, 3*time.Hour, nil)
			w.Sink.Always(fakegithub.Take)
			w.Wait(day)
			if hasMovedOn {
				last = pushToReadableRef(w, fakegithub.Take, 2)
			}
			w.GitHub.Set(func(*fakegithub.Settings) { w.Hook.Owner.Hooks = nil })
			w.Hook = w.GitHub.AddHook("acme/api", w.Hook.URL)
			w.Options.Replay = replayTo(w, fakegithub.Secret)
			for range 3 {
				w.Try(w.T.Context())
				w.Wait(time.Hour)
			}
			want.Equal(w.T, "arrivals", w.Sink.Stored(), []string{last})
		})
	}
}

func TestADeletedHooksPushWaitsForItsSuccessorsRequestToBeLogged(t *testing.T) {
	testworld.Run(t, func(w *world) {
		git := fakegithub.NewBranches("acme/api")
		pushTo(w, git, fakegithub.Down, "main")
		recreateHook(w)
		w.Try(w.T.Context())
		newer := pushTo(w, git, fakegithub.Down, "main")
		w.Sink.Always(fakegithub.Take)
		w.GitHub.Set(func(s *fakegithub.Settings) { s.Lag = 3 * time.Minute })
		w.Options.Replay = replayTo(w, fakegithub.Secret)
		for range 8 {
			w.Try(w.T.Context())
			w.Wait(time.Minute)
		}
		want.Equal(w.T, "arrivals", w.Sink.Stored(), newer)
	})
}

func TestADeployerThatAnswersTooLateIsLeftOnTheNewestPush(t *testing.T) {
	for name, otherEventsGetThrough := range map[string]bool{"on a quiet hook": false, "among events that it takes": true} {
		t.Run(name, func(t *testing.T) {
			testworld.Run(t, func(w *world) {
				git := fakegithub.NewBranches("acme/api")
				pushes := pushTo(w, git, fakegithub.Slow, "main", "main", "main", "main", "main", "main")
				for pass := range 12 * 20 {
					if otherEventsGetThrough {
						emit(w, fakegithub.Take, fakegithub.Event{Name: "star.created"})
					}
					if pass == 100 {
						pushes = append(pushes, pushTo(w, git, fakegithub.Slow, "main")...)
					}
					w.Sink.Always(fakegithub.Slow)
					before := len(w.Sink.Arrivals())
					w.Try(w.T.Context())
					sent := guidsSentSince(w, before)
					if len(sent) > 0 && sent[len(sent)-1] != pushes[len(pushes)-1] {
						w.T.Fatalf("pass %d ends on push %d of %d", pass, slices.Index(pushes, sent[len(sent)-1])+1, len(pushes))
					}
					w.Wait(5 * time.Minute)
				}
			})
		})
	}
}

func TestPushesThatTimedOutInAnOutageGoInOrderOnceAnythingGetsThrough(t *testing.T) {
	testworld.Run(t, func(w *world) {
		git := fakegithub.NewBranches("acme/api")
		pushes := pushTo(w, git, fakegithub.Slow, "main", "main", "main")
		comment := emit(w, fakegithub.Slow, fakegithub.Event{Name: "issue_comment.created"})
		pushes = append(pushes, pushTo(w, git, fakegithub.Slow, "main", "main")...)
		w.Try(w.T.Context())
		w.Wait(5 * time.Minute)
		w.Sink.Always(fakegithub.Take)
		before := len(w.Sink.Arrivals())
		wantCounts(w, w.Pass(), counts{Requested: 6, Recovered: 6})
		want.Equal(w.T, "arrivals", guidsSentSince(w, before), append([]string{comment}, pushes...))
	})
}

func TestAQuietHookThatOnlyTimedOutIsStillProbedWithItsNewestPush(t *testing.T) {
	testworld.Run(t, func(w *world) {
		pushes := pushTo(w, fakegithub.NewBranches("acme/api"), fakegithub.Slow, "main", "main", "main")
		w.Passes(5*time.Minute, 3*time.Hour, nil)
		w.Sink.Always(fakegithub.Take)
		before := len(w.Sink.Arrivals())
		wantCounts(w, w.Passes(5*time.Minute, 7*time.Hour, nil), counts{Skipped: 2})
		want.Equal(w.T, "arrivals", guidsSentSince(w, before), pushes[2:])
	})
}
