package reconciler_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

func skipSuperseded(o *options) { o.Filter.Superseded = subject.Skip }

// pushTo delivers a push to each of the branches in turn, a second apart.
func pushTo(w *world, git *fakegithub.Branches, reply fakegithub.Reply, branches ...string) (guids []string) {
	w.Sink.Always(reply)
	for _, branch := range branches {
		guids = append(guids, w.Hook.Emit(git.Push(branch, time.Now())))
		w.Wait(time.Second)
	}
	return guids
}

func emitAbout(w *world, reply fakegithub.Reply, name, fields string) string {
	_, action, _ := strings.Cut(name, ".")
	w.Sink.Always(reply)
	defer w.Wait(time.Second)
	return w.Hook.Emit(fakegithub.Event{Name: name, Payload: fmt.Sprintf(`{"action":%q,"repository":{"full_name":"acme/api"},%s}`, action, fields)})
}

func sendSuperseded(o *options) { o.Filter.Superseded = subject.Send }

// emit delivers an event, and lets a second pass.
func emit(w *world, reply fakegithub.Reply, event fakegithub.Event) string {
	w.Sink.Always(reply)
	defer w.Wait(time.Second)
	return w.Hook.Emit(event)
}

func notesOfRun(w *world, changes ...func(*options)) string {
	report := w.Try(w.T.Context(), changes...)
	w.Must(report.Err())
	return strings.Join(report.Notes, "\n")
}

// refuseDetails has GitHub answer each detail call with a status.
func refuseDetails(w *world, status int) {
	w.Fault("GET ", func(rw http.ResponseWriter, r *http.Request, next http.Handler) bool {
		return strings.Contains(r.URL.Path, "/deliveries/") && answer(status)(rw, r, next)
	})
}

func TestOnlyWhatALaterArrivalSupersedesIsWithheld(t *testing.T) {
	testworld.Each(t, func(w *world) {
		git := fakegithub.NewBranches("acme/api")
		lost := pushTo(w, git, fakegithub.Down, "main", "quiet", "main", "quiet")
		live := pushTo(w, git, fakegithub.Take, "other", "main")

		dry := w.Pass(dryRun)
		want.Equal(w.T, "due and withheld in a dry run", []int{len(dry.Due), dry.Superseded}, []int{2, 2})

		before := w.GitHub.Calls().Details
		pass := w.Pass()
		wantCounts(w, pass, counts{Requested: 2, Recovered: 2, Skipped: 2})
		want.Equal(w.T, "arrivals", takenOf(w, lost), []string{lost[1], lost[3]})
		want.Equal(w.T, "detail calls", w.GitHub.Calls().Details-before, 6)
		entry, _ := explain(w, lost[0])
		want.Text(w.T, entry.Reason, "superseded by "+live[1])
		want.Equal(w.T, "its payload is saved", entry.Saved, true)
		totals, err := w.Ledger.Totals(w.T.Context(), []ledger.Hook{pass.Hook}, ledger.Now())
		w.Must(err)
		want.Equal(w.T, "pending in the metrics", totals[0].Pending, 0)

		want.Equal(w.T, "withheld in a later dry run", w.Pass(dryRun).Superseded, 2)
		wantCounts(w, w.Passes(day, 5*day, nil), counts{Skipped: 2})
		want.Equal(w.T, "detail calls in later passes", w.GitHub.Calls().Details-before, 6)
	})
}

func TestADeployerStaysOnItsNewestCommitUntilSendIsChosen(t *testing.T) {
	for name, first := range map[string]func(*options){"with no flag": func(*options) {}, "after skip": skipSuperseded} {
		t.Run(name, func(t *testing.T) {
			testworld.Run(t, func(w *world) {
				git := fakegithub.NewBranches("acme/api")
				lost := pushTo(w, git, fakegithub.Down, slices.Repeat([]string{"main"}, 12)...)
				live := pushTo(w, git, fakegithub.Take, "main", "main", "main")
				wantCounts(w, w.Pass(first), counts{Skipped: 12})
				wantCounts(w, w.Passes(time.Hour, 3*time.Hour, nil), counts{Skipped: 12})
				want.Equal(w.T, "deployed", w.Sink.Stored(), live)
				w.Pass(sendSuperseded)
				want.Equal(w.T, "deployed under send", w.Sink.Stored(), append(live, lost...))
			})
		})
	}
}

