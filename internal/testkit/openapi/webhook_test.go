package openapi_test

import (
	"cmp"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/hookmend/hookmend/internal/testkit/openapi"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// examples returns the real payloads of one event in @octokit/webhooks-examples.
func examples(t *testing.T, event, action string) []string {
	t.Helper()
	tools := cmp.Or(os.Getenv("HOOKMEND_TOOLS"), "/opt/hookmend-tools")
	file, err := os.ReadFile(filepath.Join(tools, "npm/node_modules/@octokit/webhooks-examples/api.github.com/index.json"))
	if err != nil {
		testdb.Skip(t, "the npm package @octokit/webhooks-examples, which .ci/run installs")
	}
	var payloads []string
	for _, example := range gjson.GetBytes(file, `#(name=="`+event+`").examples`).Array() {
		if example.Get("action").Str == action {
			payloads = append(payloads, example.Raw)
		}
	}
	if len(payloads) == 0 {
		t.Fatalf("there is no example of %s %s", event, action)
	}
	return payloads
}

// newerFields are required by the description, and absent from examples that were recorded before GitHub added them.
var newerFields = []string{
	"active_lock_reason", "actor", "archived_at", "archived_by", "auto_merge", "description", "has_discussions",
	"path", "performed_via_github_app", "reactions", "topics", "triggering_actor", "visibility",
}

func TestRealPayloadsLackOnlyNewerFields(t *testing.T) {
	description := openapi.Load(t)
	for _, name := range []string{
		"push", "workflow_run.completed", "workflow_job.queued", "workflow_job.completed", "issue_comment.created",
		"pull_request.opened", "pull_request.closed", "pull_request.reopened", "issues.opened", "issues.reopened",
	} {
		event, action, _ := strings.Cut(name, ".")
		for _, payload := range examples(t, event, action) {
			err := description.CheckWebhook(event, action, []byte(payload))
			if err == nil {
				continue
			}
			for _, line := range strings.Split(err.Error(), "\n")[1:] {
				field, reason, _ := strings.Cut(line, ": ")
				if !strings.HasSuffix(reason, "is missing") || !slices.Contains(newerFields, path.Base(field)) {
					t.Errorf("%s: %s", name, line)
				}
			}
		}
	}
}

func TestBadPayloadsAreRefused(t *testing.T) {
	description := openapi.Load(t)
	good := examples(t, "workflow_job", "completed")[0]
	want.NoError(t, description.CheckWebhook("workflow_job", "completed", []byte(good)))
	want.Error(t, description.CheckWebhook("workflow_job", "queued", []byte(good)), "/action")
	want.Error(t, description.CheckWebhook("workflow_job", "lost", []byte(good)), "no webhook workflow_job.lost")
	want.Error(t, description.CheckWebhook("push", "", []byte(good)), "\n/pusher:", "\n/commits:")

	for field, value := range map[string]string{
		"workflow_job.conclusion": `"fine"`,
		"workflow_job.run_id":     `"7"`,
		"workflow_job.steps":      `null`,
		"repository.owner":        `{}`,
		"sender":                  `null`,
	} {
		old := gjson.Get(good, field)
		bad := good[:old.Index] + value + good[old.Index+len(old.Raw):]
		want.Error(t, description.CheckWebhook("workflow_job", "completed", []byte(bad)), "\n/"+strings.ReplaceAll(field, ".", "/"))
	}
}
