package deploy

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"sigs.k8s.io/yaml"

	"github.com/hookmend/hookmend/internal/testkit/compat"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// objectsByKind returns each object as JSON with sorted keys, so that comments and layout make no difference.
// It leaves out the container that migrates, which is an addition.
func objectsByKind(t *testing.T, manifests string) map[string]string {
	objects := map[string]string{}
	for document := range strings.SplitSeq(manifests, "\n---\n") {
		converted, err := yaml.YAMLToJSON([]byte(document))
		want.NoError(t, err)
		object := string(converted)
		for _, pod := range []string{cronJobPod, deploymentPod} {
			object = strings.Replace(object, `"initContainers":`+gjson.Get(object, pod+".initContainers").Raw+",", "", 1)
		}
		objects[gjson.Get(object, "kind").Str] += object
	}
	return objects
}

func TestReleasedValuesRenderTheSameObjects(t *testing.T) {
	for _, release := range []compat.Release{compat.First, compat.Previous} {
		wantTheSameObjects(t, filepath.Join(release.Extract(t), "deploy"))
	}
}

func wantTheSameObjects(t *testing.T, released string) {
	// The rules have tests of their own, and may grow.
	write(t, released, rules, read(t, rules))
	// An upgrade with --reuse-values renders today's templates with the released defaults.
	reused := t.TempDir()
	run(t, "cp", "-R", chart+"/.", reused)
	write(t, reused, "values.yaml", read(t, filepath.Join(released, chart, "values.yaml")))

	for _, values := range []string{
		"--values=" + filepath.Join(released, "testdata/everything.yaml"),
		"--set=hooks.repos={acme/api}",
		"--set=hooks.orgHooks={acme},ledger.existingClaim=mine,monitoring.pushgateway=http://gateway:9091",
	} {
		before := objectsByKind(t, run(t, "helm", "template", "hookmend", filepath.Join(released, chart), values))
		for _, current := range []string{chart, reused} {
			after := objectsByKind(t, run(t, "helm", "template", "hookmend", current, values))
			if before["PersistentVolumeClaim"] != "" && before["Job"] == "" {
				delete(after, "Job") // the Job that binds the claim is an addition
			}
			want.Equal(t, "the objects with "+values, after, before)
		}
	}
}
