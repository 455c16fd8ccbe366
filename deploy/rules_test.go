package deploy

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/launch"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

func read(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	want.NoError(t, err)
	return string(content)
}

const rules = chart + "/files/rules.yaml"

func TestTheRules(t *testing.T) {
	want.Text(t, run(t, "promtool", "test", "rules", "testdata/rules_test.yaml"), "SUCCESS")
}

func TestEachRuleHasARunbookEntry(t *testing.T) {
	headings := strings.NewReplacer("### ", "#", " ", "-", ",", "").Replace(strings.ToLower(read(t, "../docs/alerts.md")))
	links := regexp.MustCompile(`runbook_url: docs/alerts.md(#.*\n)`).FindAllStringSubmatch(read(t, rules), -1)
	want.Equal(t, "links", len(links), strings.Count(read(t, rules), "- alert:"))
	for _, link := range links {
		want.Text(t, headings, link[1])
	}
}

func fetch(url string) string {
	resp, err := http.Get(url)
	if err != nil {
		return ""
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	return string(body)
}

func TestAnOutageFiresARuleInARealPrometheus(t *testing.T) {
	folder, gateway, prometheus := t.TempDir(), fmt.Sprint("127.0.0.1:", testdb.FreePort()), fmt.Sprint("127.0.0.1:", testdb.FreePort())
	write(t, folder, "rules.yaml", read(t, rules))
	write(t, folder, "config.yaml", fmt.Sprintf(`
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [rules.yaml]
scrape_configs: [{job_name: gateway, honor_labels: true, static_configs: [{targets: [%q]}]}]`, gateway))
	background(t, folder, "prometheus-pushgateway", "--web.listen-address=%s --persistence.file=", gateway)
	background(t, folder, "prometheus", "--web.listen-address=%s --config.file=config.yaml --storage.tsdb.path=data", prometheus)
	binary, err := launch.Build(folder)
	want.NoError(t, err)
	github, sink := fakegithub.Start(time.Now), fakegithub.StartSink()
	defer github.Close()
	defer sink.Close()
	pass := func(firing string, more ...string) {
		output, err := binary.With("GITHUB_TOKEN=" + fakegithub.Token).Command(append([]string{
			"reconcile", "--repo", "acme/api", "--api-url", github.URL, "--ledger", folder + "/ledger.db", "--pushgateway", gateway, "--metrics-file", folder + "/metrics",
		}, more...)...).CombinedOutput()
		want.Equal(t, "error after "+string(output), err, nil)
		want.Eventually(t, firing, func() bool {
			return gjson.Get(fetch("http://"+prometheus+"/api/v1/rules"), `data.groups.0.rules.#(state!="inactive")#.[name,state]`).Raw == firing
		})
	}
	want.Eventually(t, "the Pushgateway", func() bool { return fetch("http://"+gateway+"/metrics") != "" })
	sink.Always(fakegithub.Down)
	github.AddHook("acme/api", sink.URL).Seed(fakegithub.Event{At: time.Now().Add(-60 * time.Hour)}, 502)
	pass(`[["HookmendHookDown","firing"],["HookmendDeliveriesExpiring","firing"]]`)
	sink.Always(fakegithub.Take)
	pass(`[]`, "--retry-now")

	// Some rules are about named receivers, which only a file has.
	write(t, folder, "hookmend.yaml", "receivers: {ci: {repo: acme/api}}")
	output, err := binary.With("GITHUB_TOKEN="+fakegithub.Token).Command("reconcile", "--config", folder+"/hookmend.yaml",
		"--api-url", github.URL, "--ledger", folder+"/ledger.db", "--metrics-file", folder+"/metrics").CombinedOutput()
	want.Equal(t, "error after "+string(output), err, nil)

	metrics := read(t, folder+"/metrics")
	want.Text(t, metrics, regexp.MustCompile(`hookmend_\w+`).FindAllString(read(t, rules), -1)...)
	findings, err := try(t, metrics, "promtool", "check", "metrics")
	want.Equal(t, "error after "+findings, err, nil)
}