func pullRequest(state, head string, minute int) string {
	return fmt.Sprintf(`"pull_request":{"number":1,"state":%q,"merged":%t,"head":{"sha":%q},"updated_at":"2026-03-10T12:%02d:00Z"}`,
		strings.Replace(state, "merged", "closed", 1), state == "merged", head, minute)
}

func TestWhatIsWithheldWithNoFlag(t *testing.T) {
	const noCommit = "0000000000000000000000000000000000000000"
	for name, play := range map[string]func(*world, *fakegithub.Branches) (lost []string){
		"many pushes to other branches come between": func(w *world, git *fakegithub.Branches) []string {
			lost := pushTo(w, git, fakegithub.Down, "main", "main")
			for i := range 250 {
				pushTo(w, git, fakegithub.Take, fmt.Sprint("branch-", i))
			}
			pushTo(w, git, fakegithub.Take, "main")
			return lost
		},
		"a second push arrives, and then a rollback to before the first": func(w *world, git *fakegithub.Branches) []string {
			pushTo(w, git, fakegithub.Take, "main")
			first := git.Heads["main"]
			lost := pushTo(w, git, fakegithub.Down, "main")
			pushTo(w, git, fakegithub.Take, "main")
			emit(w, fakegithub.Take, git.MoveTo("main", first, time.Now()))
			return lost
		},
		"several fail, and only the rollback arrives": func(w *world, git *fakegithub.Branches) []string {
			pushTo(w, git, fakegithub.Take, "main")
			first := git.Heads["main"]
			lost := pushTo(w, git, fakegithub.Down, "main", "main", "main")
			emit(w, fakegithub.Take, git.MoveTo("main", first, time.Now()))
			return lost
		},
		"a branch is created, and its deletion arrives": func(w *world, git *fakegithub.Branches) []string {
			lost := pushTo(w, git, fakegithub.Down, "preview")
			emit(w, fakegithub.Take, git.MoveTo("preview", noCommit, time.Now()))
			return lost
		},
		"three pushes share a second": func(w *world, git *fakegithub.Branches) []string {
			w.Sink.Always(fakegithub.Down)
			lost := []string{w.Hook.Emit(git.Push("main", time.Now())), w.Hook.Emit(git.Push("main", time.Now()))}
			emit(w, fakegithub.Take, git.Push("main", time.Now()))
			return lost
		},
		"the repository is renamed in between": func(w *world, git *fakegithub.Branches) []string {
			lost := pushTo(w, git, fakegithub.Down, "main")
			git.Repository = "acme/renamed"
			pushTo(w, git, fakegithub.Take, "main")
			return lost
		},
		"a run ends in the second in which it began": func(w *world, _ *fakegithub.Branches) []string {
			const payload = `{"action":%q,"repository":{"full_name":"acme/api"},"workflow_run":{"id":1,"run_attempt":1}}`
			// GitHub keeps no order, so the end is logged first.
			w.Sink.Always(fakegithub.Take)
			w.Hook.Emit(fakegithub.Event{Name: "workflow_run.completed", Payload: fmt.Sprintf(payload, "completed")})
			w.Wait(300 * time.Millisecond)
			return []string{emit(w, fakegithub.Down, fakegithub.Event{Name: "workflow_run.in_progress", Payload: fmt.Sprintf(payload, "in_progress")})}
		},
		"a pull request is merged": func(w *world, _ *fakegithub.Branches) []string {
			lost := emitAbout(w, fakegithub.Down, "pull_request.synchronize", pullRequest("open", "a", 1))
			emitAbout(w, fakegithub.Take, "pull_request.closed", pullRequest("merged", "a", 2))
			return []string{lost}
		},
	} {
		t.Run(name, func(t *testing.T) {
			testworld.Each(t, func(w *world) {
				lost := play(w, fakegithub.NewBranches("acme/api"))
				w.Sink.Always(fakegithub.Take)
				want.Equal(w.T, "withheld in a dry run", w.Pass(dryRun).Superseded, len(lost))
				wantCounts(w, w.Pass(), counts{Skipped: len(lost)})
				want.Equal(w.T, "arrivals", takenOf(w, lost), nil)
			})
		})
	}
}

