package fakegithub

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// answerGraphQL knows the few questions that hookmend and "gh pr checks" ask, by a word in each.
func (c call) answerGraphQL() {
	body, _ := io.ReadAll(c.Body) // a part of it is refused below
	query, asked := gjson.GetBytes(body, "query").Str, gjson.GetBytes(body, "variables")
	name := asked.Get("owner").Str + "/" + cmp.Or(asked.Get("name").Str, asked.Get("repo").Str)
	number := cmp.Or(asked.Get("number").Int(), asked.Get("pr_number").Int())
	if id, isNode := strings.CutPrefix(asked.Get("id").Str, "PR_"); isNode {
		var digits string
		name, digits, _ = strings.Cut(id, "#")
		number = gjson.Parse(digits).Int()
	}
	var data string
	switch owner := c.server.find(name); {
	case strings.Contains(query, "WorkflowRun: __type"):
		data = `{"WorkflowRun":{"fields":[{"name":"event"}]}}`
	case strings.Contains(query, "__type(name"):
		data = `{}`
	case owner == nil:
		Refuse(c.ResponseWriter, http.StatusBadRequest, "Problems parsing JSON")
		return
	case strings.Contains(query, "REMOVED_FROM_MERGE_QUEUE_EVENT"):
		reason := strings.ToLower(c.server.stateOf(owner).ticket(number).dequeuedFor)
		data = fmt.Sprintf(`{"repository":{"pullRequest":{"timelineItems":{"nodes":[{"reason":%s}]}}}}`, textOrNull(reason))
	case strings.Contains(query, "statusCheckRollup"):
		r := c.server.stateOf(owner)
		data = fmt.Sprintf(`{"node":{"statusCheckRollup":{"nodes":[{"commit":{"statusCheckRollup":{"contexts":{"nodes":%s}}}}]}}}`, encode(r.rollup(r.ticket(number).Head)))
	default:
		data = fmt.Sprintf(`{"repository":{"pullRequest":{"id":"PR_%s#%d","number":%[2]d,"headRefName":"change-%[2]d"}}}`, name, number)
	}
	write(c.ResponseWriter, http.StatusOK, json.RawMessage(`{"data":`+data+`}`))
}

// rollup has each check run and status that the REST routes list for a commit.
func (r *Repository) rollup(commit string) (nodes []json.RawMessage) {
	for _, job := range r.latestCheckRuns(commit) {
		run := r.latestAttempt(job.Suite)
		nodes = append(nodes, fmt.Appendf(nil,
			`{"__typename":"CheckRun","name":%q,"status":%q,"conclusion":%s,"startedAt":%q,"checkSuite":{"workflowRun":{"event":%q,"workflow":{"name":%q}}}}`,
			job.Name, strings.ToUpper(job.Status), textOrNull(strings.ToUpper(job.Conclusion)), job.StartedAt.Format(time.RFC3339), run.Trigger, run.Name))
	}
	for _, s := range r.latestStatuses(commit) {
		nodes = append(nodes, fmt.Appendf(nil, `{"__typename":"StatusContext","context":%q,"state":%q}`, s.Context, strings.ToUpper(s.State)))
	}
	return nodes
}
