package wait_test

import (
	"cmp"
	"os"
	"path/filepath"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/internal/wait"
)

// Each topic is made from what the index keeps of the payload, so this also shows that the index finds the event.
func TestGitHubsPublishedExamplesGiveWholeFacts(t *testing.T) {
	tools := cmp.Or(os.Getenv("HOOKMEND_TOOLS"), "/opt/hookmend-tools")
	content, err := os.ReadFile(filepath.Join(tools, "npm/node_modules/@octokit/webhooks-examples/api.github.com/index.json"))
	if err != nil {
		testdb.Skip(t, "the npm package @octokit/webhooks-examples, which .ci/run installs")
	}
	withFacts := map[string]bool{}
	for _, examples := range gjson.ParseBytes(content).Array() {
		name := examples.Get("name").Str
		for _, example := range examples.Get("examples").Array() {
			payload := []byte(example.Raw)
			indexed := subject.Of(name, payload)
			_, thing := indexed.Subject.Split()
			number := gjson.Parse(thing).Int()
			topic := wait.Topic{Commit: indexed.After, Branch: thing, PullRequest: number, Conversation: number}
			reports := topic.ReportsIn(wait.Event{Name: name, Payload: payload})
			if !reports.IsEmpty() {
				withFacts[name] = true
			}
			if !areWhole(reports) {
				t.Errorf("%s.%s: %+v", name, indexed.Action, reports)
			}
		}
	}
	want.Equal(t, "the kinds of event that gave reports", len(withFacts), 8)
}

func areWhole(reports wait.Reports) bool {
	whole := true
	for _, c := range reports.Checks {
		whole = whole && c.ID > 0 && c.Name != "" && len(c.Commit) == 40 && c.ChangedAt > 0 && (c.Suite > 0 || c.Kind == wait.Status)
	}
	for _, h := range reports.Heads {
		whole = whole && len(h.Commit) == 40 && h.At > 0
	}
	for _, p := range reports.PullRequests {
		whole = whole && p.State != "" && p.URL != ""
	}
	for _, c := range reports.Comments {
		whole = whole && c.ID > 0 && c.Author != "" && c.URL != "" && c.At > 0
	}
	return whole
}
