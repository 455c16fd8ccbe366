// Demo stages an outage between a fake GitHub and hookmend's real receiver, on
// loopback, and recovers from it with the real reconcile. It needs no token and no network.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"time"

	"github.com/hookmend/hookmend/internal/fakegithub"
	"github.com/hookmend/hookmend/internal/launch"
)

func main() {
	path := flag.String("hookmend", "", "the hookmend `binary` to use (default: build it from this checkout)")
	page := flag.String("html", "", "also write the status page to this `file`")
	flag.Parse()
	// Ctrl-C ends the hookmend that is running, and the demo then clears up.
	_, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(*path, *page)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(path, page string) error {
	folder, err := os.MkdirTemp("", "hookmend-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	binary := launch.Binary{Path: path}
	if path == "" {
		fmt.Println("Building hookmend...")
		if binary, err = launch.Build(folder); err != nil {
			return err
		}
	}
	github := fakegithub.Start(time.Now)
	defer github.Close()
	s := &story{out: os.Stdout, github: github, page: page, hookmend: binary.With(
		"HOOKMEND_LEDGER="+filepath.Join(folder, "ledger.db"), "HOOKMEND_API_URL="+github.URL, "HOOKMEND_RATE=unlimited",
		"GITHUB_TOKEN="+fakegithub.Token, "HOOKMEND_WEBHOOK_SECRET="+fakegithub.Secret)}
	return s.tell()
}
