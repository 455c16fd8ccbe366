package deploy

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"sigs.k8s.io/yaml"

	"github.com/hookmend/hookmend/internal/fakegithub"
	"github.com/hookmend/hookmend/internal/launch"
	"github.com/hookmend/hookmend/internal/receiver"
	"github.com/hookmend/hookmend/internal/testdb"
	"github.com/hookmend/hookmend/internal/want"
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
	const heading = `# Set the image and --repo below, then:
#   kubectl create secret generic hookmend --from-file=github-token
#   kubectl apply -f cronjob.yaml
# Rendered from the chart by: go test ./deploy -run TestThePlainManifest -update
`
	rendered := regexp.MustCompile(`(?m)^(# Source: .*)?\n`).ReplaceAllString(render(t, "--set", "hooks.repos={OWNER/NAME}"), "")
	want.File(t, "cronjob.yaml", heading+rendered)
}

func TestEachReleasePushesItsOwnMetrics(t *testing.T) {
	want.Text(t, render(t, "--namespace", "ci", "--set", "hooks.repos={a/b},monitoring.pushgateway=http://gateway:9091/"),
		"--pushgateway=http://gateway:9091/metrics/job/hookmend/namespace/ci\n")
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

// kubelet returns a pod's command as a node would run it, with each mount moved into a folder.
func kubelet(t *testing.T, binary launch.Binary, pod gjson.Result, secret map[string]string) (launch.Binary, []string) {
	root, container := t.TempDir(), pod.Get("containers.0")
	var moves []string
	for _, mount := range container.Get("volumeMounts").Array() {
		folder := filepath.Join(root, mount.Get("name").Str)
		want.NoError(t, os.Mkdir(folder, 0o700))
		moves = append(moves, "="+mount.Get("mountPath").Str+"/", "="+folder+"/")
		for _, item := range pod.Get(`volumes.#(name=="` + mount.Get("name").Str + `").secret.items`).Array() {
			want.NoError(t, os.WriteFile(filepath.Join(folder, item.Get("path").Str), []byte(secret[item.Get("key").Str]+"\n"), 0o400))
		}
	}
	moved := strings.NewReplacer(moves...)
	for _, variable := range container.Get("env").Array() {
		from := variable.Get("valueFrom.secretKeyRef")
		if value, has := secret[from.Get("key").Str]; has {
			binary = binary.With(variable.Get("name").Str + "=" + value)
		} else if !from.Exists() {
			binary = binary.With(moved.Replace(variable.Get("name").Str + "=" + variable.Get("value").Str))
		} else if !from.Get("optional").Bool() {
			t.Fatalf("the Secret lacks %s", from.Get("key"))
		}
	}
	var args []string
	for _, arg := range container.Get("args").Array() {
		args = append(args, moved.Replace(arg.Str))
	}
	return binary, args
}

func TestTheRenderedPodsRun(t *testing.T) {
	binary, err := launch.Build(t.TempDir())
	want.NoError(t, err)
	github, sink := fakegithub.Start(time.Now), fakegithub.StartSink()
	defer github.Close()
	defer sink.Close()
	cronJob := func(t *testing.T, manifests string, secret map[string]string) string {
		pod, args := kubelet(t, binary, object(t, manifests, "CronJob").Get("spec.jobTemplate.spec.template.spec"), secret)
		output, err := pod.Command(args...).CombinedOutput()
		want.Equal(t, "error after "+string(output), err, nil)
		return string(output)
	}
	t.Run("a token and SQLite", func(t *testing.T) {
		github.AddHook("acme/api", sink.URL).Seed(fakegithub.Event{}, 502)
		manifests := render(t, "--set", "hooks.repos={acme/api},github.apiUrl="+github.URL)
		want.Text(t, cronJob(t, manifests, map[string]string{"github-token": fakegithub.Token}), "/ledger/ledger.db", "1 recovered, 0 pending")
	})
	t.Run("an App, PostgreSQL and the receiver", func(t *testing.T) {
		manifests := render(t, "-f", "testdata/everything.yaml", "--set", "github.apiUrl="+github.URL)
		secret := map[string]string{"private-key": string(fakegithub.AppKeyPEM()), "ledger-url": testdb.Postgres(t), "receipts-url": "ledger", "webhook-secret": fakegithub.Secret}
		pod, args := kubelet(t, binary, object(t, manifests, "Deployment").Get("spec.template.spec"), secret)
		serve, err := pod.Serve("127.0.0.1:0", args[1:]...)
		want.NoError(t, err)
		defer serve.Kill()
		github.AddHook("acme/other", sink.URL)
		github.AddHook("", serve.URL+receiver.Path).Seed(fakegithub.Event{}, 502)
		want.Text(t, cronJob(t, manifests, secret), "Ledger postgres://", "receipts   the ledger", "1 recovered, 0 pending")
	})
}

func TestTheWorkflow(t *testing.T) {
	want.Equal(t, "findings", run(t, "actionlint", "github-actions.yaml"), "")
}
