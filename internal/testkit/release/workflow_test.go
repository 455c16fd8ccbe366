//go:build release

package release

import (
	"os"
	"testing"

	"github.com/tidwall/gjson"
	"sigs.k8s.io/yaml"

	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

const workflowFile = ".github/workflows/release.yaml"

func TestTheWorkflowAndItsScriptPassTheirLinters(t *testing.T) {
	project := folder{path: projectRoot}
	project.run(t, testdb.Need(t, "shellcheck"), buildScript)
	project.run(t, testdb.Need(t, "actionlint"), workflowFile)
}

func TestOnlyPublishingMayWriteAndNoExpressionReachesAShell(t *testing.T) {
	content, err := os.ReadFile(folder{path: projectRoot}.join(workflowFile))
	want.NoError(t, err)
	converted, err := yaml.YAMLToJSON(content)
	want.NoError(t, err)
	workflow := gjson.ParseBytes(converted)

	want.Equal(t, "the default permissions", workflow.Get("permissions").Raw, `{}`)
	want.Equal(t, "the build's permissions", workflow.Get("jobs.build.permissions").Raw, `{"contents":"read"}`)
	want.Equal(t, "the publisher's permissions", workflow.Get("jobs.publish.permissions").Raw, `{"contents":"write","packages":"write"}`)
	scripts := workflow.Get("jobs.@values.#.steps.#.run").Raw
	want.Text(t, scripts, buildScript, "$(cat image.txt)")
	want.NoText(t, scripts, "${{")
}
