package deploy

import (
	"maps"
	"slices"
	"testing"

	"github.com/hookmend/hookmend/internal/testkit/want"
)

const (
	withConfig = "--values=testdata/config.yaml"
	withRun    = "--values=testdata/run.yaml"

	cronJobPod    = "spec.jobTemplate.spec.template.spec"
	deploymentPod = "spec.template.spec"
)

func configFile(t *testing.T, manifests string) string {
	return object(t, manifests, "ConfigMap").Get(`data.hookmend\.yaml`).Str
}

func TestAFileGivenAsAStringIsKeptByteForByte(t *testing.T) {
	const file = "\ufeff# {{ not a template }}\r\n---\r\nreceivers:\r\n  ci: {repo: a/b, token: \"${TOKEN}\"}\r\n"
	manifests := render(t, "--set-file", "config="+write(t, t.TempDir(), "hookmend.yaml", file))
	want.Equal(t, "the file", configFile(t, manifests), file)
}

func TestAFileGivenAsAMapKeepsLargeIDs(t *testing.T) {
	values := write(t, t.TempDir(), "values.yaml", "config: {receivers: {ci: {repo: a/b, installation-id: 123456789012}}}")
	want.Text(t, configFile(t, render(t, "-f", values)), "installation-id: 123456789012\n")
}

func TestWhichObjectsAFileGives(t *testing.T) {
	for values, kinds := range map[string][]string{
		"config.receivers.ci.repo=a/b":                                            {"ConfigMap", "CronJob", "Job", "PersistentVolumeClaim"},
		"config.receivers.ci.repo=a/b,run.enabled=true":                           {"ConfigMap", "Deployment", "PersistentVolumeClaim", "Service"},
		"config.receivers.ci.repo=a/b,receiver.enabled=true,ledger.type=postgres": {"ConfigMap", "CronJob", "Deployment", "Service"},
		"config.serve.keep=7d,receiver.enabled=true,ledger.type=postgres":         {"ConfigMap", "Deployment", "Service"},
	} {
		objects := objectsByKind(t, render(t, "--set", values))
		want.Equal(t, "the kinds with "+values, slices.Sorted(maps.Keys(objects)), kinds)
	}
}

func TestThePodsRollWhenTheFileChanges(t *testing.T) {
	podTemplate := func(values string) string {
		return object(t, render(t, withConfig, withRun, "--set", values), "Deployment").Get("spec.template").Raw
	}
	before := podTemplate("config.defaults.every=5m")
	want.Equal(t, "the pod with the same file", podTemplate("config.defaults.every=5m"), before)
	if podTemplate("config.defaults.every=1m") == before {
		t.Error("the pod is the same with another file")
	}
}

func TestRunHasAnInboxOnlyIfTheFileDoes(t *testing.T) {
	with := render(t, withConfig, withRun)
	want.Equal(t, "the ports", object(t, with, "Service").Get("spec.ports.#.name").Raw, `["http","admin"]`)
	want.Equal(t, "the route", object(t, with, "Ingress").Get("spec.rules.0.http.paths.0.path").Str, "/team/hooks")
	want.Equal(t, "the strategy on SQLite", object(t, with, "Deployment").Get("spec.strategy").Raw, `{"type":"Recreate"}`)

	without := render(t, withConfig, "--set", "run.enabled=true,receiver.readinessPort=http")
	want.Equal(t, "the ports", object(t, without, "Service").Get("spec.ports.#.name").Raw, `["admin"]`)
	probe := object(t, without, "Deployment").Get(deploymentPod + ".containers.0.readinessProbe")
	want.Equal(t, "the probe's port", probe.Get("httpGet.port").Str, "admin")
}

func TestExtrasReachBothKindsOfPod(t *testing.T) {
	manifests := render(t, withConfig, "--set", "receiver.enabled=true,ledger.type=postgres,service.annotations.team=ci,extraEnvFrom[0].secretRef.name=more")
	for kind, path := range map[string]string{"CronJob": cronJobPod, "Deployment": deploymentPod} {
		pod := object(t, manifests, kind).Get(path)
		want.Equal(t, kind+"'s account", pod.Get("serviceAccountName").Str, object(t, manifests, "ServiceAccount").Get("metadata.name").Str)
		want.Equal(t, kind+"'s volume", pod.Get(`volumes.#(name=="ca").configMap.name`).Str, "private-ca")
		want.Equal(t, kind+"'s mount", pod.Get(`containers.0.volumeMounts.#(name=="ca").subPath`).Str, "ca.pem")
		want.Equal(t, kind+"'s Secrets", pod.Get("containers.0.envFrom.#.secretRef.name").Raw, `["hookmend","more"]`)
	}
	want.Equal(t, "the annotation", object(t, manifests, "Service").Get("metadata.annotations.team").Str, "ci")
}

func TestValuesThatAreRefusedWithAFile(t *testing.T) {
	run(t, "helm", "lint", "--strict", chart, withConfig, withRun)
	for values, message := range map[string]string{
		"hooks.repos={a/b}":                                "hooks.repos is not used with config",
		"github.appId=1":                                   "github.appId is not used with config",
		"reconcile.externalReceipts=true":                  "give the receiver a receipts key",
		"config.ledger=ledger.db":                          "config names a ledger",
		"config=hookmend.yaml":                             "config is not a YAML map",
		"config=defaults: {}":                              "config has no receivers",
		"config=,hooks.repos={a/b},run.enabled=true":       "run.enabled needs config",
		"run.enabled=true,run.replicas=2":                  "needs ledger.type=postgres",
		"run.enabled=true,reconcile.extraArgs={--dry-run}": "reconcile.extraArgs is not used with run.enabled",
		"run.enabled=true,receiver.ingress.enabled=true":   "needs an inbox",
	} {
		output, err := try(t, "", "helm", "template", chart, withConfig, "--set", values)
		want.Error(t, err)
		want.Text(t, output, message)
	}
}
