package deploy

import (
	"os"
	"testing"

	"github.com/tidwall/gjson"
	"sigs.k8s.io/yaml"

	"github.com/hookmend/hookmend/internal/testkit/want"
)

func TestThePodsAndTheIngressFollowTheWebhookPath(t *testing.T) {
	for _, c := range []struct{ values, flag, routes string }{
		{values: "receiver.replicas=2", routes: `[["/webhooks/github","Prefix"],["/api","Prefix"]]`},
		{values: "receiver.webhookPath=null,receiver.readinessPort=null", routes: `[["/webhooks/github","Prefix"],["/api","Prefix"]]`},
		{values: "receiver.webhookPath=/team/hooks/", flag: "--webhook-path=/team/hooks", routes: `[["/team/hooks","Prefix"],["/api","Prefix"]]`},
		{values: "receiver.webhookPath=/,receiver.ingress.exposeApi=false", flag: "--webhook-path=/", routes: `[["/","Exact"]]`},
	} {
		manifests := render(t, "-f", "testdata/everything.yaml", "--set", c.values)
		container := object(t, manifests, "Deployment").Get("spec.template.spec.containers.0")
		want.Equal(t, "the flag with "+c.values, container.Get(`args.#(%"--webhook-path*")`).Str, c.flag)
		want.Equal(t, "the probe's port", container.Get("readinessProbe.httpGet.port").Str, "admin")
		want.Equal(t, "the routes with "+c.values, object(t, manifests, "Ingress").Get("spec.rules.0.http.paths.#.[path,pathType]").Raw, c.routes)
	}
	for _, path := range []string{"hooks", "/a b", "/a/../b", "//a"} {
		output, err := try(t, "", "helm", "template", chart, "-f", "testdata/everything.yaml", "--set", "receiver.webhookPath="+path)
		want.Error(t, err)
		want.Text(t, output, "webhookPath")
	}
}

func TestTheReadinessProbeCanUseTheServingPort(t *testing.T) {
	deployment := object(t, render(t, "-f", "testdata/everything.yaml", "--set", "receiver.readinessPort=http"), "Deployment")
	want.Equal(t, "the probe", deployment.Get("spec.template.spec.containers.0.readinessProbe.httpGet").Raw, `{"path":"/readyz","port":"http"}`)
}

func TestTheWorkflowPassesTheHeartbeatToReconcile(t *testing.T) {
	workflow, err := os.ReadFile("github-actions.yaml")
	want.NoError(t, err)
	converted, err := yaml.YAMLToJSON(workflow)
	want.NoError(t, err)
	step := gjson.GetBytes(converted, `jobs.reconcile.steps.#(run%"./hookmend reconcile*")`)
	want.Equal(t, "the variable", step.Get("env.HOOKMEND_HEARTBEAT_URL").Str, "${{ secrets.HOOKMEND_HEARTBEAT_URL }}")
}