func TestWhatIsSentAlthoughSomethingLaterGotA2xx(t *testing.T) {
	for name, play := range map[string]func(*world, *fakegithub.Branches) (lost string){
		"the later push never got a receipt": func(w *world, git *fakegithub.Branches) string {
			w.Options.ReceiptSource = w.Sink
			pushTo(w, git, fakegithub.Take, "main")
			lost := pushTo(w, git, fakegithub.Down, "main")
			pushTo(w, git, fakegithub.Swallow, "main")
			w.Sink.Always(fakegithub.Take)
			want.Text(w.T, notesOfRun(w), "held back 1 delivery", "may be arriving")
			w.Wait(10 * time.Minute)
			return lost[0]
		},
		"the later push settled in a run that checked no receipts": func(w *world, git *fakegithub.Branches) string {
			pushTo(w, git, fakegithub.Take, "main")
			lost := pushTo(w, git, fakegithub.Down, "main")
			pushTo(w, git, fakegithub.Swallow, "main")
			w.Pass(func(o *options) { o.Filter.Events = []string{"issues"} })
			w.Options.ReceiptSource, w.Options.AllowMissing = w.Sink, true
			return lost[0]
		},
		"the hook delivers to the inbox": func(w *world, git *fakegithub.Branches) string {
			lost := pushTo(w, git, fakegithub.Down, "main")
			receive(w, pushTo(w, git, fakegithub.Take, "main")...)
			return lost[0]
		},
		"the pull request was closed and reopened": func(w *world, _ *fakegithub.Branches) string {
			lost := emitAbout(w, fakegithub.Down, "pull_request.opened", pullRequest("open", "a", 1))
			emitAbout(w, fakegithub.Take, "pull_request.closed", pullRequest("closed", "a", 2))
			emitAbout(w, fakegithub.Take, "pull_request.closed", `"pull_request":{"number":2}`)
			emitAbout(w, fakegithub.Take, "pull_request.reopened", pullRequest("open", "a", 3))
			return lost
		},
		"a queued job has taken another's runner": func(w *world, _ *fakegithub.Branches) string {
			lost := emitAbout(w, fakegithub.Down, "workflow_job.queued", `"workflow_job":{"id":2}`)
			emitAbout(w, fakegithub.Take, "workflow_job.in_progress", `"workflow_job":{"id":2}`)
			return lost
		},
		"the push is the branch's tip, and the one before was built late": func(w *world, _ *fakegithub.Branches) string {
			repository := w.GitHub.Repository("acme/api")
			repository.Push("main", strings.Repeat("a", 40))
			tip := repository.Push("main", strings.Repeat("c", 40))
			lost := emit(w, fakegithub.Down, fakegithub.Event{Payload: tip.Payload})
			emit(w, fakegithub.Take, fakegithub.NewBranches("acme/api").MoveTo("main", strings.Repeat("b", 40), time.Now()))
			return lost
		},
		"the push deleted the branch, and its creation was built late": func(w *world, git *fakegithub.Branches) string {
			creation := git.Push("preview", time.Now().Add(time.Minute))
			lost := emit(w, fakegithub.Down, git.MoveTo("preview", strings.Repeat("0", 40), time.Now()))
			creation.At = time.Now()
			emit(w, fakegithub.Take, creation)
			return lost
		},
	} {
		t.Run(name, func(t *testing.T) {
			testworld.Run(t, func(w *world) {
				lost := play(w, fakegithub.NewBranches("acme/api"))
				w.Sink.Always(fakegithub.Take)
				want.Equal(w.T, "superseded", w.Pass().Superseded, 0)
				want.Equal(w.T, "arrivals", takenOf(w, []string{lost}), []string{lost})
			})
		})
	}
}

