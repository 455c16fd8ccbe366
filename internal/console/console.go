// Package console is the web console for the person on call. It renders package view on the server, and acts through package actions.
// Every link is relative, so it works under any path prefix.
package console

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/hookmend/hookmend/internal/act"
	"github.com/hookmend/hookmend/internal/httpsend"
	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/usage"
	"github.com/hookmend/hookmend/internal/view"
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
	Abilities act.Abilities
	// URL, if set, is where people open the console. Without it, the console answers only to an IP address or localhost.
	URL *url.URL
	// NeedsSignIn is for a console that others can reach. A visitor then gets only the state, in a few words.
	NeedsSignIn bool
	// Unready, if set, says why the process cannot take webhooks.
	Unready func() error
}

// Console serves the pages.
type Console struct {
	Config
	snapshots *snapshots
	actions   *act.Runner
	link      signInLink
	building  chan struct{}
	routes    http.Handler
}

// New returns a console. Close must follow.
func New(config Config) *Console {
	c := &Console{Config: config, snapshots: newSnapshots(config.readSnapshot), building: make(chan struct{}, mostAtOnce)}
	c.actions = act.NewRunner(act.Planner{Ledger: c.Ledger, Abilities: c.Abilities}, c.Log, c.snapshots.forget)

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

const (
	contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'self'; frame-ancestors 'none'"
	longestForm = 16 << 10
)

// ServeHTTP applies what holds for every page.
func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", contentSecurityPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
	r.Body = http.MaxBytesReader(w, r.Body, longestForm)

	prefix := c.prefix()
	switch {
	case !c.isOwnHost(r.Host):
		c.answerOtherHost(w, r)
	case prefix != "" && r.URL.Path == prefix:
		header.Set("Location", prefix+"/")
		w.WriteHeader(http.StatusSeeOther)
	case prefix != "" && strings.HasPrefix(r.URL.Path, prefix+"/"): // a proxy may or may not have removed it
		http.StripPrefix(prefix, c.routes).ServeHTTP(w, r)
	default:
		c.routes.ServeHTTP(w, r)
	}
}

func (c *Console) prefix() string {
	if c.URL == nil {
		return ""
	}
	return strings.TrimRight(c.URL.Path, "/")
}

// isOwnHost is the guard against DNS rebinding, in which a stranger's page points its own host name at this listener.
func (c *Console) isOwnHost(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	_, notAnAddress := netip.ParseAddr(host)
	return notAnAddress == nil || strings.EqualFold(host, "localhost") || c.URL != nil && strings.EqualFold(host, c.URL.Hostname())
}

