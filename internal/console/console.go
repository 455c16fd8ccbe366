// Package console is the web console for the person on call. It renders package ops on the server, and acts through package actions.
// Every link is relative, so it works under any path prefix.
package console

import (
	"embed"
	"log/slog"
	"net/http"
	"net/url"

	"github.com/hookmend/hookmend/internal/act/actions"
	"github.com/hookmend/hookmend/ledger"
)

// mostAtOnce is how many pages are built at a time. It bounds the memory and the connections that open tabs can take from the inbox.
const mostAtOnce = 4

//go:embed assets templates
var files embed.FS

// Config is what a console needs from its process.
type Config struct {
	Ledger    *ledger.Ledger
	Log       *slog.Logger
	Abilities actions.Abilities
	// URL, if set, is where people open the console. Without it, the console answers only to an IP address or localhost.
	URL *url.URL
	// Unready, if set, says why the process cannot take webhooks.
	Unready func() error
}

// Console serves the pages.
type Console struct {
	Config
	snapshots *snapshots
	actions   *actions.Runner
	link      signInLink
	building  chan struct{}
	routes    http.Handler
}

// New returns a console. Close must follow.
func New(config Config) *Console {
	c := &Console{Config: config, snapshots: newSnapshots(config.Ledger), building: make(chan struct{}, mostAtOnce)}
	c.actions = actions.NewRunner(actions.Planner{Ledger: c.Ledger, Abilities: c.Abilities}, c.Log, c.snapshots.forget)

	mux := http.NewServeMux()
	mux.Handle("GET /{$}", page(c, "overview", c.overview))
	mux.Handle("GET /status", page(c, "overview", c.overview))
	mux.Handle("GET /hooks", page(c, "hooks", c.hooks))
	mux.Handle("GET /hooks/{id}", page(c, "hook", c.hook))
	mux.Handle("GET /receivers/{name}", page(c, "receiver", c.receiver))
	mux.Handle("GET /deliveries", page(c, "deliveries", c.deliveries))
	mux.Handle("GET /deliveries/{guid}", page(c, "delivery", c.delivery))
	mux.Handle("GET /deliveries/{guid}/payload", c.handle(c.downloadPayload))
	mux.Handle("GET /gaps", page(c, "gaps", c.gaps))
	mux.Handle("GET /destinations", page(c, "destinations", c.destinations))
	mux.Handle("GET /destination", page(c, "destination", c.destination))
	mux.Handle("GET /actions", page(c, "actions", c.actionLog))
	mux.Handle("GET /actions/new", page(c, "confirm", c.confirm))
	mux.Handle("POST /actions/new", page(c, "confirm", c.startAction))
	mux.Handle("GET /actions/{id}", page(c, "action", c.action))
	mux.Handle("POST /actions/{id}/stop", c.handle(c.stopAction))
	mux.Handle("GET /sign-in", page(c, "sign-in", c.signInForm))
	mux.Handle("POST /sign-in", page(c, "sign-in", c.signIn))
	mux.Handle("POST /sign-out", c.handle(c.signOut))
	mux.HandleFunc("GET /assets/{name}", serveAsset)
	mux.Handle("GET /", c.handle(func(*visit) error { return notFound("There is no such page.") }))
	c.routes = c.refuseOtherSites(mux)
	return c
}

// Close interrupts the actions that are running, and waits for them.
func (c *Console) Close() {
	c.actions.Close()
	c.snapshots.close()
}

func serveAsset(w http.ResponseWriter, r *http.Request) {
	http.ServeFileFS(w, r, files, "assets/"+r.PathValue("name"))
}
