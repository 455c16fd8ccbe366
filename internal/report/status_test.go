package report_test

import (
	"flag"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

var keepPage = flag.String("keep-page", "", "also write the page that the browser is shown to this `file`")

func status(w *testworld.World) (text, html string) {
	s, err := view.ReadStatus(w.T.Context(), w.Ledger, view.Scope{}, ledger.Now())
	w.Must(err)
	var plain, page strings.Builder
	w.Must(report.Write(&plain, report.Status(s), false, &report.Page{}))
	w.Must(report.WriteStatusPage(&page, s))
	for line := range strings.SplitSeq(plain.String(), "\n") {
		want.Between(w.T, "columns of "+line, utf8.RuneCountInString(line), 0, 80)
	}
	return plain.String(), page.String()
}

func TestStatusOfAnIncident(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		w.Incident(time.Hour)
		text, _ := status(w)
		want.File(w.T, "testdata/incident.txt", text)
	})
}

func TestStatusOfAFleet(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		prefix, err := url.Parse(w.Sink.URL)
		w.Must(err)
		w.Options.Scope = reconciler.Scope{OrganizationRepos: []string{"acme"}, HookURLs: []*url.URL{prefix}}
		for i := range 799 {
			w.GitHub.AddHook(fmt.Sprint("acme/a-repository-with-a-long-name-", i), w.Sink.URL)
		}
		w.Seed(w.GitHub.AddHook("acme/zebra", w.Sink.URL), 1, 502, time.Hour)
		w.Seed(w.Hook, 12_345, 200, time.Hour)
		w.Token = "fake-token-that-may-read"
		w.Pass()
		text, html := status(w)
		want.Text(w.T, strings.Split(text, "\n")[1], "acme/zebra", "down")
		want.Text(w.T, text, " 12k ", "~-with-a-long-name-798 ", "801 hooks: 1 down, 800 ok.")
		want.Between(w.T, "bytes of the page", len(html), 1, 400_000)
	})
}

func TestThePageInABrowser(t *testing.T) {
	chromium, folder := testdb.Need(t, "chromium"), t.TempDir()
	testworld.Run(t, func(w *testworld.World) {
		w.Incident(time.Hour)
		_, html := status(w)
		if *keepPage != "" {
			w.Must(os.WriteFile(*keepPage, []byte(html), 0o600))
		}
		want.NoText(w.T, html, "PAYLOAD", "a-bot", "\x1b", " src=", `href="http`, "url(")
		w.Must(os.WriteFile(filepath.Join(folder, "status.html"), []byte(html), 0o600))
	})
	probe, err := os.ReadFile("testdata/probe.html")
	want.NoError(t, err)
	want.NoError(t, os.WriteFile(filepath.Join(folder, "probe.html"), probe, 0o600))
	for scheme, background := range []string{"rgb(15, 19, 23)", "rgb(246, 247, 249)"} {
		args := strings.Fields(`--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update
			--disable-sync --allow-file-access-from-files --dump-dom`)
		if os.Geteuid() == 0 {
			args = append(args, "--no-sandbox")
		}
		dom, err := exec.Command(chromium, append(args, "--user-data-dir="+filepath.Join(folder, fmt.Sprint(scheme)),
			fmt.Sprint("--blink-settings=preferredColorScheme=", scheme), "file://"+filepath.Join(folder, "probe.html"))...).Output()
		want.NoError(t, err)
		seen := regexp.MustCompile(`(?s)<pre>.*</pre>`).FindString(string(dom))
		for _, width := range []string{"360", "1100"} {
			want.Text(t, seen, width+": overflow 0, scripts 0, timelines 4, marks drawn delivered pending recoverable recovered unread, "+background)
		}
		want.NoText(t, seen, "Cure")
		want.Text(t, seen, "A person is needed for 5 problems, starting with this: acme/web hook 105 is down", "4 hooks: 1 down, 1 with gaps, 1 disabled, 1 ok.", "Mar 12 20:00\tMar 13 13:00\t17h\tMar 13 14:00\tfailed to connect to host\t18\t18",
			"issues.&lt;script&gt;", "hookmend replay ", "hookmend dismiss blind-", "hookmend outbox retry --dead")
	}
}

func hookStatus(w *testworld.World) view.HookStatus {
	s, err := view.ReadStatus(w.T.Context(), w.Ledger, view.Scope{}, ledger.Now())
	w.Must(err)
	return s.Hooks[0]
}

func TestARunByHandHidesNoDeadScheduler(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		w.Pass()
		w.Must(w.Ledger.Dismiss(w.T.Context(), ledger.Dismissal{Before: ledger.Now().Add(time.Second)}, ledger.Now()))
		w.Wait(71 * time.Hour)
		w.Seed(w.Hook, 300, 200, 10*time.Hour) // more than one page, so that the run does not see the log to its end
		w.Pass(func(o *reconciler.Options) { o.Since = time.Now().Add(-time.Hour) })
		want.Equal(w.T, "health", hookStatus(w).Health, view.HealthStale)
		w.Wait(2 * time.Hour)
		want.Equal(w.T, "health, past the window", hookStatus(w).Health, view.HealthGap)
	})
}

func TestWhatWasRecoveredNeverCountsAsDelivered(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		w.Seed(w.Hook, 10, 502, 40*time.Hour)
		w.Pass()
		want.Equal(w.T, "at first", hookStatus(w).Amounts, view.Amounts{Recovered: 10})
		w.Passes(47*time.Hour, time.Hour, nil)
		want.Equal(w.T, "as they leave the window", hookStatus(w).Amounts, view.Amounts{Recovered: 6})
	})
}

func TestTheNewestOutageIsAlwaysShown(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		for range 12 {
			w.Emit(4, fakegithub.Down)
			w.Emit(1, fakegithub.Take)
		}
		began := ledger.Now()
		w.Emit(3, fakegithub.Down)
		w.Pass()
		want.Equal(w.T, "outage", hookStatus(w).Outages[0], ledger.Outage{Start: began, Last: began + 2000, Cause: "failed to connect to host", Failed: 3})
	})
}