func TestWhatSkipWithheldIsNotSentByALaterPlainPass(t *testing.T) {
	testworld.Run(t, func(w *world) {
		emitAbout(w, fakegithub.Down, "workflow_job.queued", `"workflow_job":{"id":2}`)
		emitAbout(w, fakegithub.Take, "workflow_job.completed", `"workflow_job":{"id":2}`)
		wantCounts(w, w.Pass(skipSuperseded), counts{Skipped: 1})
		wantCounts(w, w.Pass(), counts{Skipped: 1})
	})
}

func TestAPushInDoubtStaysPendingUntilItsDetailIsPassedOver(t *testing.T) {
	testworld.Each(t, func(w *world) {
		git := fakegithub.NewBranches("acme/api")
		lost := pushTo(w, git, fakegithub.Down, "main")
		comment := emitAbout(w, fakegithub.Down, "issue_comment.created", `"issue":{"number":1}`)
		pushTo(w, git, fakegithub.Take, "other")
		refuseDetails(w, http.StatusNotFound)

		want.Text(w.T, notesOfRun(w), "held back 1 delivery", "GitHub has failed to show")
		want.Equal(w.T, "the others go on", takenOf(w, append(lost, comment)), []string{comment})
		entry, _ := explain(w, lost[0])
		want.Text(w.T, entry.Reason, "not sent yet, because GitHub has failed to show")
		w.Wait(10 * time.Minute)
		wantCounts(w, w.Pass(), counts{Pending: 1})

		w.Wait(6 * time.Minute)
		want.Text(w.T, notesOfRun(w), "passed over 1 detail")
		want.Equal(w.T, "arrivals", takenOf(w, lost), lost)
	})
}

func TestASearchThatTheTimeCutsShortGoesOnInTheNextPass(t *testing.T) {
	testworld.Run(t, func(w *world) {
		git := fakegithub.NewBranches("acme/api")
		lost := pushTo(w, git, fakegithub.Down, "main")
		pushTo(w, git, fakegithub.Take, slices.Repeat([]string{"busy"}, 1200)...) // more than a minute's calls
		pushTo(w, git, fakegithub.Take, "main")
		w.Try(w.T.Context(), func(o *options) { o.Timeout = 30 * time.Second })
		entry, _ := explain(w, lost[0])
		want.Text(w.T, entry.Reason, "have not all been read yet")

		w.Wait(5 * time.Minute)
		wantCounts(w, w.Pass(), counts{Skipped: 1})
		want.Between(w.T, "detail calls", w.GitHub.Calls().Details, 1202, 1203) // the withheld payload is fetched again, to be saved
	})
}

func TestAPassReadsTwoHundredRowsForJobsAndThenSends(t *testing.T) {
	testworld.Run(t, func(w *world) {
		lost := emitAbout(w, fakegithub.Down, "workflow_job.in_progress", `"workflow_job":{"id":1}`)
		for i := range 300 {
			emitAbout(w, fakegithub.Take, "workflow_job.queued", fmt.Sprintf(`"workflow_job":{"id":%d}`, i+2))
			emitAbout(w, fakegithub.Take, "workflow_job.completed", fmt.Sprintf(`"workflow_job":{"id":%d}`, i+2))
		}
		w.Pass()
		want.Equal(w.T, "arrivals", takenOf(w, []string{lost}), []string{lost})
		want.Equal(w.T, "detail calls, with its own", w.GitHub.Calls().Details, 201)
	})
}

