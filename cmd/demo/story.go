package main

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/fakegithub"
	"github.com/hookmend/hookmend/internal/launch"
	"github.com/hookmend/hookmend/internal/receiver"
)

// The outage began and ended this long ago. The fake GitHub dates its log to match.
const (
	outageBegan = 20 * time.Hour
	outageEnded = 11 * time.Hour
)

type story struct {
	out      io.Writer
	github   *fakegithub.Server
	hookmend launch.Binary
	page     string
	hooks    []*fakegithub.Hook
}

func (s *story) tell() error {
	serve, err := s.hookmend.Serve("127.0.0.1:0")
	if err != nil {
		return err
	}
	for _, repository := range []string{"acme/api", "acme/web"} {
		s.hooks = append(s.hooks, s.github.AddHook(repository, serve.URL+receiver.Path))
	}
	sent := s.emit(71*time.Hour, outageBegan)
	s.say("A fake GitHub has sent %d webhooks to hookmend serve.", sent)
	serve.Kill()
	failed := s.emit(outageBegan, outageEnded)
	s.say("The receiver is killed for nine hours. %d deliveries fail, and GitHub never retries.", failed)
	if serve, err = s.hookmend.Serve(strings.TrimPrefix(serve.URL, "http://")); err != nil {
		return err
	}
	defer serve.Kill()
	sent += failed + s.emit(outageEnded, 0)
	return s.recover(sent)
}

func (s *story) recover(sent int) error {
	reconcile, status := []string{"reconcile", "--repo", "acme/api", "--repo", "acme/web"}, []string{"status"}
	if s.page != "" {
		status = append(status, "--html", s.page)
	}
	for _, step := range []struct {
		words string
		args  []string
	}{
		{"The receiver is back. One pass gets what it missed:", reconcile},
		{"A second pass sends nothing:", reconcile},
		{"And this is how the outage looks:", status},
	} {
		s.say("%s\n$ hookmend %s", step.words, strings.Join(step.args, " "))
		output, err := s.output(step.args...)
		if fmt.Fprint(s.out, output); err != nil {
			return err
		}
	}
	events, err := s.output("events")
	held := strings.Count(events, "\n")
	if s.say("GitHub sent %d events, and the receiver holds %d.", sent, held); err == nil && held != sent {
		return fmt.Errorf("%d events are missing", sent-held)
	}
	return err
}

// emit really delivers the events of a stretch of the past, and returns how many. Days are busier than nights.
func (s *story) emit(from, to time.Duration) (sent int) {
	names := []string{"push", "pull_request.opened", "workflow_run.completed", "issue_comment.created", "check_run.completed"}
	for ago := from; ago > to; sent++ {
		s.hooks[sent%3/2].Emit(fakegithub.Event{Name: names[sent%len(names)], At: time.Now().Add(-ago)})
		ago -= 3*time.Minute + (ago%(24*time.Hour)-14*time.Hour).Abs()/70
	}
	return sent
}

func (s *story) output(args ...string) (string, error) {
	p, err := s.hookmend.Start(args...)
	if err != nil {
		return "", err
	} else if code := p.Wait(); code != 0 {
		err = fmt.Errorf("hookmend %s exited %d: %s", args[0], code, &p.Stderr)
	}
	return p.Stdout.String(), err
}

func (s *story) say(format string, args ...any) { fmt.Fprintf(s.out, "\n# "+format+"\n", args...) }
