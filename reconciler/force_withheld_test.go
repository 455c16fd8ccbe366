package reconciler_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

func forceWithheld(o *options) { o.Force, o.Withheld = true, "acme/api@refs/heads/main" }

// moveMain moves the branch on GitHub, and returns the push that tells of it.
func moveMain(w *world, commit int) fakegithub.Event {
	w.Wait(10 * time.Second)
	return w.GitHub.Repository("acme/api").Push("main", fmt.Sprintf("%040d", commit))
}

// withholdFirstPush leaves the push of commit 1 withheld for that of commit 2.
func withholdFirstPush(w *world) (withheld, newest string) {
	withheld = emit(w, fakegithub.Down, moveMain(w, 1))
	newest = emit(w, fakegithub.Take, moveMain(w, 2))
	want.Equal(w.T, "withheld", w.Pass().Superseded, 1)
	return withheld, newest
}

// commitsAfterTheFirstTwo lists what the receiver has been sent since withholdFirstPush.
func commitsAfterTheFirstTwo(w *world) string {
	var commits []string
	for _, arrival := range w.Sink.Arrivals()[2:] {
		commits = append(commits, strings.TrimLeft(gjson.GetBytes(arrival.Body, "after").Str, "0"))
	}
	return strings.Join(commits, " ")
}

func TestWithheldPushesAreNotSentWhileTheLogLacksThePushToTheTip(t *testing.T) {
	testworld.Run(t, func(w *world) {
		withholdFirstPush(w)
		tip := moveMain(w, 3)
		tip.Late = time.Minute
		w.Hook.Emit(tip)
		w.Wait(10 * time.Second)
		want.Error(w.T, w.Try(w.T.Context(), forceWithheld).Err(), "nothing was sent for acme/api@refs/heads/main: the ref has moved")
		want.Equal(w.T, "sent", commitsAfterTheFirstTwo(w), "3")

		w.Wait(time.Minute)
		w.Pass(forceWithheld)
		want.Equal(w.T, "sent", commitsAfterTheFirstTwo(w), "3 1 3")
	})
}

func TestWithheldPushesAreNotSentWhileGitHubFailsToShowTheTip(t *testing.T) {
	for status, sent := range map[int]string{http.StatusInternalServerError: "", http.StatusForbidden: "1 2"} {
		testworld.Run(t, func(w *world) {
			withholdFirstPush(w)
			w.Fault("GET /git/ref/heads/main", answer(status))
			err := w.Try(w.T.Context(), forceWithheld).Err()
			want.Equal(w.T, "refused", err != nil, sent == "")
			want.Equal(w.T, "sent", commitsAfterTheFirstTwo(w), sent)
		})
	}
}

func TestAnUnloggedPushDuringTheWithheldOnesIsAnError(t *testing.T) {
	testworld.Run(t, func(w *world) {
		withholdFirstPush(w)
		w.Sink.Answer(func(fakegithub.Arrival) fakegithub.Reply {
			w.GitHub.Repository("acme/api").Push("main", fmt.Sprintf("%040d", 3))
			return fakegithub.Take
		})
		want.Error(w.T, w.Try(w.T.Context(), forceWithheld).Err(), "the receiver may be on an old commit")
		want.Equal(w.T, "sent", commitsAfterTheFirstTwo(w), "1")
	})
}

func TestWithheldPushesEndOnAPendingPushToTheTip(t *testing.T) {
	for _, lag := range []time.Duration{0, 3 * time.Minute} {
		testworld.Run(t, func(w *world) {
			withheld, newest := withholdFirstPush(w)
			tip := w.Hook.Seed(moveMain(w, 3), http.StatusBadGateway)
			w.Wait(5 * time.Minute)
			var listed []string
			for _, e := range w.Pass(forceWithheld, dryRun).Due {
				listed = append(listed, e.GUID)
			}
			want.Equal(w.T, "the dry run", listed, []string{withheld, tip})

			w.GitHub.Set(func(s *fakegithub.Settings) { s.Lag = lag })
			w.Pass(forceWithheld)
			w.Passes(5*time.Minute, time.Hour, nil)
			want.Equal(w.T, "sent", commitsAfterTheFirstTwo(w), "1 3")
			entry, _ := explain(w, newest)
			want.Equal(w.T, "the push between them", entry.Summary(), ledger.StateDelivered)
		})
	}
}

func TestTheNewestPushIsOwedUntilItHasFollowedTheWithheldOnes(t *testing.T) {
	for name, receipts := range map[string]bool{"by status": false, "with its old receipt": true} {
		t.Run(name, func(t *testing.T) {
			testworld.Each(t, func(w *world) {
				if receipts {
					w.Options.ReceiptSource = w.Sink
				}
				_, newest := withholdFirstPush(w)
				w.Sink.Answer(func(fakegithub.Arrival) fakegithub.Reply {
					w.Sink.Always(fakegithub.Down)
					return fakegithub.Take
				})
				want.Error(w.T, w.Try(w.T.Context(), forceWithheld).Err(), "its newest push did not get through")
				entry, _ := explain(w, newest)
				want.Equal(w.T, "the newest push", entry.Summary(), ledger.StatePending)
				want.Text(w.T, entry.Reason, "older pushes were sent after it")

				w.Sink.Always(fakegithub.Take)
				wantCounts(w, w.Passes(10*time.Minute, time.Hour, nil), counts{})
				want.Equal(w.T, "sent", commitsAfterTheFirstTwo(w), "1 2 2")
			})
		})
	}
}

func TestTheNewestPushDoesNotLookFailedOnceItHasFollowedTheWithheldOnes(t *testing.T) {
	testworld.Each(t, func(w *world) {
		_, newest := withholdFirstPush(w)
		w.Pass(forceWithheld)
		entry, _ := explain(w, newest)
		want.Equal(w.T, "its state", entry.Summary(), ledger.StateDelivered)
		want.Equal(w.T, "its cause of failure", entry.Cause, "")
	})
}

func TestAPlainPassEndsWhatTheWithheldCommandLeft(t *testing.T) {
	testworld.Run(t, func(w *world) {
		withholdFirstPush(w)
		want.Error(w.T, w.Try(w.T.Context(), forceWithheld, func(o *options) { o.Limit = 1 }).Err(), "--limit was reached")
		wantCounts(w, w.Pass(), counts{Requested: 1, Recovered: 1})
		want.Equal(w.T, "sent", commitsAfterTheFirstTwo(w), "1 2")
	})
}
