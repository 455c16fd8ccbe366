package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/inbox"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/launch"
)

const (
	// githubWindow is how long GitHub can redeliver.
	githubWindow = 72 * time.Hour
	deadLetters  = 4
)

// incidentConfig takes more keys for the receiver ci, and the URL of the destination.
const incidentConfig = `
defaults: {every: 5s, confirm-timeout: 5s}
receivers:
  ci: {repo: acme/api, %s}
  deploy: {repo: acme/web, every: 5m}
  triage: {repo: acme/docs}
  bots: {repo: acme/mobile}
destinations:
  chat: {url: %q, schedule: [10ms]}
`

// incident is a company after a bad long weekend:
//   - deploy is still down, and its oldest delivery is about to expire.
//   - ci was down over three days ago. Some payloads were saved, and some are lost. GitHub also dropped one of its events.
//   - triage had an outage, which was recovered.
//   - bots is hookmend's inbox. Its destination chat refused some events, which are dead letters.
type incident struct {
	*stage
	ci, deploy, triage, chat *fakegithub.Sink
	api, web, docs, mobile   *team
	// service is hookmend run.
	service *launch.Process
}

func stageIncident(s *stage) (*incident, error) {
	in := &incident{stage: s, ci: s.startApplication(), deploy: s.startApplication(), triage: s.startApplication(), chat: s.startApplication()}
	in.api = s.newTeam("acme/api", in.ci.URL, 10*time.Minute)
	in.web = s.newTeam("acme/web", in.deploy.URL, 40*time.Minute)
	in.docs = s.newTeam("acme/docs", in.triage.URL, 15*time.Minute)
	in.mobile = s.newTeam("acme/mobile", "", 15*time.Minute)
	in.playHistory()
	for _, step := range []func() error{in.expireDeliveries, in.startService, in.makeDeadLetters} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return in, nil
}

func (in *incident) playHistory() {
	const hour, ok, failed = time.Hour, http.StatusOK, http.StatusBadGateway
	in.api.work(79*hour, 78*hour, in.api.logAs(failed))
	in.api.work(76*hour, 73*hour, in.api.logAs(failed))
	in.api.work(71*hour, 0, in.api.logAs(ok))
	in.api.openUnannouncedIssue(7, 20*hour)

	in.deploy.Always(fakegithub.Down)
	in.web.work(githubWindow-45*time.Minute, 0, in.web.logAs(failed))

	in.docs.work(71*hour, 41*hour, in.docs.logAs(ok))
	in.docs.work(41*hour, 32*hour, in.docs.logAs(http.StatusServiceUnavailable))
	in.docs.work(32*hour, 0, in.docs.logAs(ok))

	in.mobile.work(71*hour, 0, in.mobile.logAs(ok))
}

// writeConfig writes the configuration, with more keys for the receiver ci, and returns its path.
func (in *incident) writeConfig(name, keysOfCI string) (string, error) {
	path := filepath.Join(in.folder, name)
	return path, os.WriteFile(path, fmt.Appendf(nil, incidentConfig, keysOfCI, in.chat.URL), 0o600)
}

// expireDeliveries leaves ci with gaps. Passes with longer windows stand for those that ran before its deliveries expired.
func (in *incident) expireDeliveries() error {
	in.ci.Always(fakegithub.Down)
	defer in.ci.Always(fakegithub.Take)
	for _, pass := range []struct {
		window time.Duration
		keys   string
	}{
		// This pass saves nothing, and redelivers none of the oldest, which would give them new attempts to save from. So those are lost.
		{window: 80 * time.Hour, keys: "rescue-after: never, newest-first: true, limit: 1"},
		{window: 77 * time.Hour, keys: "rescue-after: 1h"},
		{window: githubWindow, keys: "audit: true"},
	} {
		in.github.Set(func(settings *fakegithub.Settings) { settings.Window = pass.window })
		file, err := in.writeConfig("hookmend.yaml", fmt.Sprintf("window: %s, %s", pass.window, pass.keys))
		if err != nil {
			return err
		}
		if _, err := in.execute(exitDone, "reconcile", "--config", file, "--receiver", "ci", "--fail-on", "never"); err != nil {
			return err
		}
	}
	return nil
}

// startService starts hookmend run. Its file has no replay-to, because passes would then replay the gaps before anyone saw them.
func (in *incident) startService() error {
	file, err := in.writeConfig("hookmend.yaml", "audit: true")
	if err != nil {
		return err
	}
	in.service, err = in.own(in.hookmend.Listening("run", "127.0.0.1:0", "--config", file))
	if err != nil {
		return err
	}
	in.mobile.hook.PointAt(in.service.URL + inbox.Path)
	return in.waitUntil(in.service, "the first pass of each receiver", func() bool {
		log := in.service.Stderr.String()
		for _, receiver := range []string{"ci", "deploy", "triage", "bots"} {
			if !strings.Contains(log, `msg="run ended" receiver=`+receiver) {
				return false
			}
		}
		return true
	})
}

func (in *incident) makeDeadLetters() error {
	in.chat.Always(fakegithub.Reply{Code: http.StatusInternalServerError, Body: "the channel is archived"})
	defer in.chat.Always(fakegithub.Take)
	for range deadLetters {
		in.mobile.hook.Emit(in.mobile.nextEvent())
	}
	return in.waitUntil(in.service, "the dead letters", func() bool {
		return strings.Count(in.service.Stderr.String(), `msg="dead letter"`) == deadLetters
	})
}
