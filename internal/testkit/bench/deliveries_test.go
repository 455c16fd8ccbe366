package bench

import (
	"bufio"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// subjectColumns are those of hookmend_subjects that have no default.
const subjectColumns = `guid, subject, subject_key, repository, event, action, before_sha, after_sha, changed_at, attempt, state, pull_request, indexed_at`

// storeLapses completes the states of seeded deliveries, as the default window of 72 hours has them.
const storeLapses = `
	UPDATE hookmend_deliveries SET redeliverable_until = first_at + 259200000,
		gap_from = CASE state WHEN 'pending' THEN first_at + 259200001 ELSE 0 END
	WHERE settled_at = 0`

// fillDeliveries writes n deliveries of an organization's hook, spread over ten days and 20 repositories.
// One in 100 has failed for good. One in 10 has a known subject: half are pushes to one branch, and each 50 of the rest share a pull request.
func fillDeliveries(r rig, n int) (location string) {
	location = r.database()
	openLedger(r, location)
	const tenDays = 10 * 24 * time.Hour
	start := time.Now().Add(-tenDays).UnixMilli()
	numbers := fmt.Sprintf(`WITH RECURSIVE n (i) AS (SELECT CAST(1 AS BIGINT) UNION ALL SELECT i + 1 FROM n WHERE i < %d)`, n)
	at := fmt.Sprintf(`(%d + i * %d)`, start, tenDays.Milliseconds()/int64(n))
	const (
		guid    = `'guid-' || (100000000 + i)`
		event   = `CASE WHEN i % 20 = 10 THEN 'pull_request' ELSE 'push' END`
		failed  = `i % 100 = 1`
		subject = `CASE WHEN i % 20 = 0 THEN 'acme/r1@refs/heads/main' ELSE 'acme/r11#' || (1 + i / 1000) END`
	)
	testdb.Exec(r, location, `
		INSERT INTO hookmend_hooks (id, api, kind, github_id, name, url, content_type, found_by)
		VALUES (1, 'http://127.0.0.1', 'organization', 1, 'acme', 'http://127.0.0.1', 'json', 'acme')`, `
		INSERT INTO hookmend_repositories (api, id, name)
		WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 20) SELECT 'http://127.0.0.1', i, 'acme/r' || i FROM n`, `
		INSERT INTO hookmend_deliveries (hook_id, guid, event, action, repository_id, attempt_id, first_id, first_at, first_read,
			last_at, ok_at, redeliveries, cause, missing, settled_at, proof, gap, state) `+numbers+`
		SELECT 1, `+guid+`, `+event+`, '', 1 + i % 20, i, i, `+at+`, TRUE, `+at+`,
			CASE WHEN `+failed+` THEN 0 ELSE `+at+` END, 0, CASE WHEN `+failed+` THEN '502' ELSE '' END, FALSE,
			CASE WHEN `+failed+` THEN 0 ELSE `+at+` END, CASE WHEN `+failed+` THEN '' ELSE 'log' END,
			CASE WHEN `+failed+` THEN 'exhausted' ELSE '' END, CASE WHEN `+failed+` THEN 'gap' ELSE 'delivered' END FROM n`, storeLapses, `
		INSERT INTO hookmend_subjects (`+subjectColumns+`) `+numbers+`
		SELECT `+guid+`, `+subject+`, `+subject+`, '', `+event+`, '', '', '', 0, 0, '', FALSE, 0 FROM n WHERE i % 10 = 0`)
	return location
}

func BenchmarkDeliveries(b *testing.B) {
	each(b, func(r rig) {
		small, large := fillDeliveries(r, 10_000), fillDeliveries(r, 1_000_000)
		r.aroundAnalyze([]string{small, large}, func(when string) { comparePages(r, small, large, when) })
		took, megabytes, lines := exportDeliveries(r, large)
		want.Equal(r, "lines", lines, 1_000_000)
		figure(r, fmt.Sprintf("resident, exporting 1,000,000 in %s", took.Round(time.Second)), "MB", megabytes, atMost(64))
	})
}

// comparePages takes turns between the two ledgers, so that both meet the same load.
func comparePages(r rig, small, large, when string) {
	for _, flags := range []string{"", "--repo acme/r7", "--state gap", "--subject acme/r11#3", "--subject acme/r1@main", "--since 2d"} {
		page := func(location string) time.Duration {
			began := time.Now()
			p, err := r.hookmend.Start(append([]string{"deliveries", "--ledger", location}, strings.Fields(flags)...)...)
			want.NoError(r, err)
			want.Equal(r, "exit", p.Wait(), 0)
			took := time.Since(began)
			want.Equal(r, "rows of "+flags, strings.Count(p.Stdout.String(), "guid-"), 50)
			return took
		}
		var onSmall, onLarge []time.Duration
		for range 9 {
			onSmall = append(onSmall, page(small))
			onLarge = append(onLarge, page(large))
		}
		ratio(r, "a page of deliveries "+flags+when+", 1,000,000 against 10,000", "ms", ms(middleOf(onLarge)), ms(middleOf(onSmall)), atMost(2))
	}
}

// exportDeliveries counts the lines as they come, since the export is hundreds of megabytes.
func exportDeliveries(r rig, location string) (took time.Duration, megabytes float64, lines int) {
	began := time.Now()
	export := exec.Command(r.hookmend.Path, "deliveries", "--json", "--ledger", location)
	export.Env = r.hookmend.Env
	output, err := export.StdoutPipe()
	want.NoError(r, err)
	want.NoError(r, export.Start())
	for scanner := bufio.NewScanner(output); scanner.Scan(); {
		lines++
		if lines%1000 == 0 {
			megabytes = max(megabytes, residentOf(export.Process.Pid))
		}
	}
	want.NoError(r, export.Wait())
	return time.Since(began), megabytes, lines
}
