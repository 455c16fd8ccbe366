package openapi_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/hookmend/hookmend/internal/testkit/openapi"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// wantVerdict wants an error that has the complaint, or no error if the complaint is empty.
func wantVerdict(t *testing.T, err error, complaint string) {
	t.Helper()
	if complaint == "" {
		want.NoError(t, err)
		return
	}
	want.Error(t, err, complaint)
}

func TestRequestsAreJudged(t *testing.T) {
	description := openapi.Load(t)
	for _, c := range []struct{ request, body, complaint string }{
		{request: "GET /repos/acme/api/issues?state=all&sort=updated&per_page=100&since=2026-01-02T03:04:05Z"},
		{request: "GET /api/v3/repos/acme/api/issues/comments?direction=desc"},
		{request: "GET /repositories/7/hooks/1/deliveries?cursor=v1_2"},
		{request: "GET /repos/acme/api/compare/abc...def"},
		{request: "GET /repos/acme/api/commits/feature%2Fone/check-runs"},
		{request: "POST /app/installations/1/access_tokens", body: `{"repository_ids":[7]}`},
		{request: "GET /repos/acme/api/activities", complaint: "no route"},
		{request: "GET /repos/acme//activity", complaint: "no route"},
		{request: "POST /repos/acme/api/activity", complaint: "no method POST"},
		{request: "GET /repos/acme/api/activity?since=2026-01-02T03:04:05Z", complaint: `no query parameter "since"`},
		{request: "GET /repos/acme/api/issues?state=every", complaint: "not one of the allowed values"},
		{request: "GET /repos/acme/api/issues?since=yesterday", complaint: "date-time"},
		{request: "GET /repos/acme/api/issues?per_page=many", complaint: "per_page"},
		{request: "GET /repos/acme/api/issues?page=1&page=2", complaint: "repeated"},
		{request: "GET /repos/acme/api/pulls/first", complaint: "pull_number"},
		{request: "POST /repos/acme/api/issues", complaint: "needs a body"},
		{request: "POST /app/hook/deliveries/1/attempts", body: `{}`, complaint: "takes no JSON body"},
		{request: "POST /app/installations/1/access_tokens", body: `{"repository_ids":["api"]}`, complaint: "/repository_ids/0"},
	} {
		t.Run(c.request, func(t *testing.T) {
			method, target, _ := strings.Cut(c.request, " ")
			wantVerdict(t, description.CheckRequest(httptest.NewRequest(method, target, strings.NewReader(c.body))), c.complaint)
		})
	}
}

func TestAnswersAreJudged(t *testing.T) {
	const row = `[{"id":1,"node_id":"A","before":"a","after":"b","ref":"refs/heads/main",` +
		`"timestamp":"2026-01-02T03:04:05Z","activity_type":"push","actor":null}]`
	description := openapi.Load(t)
	for name, c := range map[string]struct {
		status                int
		etag, body, complaint string
	}{
		"a good row":           {status: 200, body: row},
		"a rate limit":         {status: 429, body: `{"message":"slow down"}`},
		"unchanged":            {status: 304, etag: `"a"`},
		"unchanged, unasked":   {status: 304, complaint: "not conditional"},
		"another status":       {status: 201, body: row, complaint: "never answers 201"},
		"a malformed error":    {status: 403, body: `{"message":1}`, complaint: "/message"},
		"no JSON":              {status: 200, body: "<html>", complaint: "not JSON"},
		"null for a list":      {status: 200, body: "null", complaint: "not nullable"},
		"a missing field":      {status: 200, body: strings.Replace(row, `"id":1,`, "", 1), complaint: "/0/id"},
		"an unknown type":      {status: 200, body: strings.Replace(row, "push", "shove", 1), complaint: "/0/activity_type"},
		"a malformed time":     {status: 200, body: strings.Replace(row, "T03", " 03", 1), complaint: "/0/timestamp"},
		"a bad referenced one": {status: 200, body: strings.Replace(row, "null", "{}", 1), complaint: "/0/actor/login"},
	} {
		t.Run(name, func(t *testing.T) {
			request := httptest.NewRequest(http.MethodGet, "/repos/acme/api/activity", nil)
			request.Header.Set("If-None-Match", c.etag)
			wantVerdict(t, description.CheckAnswer(request, c.status, []byte(c.body)), c.complaint)
		})
	}
}

// failures stands in for a test, and collects what would have failed it.
type failures struct {
	testing.TB
	strings.Builder
}

func (f *failures) Error(args ...any) { fmt.Fprintln(f, args...) }

func TestTheWrapperPassesCallsThroughAndFailsTheTestAtBadOnes(t *testing.T) {
	failed := &failures{TB: t}
	checker := openapi.NewChecker(failed)
	echo := checker.Wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", "kept")
		w.WriteHeader(http.StatusCreated)
		_, _ = io.Copy(w, r.Body)
	}))
	answer := httptest.NewRecorder()
	echo.ServeHTTP(answer, httptest.NewRequest(http.MethodPost, "/app/installations/1/access_tokens?colour=red", strings.NewReader("{}")))

	want.Equal(t, "status", answer.Code, http.StatusCreated)
	want.Equal(t, "header", answer.Header().Get("ETag"), "kept")
	want.Equal(t, "body", answer.Body.String(), "{}")
	want.Text(t, failed.String(), `no query parameter "colour"`, `/token: property "token" is missing`)
	want.Equal(t, "routes", checker.Routes(), []string{"POST /app/installations/{installation_id}/access_tokens"})
}
