package daemon

import (
	"context"
	"net"

	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/console"
)

// LocalConsole is the console alone, for the person who started it. It makes no pass unless that person asks for one.
type LocalConsole struct {
	*Runner
	// GitHub, if set, redelivers for the hooks that have no named receiver.
	GitHub *config.GitHub
	// User is who the sign-in link signs in.
	User string
	// Ready is given the sign-in link once the console listens.
	Ready func(link string) error
}

// Run serves until ctx ends.
func (c LocalConsole) Run(ctx context.Context, listener net.Listener) error {
	tuneGarbageCollector()
	pages := console.New(console.Config{Ledger: c.Ledger, Log: c.Log, Abilities: &abilities{runner: c.Runner, github: c.GitHub}})
	defer pages.Close()
	if err := c.Ready("http://" + listener.Addr().String() + pages.NewSignInLink(c.User)); err != nil {
		return err
	}
	return serveHTTP(ctx, listener, pages, c.Log)
}