// answerOtherHost keeps a probe of the status page working, and tells it no more than /metrics does.
func (c *Console) answerOtherHost(w http.ResponseWriter, r *http.Request) {
	const advice = "The console does not know this host name. Give hookmend its URL with --console-url, or open it by IP address or as localhost."
	isRead := r.Method == http.MethodGet || r.Method == http.MethodHead
	if !isRead || !isOverview(r) {
		http.Error(w, advice, http.StatusMisdirectedRequest)
		return
	}
	current, err := c.snapshots.get(r.Context())
	if err != nil {
		http.Error(w, "hookmend status: the ledger cannot be read\n"+advice, http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	fmt.Fprintf(w, "hookmend status: %s\n%s\n", report.VerdictOf(c.problems(current), current.Time).Title, advice)
}

func isOverview(r *http.Request) bool { return r.URL.Path == "/" || r.URL.Path == "/status" }

func (c *Console) refuseOtherSites(next http.Handler) http.Handler {
	protection := http.NewCrossOriginProtection()
	if c.URL != nil {
		// A proxy may have replaced the Host header.
		_ = protection.AddTrustedOrigin(c.URL.Scheme + "://" + strings.ToLower(c.URL.Host)) // it refuses only what is not an origin
	}
	return protection.Handler(next)
}

// refreshHeader marks a request of the page's own script.
const refreshHeader = "Hookmend-Refresh"

// visit is one request, with who made it and the state of the ledger.
type visit struct {
	*http.Request
	w        http.ResponseWriter
	user     string    // empty unless signed in
	actor    string    // the user, if that is an admin
	snapshot *snapshot // nil only if the ledger cannot be read
	status   int
}

// isAdmin reports whether the reader may see payloads, subjects, answers and notes, and may act.
func (v *visit) isAdmin() bool { return v.actor != "" }

// isShutOut reports whether the reader may be told no name, of a repository, a host or anything else.
func (c *Console) isShutOut(v *visit) bool { return c.NeedsSignIn && v.user == "" }

// root is the relative URL of the overview.
func (v *visit) root() string {
	return "./" + strings.Repeat("../", strings.Count(v.URL.EscapedPath(), "/")-1)
}

// here is the page's own URL, relative to root.
func (v *visit) here() string { return "./" + strings.TrimLeft(v.URL.RequestURI(), "/") }

// visibleError removes from a stored error what only an admin may read.
func (v *visit) visibleError(stored string) string {
	if v.isAdmin() {
		return stored
	}
	return httpsend.WithoutAnswer(stored)
}

// requireAdmin returns nil only for an admin. It sends a visitor to the sign-in page.
func (v *visit) requireAdmin() error {
	switch {
	case v.isAdmin():
		return nil
	case v.user != "":
		return refusal{status: http.StatusForbidden, message: "A viewer can only look. Sign out, and sign in with a token that was made with --admin."}
	case v.Method == http.MethodPost:
		return refusal{status: http.StatusForbidden, message: "You are not signed in, so nothing was done."}
	}
	return redirection{to: signInURL(v.here())}
}

func signInURL(next string) string { return "sign-in?next=" + url.QueryEscape(next) }

// redirection ends a handler by sending the browser to a URL that is relative to root.
type redirection struct{ to string }

func (r redirection) Error() string { return "see " + r.to }

// refusal ends a handler with a page that has only a message.
type refusal struct {
	status  int
	message string
}

func (r refusal) Error() string { return r.message }

func notFound(message string) error { return refusal{status: http.StatusNotFound, message: message} }

// handle gives a handler its visit, and turns its error into an answer.
func (c *Console) handle(handler func(*visit) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), longestRead)
		defer cancel()
		v := &visit{Request: r.WithContext(ctx), w: w, status: http.StatusOK}
		if err := c.serve(v, handler); err != nil {
			c.answerError(v, err)
		}
	})
}

// serve is the gate of every route but the assets, so a new one needs a sign-in without saying so.
func (c *Console) serve(v *visit, handler func(*visit) error) (err error) {
	// A person who has signed in is told why the snapshot cannot be read, so this comes first.
	if err := c.identify(v); err != nil {
		return err
	}
	v.snapshot, err = c.snapshots.get(v.Context())
	switch {
	case err != nil:
		return err
	case !c.isShutOut(v), v.URL.Path == "/sign-in", v.Pattern == "POST /sign-out":
		return handler(v)
	case isOverview(v.Request):
		return c.render(v, "sign-in", signInPage{}) // with no redirection, since a probe may be asking
	}
	return v.requireAdmin()
}

type messagePage struct{ Heading, Message string }

func (p messagePage) title() string { return p.Heading }

func (c *Console) answerError(v *visit, err error) {
	if moved, isRedirection := errors.AsType[redirection](err); isRedirection {
		// http.Redirect would make the URL absolute, and lose a proxy's prefix.
		v.w.Header().Set("Location", v.root()+moved.to)
		v.w.WriteHeader(http.StatusSeeOther)
		return
	}
	if unknown, isUnknown := errors.AsType[view.UnknownIDError](err); isUnknown {
		err = notFound("This ledger has no " + unknown.ID + ".")
	}
	heading := "The ledger cannot be read"
	v.status = http.StatusServiceUnavailable
	refused, isRefusal := errors.AsType[refusal](err)
	switch {
	case isRefusal:
		heading = http.StatusText(refused.status)
		v.status = refused.status
	case usage.Is(err):
		heading = "That cannot be done"
		v.status = http.StatusBadRequest
	case v.Method == http.MethodPost:
		heading = "The ledger cannot be written"
	default:
		v.snapshot = nil // so that the top of the page does not say that all is well
	}
	message := sentence(text.Redact(err.Error()))
	if c.isShutOut(v) && !isRefusal {
		message = "The reason is not shown without a sign-in. Run hookmend status to see it."
	}
	if err := c.render(v, "message", messagePage{Heading: heading, Message: message}); err != nil {
		http.Error(v.w, heading, v.status)
	}
}
