package audit_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookmend/hookmend/internal/replay"
	"github.com/hookmend/hookmend/internal/signature"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

// describe gives an event as its name and its subject.
func describe(event string, payload []byte) string {
	about := subject.Of(event, payload)
	return strings.TrimSuffix(event+"."+about.Action, ".") + " " + string(about.Subject)
}

func describeAll(arrivals []fakegithub.Arrival) (described []string) {
	for _, arrival := range arrivals {
		described = append(described, describe(arrival.Header.Get("X-GitHub-Event"), arrival.Body))
	}
	return described
}

func TestAWeekWithTheHookDisabledIsMadeGoodOnceItIsEnabled(t *testing.T) {
	t.Parallel()
	testworld.Each(t, withInbox(func(r *rig) {
		r.rebuildUnattended()
		r.audit()
		r.Wait(time.Hour)
		r.Hook.SetActive(false)
		var happened []string
		happen := func(e fakegithub.Event) {
			name, _, _ := strings.Cut(e.Name, ".")
			happened = append(happened, describe(name, []byte(e.Payload)))
			r.announce(e)
		}
		for shift := range int64(14) {
			r.Wait(time.Minute)
			head, number := r.newCommit(), shift+1
			happen(r.api.Push("main", head))
			happen(r.api.SetPullRequest(number, "opened", head))
			happen(r.api.AddComment(fakegithub.Comment{Number: number, Author: "a-reviewer", Text: "Looks right"}))
			r.announce(r.api.SetRun(fakegithub.Run{ID: number, Commit: head}))
			happen(r.api.SetJob(fakegithub.Job{ID: 100 + number, Run: number, Status: "queued"}))
			for range 3 {
				r.Wait(4 * time.Hour)
				r.audit()
			}
		}
		want.Text(r.T, r.audit().RebuildsWait, "the hook is disabled")
		want.Equal(r.T, "events while it is disabled", len(r.forward()), 0)

		r.Hook.SetActive(true)
		r.Wait(5 * time.Minute)
		pass, report, err := r.tryAudit(r.T.Context())
		r.Must(err)
		got := r.forward()
		want.Equal(r.T, "what the application learned", describeAll(got), happened)
		want.Equal(r.T, "rebuilt, and open gaps", []int{report.Rebuilt, pass.Gaps()}, []int{len(happened), 0})
		for _, arrival := range got {
			want.Equal(r.T, "the mark", arrival.Header.Get(ledger.RebuiltHeader), "true")
			want.Equal(r.T, "the signature", arrival.Header.Get(signature.Header), signature.Of(fakegithub.Secret, arrival.Body))
		}
		r.auditWhenDue()
		r.auditWhenDue()
		want.Equal(r.T, "repeats", len(r.forward()), 0)
		r.wantGaps()
	}))
}

func TestAnOriginalThatFollowsItsRebuiltTwinIsNotForwarded(t *testing.T) {
	t.Parallel()
	testworld.Each(t, withInbox(func(r *rig) {
		r.rebuildUnattended()
		late := []fakegithub.Event{r.api.Push("main", r.newCommit()), r.api.SetIssue(1, "opened"), r.api.SetIssue(1, "closed")}
		r.drop(late...)
		want.Equal(r.T, "rebuilt", r.auditWhenDue().Rebuilt, 3)
		want.Equal(r.T, "forwarded", len(r.forward()), 3)

		r.announce(late...)
		r.announce(r.api.SetIssue(1, "reopened"), r.api.SetIssue(1, "closed"))
		r.auditWhenDue()
		want.Equal(r.T, "forwarded since", describeAll(r.forward()), []string{"issues.reopened acme/api#1", "issues.closed acme/api#1"})
		r.wantGaps()
	}))
}

func TestARebuiltEventNeverUndoesNewerWork(t *testing.T) {
	t.Parallel()
	for choice, wanted := range map[subject.WhenSuperseded][]string{"": nil, subject.Send: {"push acme/api@refs/heads/main"}} {
		testworld.Each(t, withInbox(func(r *rig) {
			r.rebuildUnattended()
			r.options.Superseded = choice
			r.announce(r.api.Push("main", r.newCommit()), r.api.SetIssue(1, "opened"))
			r.drop(r.api.Push("main", r.newCommit()), r.api.SetIssue(1, "closed"))
			r.Wait(time.Minute)
			r.announce(r.api.Push("main", r.newCommit()), r.api.SetIssue(1, "reopened"))
			r.forward()
			want.Equal(r.T, "withheld", r.auditWhenDue().Withheld, 2-len(wanted))
			want.Equal(r.T, "forwarded", describeAll(r.forward()), wanted)
			r.wantGaps()
		}))
	}
}

