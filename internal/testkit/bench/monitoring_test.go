//go:build unix

package bench

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"syscall"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/alert"
	"github.com/hookmend/hookmend/internal/metrics"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// outage makes a ledger in which the hooks of one receiver share some failed deliveries, of ten kinds of event.
// They failed evenly over the ten hours that ended an hour ago.
func outage(r rig, hooks, pending int) (*ledger.Ledger, string) {
	location := r.database()
	l := openLedger(r, location)
	testdb.Exec(r, location, fmt.Sprintf(`
		INSERT INTO hookmend_hooks (api, kind, github_id, name, url, content_type, found_by)
		WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d)
		SELECT 'http://127.0.0.1', 'repo', i, 'acme/r' || i, 'http://127.0.0.1/ci', 'json', '' FROM n`, hooks))
	began := ledger.Now().Add(-11 * time.Hour)
	step := 10 * time.Hour.Milliseconds() / int64(pending)
	testdb.Exec(r, location, fmt.Sprintf(`
		INSERT INTO hookmend_deliveries (hook_id, guid, event, action, repository_id, attempt_id, first_id, first_at, first_read,
			last_at, ok_at, redeliveries, cause, missing, settled_at, proof, state)
		WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < %[1]d)
		SELECT 1 + i %% %[2]d, '00000000-0000-0000-0000-' || i, 'pull_request', 'action' || (i / %[2]d %% 10), 1, i + 1, i + 1, %[3]d + i * %[4]d, TRUE,
			%[3]d + i * %[4]d, 0, 0, 'Invalid HTTP Response: 502', FALSE, 0, '', 'pending' FROM n`, pending, hooks, int64(began), step))
	testdb.Exec(r, location, storeLapses)
	testdb.Exec(r, location, `
		INSERT INTO hookmend_attempts (delivery_id, id, at, redelivery, code, status)
		SELECT id, attempt_id, first_at, FALSE, 502, cause FROM hookmend_deliveries`)
	return l, location
}

// surveyAll judges each unsettled delivery, one hook after another, as passes do.
func surveyAll(r rig, l *ledger.Ledger, now ledger.Time) (passes []reconciler.HookReport) {
	hooks, err := l.Hooks(r.Context())
	want.NoError(r, err)
	for _, hook := range hooks {
		standing, err := l.Survey(r.Context(), hook, now, nil)
		want.NoError(r, err)
		passes = append(passes, reconciler.HookReport{Hook: hook, Standing: standing})
	}
	return passes
}

// alertRounds times the three rounds of an outage: every hook goes down, starts to expire, and stays so.
// It also times a survey of each hook before each round.
func alertRounds(r rig, l *ledger.Ledger, location string, hooks int) (whole, surveying time.Duration) {
	testdb.Exec(r, location, `DELETE FROM hookmend_alerts`, `DELETE FROM hookmend_outbox`)
	for _, after := range []time.Duration{0, 50 * time.Hour, 51 * time.Hour} {
		now := ledger.Now().Add(after)
		var run reconciler.Report
		surveying += timed(func() { run.Hooks = surveyAll(r, l, now) })
		whole += timed(func() {
			want.NoError(r, alert.Raise(r.Context(), l, alert.Channels{WebhookURL: "http://127.0.0.1/unused"}, reconciler.Defaults(), run, now))
		})
	}
	want.Equal(r, "alerts", testdb.Count(r, location, "SELECT count(*) FROM hookmend_alerts WHERE kind IN ('down', 'expiring')"), 2*hooks)
	return whole, surveying
}

func BenchmarkAlertRound(b *testing.B) {
	each(b, func(r rig) {
		small, smallLocation := outage(r, 100, 100)
		large, largeLocation := outage(r, 800, 800)
		r.aroundAnalyze([]string{smallLocation, largeLocation}, func(when string) {
			few := median(3, func() time.Duration {
				whole, _ := alertRounds(r, small, smallLocation, 100)
				return whole
			})
			many, surveying := alertRounds(r, large, largeLocation, 800)
			ratio(r, "three alert rounds"+when+", 800 hooks down against 100", "ms", ms(many), ms(few), atMost(10))
			ratio(r, "those rounds"+when+" against a survey of each hook", "ms", ms(many), ms(surveying), atMost(0.5))
		})
	})
}

// cpuTime is the processor time that this process spends on some work. A PostgreSQL server's is not in it.
func cpuTime(r rig, work func()) time.Duration {
	spent := func() time.Duration {
		var usage syscall.Rusage
		want.NoError(r, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	before := spent()
	work()
	return spent() - before
}

func BenchmarkScrape(b *testing.B) {
	const unsettled = 300_000
	each(b, func(r rig) {
		l, location := outage(r, 1, unsettled)
		r.aroundAnalyze([]string{location}, func(when string) { scrape(r, l, "one hook"+when) })

		// Half of the deliveries have lapsed, and no pass has stored that.
		testdb.Exec(r, location, fmt.Sprintf(`UPDATE hookmend_hooks SET policy = '{"filter":{"max_ages":[{"age":%d}]}}'`, 6*time.Hour),
			fmt.Sprintf(`UPDATE hookmend_deliveries SET gap_from = 0, skipped_from = first_at + %d + 1`, 6*time.Hour.Milliseconds()))
		scrape(r, l, "one hook with --max-age")

		l, location = outage(r, 200, unsettled)
		r.aroundAnalyze([]string{location}, func(when string) { scrape(r, l, "200 hooks"+when) })
	})
}

// scrape measures /metrics against a survey that judges each delivery, and checks that the two count the same.
func scrape(r rig, l *ledger.Ledger, what string) {
	now := ledger.Now()
	pending := 0
	oneByOne := cpuTime(r, func() {
		for _, pass := range surveyAll(r, l, now) {
			pending += pass.Pending.Count
		}
	})
	fleet, err := view.ReadFleet(r.Context(), l, view.Scope{}, now)
	want.NoError(r, err)
	want.Equal(r, "pending", fleet.Receivers[0].Pending, pending)

	handler := metrics.NewProcess().Handler(l, slog.New(slog.DiscardHandler))
	once := func() {
		answer := httptest.NewRecorder()
		handler.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		want.Text(r, answer.Body.String(), "hookmend_ledger_up 1\n")
	}
	cpu := median(5, func() time.Duration { return cpuTime(r, once) })
	elapsed := median(5, func() time.Duration { return timed(once) })
	ratio(r, "/metrics with 300,000 unsettled in "+what+", against judging each", "ms of CPU", ms(cpu), ms(oneByOne), atMost(0.1))
	figure(r, fmt.Sprintf("that scrape, which takes %.0f ms", ms(elapsed)), "ms of CPU", ms(cpu), atMost(200))
}