func TestAPushThatArrivesInMidPassSupersedesWhatIsStillQueued(t *testing.T) {
	testworld.Run(t, func(w *world) {
		git := fakegithub.NewBranches("acme/api")
		lost := pushTo(w, git, fakegithub.Down, slices.Repeat([]string{"main"}, 8)...)
		w.Sink.Always(fakegithub.Take)
		var live string
		time.AfterFunc(2500*time.Millisecond, func() { live = w.Hook.Emit(git.Push("main", time.Now())) })
		wantCounts(w, w.Pass(), counts{Requested: 3, Recovered: 3, Skipped: 5})
		want.Equal(w.T, "arrivals", w.Sink.Stored(), append(lost[:3], live))
	})
}

func TestOfTwoFailedPushesTheOlderNeverGoesLast(t *testing.T) {
	for name, arrange := range map[string]func(w *world, older, newer *fakegithub.Event){
		"GitHub sent them in the wrong order": func(_ *world, older, newer *fakegithub.Event) { older.At, newer.At = newer.At, older.At },
		"the newest goes first, and the log lags": func(w *world, _, _ *fakegithub.Event) {
			w.Options.NewestFirst = true
			w.GitHub.Set(func(s *fakegithub.Settings) { s.Lag = 2 * time.Minute })
		},
	} {
		t.Run(name, func(t *testing.T) {
			testworld.Run(t, func(w *world) {
				git := fakegithub.NewBranches("acme/api")
				older, newer := git.Push("main", time.Now().Add(-20*time.Minute)), git.Push("main", time.Now().Add(-10*time.Minute))
				arrange(w, &older, &newer)
				emit(w, fakegithub.Down, older)
				tip := emit(w, fakegithub.Down, newer)
				w.Sink.Always(fakegithub.Take)
				wantCounts(w, w.Passes(time.Minute, 10*time.Minute, nil), counts{Skipped: 1})
				want.Equal(w.T, "arrivals", w.Sink.Stored(), []string{tip})
			})
		})
	}
}

func TestAfterARestoreTheNewestPushesGoAgainWithWhatTheyWithheld(t *testing.T) {
	testworld.Each(t, func(w *world) {
		git := fakegithub.NewBranches("acme/api")
		w.Options.ReceiptSource, w.Options.AllowMissing = w.Sink, true
		kept := pushTo(w, git, fakegithub.Take, "main")
		withheld := pushTo(w, git, fakegithub.Down, "main")
		newest := pushTo(w, git, fakegithub.Take, "main", "main")
		wantCounts(w, w.Pass(), counts{Skipped: 1})

		w.Wait(time.Hour)
		w.Sink.Lose(newest...)
		want.Equal(w.T, "due in a dry run", len(w.Pass(dryRun, since(2*time.Hour)).Due), 3)
		w.Pass(since(2 * time.Hour))
		want.Equal(w.T, "arrivals", w.Sink.Stored(), slices.Concat(kept, newest, withheld, newest))
	})
}

func TestAPushFromBeforeARestoredBackupIsWithheldAgainOnceItsSuccessorIsBack(t *testing.T) {
	testworld.Each(t, func(w *world) {
		git := fakegithub.NewBranches("acme/api")
		w.Options.ReceiptSource, w.Options.AllowMissing = w.Sink, true
		kept := pushTo(w, git, fakegithub.Take, "main")
		pushTo(w, git, fakegithub.Down, "main")
		w.Wait(3 * time.Hour)
		newest := pushTo(w, git, fakegithub.Take, "main")
		wantCounts(w, w.Pass(), counts{Skipped: 1})

		w.Wait(time.Hour)
		w.Sink.Lose(newest...)
		want.Equal(w.T, "notes", notesOfRun(w, since(2*time.Hour)), "")
		want.Equal(w.T, "withheld deliveries", testdb.Count(w.T, w.Location, `SELECT count(*) FROM hookmend_deliveries WHERE superseded_by <> ''`), 1)
		wantCounts(w, w.Pass(), counts{Skipped: 1})
		want.Equal(w.T, "arrivals", w.Sink.Stored(), slices.Concat(kept, newest, newest))
	})
}

