package config

import (
	"cmp"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-github/v66/github" //nolint:depguard // only its list of names is used
	"github.com/tidwall/gjson"

	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

func TestEventsOfGoGitHubGetNoWarning(t *testing.T) {
	want.Equal(t, "warnings", warnOfEvents("--event", "event", github.MessageTypes(), false), nil)
}

func TestEventsOfPublishedExamplesGetNoWarning(t *testing.T) {
	tools := cmp.Or(os.Getenv("HOOKMEND_TOOLS"), "/opt/hookmend-tools")
	content, err := os.ReadFile(filepath.Join(tools, "npm/node_modules/@octokit/webhooks-examples/api.github.com/index.json"))
	if err != nil {
		testdb.Skip(t, "the npm package @octokit/webhooks-examples, which .ci/run installs")
	}
	var names []string
	for _, name := range gjson.GetBytes(content, "#.name").Array() {
		names = append(names, name.Str)
	}
	want.Between(t, "names", len(names), 50, 200)
	want.Equal(t, "warnings", warnOfEvents("--event", "event", names, false), nil)
}
