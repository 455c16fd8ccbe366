package main

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/http"
	"path/filepath"
	"strconv"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// cues are the steps of a scenario, by the words that a page calls them with.
type cues map[string]func()

// docScenarios has, for each page that shows output, the function that sets its scene.
var docScenarios = map[string]func(*docStage) cues{
	"README.md":                   stageShortOutage,
	"docs/guides/recover.md":      stageRecovery,
	"docs/guides/stay-covered.md": stageTwoReceivers,
	"docs/guides/autoscalers.md":  stageWaitingJobs,
	"docs/guides/inbox.md":        stageInbox,
	"docs/guides/stop-polling.md": stageWaiting,
	"docs/guides/audit.md":        stageDroppedEvents,
	"docs/guides/paged.md":        stageLongOutage,
	"docs/guides/upgrade.md":      stageRecoveredOutage,
	"docs/guides/console.md":      stageRecoveredOutage,
}

func exampleCommit(n int) string {
	sum := sha256.Sum256([]byte("commit " + strconv.Itoa(n)))
	return fmt.Sprintf("%x", sum[:20])
}

func (s *docStage) push(branch string, commit int) func() fakegithub.Event {
	return func() fakegithub.Event { return s.api.Push(branch, exampleCommit(commit)) }
}

func (s *docStage) pushFiles(branch string, commit int, files ...string) func() fakegithub.Event {
	return func() fakegithub.Event { return s.push(branch, commit)().Changing(files...) }
}

// wantNewestCommits checks, once the page has been played, that recovering from the short outage has rolled nothing back.
func (s *docStage) wantNewestCommits() {
	s.Cleanup(func() {
		// The newest push to main is only in the log, so the receiver is on it unless it has been sent another since.
		want.Equal(s, "main", cmp.Or(s.sink.LastCommit("main"), exampleCommit(4)), exampleCommit(4))
		want.Equal(s, "fix-login", s.sink.LastCommit("fix-login"), exampleCommit(3))
	})
}

func (s *docStage) pullRequest(action string) func() fakegithub.Event {
	return func() fakegithub.Event { return s.api.SetPullRequest(42, action, exampleCommit(3)) }
}

func (s *docStage) comment(text string) func() fakegithub.Event {
	return func() fakegithub.Event {
		return s.api.AddComment(fakegithub.Comment{Number: 42, Author: "reviewer", Text: text})
	}
}

// logShortOutage returns the GUIDs of the deliveries that got through, before and after the four that failed.
// No time is near the edge of a cell of the timeline, which a slow machine would move it across.
func (s *docStage) logShortOutage() []string {
	before := s.logged(8*time.Hour+10*time.Minute, http.StatusOK, s.push("main", 1))
	s.logged(5*time.Hour+20*time.Minute, http.StatusBadGateway, s.pushFiles("main", 2, "api/server.go", "web/app.js"))
	s.logged(5*time.Hour+10*time.Minute, http.StatusBadGateway, s.push("fix-login", 3))
	s.logged(4*time.Hour+10*time.Minute, http.StatusBadGateway, s.pullRequest("opened"))
	s.logged(3*time.Hour+10*time.Minute, http.StatusBadGateway, s.comment("Looks good."))
	return []string{before, s.logged(40*time.Minute, http.StatusOK, s.pushFiles("main", 4, "web/app.js"))}
}

func stageShortOutage(s *docStage) cues {
	s.logShortOutage()
	s.wantNewestCommits()
	return cues{}
}

func stageRecoveredOutage(s *docStage) cues {
	s.logShortOutage()
	s.offstage("reconcile acme/api", 0)
	return cues{}
}

func stageRecovery(s *docStage) cues {
	delivered := s.logShortOutage()
	s.wantNewestCommits()
	s.hookmend = s.hookmend.With("HOOKMEND_RATE=") // the dry run's estimate shows the rate
	return cues{"the application's database is restored, without the last push": func() {
		database := filepath.Join(s.folder, "app.db")
		testdb.Exec(s, database, "CREATE TABLE webhooks (guid TEXT PRIMARY KEY)")
		for _, guid := range append(s.sink.Stored(), delivered[0]) {
			testdb.Exec(s, database, "INSERT INTO webhooks VALUES ('"+guid+"')")
		}
		s.sink.Answer(func(arrival fakegithub.Arrival) fakegithub.Reply {
			testdb.Exec(s, database, "INSERT INTO webhooks VALUES ('"+arrival.GUID+"')")
			return fakegithub.Take
		})
	}}
}

func stageTwoReceivers(s *docStage) cues {
	s.logShortOutage()
	deploy := fakegithub.StartSink()
	s.Cleanup(deploy.Close)
	s.addresses = append(s.addresses, docAddress{example: "https://deploy.example.com", loopback: deploy.URL})
	s.github.AddHook("acme/deploy", deploy.URL+"/github").Seed(fakegithub.Event{At: time.Now().Add(-130 * time.Minute)}, http.StatusOK)
	return cues{"both receivers have had a pass": func() { s.waitFor("status", `(?s)(: ok. Its last run succeeded.*){2}`) }}
}

