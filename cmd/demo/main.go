// Demo shows the real hookmend at work against a fake GitHub, on loopback. It needs no token and no network.
// It tells the story of an outage, or with --console stays up with an incident to explore.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/hookmend/hookmend/internal/config"
)

type options struct {
	binary, page string
	console      bool
}

func main() {
	var o options
	flag.StringVar(&o.binary, "hookmend", "", "the hookmend `binary` to use (default: build it from this checkout)")
	flag.StringVar(&o.page, "html", "", "also write the status page to this `file`")
	flag.BoolVar(&o.console, "console", false, "stay up until Ctrl-C, with live traffic and an incident to explore in the console")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "demo: unexpected argument %q\n", flag.Arg(0))
		flag.Usage()
		os.Exit(2)
	}
	// A closed pipe, as in "demo | head", would otherwise end the demo before it has removed its files and processes.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o, os.Stdin, os.Stdout)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx) // and not the complaint of the command that it cut short
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options, in io.Reader, out io.Writer) error {
	if err := config.CheckOutputPath(o.page, nil); err != nil {
		return fmt.Errorf("--html: %w", err)
	}
	s, err := newStage(ctx, o, out)
	if err != nil {
		return err
	}
	defer s.clearUp()
	if o.console {
		return hostIncident(s, in)
	}
	return tellStory(s)
}
