package reconciler_test

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

// monorepo has had a push that arrived, and then two that failed. The credential cannot read its refs.
type monorepo struct {
	*world
	git   *fakegithub.Branches
	start string // the commit before the failed ones
}

func withCatchUp(w *world) monorepo {
	w.Options.Filter.Superseded, w.Options.Replay = subject.CatchUp, replayTo(w, fakegithub.Secret)
	w.Fault("GET /git/ref/heads/main", func(rw http.ResponseWriter, _ *http.Request, _ http.Handler) bool {
		http.Error(rw, `{"message":"Resource not accessible by personal access token"}`, http.StatusForbidden)
		return true
	})
	m := monorepo{world: w, git: fakegithub.NewBranches("acme/api")}
	m.push(fakegithub.Take, "README")
	m.start = m.git.Heads["main"]
	m.push(fakegithub.Down, "api/a.go")
	m.push(fakegithub.Down, "web/b.js")
	return m
}

func (m monorepo) push(reply fakegithub.Reply, file string) string {
	return emit(m.world, reply, m.git.Push("main", time.Now()).Changing(file))
}

func (m monorepo) catchUps() []fakegithub.Arrival {
	return slices.DeleteFunc(m.Sink.Arrivals(), func(a fakegithub.Arrival) bool { return a.Header.Get(ledger.RebuiltHeader) != "true" })
}

func (m monorepo) wantCatchUp(got fakegithub.Arrival) {
	m.T.Helper()
	payload := gjson.ParseBytes(got.Body)
	want.Equal(m.T, "before, after and files", []string{payload.Get("before").Str, payload.Get("after").Str, payload.Get("commits.#.modified.0").Raw},
		[]string{m.start, m.git.Heads["main"], `["api/a.go","web/b.js"]`})
}

func TestACatchUpHasTheNewestCommitAndTheWithheldPathsAndGoesOnce(t *testing.T) {
	testworld.Each(t, func(w *world) {
		m := withCatchUp(w)
		m.push(fakegithub.Take, "docs/c.md")
		newest := m.push(fakegithub.Take, "docs/d.md")
		want.Text(w.T, notesOfRun(w, dryRun), "would send a catch-up for 2 pushes to acme/api@refs/heads/main")
		pass := w.Pass()
		want.Equal(w.T, "caught up, and withheld", []int{pass.CaughtUp, pass.Superseded}, []int{1, 2})
		w.Passes(time.Hour, 3*time.Hour, nil)
		sent := m.catchUps()
		want.Equal(w.T, "catch-ups", len(sent), 1)
		m.wantCatchUp(sent[0])
		want.Equal(w.T, "its GUID is new, and on record", []bool{sent[0].GUID != newest, pass.Stale[0].Last().CatchUp == sent[0].GUID}, []bool{true, true})
	})
}

func TestACatchUpThatFailsIsBuiltAgainOnTheNewestPushUnderTheSameGUID(t *testing.T) {
	testworld.Run(t, func(w *world) {
		m := withCatchUp(w)
		m.push(fakegithub.Take, "docs/c.md")
		w.Sink.Always(fakegithub.Down)
		want.Text(w.T, notesOfRun(w), "waits for a later pass: it was sent, and failed")
		m.push(fakegithub.Take, "docs/d.md")
		w.Passes(5*time.Minute, 10*time.Minute, nil)
		sent := m.catchUps()
		want.Equal(w.T, "GUIDs", []string{sent[0].GUID, sent[len(sent)-1].GUID}, []string{sent[1].GUID, sent[1].GUID})
		want.Equal(w.T, "taken", w.Sink.Took(sent[1].GUID), 1)
		m.wantCatchUp(sent[1])
	})
}

func TestACatchUpWaitsForANewerPushThatMayHaveArrived(t *testing.T) {
	testworld.Run(t, func(w *world) {
		m := withCatchUp(w)
		m.push(fakegithub.Take, "docs/c.md")
		slow := m.push(fakegithub.Slow, "docs/d.md")
		emitIssues(w, 1, fakegithub.Take)
		refuse(w, http.StatusGatewayTimeout, slow)
		want.Text(w.T, notesOfRun(w), "the push "+slow+" is still pending")
		want.Equal(w.T, "catch-ups", len(m.catchUps()), 0)
		w.Sink.Always(fakegithub.Take)
		w.Passes(5*time.Minute, 5*time.Minute, nil)
		m.wantCatchUp(m.catchUps()[0])
	})
}

func TestACatchUpWaitsForAPushThatTheLogDoesNotShowYet(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Options.Filter.Superseded, w.Options.Replay = subject.CatchUp, replayTo(w, fakegithub.Secret)
		repository := w.GitHub.Repository("acme/api")
		for i, reply := range []fakegithub.Reply{fakegithub.Take, fakegithub.Down, fakegithub.Take} {
			emit(w, reply, repository.Push("main", strings.Repeat("abc"[i:i+1], 40)))
		}
		w.GitHub.Set(func(s *fakegithub.Settings) { s.Lag = 3 * time.Minute })
		newest := strings.Repeat("d", 40)
		emit(w, fakegithub.Take, repository.Push("main", newest))
		want.Text(w.T, notesOfRun(w), "the ref has moved")
		want.Equal(w.T, "caught up", w.Passes(5*time.Minute, 5*time.Minute, nil).CaughtUp, 1)
		want.Equal(w.T, "the receiver's commit", w.Sink.LastCommit("main"), newest)
	})
}

