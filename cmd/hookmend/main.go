// Hookmend recovers GitHub webhooks that failed or never reached their receiver.
// This package turns flags into calls and results into text, and is the only place that wires things together.
package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/hookmend/hookmend/internal/daemon"
	"github.com/hookmend/hookmend/internal/report"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(newApp(os.Stdout, os.Stderr, os.Getenv).run(ctx, os.Args[1:]))
}

// release is set by the linker in a release build.
var release string

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return cmp.Or(release, info.Main.Version, "(devel)")
	}
	return cmp.Or(release, "(devel)")
}

type build struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func (b build) Text(p *report.Page) { p.Line("hookmend %s (%s, %s)", b.Version, b.Go, b.Platform) }

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  noArguments,
		RunE: func(*cobra.Command, []string) error {
			return a.print(build{version(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH})
		},
	}
}

const exitCodesHelp = `Exit codes:
  0  done; deliveries may still be pending
  1  something could not be done: credentials, GitHub, a database
  2  the command line is wrong
  3  done, and a gap is open (see --fail-on)
  4  what wait run, checks, review or merge waited for ended badly
  8  what a form of wait waited for was still pending at --timeout`

// errOwed is exit 3. It is returned only when nothing else went wrong.
var errOwed = errors.New("a gap is open")

func exitCode(err error) int {
	switch {
	case err == nil:
		return 0
	case daemon.IsMistake(err):
		return 2
	case errors.Is(err, errOwed):
		return 3
	case errors.Is(err, errEndedBadly):
		return 4
	case errors.Is(err, errStillPending):
		return 8
	}
	return 1
}

func owedIf(owed bool) error {
	if owed {
		return errOwed
	}
	return nil
}
