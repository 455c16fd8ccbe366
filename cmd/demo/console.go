package main

import (
	"bufio"
	"fmt"
	"io"
	"regexp"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/launch"
)

const invitation = `
The console is running. GitHub and the applications are fakes on this machine. This link signs you in, once:

  %s

Things to try:
  1. deploy is down, and GitHub will soon drop its oldest delivery. Open Pending deliveries, and Redeliver.
     Only a few are sent while it is down. Press Enter in this terminal to bring deploy back, and Redeliver again.
  2. Under Gaps, Replay the saved payloads, Rebuild the issue that GitHub never sent, and Dismiss what is lost.
  3. Under Destinations, see what chat answered, and Retry its dead letters.
  4. Open acme/docs, and click on the outage that was recovered.
  5. Press / and type acme/api#7.

You are done when the overview says that nothing needs a person. Ctrl-C stops the demo, and removes its files.
`

var signInLink = regexp.MustCompile(`(http://\S+/sign-in\?key=\w+)\n`)

// hostIncident stages the incident, and keeps it going until the demo is interrupted.
func hostIncident(s *stage, keyboard io.Reader) error {
	fmt.Fprintln(s.out, "Staging a bad long weekend...")
	in, err := stageIncident(s)
	if err != nil {
		return err
	}
	if s.page != "" {
		if _, err := s.execute(exitDone, s.statusArgs()...); err != nil {
			return err
		}
	}
	console, link, err := in.startConsole()
	if err != nil {
		return err
	}
	fmt.Fprintf(s.out, invitation, link)
	return in.keepGoing(console, whenEnterIsPressed(keyboard))
}

// startConsole starts hookmend console, with the replay-to that its Replay and Rebuild need.
func (in *incident) startConsole() (console *launch.Process, link string, err error) {
	file, err := in.writeConfig("console.yaml", fmt.Sprintf("audit: true, replay-to: %q", in.ci.URL))
	if err != nil {
		return nil, "", err
	}
	console, err = in.start("console", "--config", file)
	if err != nil {
		return nil, "", err
	}
	err = in.waitUntil(console, "the sign-in link", func() bool { return signInLink.MatchString(console.Stdout.String()) })
	if err != nil {
		return nil, "", err
	}
	return console, signInLink.FindStringSubmatch(console.Stdout.String())[1], nil
}

func whenEnterIsPressed(keyboard io.Reader) <-chan struct{} {
	pressed := make(chan struct{}, 1)
	go func() {
		if bufio.NewScanner(keyboard).Scan() {
			pressed <- struct{}{}
		}
	}()
	return pressed
}

// keepGoing sends live traffic, one event every two seconds, and brings deploy back when it is asked to.
func (in *incident) keepGoing(console *launch.Process, mendDeploy <-chan struct{}) error {
	turns := []*team{in.mobile, in.api, in.docs, in.mobile, in.api, in.mobile, in.docs, in.web}
	ticker := time.NewTicker(2 * time.Second)
	defer ticker.Stop()
	for sent := 0; ; {
		select {
		case <-in.ctx.Done():
			return nil
		case <-mendDeploy:
			in.deploy.Always(fakegithub.Take)
			fmt.Fprintln(in.out, "deploy is back. Redeliver what it missed, or leave that to its next pass, within five minutes.")
		case <-ticker.C:
			for _, process := range []*launch.Process{in.service, console} {
				if process.Ended() && in.ctx.Err() == nil {
					return fmt.Errorf("hookmend has stopped:\n%s", &process.Stderr)
				}
			}
			next := turns[sent%len(turns)]
			next.hook.Emit(next.nextEvent())
			sent++
		}
	}
}