func TestThereIsNoCatchUpAfterADeletionOrAForcedPush(t *testing.T) {
	forced := func(m monorepo) fakegithub.Event {
		e := m.git.Push("main", time.Now())
		e.Payload = `{"forced":true,` + e.Payload[1:]
		return e
	}
	deletion := func(m monorepo) fakegithub.Event { return m.git.MoveTo("main", strings.Repeat("0", 40), time.Now()) }
	for _, rewrite := range []func(monorepo) fakegithub.Event{forced, deletion} {
		for _, c := range []struct {
			reply         fakegithub.Reply
			before, after int // pushes that arrive
		}{{reply: fakegithub.Take}, {reply: fakegithub.Take, before: 1, after: 2}, {reply: fakegithub.Down, after: 1}} {
			testworld.Run(t, func(w *world) {
				m := withCatchUp(w)
				for range c.before {
					m.push(fakegithub.Take, "docs/c.md")
				}
				emit(w, c.reply, rewrite(m))
				for range c.after {
					m.push(fakegithub.Take, "docs/c.md")
				}
				want.Text(w.T, notesOfRun(w), "gets no catch-up, because the ref was deleted or force-pushed")
				want.Equal(w.T, "notes of the next run", notesOfRun(w), "")
				want.Equal(w.T, "catch-ups", len(m.catchUps()), 0)
			})
		}
	}
}

func TestACatchUpUndoesNoNewerPushWhoseTimeoutIsFinal(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Options.Filter.FinalStatuses = []string{"timeout"}
		m := withCatchUp(w)
		m.push(fakegithub.Take, "docs/c.md")
		slow := m.push(fakegithub.Slow, "docs/d.md")
		emitIssues(w, 1, fakegithub.Take)
		want.Text(w.T, notesOfRun(w), "may have acted on the push "+slow)
		want.Equal(w.T, "catch-ups", len(m.catchUps()), 0)
		m.push(fakegithub.Take, "docs/e.md")
		w.Pass()
		m.wantCatchUp(m.catchUps()[0])
	})
}

func TestACatchUpUndoesNoChangeThatComesWhileItIsBuilt(t *testing.T) {
	for _, change := range []func(*fakegithub.Repository) fakegithub.Event{
		func(r *fakegithub.Repository) fakegithub.Event { return r.DeleteBranch("main") },
		func(r *fakegithub.Repository) fakegithub.Event { return r.Push("main", strings.Repeat("d", 40)) },
	} {
		testworld.Run(t, func(w *world) {
			w.Options.Filter.Superseded, w.Options.Replay = subject.CatchUp, replayTo(w, fakegithub.Secret)
			repository := w.GitHub.Repository("acme/api")
			for i, reply := range []fakegithub.Reply{fakegithub.Take, fakegithub.Down, fakegithub.Take} {
				emit(w, reply, repository.Push("main", strings.Repeat("abc"[i:i+1], 40)))
			}
			w.GitHub.Set(func(s *fakegithub.Settings) { s.Lag = 3 * time.Minute })
			refReads := 0
			w.Fault("GET ", func(rw http.ResponseWriter, req *http.Request, next http.Handler) bool {
				next.ServeHTTP(rw, req)
				if strings.Contains(req.URL.Path, "/git/ref/") {
					if refReads++; refReads == 2 { // the first was for withholding
						w.Hook.Emit(change(repository))
					}
				}
				return true
			})
			want.Text(w.T, notesOfRun(w), "the ref has moved")
			want.Equal(w.T, "catch-ups", len(monorepo{world: w}.catchUps()), 0)
		})
	}
}

func TestACatchUpThatIsNotTakenIsBoundedAndNeverCalledDone(t *testing.T) {
	for _, c := range []struct {
		code, posts int
		cause       error
		final       []string
		lastNote    string
	}{
		{cause: context.DeadlineExceeded, posts: 1},
		{code: http.StatusUnauthorized, cause: http.ErrAbortHandler, final: []string{"401"}, posts: 1},
		{code: http.StatusUnauthorized, cause: http.ErrAbortHandler, posts: 10, lastNote: "refused it 10 times, last with 401"},
	} {
		testworld.Run(t, func(w *world) {
			withCatchUp(w).push(fakegithub.Take, "docs/c.md")
			posts := 0
			w.Options.Filter.FinalStatuses = c.final
			w.Options.Replay = func(context.Context, ledger.Hook, ledger.Delivery, ledger.Payload) (int, error) {
				posts++
				return c.code, c.cause
			}
			for range 14 {
				emitIssues(w, 1, fakegithub.Take)
				pass := w.Pass()
				want.Equal(w.T, "caught up", pass.CaughtUp, 0)
				w.Wait(2 * time.Hour)
			}
			want.Equal(w.T, "posts", posts, c.posts)
			want.Text(w.T, notesOfRun(w), c.lastNote)
		})
	}
}