func stageWaitingJobs(s *docStage) cues {
	log := func(minutesAgo time.Duration, code, job int, action string) {
		s.logged(minutesAgo*time.Minute, code, func() fakegithub.Event {
			payload := fmt.Sprintf(`{"action":%q,"repository":{"full_name":"acme/api"},"workflow_job":{"id":%d}}`, action, job)
			return fakegithub.Event{Name: "workflow_job." + action, Payload: payload, At: time.Now().Add(-minutesAgo * time.Minute)}
		})
	}
	log(20, http.StatusOK, 1, "queued")
	log(12, http.StatusBadGateway, 1, "in_progress")
	log(9, http.StatusBadGateway, 1, "completed")
	log(7, http.StatusBadGateway, 2, "queued")
	log(4, http.StatusBadGateway, 3, "queued")
	log(2, http.StatusOK, 4, "queued")
	s.hookmend = s.hookmend.With("HOOKMEND_RATE=") // the dry run's estimate shows the rate
	return cues{}
}

func stageInbox(s *docStage) cues {
	s.pointHookAtInbox()
	allSent := func() { s.waitFor("outbox", `(?m)^app +0 `) }
	return cues{
		"a branch is pushed, and a pull request is opened": func() {
			s.github.Announce(s.push("fix-login", 3)(), s.pullRequest("opened")())
			allSent()
		},
		"the paused destination gets an event": func() { s.github.Announce(s.comment("Looks good.")()) },
		"the outbox is empty":                  allSent,
	}
}

func stageWaiting(s *docStage) cues {
	s.hook.PointAt("https://hookmend.invalid")
	app := fakegithub.StartSink()
	s.Cleanup(app.Close)
	s.addresses = append(s.addresses, docAddress{example: "http://localhost:3000", loopback: app.URL})
	checkOut(s.T, s.folder, "fix-login")
	git(s.T, s.folder, "commit --allow-empty -m Fix")
	commit := git(s.T, s.folder, "rev-parse HEAD")
	finishRun := func(attempt, job int64, conclusion string) {
		s.github.Announce(s.api.SetRun(fakegithub.Run{ID: 81, Attempt: attempt, Name: "CI", Commit: commit}))
		s.github.Announce(s.api.SetCheckRun(fakegithub.CheckRun{ID: job, Suite: 81, Name: "test", Commit: commit, Conclusion: conclusion}))
		s.github.Announce(s.api.SetRun(fakegithub.Run{ID: 81, Attempt: attempt, Name: "CI", Commit: commit, Conclusion: conclusion}))
	}
	return cues{
		"a commit's tests fail": func() {
			s.github.Announce(s.api.Push("fix-login", commit), s.api.SetPullRequest(42, "opened", commit))
			finishRun(1, 302, "failure")
		},
		"a branch is pushed while listen runs": func() {
			s.heardByListen = []fakegithub.Event{s.push("fix-typo", 4)(), s.api.SetPullRequest(43, "opened", exampleCommit(4))}
		},
		"an inbox has received a comment": func() {
			s.pointHookAtInbox()
			s.offstage("serve", 0)
			s.github.Announce(s.comment("Is this off by one?")())
		},
		"the second attempt passes": func() { finishRun(2, 303, "success") },
		"somebody comments":         func() { s.github.Announce(s.comment("Is this off by one?")()) },
		"it is approved and merged": func() {
			s.github.Announce(s.api.AddComment(fakegithub.Comment{Number: 42, Author: "reviewer", State: "approved"}))
			s.github.Announce(s.pullRequest("merged")())
		},
	}
}

func stageDroppedEvents(s *docStage) cues {
	s.logged(9*time.Hour, http.StatusOK, s.push("main", 1))
	s.logged(8*time.Hour, http.StatusOK, s.pullRequest("opened"))
	s.backdate(4 * time.Hour)
	s.push("main", 2)()
	s.backdate(3 * time.Hour)
	s.comment("/deploy")()
	s.backdate(0)
	return cues{"the hook delivers to the inbox": s.pointHookAtInbox}
}

func stageLongOutage(s *docStage) cues {
	const day = 24 * time.Hour
	s.sink.Always(fakegithub.Down)
	setWindow := func(window time.Duration) {
		s.github.Set(func(settings *fakegithub.Settings) { settings.Window = window })
	}
	return cues{
		"the receiver has been down for two hours": func() {
			s.logged(2*time.Hour+10*time.Minute, http.StatusBadGateway, s.push("main", 1))
			s.logged(70*time.Minute, http.StatusBadGateway, s.pullRequest("opened"))
			s.offstage("reconcile --config hookmend.yaml", 0)
		},
		"the receiver is back": func() { s.sink.Always(fakegithub.Take) },
		"two deliveries expire after their payloads were saved": func() {
			// A longer window stands in for a pass that ran while GitHub still had them.
			s.sink.Always(fakegithub.Down)
			setWindow(7 * day)
			s.logged(4*day, http.StatusBadGateway, s.push("release", 2))
			s.logged(4*day-time.Hour, http.StatusBadGateway, s.comment("Looks good."))
			usual := s.hookmend
			s.hookmend = usual.With("HOOKMEND_WINDOW=7d")
			s.offstage("reconcile --config hookmend.yaml", 0)
			s.hookmend = usual
			setWindow(3 * day)
			s.offstage("reconcile --config hookmend.yaml", 3)
			s.sink.Always(fakegithub.Take)
		},
	}
}
