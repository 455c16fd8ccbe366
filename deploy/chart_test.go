package deploy

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"sigs.k8s.io/yaml"

	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

const chart = "helm/hookmend"

func try(t *testing.T, stdin, program string, args ...string) (string, error) {
	t.Helper()
	cmd := exec.Command(testdb.Need(t, program), args...)
	cmd.Stdin = strings.NewReader(stdin)
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	output, err := try(t, "", program, args...)
	if err != nil {
		t.Fatalf("%s %v: %v\n%s", program, args, err, output)
	}
	return output
}

func render(t *testing.T, args ...string) string {
	t.Helper()
	return run(t, "helm", append([]string{"template", "hookmend", chart}, args...)...)
}

func object(t *testing.T, manifests, kind string) gjson.Result {
	for document := range strings.SplitSeq(manifests, "\n---\n") {
		converted, err := yaml.YAMLToJSON([]byte(document))
		if want.NoError(t, err); gjson.GetBytes(converted, "kind").Str == kind {
			return gjson.ParseBytes(converted)
		}
	}
	t.Fatalf("no %s", kind)
	return gjson.Result{}
}

func TestThePlainManifestIsTheChart(t *testing.T) {
	const heading = `# Set both images and --repo below, then:
#   kubectl create secret generic hookmend --from-file=github-token
#   kubectl apply -f cronjob.yaml
# Rendered from the chart by: go test ./deploy -run TestThePlainManifest -update
`
	rendered := regexp.MustCompile(`(?m)^(# Source: .*)?\n`).ReplaceAllString(render(t, "--set", "hooks.repos={OWNER/NAME},ledger.bindJob=false"), "")
	want.File(t, "cronjob.yaml", heading+rendered)
}

func TestEachReleasePushesItsOwnMetrics(t *testing.T) {
	want.Text(t, render(t, "--namespace", "ci", "--set", "hooks.repos={a/b},monitoring.pushgateway=http://gateway:9091/"),
		"--pushgateway=http://gateway:9091/metrics/job/hookmend/namespace/ci\n")
}

func TestTheNotesSayHowToOpenTheConsole(t *testing.T) {
	noCluster := httptest.NewServer(http.NotFoundHandler())
	defer noCluster.Close()
	install := []string{"install", "hookmend", chart, "--dry-run=client", "--kube-apiserver", noCluster.URL, "--set", "hooks.repos={a/b},ledger.type=postgres"}
	want.Text(t, run(t, "helm", install...), "run hookmend console on your own machine")
	want.Text(t, run(t, "helm", append(install, "--set", "receiver.enabled=true")...), "port-forward deploy/hookmend 9090", "receiver.extraArgs",
		"Every page needs a sign-in")
	want.Text(t, run(t, "helm", append(install, "--set", "receiver.enabled=true,console.open=true")...), "- --console-open\n", "without a sign-in")
	want.NoText(t, run(t, "helm", append(install, "--set", "receiver.enabled=true")...), "--console-open")
}

func TestValuesThatAreRefused(t *testing.T) {
	run(t, "helm", "lint", "--strict", chart, "-f", "testdata/everything.yaml")
	for values, message := range map[string]string{
		"hooks.urls={x}":                                 "say whose hooks",
		"hooks.orgRepos={acme}":                          "need hooks.urls",
		"hooks.appHook=true":                             "need github.appId",
		"hooks.repos={a/b},receiver.enabled=true":        "needs ledger.type=postgres",
		"hooks.repos={a/b},ledger.type=mysql":            "schema",
		"hooks.repos={a/b},reconcile.timeoutSecond=1000": "timeoutSecond",
	} {
		output, err := try(t, "", "helm", "template", chart, "--set", values)
		want.Error(t, err)
		want.Text(t, output, message)
	}
}

func TestTheWorkflow(t *testing.T) {
	want.Equal(t, "findings", run(t, "actionlint", "github-actions.yaml"), "")
}
