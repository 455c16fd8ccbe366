package audit_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// oneOfEach makes each covered kind happen once, and hands its event to tell. base keeps apart the numbers of two calls.
func (r *rig) oneOfEach(base int64, tell func(...fakegithub.Event)) {
	head := r.newCommit()
	tell(r.api.Push(fmt.Sprint("branch-", base), head))
	tell(r.api.SetIssue(base+1, "opened"))
	tell(r.api.AddComment(fakegithub.Comment{Number: base + 1, Text: "Hello"}))
	tell(r.api.SetIssue(base+1, "closed"))
	tell(r.api.SetIssue(base+1, "reopened"))
	for _, action := range []string{"opened", "closed", "reopened"} {
		tell(r.api.SetPullRequest(base+2, action, head))
	}
	r.announce(r.api.SetRun(fakegithub.Run{ID: base + 3, Commit: head}), r.api.SetRun(fakegithub.Run{ID: base + 4, Commit: head}))
	tell(r.api.SetJob(fakegithub.Job{ID: base + 5, Run: base + 3, Status: "queued"}))
	tell(r.api.SetJob(fakegithub.Job{ID: base + 6, Run: base + 4, Status: "completed", Conclusion: "skipped"}))
	tell(r.api.SetRun(fakegithub.Run{ID: base + 4, Commit: head, Conclusion: "success"}))
}

var gapsOfEach = []string{
	"push acme/api@refs/heads/branch-20",
	"issues.opened acme/api#21", "issue_comment.created acme/api#21", "issues.closed acme/api#21", "issues.reopened acme/api#21",
	"pull_request.opened acme/api#22", "pull_request.closed acme/api#22", "pull_request.reopened acme/api#22",
	"workflow_job.queued acme/api/jobs/25", "workflow_job.completed acme/api/jobs/26", "workflow_run.completed acme/api/runs/24",
}

func TestEachKindOfDroppedEventIsNamedForEachKindOfHook(t *testing.T) {
	t.Parallel()
	for kind, choose := range hookKinds {
		for _, mode := range []string{"log", "inbox"} {
			t.Run(kind+" "+mode, func(t *testing.T) {
				testworld.Each(t, func(w *testworld.World) {
					r := newRig(w)
					choose(r)
					if mode == "inbox" {
						defer r.startInbox()()
					}
					r.oneOfEach(10, r.announce)
					r.oneOfEach(20, r.drop)
					r.oneOfEach(30, r.announce)
					r.Wait(50 * time.Minute)
					r.audit()
					r.wantGaps()

					r.Wait(15 * time.Minute)
					pass, report, err := r.tryAudit(r.T.Context())
					r.Must(err)
					r.wantGaps(gapsOfEach...)
					want.Equal(r.T, "gaps in the pass's report, and new ones", []int{pass.Gaps(), report.Unlogged}, []int{11, 11})
					want.Equal(r.T, "audited", report.Events, []string{"issue_comment", "issues", "pull_request", "push", "workflow_job", "workflow_run"})
					want.Equal(r.T, "exact", report.Exact, mode == "inbox")
					want.Equal(r.T, "new gaps in the next audit", r.auditWhenDue().Unlogged, 0)
				})
			})
		}
	}
}

func TestAGapHasTheSameGUIDInEveryLedger(t *testing.T) {
	t.Parallel()
	var guids [2]string
	for i := range guids {
		testworld.Run(t, func(w *testworld.World) {
			r := newRig(w)
			r.Wait(time.Duration(i) * time.Hour)
			r.drop(r.api.SetIssue(1, "opened"))
			r.auditWhenDue()
			guids[i] = r.facts(ledger.FactMissing)[0].GUID
		})
	}
	want.Equal(t, "the second GUID", guids[1], guids[0])
}

func TestAGapClosesWhenItsDeliveryTurnsUp(t *testing.T) {
	inBothModes(t, func(r *rig) {
		late := r.api.Push("main", r.newCommit())
		r.drop(late)
		r.auditWhenDue()
		r.wantGaps("push acme/api@refs/heads/main")
		r.announce(late)
		r.Wait(30 * time.Minute)
		want.Equal(r.T, "turned up", r.audit().TurnedUp, 1)
		r.wantGaps()
	})
}