func TestAStateThatHasPassedIsNotInvented(t *testing.T) {
	t.Parallel()
	testworld.Run(t, withInbox(func(r *rig) {
		r.announce(r.api.SetRun(fakegithub.Run{ID: 1}), r.api.SetRun(fakegithub.Run{ID: 2}))
		r.forward()
		for number := range int64(2) {
			r.drop(r.api.AddComment(fakegithub.Comment{Number: number + 1, Text: "/deploy"}))
			r.drop(r.api.SetJob(fakegithub.Job{ID: 10 + number, Run: number + 1, Status: "queued"}))
		}
		want.Equal(r.T, "gaps", r.auditWhenDue().Unlogged, 4)

		r.drop(r.api.EditComment(1, "Never mind"), r.api.DeleteComment(2), r.api.SetJob(fakegithub.Job{ID: 10, Run: 1, Status: "in_progress"}))
		r.api.DeleteRun(2)
		r.rebuildUnattended()
		r.audit()
		want.Equal(r.T, "forwarded", describeAll(r.forward()), nil)
		var open []string
		for _, f := range r.facts(ledger.FactMissing) {
			open = append(open, fmt.Sprint(f.Subject, " ", f.Obstacle))
		}
		want.Equal(r.T, "gaps that need a person", open, []string{"acme/api#1 edited", "acme/api#2 forgotten", "acme/api/jobs/11 forgotten"})
	}))
}

func TestNothingIsRebuiltUnattendedWithoutTheInbox(t *testing.T) {
	t.Parallel()
	testworld.Run(t, func(w *testworld.World) {
		r := newRig(w)
		r.options.Replayer = &replay.Replayer{To: r.Sink.URL, Secret: fakegithub.Secret}
		r.drop(r.api.SetIssue(1, "opened"))
		want.Text(r.T, r.auditWhenDue().RebuildsWait, "does not deliver to the inbox")
		want.Equal(r.T, "arrivals", len(r.Sink.Arrivals()), 0)
	})
}

func TestARebuiltPushHasItsCommitsAndFlags(t *testing.T) {
	t.Parallel()
	testworld.Run(t, withInbox(func(r *rig) {
		r.rebuildUnattended()
		r.announce(r.api.Push("main", "aa"))
		r.forward()
		r.drop(r.api.Push("topic", "bb"))
		r.drop(r.api.Push("topic", "cc"))
		r.drop(r.api.ForcePush("topic", "dd"))
		r.drop(r.api.DeleteBranch("topic"))
		r.auditWhenDue()
		var pushes []string
		for _, arrival := range r.forward() {
			pushes = append(pushes, gjson.GetBytes(arrival.Body, "[created,forced,deleted,commits.#.id,head_commit.added,sender.login]").Raw)
			want.NoText(r.T, string(arrival.Body), "a-secret-clone-token", "billing@example.com")
		}
		want.Equal(r.T, "pushes", pushes, []string{
			`[true,false,false,["bb"],["bb.txt"],"a-bot"]`,
			`[false,false,false,["cc"],["cc.txt"],"a-bot"]`,
			`[false,true,false,["dd"],["dd.txt"],"ghost"]`,
			`[false,false,true,[],"a-bot"]`,
		})
	}))
}

func TestAnOccupiedGUIDHoldsUpNoOtherGap(t *testing.T) {
	t.Parallel()
	testworld.Run(t, withInbox(func(r *rig) {
		r.drop(r.api.SetIssue(1, "opened"))
		r.drop(r.api.SetIssue(2, "opened"))
		r.auditWhenDue()
		occupied := r.facts(ledger.FactMissing)[0].GUID
		r.Hook.Emit(fakegithub.Event{Name: "ping", GUID: occupied})
		r.passOn()

		r.rebuildUnattended()
		_, _, err := r.tryAudit(r.T.Context())
		want.Text(r.T, fmt.Sprint(err), "1 event not rebuilt", occupied)
		want.Equal(r.T, "forwarded", describeAll(r.forward()), []string{"issues.opened acme/api#2"})
		r.wantGaps("issues.opened acme/api#1")
	}))
}

func TestTheSummarySaysWhyAGapFromBeforeTheInboxIsNotRebuilt(t *testing.T) {
	t.Parallel()
	testworld.Run(t, func(w *testworld.World) {
		r := newRig(w)
		r.drop(r.api.SetIssue(1, "opened"))
		r.Wait(time.Hour)
		defer r.startInbox()()
		r.rebuildUnattended()
		want.Text(r.T, r.auditWhenDue().RebuildsWait, "before the inbox's first delivery", "replay --rebuilt")
		r.wantGaps("issues.opened acme/api#1")
	})
}

func TestAHookThatWasOffOnlyBetweenTwoPassesIsReportedAsNotAuditedThen(t *testing.T) {
	t.Parallel()
	testworld.Run(t, withInbox(func(r *rig) {
		r.Wait(4 * 24 * time.Hour)
		want.Equal(r.T, "not audited at first", r.audit().NotAudited, []string{})
		r.Hook.SetActive(false)
		r.announce(r.api.SetIssue(1, "opened"))
		r.Wait(time.Minute)
		r.Hook.SetActive(true)
		want.Text(r.T, strings.Join(r.auditWhenDue().NotAudited, "\n"), "the hook was then made or edited")
		r.wantGaps()
	}))
}
