package bench

import (
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/launch"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

const deliveriesOfAHook = 400

// fillFleet writes a ledger whose hooks all belong to the receiver ci, each with 400 deliveries from the last 67 hours.
// One hook in ten has lost its newest 20 to an outage, and has 4 gaps. One delivery in ten has a known subject.
func fillFleet(r rig, hooks int) (location string) {
	location = r.database()
	openLedger(r, location)
	now := ledger.Now()
	read, err := ledger.Reading{Coverage: ledger.Range{From: now.Add(-72 * time.Hour), To: now}, Accounted: now}.Value()
	want.NoError(r, err)
	numbers := func(count int) string {
		return fmt.Sprintf(`WITH RECURSIVE n (i) AS (SELECT CAST(0 AS BIGINT) UNION ALL SELECT i + 1 FROM n WHERE i + 1 < %d)`, count)
	}
	// Deliveries are in the order of time, so that each hook's lie scattered, as they really do.
	hook, turn := fmt.Sprintf(`(i %% %d)`, hooks), fmt.Sprintf(`(i / %d)`, hooks)
	at := fmt.Sprintf(`(%d + i * %d)`, int64(now.Add(-67*time.Hour)), 10*time.Minute.Milliseconds()/int64(hooks))
	isGap := `(` + hook + ` % 10 = 0 AND ` + turn + ` % 100 = 1)`
	failed := `(` + isGap + ` OR ` + hook + ` % 10 = 0 AND ` + turn + ` >= 380)`
	subject := `'acme/r' || ` + hook + ` || '@refs/heads/main'`
	testdb.Exec(r, location, fmt.Sprintf(`
		INSERT INTO hookmend_hooks (id, api, kind, github_id, name, url, content_type, found_by, reading, read_at, passed_at) %s
		SELECT i + 1, 'http://127.0.0.1', 'repository', i + 1, 'acme/r' || i, 'http://127.0.0.1/ci', 'json', '', '%s', %d, %[3]d FROM n`,
		numbers(hooks), read, int64(now)), fmt.Sprintf(`
		INSERT INTO hookmend_receivers (name, config_file, ended_at, succeeded_at) VALUES ('ci', 'hookmend.yaml', %d, %[1]d)`, int64(now)), fmt.Sprintf(`
		UPDATE hookmend_hooks SET receiver = 'ci', claimed_at = %d`, int64(now)), `
		INSERT INTO hookmend_deliveries (hook_id, guid, event, action, repository_id, attempt_id, first_id, first_at, first_read,
			last_at, ok_at, redeliveries, cause, missing, settled_at, proof, gap, state) `+numbers(hooks*deliveriesOfAHook)+`
		SELECT 1 + `+hook+`, 'guid-' || (100000000 + i), 'push', '', 1 + `+hook+`, i, i, `+at+`, TRUE, `+at+`,
			CASE WHEN `+failed+` THEN 0 ELSE `+at+` END, 0, CASE WHEN `+failed+` THEN 'timed out' ELSE '' END, FALSE,
			CASE WHEN `+failed+` THEN 0 ELSE `+at+` END, CASE WHEN `+failed+` THEN '' ELSE 'log' END,
			CASE WHEN `+isGap+` THEN 'exhausted' ELSE '' END,
			CASE WHEN `+isGap+` THEN 'gap' WHEN `+failed+` THEN 'pending' ELSE 'delivered' END FROM n`, storeLapses, `
		INSERT INTO hookmend_attempts (delivery_id, id, at, redelivery, code, status)
		SELECT id, attempt_id, first_at, FALSE, 504, cause FROM hookmend_deliveries WHERE cause <> ''`, `
		INSERT INTO hookmend_subjects (`+subjectColumns+`) `+numbers(hooks*deliveriesOfAHook)+`
		SELECT 'guid-' || (100000000 + i), `+subject+`, `+subject+`, '', 'push', '', '', '', 0, 0, '', FALSE, 0 FROM n WHERE `+turn+` % 10 = 0`)
	return location
}

// openConsole is serve's console, with an admin signed in.
type openConsole struct {
	*launch.Process
	client *http.Client
}

func startConsole(r rig, location string) openConsole {
	create, err := r.hookmend.Start("token", "create", fmt.Sprint("admin", time.Now().UnixNano()), "--admin", "--ledger", location)
	want.NoError(r, err)
	want.Equal(r, "exit", create.Wait(), 0)
	process, err := r.hookmend.Serve("127.0.0.1:0", "--ledger", location)
	want.NoError(r, err)
	r.Cleanup(process.Kill)
	jar, err := cookiejar.New(nil)
	want.NoError(r, err)
	c := openConsole{Process: process, client: &http.Client{Jar: jar}}
	response, err := c.client.PostForm(process.AdminURL+"/sign-in", url.Values{"token": {create.Stdout.String()}})
	want.NoError(r, err)
	want.NoError(r, response.Body.Close())
	return c
}

// consolePage is a page, and words that show that it is whole.
type consolePage struct{ path, words string }

var consolePages = []consolePage{
	{path: "/", words: "more hooks are down"},
	{path: "/hooks", words: "1 to 50 of"},
	{path: "/hooks/11", words: "timed out"},
	{path: "/receivers/ci", words: "Outages"},
	{path: "/deliveries", words: "Older"},
	{path: "/deliveries?state=gap", words: "Older"},
	{path: "/deliveries?repo=acme/r7", words: "Older"},
	{path: "/deliveries?receiver=ci", words: "Older"},
	{path: "/deliveries?q=acme/r7@main", words: "guid-100000007"},
	{path: "/deliveries/guid-100000007", words: "Next:"},
	{path: "/gaps", words: "Still at GitHub"},
	{path: "/destinations", words: "Sign out"},
}

func (c openConsole) load(tb testing.TB, page consolePage) (took time.Duration, size int) {
	began := time.Now()
	response, err := c.client.Get(c.AdminURL + page.path)
	if err != nil {
		tb.Error(err)
		return 0, 0
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || !strings.Contains(string(body), page.words) {
		tb.Errorf("%s: %v: %s", page.path, err, text.Clip(string(body), 200))
	}
	return time.Since(began), len(body)
}

func BenchmarkConsole(b *testing.B) {
	each(b, func(r rig) {
		smallLedger, largeLedger := fillFleet(r, 500), fillFleet(r, 5000)
		r.aroundAnalyze([]string{smallLedger, largeLedger}, func(when string) {
			small, large := startConsole(r, smallLedger), startConsole(r, largeLedger)
			defer small.Kill()
			defer large.Kill()
			compareConsoles(r, small, large, when)
			keepTenTabsOpen(r, large)
			figure(r, "resident with ten tabs"+when, "MB", resident(large.Process), atMost(128))

			time.Sleep(31 * time.Second) // after which the console may not show what it read for the last page
			onSmall, _ := small.load(r, consolePages[0])
			onLarge, _ := large.load(r, consolePages[0])
			figure(r, "the first page after a quiet spell"+when, "ms", ms(onLarge), atMost(300))
			ratio(r, "the first page after a quiet spell"+when+", against a tenth", "ms", ms(onLarge), ms(onSmall), atMost(2))
		})
	})
}

// compareConsoles takes turns between the two ledgers, so that both meet the same load.
func compareConsoles(r rig, small, large openConsole, when string) {
	var (
		largest int
		slowest time.Duration
	)
	for _, page := range consolePages {
		var onSmall, onLarge []time.Duration
		for range 15 {
			took, _ := small.load(r, page)
			onSmall = append(onSmall, took)
			took, size := large.load(r, page)
			onLarge = append(onLarge, took)
			largest = max(largest, size)
		}
		slowest = max(slowest, middleOf(onLarge))
		ratio(r, page.path+when+", against a tenth", "ms", ms(middleOf(onLarge)), ms(middleOf(onSmall)), atMost(2))
	}
	figure(r, "the slowest page"+when, "ms", ms(slowest), atMost(300))
	figure(r, "the largest page"+when, "kB", float64(largest)/1000, atMost(300))
}

// keepTenTabsOpen refreshes ten different pages for ten seconds, 25 times as often as a browser would.
func keepTenTabsOpen(r rig, c openConsole) {
	var tabs sync.WaitGroup
	for _, page := range consolePages[1:11] {
		tabs.Go(func() {
			for until := time.Now().Add(10 * time.Second); time.Now().Before(until); time.Sleep(200 * time.Millisecond) {
				c.load(r, page)
			}
		})
	}
	tabs.Wait()
}
