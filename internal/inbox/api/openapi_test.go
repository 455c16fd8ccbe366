package api_test

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/hookmend/hookmend/internal/inbox/api"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

func loadDescription(t *testing.T) *openapi3.T {
	description, err := openapi3.NewLoader().LoadFromFile("../../../docs/openapi.yaml")
	want.NoError(t, err)
	want.NoError(t, description.Validate(t.Context()))
	return description
}

// startWithExamples stores the events that the description's examples ask for.
func startWithExamples(t *testing.T) rig {
	r := start(t, "acme/api")
	head := `"` + strings.Repeat("a", 40) + `"`
	for name, fields := range map[string]string{
		"issue_comment": `"action":"created","issue":{"number":42,"pull_request":{}},"comment":{"id":1,"body":"ship it"}`,
		"pull_request":  `"action":"opened","pull_request":{"number":42,"state":"open","head":{"sha":` + head + `}}`,
		"workflow_run":  `"action":"completed","workflow_run":{"id":7,"run_attempt":1,"status":"completed","conclusion":"success","head_sha":` + head + `}`,
	} {
		event := ledger.Event{
			GUID: name, Event: name, Repository: "acme/api", PullRequest: name == "issue_comment", ReceivedAt: ledger.Now(),
			Body: []byte(`{` + fields + `,"repository":{"full_name":"acme/api"}}`),
		}
		want.NoError(t, r.ledger.Receive(t.Context(), []ledger.Arrival{{Event: event}}))
	}
	return r
}

// refuseUndescribedFields makes a field that the server sends, and the description lacks, an error.
func refuseUndescribedFields(schema *openapi3.Schema) {
	if len(schema.Properties) > 0 {
		schema.WithoutAdditionalProperties()
	}
	for _, property := range schema.Properties {
		refuseUndescribedFields(property.Value)
	}
	if schema.Items != nil {
		refuseUndescribedFields(schema.Items.Value)
	}
}

// checkAnswer holds a real answer against its description, and returns its body.
func (r rig) checkAnswer(description *openapi3.T, route, query string, wanted int) string {
	r.Helper()
	status, header, reader := r.open(route + "?" + query)
	body, err := io.ReadAll(reader)
	want.NoError(r, err)
	response := description.Paths.Value(api.Prefix + route).Get.Responses.Status(status)
	if status != wanted || response == nil {
		r.Fatalf("%s?%s: got %d %s, want %d and a description of it", route, query, status, body, wanted)
	}
	for name, described := range response.Value.Headers {
		want.NoError(r, described.Value.Schema.Value.VisitJSON(header.Get(name)))
	}
	want.Equal(r, route+" has a body", len(body) > 0, len(response.Value.Content) > 0)
	for line := range strings.Lines(string(body)) {
		media := response.Value.Content.Get(header.Get("Content-Type"))
		if media == nil {
			r.Fatalf("%s: the type %s is not described", route, header.Get("Content-Type"))
		}
		var value any
		want.NoError(r, json.Unmarshal([]byte(line), &value))
		refuseUndescribedFields(media.Schema.Value)
		want.NoError(r, media.Schema.Value.VisitJSON(value))
	}
	return string(body)
}

func exampleQuery(operation *openapi3.Operation) string {
	values := url.Values{}
	for _, parameter := range operation.Parameters {
		example := parameter.Value.Example
		if list, isList := example.([]any); isList {
			example = list[0]
		}
		values.Set(parameter.Value.Name, fmt.Sprint(example))
	}
	return values.Encode()
}

func TestOpenAPIDescribesTheRoutesAndTheirAnswers(t *testing.T) {
	description := loadDescription(t)
	r := startWithExamples(t)
	stranger := r
	stranger.client.Token = "wrong"
	var paths []string
	for _, route := range api.RouteNames() {
		paths = append(paths, api.Prefix+route)
	}
	want.Equal(t, "described paths", slices.Sorted(maps.Keys(description.Paths.Map())), paths)

	for _, route := range api.RouteNames() {
		query := exampleQuery(description.Paths.Value(api.Prefix + route).Get)
		body := r.checkAnswer(description, route, query, http.StatusOK)
		if route == "state" {
			want.Text(t, body, `"checks"`, `"heads"`, `"pull_requests"`, `"comments"`)
		}
		r.checkAnswer(description, route, "nosuch=1", http.StatusBadRequest)
		stranger.checkAnswer(description, route, query, http.StatusUnauthorized)
	}
	r.checkAnswer(description, "wait", "timeout=0s", http.StatusNoContent)
	r.checkAnswer(description, "state", "repo=acme/secret&run=7", http.StatusForbidden)
	want.NoError(t, r.ledger.Close())
	for _, route := range api.RouteNames() {
		r.checkAnswer(description, route, "", http.StatusServiceUnavailable)
	}
}

func TestOpenAPIDescribesEveryParameterThatTheServerLists(t *testing.T) {
	described := map[string]bool{}
	for _, path := range loadDescription(t).Paths.Map() {
		for _, parameter := range path.Get.Parameters {
			described[parameter.Value.Name] = true
		}
	}
	r := start(t)
	listed := map[string]bool{}
	for _, route := range api.RouteNames() {
		_, names, _ := strings.Cut(r.get(route+"?nosuch=1"), "there are ")
		for _, name := range regexp.MustCompile(`[a-z-]+`).FindAllString(strings.Replace(names, " and ", " ", 1), -1) {
			listed[name] = true
		}
	}
	want.Equal(t, "described parameters", described, listed)
}
