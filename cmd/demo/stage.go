package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/launch"
)

// The exit codes that the demo expects of hookmend.
const (
	exitDone    = 0
	exitGapOpen = 3
)

// stage is what both modes need: a hookmend with its own ledger, a fake GitHub, and a way to remove them again.
type stage struct {
	ctx      context.Context
	out      io.Writer
	page     string
	folder   string
	hookmend launch.Binary
	github   *fakegithub.Server
	cleanups []func()
}

func newStage(ctx context.Context, o options, out io.Writer) (*stage, error) {
	folder, err := os.MkdirTemp("", "hookmend-demo-")
	if err != nil {
		return nil, err
	}
	s := &stage{ctx: ctx, out: out, page: o.page, folder: folder, github: fakegithub.Start(time.Now)}
	s.cleanups = []func(){func() { _ = os.RemoveAll(folder) }, s.github.Close}
	binary := launch.Binary{Path: o.binary}
	if o.binary == "" {
		fmt.Fprintln(out, "Building hookmend...")
		if binary, err = launch.Build(folder); err != nil {
			s.clearUp()
			return nil, err
		}
	}
	s.hookmend = binary.With(
		"HOOKMEND_LEDGER="+filepath.Join(folder, "ledger.db"), "HOOKMEND_API_URL="+s.github.URL, "HOOKMEND_RATE=unlimited",
		"GITHUB_TOKEN="+fakegithub.Token, "HOOKMEND_WEBHOOK_SECRET="+fakegithub.Secret)
	return s, nil
}

func (s *stage) clearUp() {
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
}

// startApplication starts one of the user's applications, which takes every webhook until it is told otherwise.
func (s *stage) startApplication() *fakegithub.Sink {
	application := fakegithub.StartSink()
	s.cleanups = append(s.cleanups, application.Close)
	return application
}

// backdate makes whatever next happens on the fake GitHub happen this long ago.
func (s *stage) backdate(ago time.Duration) {
	s.github.Set(func(settings *fakegithub.Settings) { settings.Ago = ago })
}

// start starts a command.
func (s *stage) start(args ...string) (*launch.Process, error) {
	return s.own(s.hookmend.Start(args...))
}

// own sees to it that a process ends with the demo, or when that is interrupted.
func (s *stage) own(process *launch.Process, err error) (*launch.Process, error) {
	if err != nil {
		return nil, err
	}
	context.AfterFunc(s.ctx, process.Kill)
	s.cleanups = append(s.cleanups, process.Kill)
	return process, nil
}

// finish waits for a command that must end with the given exit code, and returns what it printed.
func finish(process *launch.Process, wanted int) (string, error) {
	if code := process.Wait(); code != wanted {
		return "", fmt.Errorf("hookmend exited %d, and not %d:\n%s%s", code, wanted, &process.Stdout, &process.Stderr)
	}
	return process.Stdout.String(), nil
}

// execute runs a command without showing it.
func (s *stage) execute(wantedExit int, args ...string) (string, error) {
	process, err := s.start(args...)
	if err != nil {
		return "", err
	}
	return finish(process, wantedExit)
}

// show runs a command, and prints it with its output.
func (s *stage) show(wantedExit int, args ...string) error {
	s.prompt(args...)
	output, err := s.execute(wantedExit, args...)
	fmt.Fprint(s.out, output)
	return err
}

func (s *stage) prompt(args ...string) { fmt.Fprintln(s.out, "$ hookmend", strings.Join(args, " ")) }

// statusArgs is the status command, which also writes the page if --html asked for one.
func (s *stage) statusArgs() []string {
	if s.page == "" {
		return []string{"status"}
	}
	return []string{"status", "--html", s.page}
}

// waitUntil waits for a process that keeps running to make something true.
func (s *stage) waitUntil(process *launch.Process, what string, holds func() bool) error {
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if process.Ended() || time.Now().After(deadline) {
			return fmt.Errorf("waited in vain for %s:\n%s", what, &process.Stderr)
		}
	}
	return nil
}