func TestARowThatIsLoggedLateOrFailedIsAMatch(t *testing.T) {
	t.Parallel()
	testworld.Run(t, func(w *testworld.World) {
		r := newRig(w)
		loggedLate := r.api.SetIssue(1, "opened")
		loggedLate.Late = 55 * time.Minute
		r.announce(loggedLate)
		r.Sink.Always(fakegithub.Down)
		r.announce(r.api.SetIssue(2, "opened"))
		for range 14 {
			r.Wait(5 * time.Minute)
			r.audit()
		}
		r.wantGaps()
		want.Equal(r.T, "facts with a row", len(r.facts(ledger.FactPaired, ledger.FactMatched)), 2)
	})
}

func TestWhatGitHubNeverAnnouncesIsNoGap(t *testing.T) {
	inBothModes(t, func(r *rig) {
		job := func(id int64, status, conclusion string) fakegithub.Event {
			return r.api.SetJob(fakegithub.Job{ID: id, Run: 1, Status: status, Conclusion: conclusion})
		}
		r.drop(r.api.PushTag("v1", r.newCommit()))
		r.announce(r.api.SetRun(fakegithub.Run{ID: 1, Fork: r.GitHub.Repository("someone/api")}))
		r.announce(job(10, "completed", "skipped"), job(11, "waiting", ""), job(12, "queued", ""), job(12, "in_progress", ""))
		r.announce(job(12, "completed", "success"), r.api.SetRun(fakegithub.Run{ID: 1, Conclusion: "failure"}))
		r.announce(r.api.SetRun(fakegithub.Run{ID: 1, Attempt: 2}))
		r.api.CarryOver(12, 13)
		r.announce(r.api.SetRun(fakegithub.Run{ID: 1, Attempt: 2, Conclusion: "success"}))
		want.Equal(r.T, "news", r.auditWhenDue().HasNews(), false)
		r.wantGaps()
	})
}

func TestALostQueuedIsCountedAndNoGapOnceItsJobHasStarted(t *testing.T) {
	inBothModes(t, func(r *rig) {
		r.announce(r.api.SetRun(fakegithub.Run{ID: 1}))
		r.drop(r.api.SetJob(fakegithub.Job{ID: 10, Run: 1, Status: "queued"}), r.api.SetJob(fakegithub.Job{ID: 11, Run: 1, Status: "queued"}))
		r.announce(r.api.SetJob(fakegithub.Job{ID: 10, Run: 1, Status: "in_progress"}))
		want.Equal(r.T, "started", r.auditWhenDue().Started, 1)
		r.wantGaps("workflow_job.queued acme/api/jobs/11")

		r.announce(r.api.SetJob(fakegithub.Job{ID: 11, Run: 1, Status: "in_progress"}))
		want.Equal(r.T, "started later", r.auditWhenDue().Started, 1)
		r.wantGaps()
	})
}

func TestARerunDeepInTheListIsFound(t *testing.T) {
	t.Parallel()
	testworld.Run(t, func(w *testworld.World) {
		r := newRig(w)
		r.Hook.Subscribe("workflow_run")
		for id := range int64(150) {
			r.announce(r.api.SetRun(fakegithub.Run{ID: id + 1, Conclusion: "success"}))
		}
		r.Wait(5 * 24 * time.Hour)
		r.audit()
		r.drop(r.api.SetRun(fakegithub.Run{ID: 1, Attempt: 2, Conclusion: "success"}))
		r.Wait(6 * time.Hour)
		r.audit()
		r.wantGaps("workflow_run.completed acme/api/runs/1")
	})
}