func TestAMarkIsKeptForAsLongAsAnOlderDeliveryCouldBeSent(t *testing.T) {
	testworld.Each(t, func(w *world) {
		git := fakegithub.NewBranches("acme/api")
		marks := func() int { return testdb.Count(w.T, w.Location, `SELECT count(*) FROM hookmend_marks`) }
		w.Options.Filter.Superseded = subject.Send
		lost := pushTo(w, git, fakegithub.Down, "main", "main")
		w.Passes(time.Hour, 2*time.Hour, nil) // they save the payloads
		refuse(w, http.StatusInternalServerError, lost[0])
		wantCounts(w, w.Passes(12*time.Hour, 40*day, nil), counts{Gaps: 1})
		want.Equal(w.T, "deliveries that are left", testdb.Count(w.T, w.Location, `SELECT count(*) FROM hookmend_deliveries`), 1)

		w.Options.Filter.Superseded = ""
		w.Sink.Always(fakegithub.Take)
		w.Options.Replay = replayTo(w, fakegithub.Secret)
		wantCounts(w, w.Pass(), counts{Skipped: 1})
		want.Equal(w.T, "arrivals", w.Sink.Stored(), lost[1:])
		want.Equal(w.T, "marks", marks(), 1)
		w.Passes(day, 40*day, nil)
		want.Equal(w.T, "marks once nothing older is left", marks(), 0)
	})
}

func TestLiveHooksShareNoMarks(t *testing.T) {
	testworld.Run(t, func(w *world) {
		git, other := fakegithub.NewBranches("acme/api"), w.GitHub.AddHook("acme/api", w.Hook.URL)
		lost := pushTo(w, git, fakegithub.Down, "main")
		other.Seed(git.Push("main", time.Now()), http.StatusBadGateway)
		w.Sink.Always(fakegithub.Take)
		w.Pass(func(o *options) { o.Scope.HookIDs = []int64{other.ID} })
		w.Pass(func(o *options) { o.Scope.HookIDs = []int64{w.Hook.ID, other.ID} })
		want.Equal(w.T, "arrivals", takenOf(w, lost), lost)
	})
}

// recreateHook saves the payloads that are owed, deletes the hook, and adds one with the same URL.
func recreateHook(w *world) {
	w.Wait(2 * time.Hour)
	w.Pass()
	w.GitHub.Set(func(*fakegithub.Settings) { w.Hook.Owner.Hooks = nil })
	w.Hook = w.GitHub.AddHook("acme/api", w.Hook.URL)
	w.Wait(time.Hour + time.Minute) // until the hook list is read again
}

func TestAGoneHooksGapIsNotReplayedOverTheOneThatSupersedesIt(t *testing.T) {
	testworld.Run(t, func(w *world) {
		lost := pushTo(w, fakegithub.NewBranches("acme/api"), fakegithub.Down, "main", "main")
		recreateHook(w)
		w.Try(w.T.Context())
		w.Sink.Answer(func(fakegithub.Arrival) fakegithub.Reply {
			w.Sink.Always(fakegithub.Take)
			return fakegithub.Down
		})
		w.Options.Replay = replayTo(w, fakegithub.Secret)
		w.Must(w.Try(w.T.Context()).Err())
		want.Equal(w.T, "arrivals", w.Sink.Stored(), lost[1:])
	})
}

func TestADeletedHooksPushIsJudgedByTheHookThatReplacedIt(t *testing.T) {
	testworld.Each(t, func(w *world) {
		git := fakegithub.NewBranches("acme/api")
		lost := pushTo(w, git, fakegithub.Down, "main", "quiet")
		recreateHook(w)
		w.Try(w.T.Context())
		live := pushTo(w, git, fakegithub.Take, "other", "main")
		w.Options.Replay = replayTo(w, fakegithub.Secret)
		w.Try(w.T.Context())
		want.Equal(w.T, "arrivals", w.Sink.Stored(), append(live, lost[1]))
		entry, _ := explain(w, lost[0])
		want.Text(w.T, entry.Reason, "superseded by "+live[1])
	})
}
