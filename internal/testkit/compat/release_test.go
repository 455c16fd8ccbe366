package compat

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/launch"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// rollout is two releases on one ledger, behind one load balancer, forwarding to one application.
type rollout struct {
	*testing.T
	previous, current launch.Binary
	hook              *fakegithub.Hook
	app               *fakegithub.Sink
	backend           atomic.Pointer[launch.Process] // nil is an outage
	guids             []string
}

func newRollout(t *testing.T, location string, previous, current launch.Binary) *rollout {
	r := &rollout{T: t, app: fakegithub.StartSink()}
	t.Cleanup(r.app.Close)
	balancer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		backend := r.backend.Load()
		if backend == nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		target, _ := url.Parse(backend.URL) // launch made it
		httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, req)
	}))
	t.Cleanup(balancer.Close)
	github := fakegithub.Start(time.Now)
	t.Cleanup(github.Close)
	r.hook = github.AddHook("acme/api", balancer.URL+"/webhooks/github")
	env := []string{
		"HOOKMEND_API_URL=" + github.URL, "HOOKMEND_LEDGER=" + location, "HOOKMEND_RATE=unlimited",
		"GITHUB_TOKEN=" + fakegithub.Token, "HOOKMEND_WEBHOOK_SECRET=" + fakegithub.Secret,
	}
	r.previous, r.current = previous.With(env...), current.With(env...)
	return r
}

func (r *rollout) serve(release launch.Binary) *launch.Process {
	process, err := release.Serve("127.0.0.1:0", "--forward", "app="+r.app.URL)
	want.NoError(r, err)
	r.Cleanup(process.Kill)
	return process
}

// run wants exit 0, and returns stdout.
func (r *rollout) run(release launch.Binary, args ...string) string {
	r.Helper()
	process, err := release.Start(args...)
	want.NoError(r, err)
	if code := process.Wait(); code != 0 {
		r.Fatalf("%s %v: exit %d\n%s%s", filepath.Base(release.Path), args, code, &process.Stdout, &process.Stderr)
	}
	return process.Stdout.String()
}

// emit sends five events to each backend in turn, and leaves the last one in place.
func (r *rollout) emit(backends ...*launch.Process) {
	for _, backend := range backends {
		r.backend.Store(backend)
		for range 5 {
			r.guids = append(r.guids, r.hook.Emit(fakegithub.Event{}))
		}
	}
}

// reconcile makes a pass, and wants every event so far to reach the application exactly once.
func (r *rollout) reconcile(release launch.Binary) {
	r.Helper()
	want.Text(r, r.run(release, "reconcile", "--repo", "acme/api"), "5 recovered")
	want.Eventually(r, "the forwards", func() bool { return r.app.Count() == len(r.guids) })
	want.Equal(r, "arrivals", len(r.app.Arrivals()), len(r.guids))
}

func TestThePreviousReleaseSharesALedgerWithThisOne(t *testing.T) {
	previous := BuildRelease(t)
	current, err := launch.Build(t.TempDir())
	want.NoError(t, err)
	testdb.Each(t, func(t *testing.T, location string) {
		t.Parallel()
		r := newRollout(t, location, previous, current)

		// The previous release is running when this one first opens the ledger.
		oldServe := r.serve(r.previous)
		r.emit(oldServe, nil, oldServe)
		newServe := r.serve(r.current)
		r.reconcile(r.current)

		// It also starts on a ledger that this one is using.
		secondOldServe := r.serve(r.previous)
		r.emit(secondOldServe, oldServe, nil, newServe)
		r.reconcile(r.previous)
		r.emit(newServe, nil, secondOldServe)
		r.reconcile(r.current)

		// None of these shuts the previous release out.
		r.run(r.current, "reconcile", "--repo", "acme/api", "--dry-run")
		r.run(r.current, "doctor", "--repo", "acme/api")
		r.run(r.current, "status")
		r.run(r.current, "gaps")

		// After a rollback, it works alone.
		newServe.Stop(syscall.SIGTERM)
		r.emit(nil, oldServe)
		r.reconcile(r.previous)
		for _, release := range []launch.Binary{r.previous, r.current} {
			events := r.run(release, "events")
			want.Equal(t, "events", strings.Count(events, "\n"), len(r.guids))
			want.Text(t, r.run(release, "events", "--json"), r.guids...)
		}

		db, err := sqldb.Open(t.Context(), location)
		want.NoError(t, err)
		defer db.Close()
		want.NoError(t, db.RequireNewFormat(t.Context(), slog.New(slog.DiscardHandler), "a test"))
		refusal, err := r.previous.Command("reconcile", "--repo", "acme/api").CombinedOutput()
		want.Error(t, err, "exit status 1")
		want.Text(t, string(refusal), "a newer hookmend wrote it (format 2; this one knows 1): upgrade hookmend")
		r.run(r.current, "status")
	})
}

func TestAReaderOfThePreviousReleasesTablesKeepsItsCommands(t *testing.T) {
	current, err := launch.Build(t.TempDir())
	want.NoError(t, err)
	location := testdb.Postgres(t)
	r := newRollout(t, location, BuildRelease(t), current)
	r.emit(nil)
	r.run(r.previous, "reconcile", "--repo", "acme/api", "--confirm-timeout", "0s")

	role := "reader_" + path.Base(location)
	testdb.Exec(t, location, "REVOKE CREATE ON SCHEMA public FROM PUBLIC",
		"CREATE ROLE "+role+" LOGIN", "GRANT SELECT ON ALL TABLES IN SCHEMA public TO "+role)
	reader := r.current.With("HOOKMEND_LEDGER=" + strings.Replace(location, "hookmend@", role+"@", 1))
	read := func() {
		want.Text(t, r.run(reader, "status"), "5 pending")
		want.Text(t, r.run(reader, "gaps"), "No open gaps")
		want.Text(t, r.run(reader, "report", "--since", "3d"), "Still missing: 5 pending")
		want.Text(t, r.run(reader, "explain", r.guids[0]), "our request")
		want.Text(t, r.run(reader, "reconcile", "--repo", "acme/api", "--dry-run"), "5 pending")
	}

	read() // the new tables are missing
	r.run(r.current, "status")
	read() // the owner has added them, and has not granted them
}