func TestNothingIsExpectedFromBeforeAnEditThatNoAuditSaw(t *testing.T) {
	inBothModes(t, func(r *rig) {
		r.Hook.Subscribe("push")
		r.Wait(time.Minute)
		r.announce(r.api.SetIssue(1, "opened"))
		r.Hook.Subscribe("push", "issues")
		r.Wait(time.Minute)
		r.drop(r.api.SetIssue(2, "opened"), r.api.SetPullRequest(3, "opened", r.newCommit()))
		report := r.auditWhenDue()
		r.wantGaps("issues.opened acme/api#2")
		want.Equal(r.T, "audited", report.Events, []string{"issues", "push"})
		want.Text(r.T, strings.Join(report.NotAudited, "\n"), "to which the hook does not subscribe", "the hook was then made or edited")
	})
}

func TestTheFiltersApply(t *testing.T) {
	inBothModes(t, func(r *rig) {
		r.Options.Filter.Events = []string{"issues.closed"}
		r.oneOfEach(20, r.drop)
		r.auditWhenDue()
		r.wantGaps("issues.closed acme/api#21")
	})
}

func TestAMissingPermissionTurnsOffItsKindsAlone(t *testing.T) {
	inBothModes(t, func(r *rig) {
		withhold := func(permissions ...fakegithub.Permission) {
			r.GitHub.Set(func(*fakegithub.Settings) { r.api.Owner().Withheld = permissions })
		}
		withhold(fakegithub.Actions)
		r.oneOfEach(20, r.drop)
		report := r.auditWhenDue()
		r.wantGaps(gapsOfEach[:8]...)
		want.Equal(r.T, "audited", report.Events, []string{"issue_comment", "issues", "pull_request", "push"})
		want.Text(r.T, strings.Join(report.NotAudited, "\n"), "workflow_job in acme/api", "needs the Actions permission (read)")

		withhold()
		want.NoText(r.T, strings.Join(r.auditWhenDue().NotAudited, "\n"), "permission")
		r.wantGaps(gapsOfEach...)
	})
}

func TestARenameMakesNoGapAndHidesNone(t *testing.T) {
	inBothModes(t, func(r *rig) {
		r.audit()
		r.announce(r.api.SetIssue(1, "opened"))
		r.api.Rename("acme/core")
		r.announce(r.api.SetIssue(2, "opened"))
		r.drop(r.api.SetIssue(3, "opened"))
		r.auditWhenDue()
		r.wantGaps("issues.opened acme/core#3")
	})
}

func TestInABlindGapOnlyTheInboxCanTellWhatWasLost(t *testing.T) {
	inBothModes(t, func(r *rig) {
		r.audit()
		r.Wait(8 * time.Hour)
		r.announce(r.api.SetIssue(1, "opened"))
		r.drop(r.api.SetIssue(2, "opened"))
		r.Wait(5 * 24 * time.Hour)
		report := r.audit()
		if r.inbox != nil {
			r.wantGaps("issues.opened acme/api#2")
			return
		}
		r.wantGaps()
		want.Equal(r.T, "uncertain", report.Uncertain, 2)
	})
}

func TestNothingIsNamedWhileAPayloadThatMayBeItsCannotBeRead(t *testing.T) {
	t.Parallel()
	testworld.Run(t, func(w *testworld.World) {
		r := newRig(w)
		first, second := r.api.SetIssue(1, "opened"), r.api.SetIssue(2, "opened")
		r.drop(second)
		r.announce(first)
		r.GitHub.Set(func(s *fakegithub.Settings) {
			s.Fault = func(w http.ResponseWriter, req *http.Request, _ http.Handler) bool {
				isDetail := strings.Contains(req.URL.Path, "/deliveries/")
				if isDetail {
					fakegithub.Refuse(w, http.StatusNotFound, "Not Found")
				}
				return isDetail
			}
		})
		want.Text(r.T, strings.Join(r.auditWhenDue().NotAudited, "\n"), "1 event yet")
		r.wantGaps()
		r.Mend()
		r.audit()
		r.wantGaps("issues.opened acme/api#2")
	})
}

