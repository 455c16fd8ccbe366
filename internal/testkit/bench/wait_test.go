package bench

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/inbox"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/launch"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

var builtCommit = strings.Repeat("c", 40)

// builds is a GitHub whose runs are delivered to a serve, and a client of that serve.
type builds struct {
	rig
	github   *fakegithub.Server
	hook     *fakegithub.Hook
	location string
	client   launch.Binary
	lastRun  int64
}

func newBuilds(r rig) *builds {
	b := &builds{rig: r, github: fakegithub.Start(time.Now), location: r.database()}
	r.Cleanup(b.github.Close)
	serve, err := r.hookmend.Serve("127.0.0.1:0", "--ledger", b.location)
	want.NoError(r, err)
	r.Cleanup(serve.Kill)
	b.hook = b.github.AddHook("acme/api", serve.URL+inbox.Path)
	token, err := r.hookmend.Command("token", "create", "agent", "--repo", "acme/api", "--ledger", b.location).Output()
	want.NoError(r, err)
	b.client = r.hookmend.With("HOOKMEND_SERVER="+serve.URL, "HOOKMEND_SERVER_TOKEN="+string(token), "HOOKMEND_API_URL="+b.github.URL, "GH_REPO=acme/api")
	return b
}

func (b *builds) setRun(conclusion string) {
	b.hook.Emit(b.github.Repository("acme/api").SetRun(fakegithub.Run{ID: b.lastRun, Name: "CI", Commit: builtCommit, Conclusion: conclusion}))
}

// watch lets a run last for a while under wait run. It returns the calls to GitHub, and the time from the 202 to the exit.
func (b *builds) watch(client launch.Binary, lasting time.Duration, flags ...string) (calls int, delay time.Duration) {
	b.lastRun++
	b.setRun("")
	before := b.github.Calls().All
	p, err := client.Start(append([]string{"wait", "run", fmt.Sprint(b.lastRun)}, flags...)...)
	want.NoError(b, err)
	time.Sleep(lasting)
	want.Equal(b, "ended before the run", p.Ended(), false)
	b.setRun("success")
	delay = timed(func() { want.Equal(b, "exit", p.Wait(), 0) })
	return b.github.Calls().All - before, delay
}

func BenchmarkWaitRun(b *testing.B) {
	each(b, func(r rig) {
		builds := newBuilds(r)
		// The run and --poll are both a hundredth of their real length. The extra second lets the last poll happen.
		calls, _ := builds.watch(builds.client, 30*time.Minute/100+time.Second, "--poll", "3s")
		figure(r, "a 30-minute run with a credential", "calls", float64(calls), atMost(10))
		calls, _ = builds.watch(builds.client.With("GITHUB_TOKEN="), time.Second, "--poll", "30ms")
		figure(r, "and without one", "calls", float64(calls), atMost(0))

		var slowest time.Duration
		for i := range 20 {
			_, delay := builds.watch(builds.client, 400*time.Millisecond+time.Duration(i)*5*time.Millisecond) // to meet every phase of the polling
			slowest = max(slowest, delay)
		}
		figure(r, "from the 202 to the exit of wait run, slowest of 20", "ms", ms(slowest), atMost(250))
	})
}

func (b *builds) lookAtChecks() time.Duration {
	return timed(func() {
		want.NoError(b, b.client.Command("wait", "checks", "--sha", builtCommit, "--settle", "0s", "--no-github").Run())
	})
}

