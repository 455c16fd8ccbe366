package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/inbox"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
)

// story is five chapters about one application. Each checks with the application that what it says is true.
type story struct {
	*stage
	app  *fakegithub.Sink
	team *team
	// missed are the deliveries that failed and should be recovered, oldest first. stalePush failed too, and should not.
	missed       []string
	stalePush    string
	newestCommit string // of main
}

func tellStory(stage *stage) error {
	s := &story{stage: stage, app: stage.startApplication()}
	s.team = s.newTeam("acme/api", s.app.URL, 12*time.Minute)
	s.say("The commands and their output are real. GitHub and your application are fakes on this machine.")
	s.say("The environment gives hookmend a temporary ledger and the fake's URL and token, and lifts its limit of one request a second.")
	for _, chapter := range []func() error{s.outage, s.recovery, s.supersededPush, s.unloggedEvent, s.waitForRun} {
		if err := chapter(); err != nil {
			return err
		}
	}
	s.heading("Where things stand")
	if err := s.show(exitDone, s.statusArgs()...); err != nil {
		return err
	}
	fmt.Fprintln(s.out)
	s.say("To mend an incident yourself, in a browser: go run ./cmd/demo --console")
	return nil
}

func (s *story) heading(title string) { fmt.Fprintf(s.out, "\n## %s\n", title) }

func (s *story) say(format string, args ...any) { fmt.Fprintf(s.out, "# "+format+"\n", args...) }

func (s *story) outage() error {
	hook := s.team.hook
	s.backdate(71 * time.Hour)
	hook.Emit(s.team.push("main"))
	s.team.work(70*time.Hour, 9*time.Hour, hook.Emit)
	s.team.openUnannouncedIssue(7, 15*time.Hour)

	s.app.Always(fakegithub.Down)
	s.missed = s.team.work(9*time.Hour, 2*time.Hour, hook.Emit)
	s.backdate(2 * time.Hour)
	s.stalePush = hook.Emit(s.team.push("main").Changing("api/server.go", "web/app.js"))
	s.missed = append(s.missed, s.team.work(110*time.Minute, 0, hook.Emit)...)

	s.heading("1. An outage")
	s.say("Your application has been down for nine hours. %d deliveries have failed, and GitHub never retries.", len(s.missed)+1)
	before := len(s.app.Arrivals())
	if err := s.show(exitDone, "reconcile", "acme/api"); err != nil {
		return err
	}
	probes := len(s.app.Arrivals()) - before
	if probes > 3 {
		return fmt.Errorf("an application that is down got %d requests", probes)
	}
	s.say("Checked: it got only %d requests while it was down.", probes)
	return nil
}

func (s *story) recovery() error {
	s.app.Always(fakegithub.Take)
	s.team.hook.Emit(s.team.push("main").Changing("web/app.js"))
	s.newestCommit = s.team.latestCommit()
	before := s.app.Count()

	s.heading("2. A recovery, in order")
	s.say("The application is back, and has just taken a new push to main.")
	if err := s.show(exitDone, "reconcile", "acme/api"); err != nil {
		return err
	}
	if got := s.app.Stored()[before:]; !slices.Equal(got, s.missed) {
		return fmt.Errorf("the application should have got\n%v\nand got\n%v", s.missed, got)
	}
	if slices.ContainsFunc(s.missed, func(guid string) bool { return s.app.Took(guid) != 1 }) {
		return errors.New("a delivery arrived twice")
	}
	s.say("Checked: the application got those %d once each, in the order in which they happened.", len(s.missed))
	return nil
}

func (s *story) supersededPush() error {
	s.heading("3. A superseded push")
	s.say("One of the failed deliveries was an older push to main. It would have deployed over the new one.")
	if err := s.show(exitDone, "explain", s.stalePush); err != nil {
		return err
	}
	if deployed := s.app.LastCommit("main"); s.app.Took(s.stalePush) > 0 || deployed != s.newestCommit {
		return fmt.Errorf("the application should be on %s, with no superseded push, and is on %s", s.newestCommit, deployed)
	}
	s.say("Checked: the application never got it, and is on the newest commit, %.7s.", s.newestCommit)
	return nil
}

func (s *story) unloggedEvent() error {
	s.heading("4. An event that GitHub never sent")
	s.say("Someone opened issue 7, and GitHub's log has no trace of it. The audit compares the log with the repository.")
	if err := s.show(exitGapOpen, "reconcile", "acme/api", "--audit"); err != nil {
		return err
	}
	before := len(s.app.Arrivals())
	if err := s.show(exitDone, "replay", "--gaps", "--rebuilt", "--to", s.app.URL); err != nil {
		return err
	}
	got := s.app.Arrivals()[before:]
	if len(got) != 1 || got[0].Header.Get("X-GitHub-Event") != "issues" || got[0].Header.Get("X-Hookmend-Rebuilt") != "true" {
		return fmt.Errorf("the application should have got one rebuilt issue, and got %d requests", len(got))
	}
	s.say("Checked: the application got the issue, correctly signed, with X-Hookmend-Rebuilt: true.")
	return nil
}

func (s *story) waitForRun() error {
	s.heading("5. Waiting, without polling GitHub")
	serve, err := s.own(s.hookmend.Serve("127.0.0.1:0"))
	if err != nil {
		return err
	}
	web := s.newTeam("acme/web", serve.URL+inbox.Path, 0)
	run := fakegithub.Run{ID: 4711, Name: "CI", Commit: web.latestCommit()}
	web.hook.Emit(web.repository.SetRun(run))
	calls := s.github.Calls().All

	s.say("Another repository delivers to hookmend serve. Its CI has started, and a script needs the result.")
	args := strings.Fields("wait run 4711 --repo acme/web --no-github")
	s.prompt(args...)
	wait, err := s.start(args...)
	if err != nil {
		return err
	}
	time.Sleep(time.Second)
	if wait.Ended() {
		return fmt.Errorf("wait ended before the run did:\n%s%s", &wait.Stdout, &wait.Stderr)
	}
	run.Conclusion = "success"
	web.hook.Emit(web.repository.SetRun(run))
	if err := s.waitUntil(serve, "wait to end", wait.Ended); err != nil {
		return err
	}
	output, err := finish(wait, exitDone)
	if err != nil {
		return err
	}
	fmt.Fprint(s.out, output)
	if made := s.github.Calls().All - calls; made > 0 {
		return fmt.Errorf("wait made %d calls to GitHub", made)
	}
	s.say("Checked: it waited for the run's webhook, exited 0, and made no call to GitHub.")
	return nil
}
