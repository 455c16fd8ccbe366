package ghapi

import (
	"bytes"
	"context"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/hookmend/hookmend/internal/text"
)

const lastRemovalQuery = `query($owner: String!, $name: String!, $number: Int!) {
	repository(owner: $owner, name: $name) { pullRequest(number: $number) {
		timelineItems(last: 1, itemTypes: [REMOVED_FROM_MERGE_QUEUE_EVENT]) { nodes { ... on RemovedFromMergeQueueEvent { reason } } }
	} }
}`

// WhyDequeued returns why a pull request last left the merge queue, or nothing. Only GraphQL says that.
func (c *Client) WhyDequeued(ctx context.Context, repository Owner, number int64) (string, error) {
	type variables struct {
		Owner  string `json:"owner"`
		Name   string `json:"name"`
		Number int64  `json:"number"`
	}
	path := "graphql"
	if strings.HasSuffix(c.API(), "/api/v3") {
		path = "../graphql"
	}
	req, err := c.rest.NewRequest(http.MethodPost, path, struct {
		Query     string    `json:"query"`
		Variables variables `json:"variables"`
	}{Query: lastRemovalQuery, Variables: variables{Owner: repository.Account, Name: repository.Repository, Number: number}})
	if err != nil {
		return "", err
	}
	var content bytes.Buffer
	if _, err := c.rest.Do(withoutRetries(ctx), req, &content); err != nil {
		return "", c.explain(err, "")
	}
	return text.Clean(gjson.GetBytes(content.Bytes(), "data.repository.pullRequest.timelineItems.nodes.0.reason").Str), nil
}