func BenchmarkWaitOnALargeInbox(b *testing.B) {
	each(b, func(r rig) {
		small, large := newBuilds(r), newBuilds(r)
		for _, builds := range []*builds{small, large} {
			builds.lastRun = 1
			builds.setRun("success")
		}
		// These are checks of other commits in the same repository, indexed as serve would have left them.
		const numbers = `WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 300000) `
		testdb.Exec(r, large.location, numbers+`
			INSERT INTO hookmend_subjects (guid, subject, subject_key, repository, event, action, before_sha, after_sha, changed_at, attempt, state, pull_request, indexed_at)
			SELECT 'g' || n, 'acme/api/checks/' || n, 'acme/api/checks/' || n, 'acme/api', 'check_run', 'completed', '', 'sha' || (n / 20), 0, 0, '', FALSE, 1 FROM numbers`)
		testdb.Exec(r, large.location, numbers+fmt.Sprintf(`
			INSERT INTO hookmend_events (source, guid, hook_id, event, action, repository, sender, on_pull_request, size, received_at, headers, body)
			SELECT 'hook:1', 'g' || n, 1, 'check_run', 'completed', 'acme/api', 'a-bot', FALSE, 2, %d, '{}', '{}' FROM numbers`, time.Now().UnixMilli()))
		r.aroundAnalyze([]string{small.location, large.location}, func(when string) {
			// The two take turns, so that both meet the same load on the machine.
			var baselines []time.Duration
			took := median(21, func() time.Duration {
				baselines = append(baselines, small.lookAtChecks())
				return large.lookAtChecks()
			})
			ratio(r, "wait checks for a finished commit among 300,000 events"+when, "ms", ms(took), ms(middleOf(baselines)), atMost(1.5))
		})
	})
}

// BenchmarkGhRunWatch is the peer of BenchmarkWaitRun. gh's interval cannot be scaled down, so its calls are counted for half a minute.
func BenchmarkGhRunWatch(b *testing.B) {
	if _, err := exec.LookPath("gh"); err != nil {
		b.Skip("it needs gh")
	}
	github := fakegithub.Start(time.Now)
	defer github.Close()
	run := fakegithub.Run{ID: 1, Name: "CI", Commit: builtCommit}
	github.Repository("acme/api").SetRun(run)
	var calls atomic.Int64
	gh, stop, err := launch.GH(b.TempDir(), fakegithub.Token, ghRoutes(b, github, &calls))
	defer stop()
	want.NoError(b, err)
	watch, err := gh.Start("run", "watch", "1", "--repo", "acme/api", "--exit-status")
	want.NoError(b, err)
	defer watch.Kill()
	time.Sleep(1500 * time.Millisecond)
	atStart := calls.Load()
	time.Sleep(30 * time.Second)
	inHalfAMinute := calls.Load() - atStart
	run.Conclusion = "success"
	github.Repository("acme/api").SetRun(run)
	delay := timed(func() { want.Equal(b, "exit, after "+watch.Stderr.String(), watch.Wait(), 0) })
	fmt.Printf("figure %s: %d calls in 30 s, so %d in 30 minutes; it exits %.0f ms after the run ends\n",
		b.Name(), inHalfAMinute, 60*inHalfAMinute, ms(delay))
}

// ghRoutes counts calls, and adds to the fake GitHub the routes that only gh needs. The run has no jobs, each of which would cost gh more.
func ghRoutes(b *testing.B, github *fakegithub.Server, calls *atomic.Int64) http.Handler {
	target, err := url.Parse(github.URL)
	want.NoError(b, err)
	answers := map[string]string{
		"/api/v3/repos/acme/api/actions/workflows/0": `{"name":"CI"}`,
		"/api/v3/repos/acme/api/actions/runs/1/jobs": `{"total_count":0,"jobs":[]}`,
	}
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ModifyResponse = func(resp *http.Response) error {
		// gh finds the jobs by a link in the run.
		body, err := io.ReadAll(resp.Body)
		link := fmt.Sprintf(`{"jobs_url":"https://%s/api/v3/repos/acme/api/actions/runs/1/jobs",`, resp.Request.Host)
		resp.Body = io.NopCloser(strings.NewReader(strings.Replace(string(body), "{", link, 1)))
		resp.Header.Del("Content-Length")
		return err
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		if answer, found := answers[r.URL.Path]; found {
			_, _ = io.WriteString(w, answer)
			return
		}
		proxy.ServeHTTP(w, r)
	})
}