func TestADryRunNamesGapsAndChangesNothing(t *testing.T) {
	inBothModes(t, func(r *rig) {
		r.oneOfEach(10, r.announce)
		r.drop(r.api.SetIssue(21, "opened"))
		r.Options.DryRun = true
		found := r.auditWhenDue().Found
		want.Equal(r.T, "found", len(found), 1)
		want.Equal(r.T, "its link", found[0].URL, "https://github.com/acme/api/issues/21")
		facts := func() int { return testdb.Count(r.T, r.Location, "SELECT count(*) FROM hookmend_facts") }
		want.Equal(r.T, "facts", facts(), 0)

		r.Options.DryRun = false
		r.audit()
		want.Equal(r.T, "a real audit stores facts", facts() > 0, true)
	})
}

func TestAQuietRepositoryCostsNoQuota(t *testing.T) {
	t.Parallel()
	testworld.Run(t, func(w *testworld.World) {
		r := newRig(w)
		r.oneOfEach(10, r.announce)
		r.auditWhenDue()
		r.auditWhenDue()
		r.Wait(time.Hour)
		credentials := r.Credentials()
		run, err := reconciler.Run(r.T.Context(), r.Ledger, credentials, r.Options)
		r.Must(err)
		before := r.GitHub.Calls()
		_, err = r.auditAfter(r.T.Context(), credentials, &run)
		r.Must(err)
		calls := r.GitHub.Calls()
		want.Between(r.T, "calls", calls.All-before.All, 8, 12)
		want.Equal(r.T, "those answered 304", calls.Unchanged-before.Unchanged, calls.All-before.All)
	})
}

func TestAFirstAuditYieldsToRedeliveryAndGoesOnLater(t *testing.T) {
	t.Parallel()
	testworld.Run(t, func(w *testworld.World) {
		r := newRig(w)
		hookKinds["organization"](r)
		for i := range 20 {
			r.drop(r.GitHub.Repository(fmt.Sprint("acme/r", i)).SetIssue(1, "opened"))
		}
		r.GitHub.Set(func(s *fakegithub.Settings) { s.Quota = 100 })
		report := r.auditWhenDue()
		want.Between(r.T, "gaps within one hour's quota", report.Unlogged, 1, 19)
		want.Text(r.T, strings.Join(report.NotAudited, "\n"), "kept for redelivery; the next pass goes on")

		failed := r.Emit(1, fakegithub.Down)[0]
		r.Sink.Always(fakegithub.Take)
		r.Wait(5 * time.Minute)
		r.audit()
		want.Equal(r.T, "redeliveries with the quota that was kept", r.Hook.Requests(failed), 1)

		r.auditWhenDue()
		r.auditWhenDue()
		want.Equal(r.T, "gaps in the end", len(r.facts(ledger.FactMissing)), 20)
	})
}

func TestAnAuditThatRunsOutOfTimeSaysSoAndGoesOnLater(t *testing.T) {
	t.Parallel()
	testworld.Run(t, func(w *testworld.World) {
		r := newRig(w)
		r.oneOfEach(20, r.drop)
		r.Wait(2 * time.Hour)
		ctx, cancel := context.WithTimeout(r.T.Context(), 0)
		defer cancel()
		_, report, err := r.tryAudit(ctx)
		r.Must(err)
		want.Equal(r.T, "not audited", report.NotAudited, []string{"anything yet, since its time in this pass is up"})
		r.audit()
		r.wantGaps(gapsOfEach...)
	})
}

func TestAnAdvisorysTemporaryForkIsNotAudited(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"organization", "App"} {
		testworld.Run(t, func(w *testworld.World) {
			r := newRig(w)
			const fork = "acme/api-ghsa-2345-6789-cfgh"
			w.GitHub.Repository(fork)
			hookKinds[kind](r)
			w.Fault("GET ", func(rw http.ResponseWriter, req *http.Request, _ http.Handler) bool {
				if strings.Contains(req.URL.Path, fork) {
					fakegithub.Refuse(rw, http.StatusNotFound, "Not Found")
				}
				return strings.Contains(req.URL.Path, fork)
			})
			report := r.auditWhenDue()
			want.Equal(r.T, "repositories", report.Repositories, 1)
			want.NoText(r.T, strings.Join(report.NotAudited, "\n"), "ghsa")
		})
	}
}
